//! The web pages. They are plain HTML and SVG, with no script and nothing loaded from elsewhere.
//!
//! A view turns a [`Scene`] into a page; `routes` serves the views, and `report` joins them in a file.

mod cluster;
mod job;
mod layout;
mod links;
mod login;
mod loss;
mod map;
mod node;
mod parts;
mod report;
mod routes;
mod search;
mod timeline;

use std::ops::Deref;

use maud::Markup;
use nodesleuth_engine::Engine;
use nodesleuth_proto::Time;
use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::verdict::{Assessment, Suspect};

use self::links::Links;
pub use self::report::render_report;
pub use self::routes::router;
use crate::oncall::Handling;
use crate::service::{AssessmentStats, Books, Collector, get_node_sort_key};

/// A [`PageContext`] with the engine, for the views that query it.
struct Scene<'a> {
    engine: &'a Engine,
    context: &'a PageContext<'a>,
}

impl<'a> Deref for Scene<'a> {
    type Target = PageContext<'a>;

    fn deref(&self) -> &Self::Target {
        self.context
    }
}

/// What a view can use without a lock on the engine.
struct PageContext<'a> {
    assessment: &'a Assessment,
    stats: &'a AssessmentStats,
    /// A report from `analyze` has no collector behind it.
    live: Option<Live<'a>>,
    /// Whether the lines of a job's output, and unknown host names in it, may be shown.
    shows_job_output: bool,
    links: Links,
    now: Time,
}

struct Live<'a> {
    collector: &'a Collector,
    books: &'a Books,
    handling: Handling,
}

struct Page {
    title: String,
    body: Markup,
}

impl<'a> Scene<'a> {
    fn name(&self, node: NodeId) -> &'a str {
        self.engine.get_history().node_name(node)
    }

    fn nodes(&self) -> impl Iterator<Item = NodeId> + use<'a> {
        self.engine.get_history().iter_nodes()
    }

    /// The suspects that the node is, or is part of, the gravest first.
    fn suspects_of(&self, node: NodeId) -> Vec<&'a Suspect> {
        let (name, all) = (self.name(node), self.assessment.suspects.iter());
        let mut found: Vec<_> = all.filter(|one| one.nodes.iter().any(|n| n == name)).collect();
        found.sort_by_key(|suspect| (suspect.verdict, suspect.kind));
        found
    }

    /// Orders nodes by switch, and then as people count: n2 before n10.
    fn sort(&self, nodes: &mut [NodeId]) {
        nodes.sort_by_cached_key(|&node| get_node_sort_key(self.engine, node));
    }
}
