//! Decides which names mean the same node.
//!
//! A name without a cluster or a domain means the one node that fits it. Nodes that share a short
//! name and differ in cluster or domain stay apart, and are shown with what tells them apart.

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::NodeId;
use crate::host::{lower_case, split_domain};

/// Past this many nodes of one short name, looking through them would cost too much.
const MAX_NAMESAKES: usize = 1000;

#[derive(Debug, Default, Serialize, Deserialize)]
struct Node {
    shown: Box<str>,
    cluster: Box<str>,
    domain: Box<str>,
    /// A name without a cluster has meant this node, and goes on meaning it.
    meant_without_cluster: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Nodes {
    nodes: Vec<Node>,
    by_short_name: HashMap<Box<str>, Vec<NodeId>>,
    by_long_name: HashMap<Box<str>, NodeId>,
    /// The ids of removed nodes, which new nodes reuse. Their names are empty.
    #[serde(default)]
    free_ids: Vec<NodeId>,
}

/// `hpc` and `hpc.example.org` may be one domain.
fn domains_agree(a: &str, b: &str) -> bool {
    a.is_empty() || b.is_empty() || a.split('.').zip(b.split('.')).all(|(a, b)| a == b)
}

impl Nodes {
    pub(super) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(super) fn count_named(&self) -> usize {
        self.nodes.len() - self.free_ids.len()
    }

    /// Each of `nodes` must be in use.
    pub(super) fn remove_nodes(&mut self, nodes: &HashSet<NodeId>) {
        self.by_long_name.retain(|_, node| !nodes.contains(node));
        self.by_short_name.retain(|_, namesakes| {
            namesakes.retain(|node| !nodes.contains(node));
            !namesakes.is_empty()
        });
        nodes.iter().for_each(|&node| self.nodes[node as usize] = Node::default());
        self.free_ids.extend(nodes);
        // The lowest id is reused first.
        self.free_ids.sort_unstable_by(|left, right| right.cmp(left));
    }

    pub fn name(&self, node: NodeId) -> &str {
        &self.nodes[node as usize].shown
    }

    /// Looks up a name from an agent, a topology or a person. Its domain may be another network's.
    pub fn find(&self, host: &str) -> Option<NodeId> {
        let host = lower_case(host);
        let (short, domain) = split_domain(&host);
        let long = self.by_long_name.get(&*host).copied();
        long.or_else(|| self.fitting("", short, domain)).or_else(|| self.fitting("", short, ""))
    }

    pub(super) fn find_in_cluster(&self, cluster: &str, host: &str) -> Option<NodeId> {
        let (cluster, host) = (lower_case(cluster), lower_case(host));
        let (short, domain) = split_domain(&host);
        self.fitting(&cluster, short, domain).or_else(|| self.fitting(&cluster, short, ""))
    }

    pub fn add(&mut self, host: &str) -> NodeId {
        match self.find(host) {
            Some(node) if self.by_long_name.contains_key(&*lower_case(host)) => node,
            Some(node) => {
                self.nodes[node as usize].meant_without_cluster = true;
                node
            }
            None => self.settle("", split_domain(&lower_case(host)).0, ""),
        }
    }

    /// Numbers a host as a scheduler spells it; `None` if too many others have its short name.
    pub fn add_scheduled(&mut self, cluster: &str, host: &str) -> Option<NodeId> {
        let host = lower_case(host);
        let (short, domain) = split_domain(&host);
        let namesakes = self.by_short_name.get(short).map_or(0, Vec::len);
        (namesakes < MAX_NAMESAKES).then(|| self.settle(cluster, short, domain))
    }

    fn fitting(&self, cluster: &str, short: &str, domain: &str) -> Option<NodeId> {
        let namesakes = self.by_short_name.get(short)?.iter();
        let fits = namesakes.map(|&id| (id, &self.nodes[id as usize])).filter(|(_, node)| {
            (cluster.is_empty() || node.cluster.is_empty() || *node.cluster == *cluster)
                && domains_agree(&node.domain, domain)
        });
        let mut all = fits.clone();
        let only = all.next().filter(|_| all.next().is_none());
        let exact = || fits.clone().find(|(_, n)| *n.cluster == *cluster && *n.domain == *domain);
        let as_before = || {
            fits.clone().find(|(_, node)| match cluster {
                "" => node.meant_without_cluster && !node.cluster.is_empty(),
                _ => *node.cluster == *cluster && !domain.is_empty(),
            })
        };
        only.or_else(exact).or_else(as_before).map(|(id, _)| id)
    }

    fn settle(&mut self, cluster: &str, short: &str, domain: &str) -> NodeId {
        let id = self.fitting(cluster, short, domain).unwrap_or_else(|| {
            let id = self.free_ids.pop().unwrap_or_else(|| {
                self.nodes.push(Node::default());
                self.nodes.len() as NodeId - 1
            });
            self.nodes[id as usize].shown = short.into();
            self.by_short_name.entry(short.into()).or_default().push(id);
            id
        });
        let node = &mut self.nodes[id as usize];
        node.meant_without_cluster |= cluster.is_empty();
        if node.cluster.is_empty() {
            node.cluster = cluster.into();
        }
        if node.domain.len() < domain.len() {
            node.domain = domain.into();
        }
        self.tell_apart(short);
        id
    }

    fn tell_apart(&mut self, short: &str) {
        let namesakes = &self.by_short_name[short];
        let first = &self.nodes[namesakes[0] as usize];
        let others = || namesakes.iter().map(|&id| &self.nodes[id as usize]);
        let by_cluster = others().any(|node| node.cluster != first.cluster);
        let by_domain = others().any(|node| node.domain != first.domain);
        for &id in namesakes {
            let node = &mut self.nodes[id as usize];
            let mut shown = short.to_owned();
            if by_cluster && !node.cluster.is_empty() {
                shown = format!("{}:{shown}", node.cluster);
            }
            if by_domain && !node.domain.is_empty() {
                shown = format!("{shown}.{}", node.domain);
            }
            if shown != short && *shown != *node.shown {
                node.shown = shown.into();
                self.by_long_name.insert(node.shown.clone(), id);
            }
        }
    }
}
