//! Finds nodes, switches and jobs by a part of their names.

use std::collections::BTreeSet;

use maud::html;
use nodesleuth_proto::history::{AttemptId, Symbol};

use super::{Page, Scene, parts};
use crate::links::path;
use crate::service::get_node_sort_key;
use crate::text::{Plain, count};

const MOST_NAMES: usize = 200;
const MOST_JOBS: usize = 50;
/// So many of the latest jobs are searched by user and name, which bounds the time taken.
const JOBS_SEARCHED: usize = 200_000;

/// The page of the node or job of just this name.
pub fn exact(scene: &Scene<'_>, query: &str) -> Option<String> {
    let history = scene.engine.get_history();
    match history.find_node(query) {
        Some(node) => scene.links.to_node(scene.name(node)),
        None => history.attempts_of(query).next().and_then(|_| scene.links.to_job(query)),
    }
}

pub fn view(scene: &Scene<'_>, query: &str) -> Page {
    let fits = |text: &str| {
        let mut pieces = text.as_bytes().windows(query.len().max(1));
        pieces.any(|piece| piece.eq_ignore_ascii_case(query.as_bytes()))
    };
    let nodes = scene.nodes().filter(|&node| fits(scene.name(node)));
    let mut nodes: Vec<_> =
        nodes.map(|node| (get_node_sort_key(scene.engine, node), node)).collect();
    // Only the nodes that are shown need to be sorted.
    if nodes.len() > MOST_NAMES {
        nodes.select_nth_unstable(MOST_NAMES);
    }
    let shown_count = nodes.len().min(MOST_NAMES);
    nodes[..shown_count].sort_unstable();
    let switches = scene.nodes().filter_map(|node| scene.engine.find_leaf_switch(node));
    let switches: BTreeSet<_> = switches.filter(|name| fits(name)).collect();
    let jobs = jobs(scene, fits);
    let title = format!("Search for {query:.100}");
    let body = html! {
        h1 { (Plain(&title)) }
        @if nodes.is_empty() && switches.is_empty() && jobs.is_empty() {
            p.card {
                "Nothing matches. "
                "Try a job's whole id, or a part of the name of a node, switch, user or job."
            }
        }
        @if scene.engine.get_all_jobs().len() > JOBS_SEARCHED {
            p.aside { "Users and names are searched in the last " (count(JOBS_SEARCHED, "job")) "." }
        }
        @if !nodes.is_empty() {
            h2 { (count(nodes.len(), "node")) }
            div.cells {
                @for &(_, node) in &nodes[..shown_count] {
                    a.cell href=[scene.links.to_node(scene.name(node))] {
                        (Plain(scene.name(node)))
                    }
                }
            }
            @if nodes.len() > MOST_NAMES { p { "The first " (MOST_NAMES) " are shown." } }
        }
        @if !switches.is_empty() {
            h2 { @if scene.engine.get_topology_unit().is_switch() { "Switches" } @else { "Topology" } }
            div.cells {
                @for name in switches.iter().take(MOST_NAMES) {
                    a.cell href={ (path("/", &[("open", name)])) "#map" } { (Plain(name)) }
                }
            }
        }
        @if !jobs.is_empty() {
            h2 { "Latest jobs of such a user or name" } (parts::jobs(scene, jobs.into_iter()))
        }
    };
    Page { title, body }
}

fn jobs(scene: &Scene<'_>, fits: impl Fn(&str) -> bool) -> Vec<AttemptId> {
    let history = scene.engine.get_history();
    // Most jobs share their names, so each is searched once.
    let mut known: Vec<Option<bool>> = Vec::new();
    let mut matches = |symbol: Symbol| {
        known.resize(known.len().max(symbol as usize + 1), None);
        *known[symbol as usize].get_or_insert_with(|| fits(history.text(symbol)))
    };
    let latest = scene.engine.get_all_jobs().iter().rev().take(JOBS_SEARCHED).copied();
    let found =
        latest.filter(|&id| matches(history.attempt(id).user) || matches(history.attempt(id).name));
    found.take(MOST_JOBS).collect()
}
