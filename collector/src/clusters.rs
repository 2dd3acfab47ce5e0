//! Resolves the cluster of a node or an attempt, for a store that holds several clusters.

use std::net::IpAddr;

use nodesleuth_engine::Engine;
use nodesleuth_proto::history::{AttemptId, History};

/// Splits `alpha:cn01`, the name of a node whose host name exists in several clusters. For any
/// other name, the cluster is empty.
pub fn split_node_name(node: &str) -> (&str, &str) {
    node.rsplit_once(':').filter(|_| node.parse::<IpAddr>().is_err()).unwrap_or(("", node))
}

/// The host name of `node`, if that name means this node when the followed scheduler or an agent
/// reports it.
pub fn get_local_host_name<'a>(history: &History, node: &'a str) -> Option<&'a str> {
    let host_name = split_node_name(node).1;
    (history.find_node(host_name) == history.find_node(node)).then_some(host_name)
}

/// Empty if unknown.
pub fn get_attempt_cluster(history: &History, attempt: AttemptId) -> &str {
    let names = history.nodes_of(attempt).iter().map(|&node| history.node_name(node));
    let recorded = std::iter::once(history.text(history.attempt(attempt).cluster));
    let mut candidates = recorded.chain(names.map(|name| split_node_name(name).0));
    candidates.find(|cluster| !cluster.is_empty()).unwrap_or_default()
}

/// Empty if unknown.
pub fn get_node_cluster<'a>(engine: &'a Engine, node: &'a str) -> &'a str {
    let history = engine.get_history();
    let attempts = history.find_node(node).into_iter().flat_map(|node| engine.get_node_jobs(node));
    let from_attempts = attempts.map(|&attempt| get_attempt_cluster(history, attempt));
    let mut candidates = std::iter::once(split_node_name(node).0).chain(from_attempts);
    candidates.find(|cluster| !cluster.is_empty()).unwrap_or_default()
}
