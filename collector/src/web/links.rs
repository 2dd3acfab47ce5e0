//! Where a name leads: to a route, or to a place in the same file.

use std::collections::HashSet;

use maud::{Markup, html};
use nodesleuth_proto::verdict::{Kind, Suspect};

use crate::links::{anchor, path, path_of};
use crate::text::Plain;

pub enum Links {
    Served,
    /// A file holds views of only these, and other names are plain text.
    File {
        nodes: HashSet<String>,
        jobs: HashSet<String>,
    },
}

impl Links {
    pub fn to_node(&self, name: &str) -> Option<String> {
        match self {
            Self::Served => Some(path("/node", &[("name", name)])),
            Self::File { nodes, .. } => {
                nodes.contains(name).then(|| format!("#{}", anchor("node", name)))
            }
        }
    }

    pub fn to_job(&self, id: &str) -> Option<String> {
        match self {
            Self::Served => Some(path("/job", &[("id", id)])),
            Self::File { jobs, .. } => jobs.contains(id).then(|| format!("#{}", anchor("job", id))),
        }
    }

    pub fn node(&self, name: &str) -> Markup {
        link(self.to_node(name), name)
    }

    pub fn job(&self, id: &str) -> Markup {
        link(self.to_job(id), id)
    }

    pub fn suspect(&self, suspect: &Suspect) -> Markup {
        match (suspect.kind, self) {
            (Kind::Node, _) => self.node(&suspect.name),
            (_, Self::Served) => link(Some(path_of(suspect)), &suspect.name),
            (_, Self::File { .. }) => link(None, &suspect.name),
        }
    }
}

fn link(target: Option<String>, text: &str) -> Markup {
    html! {
        @match target {
            Some(target) => a href=(target) { (Plain(text)) },
            None => (Plain(text)),
        }
    }
}
