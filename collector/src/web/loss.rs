//! Who loses packets to whom.

use std::collections::HashMap;

use maud::{Markup, html};
use nodesleuth_engine::Path;
use nodesleuth_proto::history::NodeId;

use super::{Page, Scene, parts};
use crate::links::path;
use crate::text::{Plain, count, moment_at};

const MAX_MATRIX_NODES: usize = 32;
/// The rest of the matrix is left to their peers, which show what is healthy.
const MAX_LOSSY_NODES: usize = 24;
const MAX_LISTED_PATHS: usize = 15;

/// With `focus`, the matrix is of that node and its peers.
pub fn view(scene: &Scene<'_>, focus: Option<NodeId>) -> Page {
    let mut lossy = scene.engine.list_lossy_paths();
    if let Some(node) = focus {
        lossy = lossy.iter().filter(|path| path.from == node || path.to == node).copied().collect();
    }
    let nodes = choose(scene, focus, &lossy);
    let paths = nodes.iter().flat_map(|&node| scene.engine.list_node_paths(node));
    let mut cells: HashMap<_, Path> = HashMap::new();
    for path in paths {
        // A node with several addresses is shown by its worst.
        let known = cells.entry((path.from, path.to)).or_insert(path);
        if (path.is_lossy, path.loss()) > (known.is_lossy, known.loss()) {
            *known = path;
        }
    }
    let title = focus
        .map_or("Loss between peers".into(), |node| format!("Loss around {}", scene.name(node)));
    let body = html! {
        h1 { (Plain(&title)) }
        @if cells.is_empty() {
            p.card {
                "No agent has reported such traffic. "
                "Loss by peer needs nodesleuth-agent on the nodes, and jobs that use TCP."
            }
        } @else {
            p.aside {
                (count(lossy.len(), "lossy path")) ". "
                "A marked column shows loss on the way to a node, "
                "a marked row loss out of it, and a lone cell one bad path. "
                "Thick lines part the switches."
                @if scene.assessment.nodes > nodes.len() {
                    " These are " (nodes.len()) " of " (count(scene.assessment.nodes, "node"))
                        ", chosen by their loss."
                }
            }
            p.legend {
                span { i.cell.bad { "3.1" } " percent retransmitted, on a lossy path" }
                span { i.cell.bad { "✕" } " time-outs, or no answer" }
                span { i.cell.clean { "·" } " normal" }
                span { i.cell.blank { "\u{a0}" } " no traffic" }
            }
            (matrix(scene, &nodes, &cells))
            (worst(scene, &lossy))
        }
    };
    Page { title, body }
}

fn choose(scene: &Scene<'_>, focus: Option<NodeId>, lossy: &[Path]) -> Vec<NodeId> {
    fn extend(nodes: &mut Vec<NodeId>, max_count: usize, more: impl Iterator<Item = NodeId>) {
        for node in more {
            if nodes.len() >= max_count {
                return;
            }
            if !nodes.contains(&node) {
                nodes.push(node);
            }
        }
    }
    let mut nodes = Vec::from_iter(focus);
    let ends = |path: &Path| [path.to, path.from];
    extend(&mut nodes, MAX_LOSSY_NODES, lossy.iter().flat_map(ends));
    let peers = nodes.clone().into_iter().flat_map(|node| scene.engine.list_node_paths(node));
    extend(&mut nodes, MAX_MATRIX_NODES, peers.flat_map(|path| ends(&path)));
    if focus.is_none() {
        let watched =
            scene.nodes().filter(|&node| scene.engine.get_last_report_time(node).is_some());
        let paths = watched.flat_map(|node| scene.engine.list_node_paths(node));
        extend(&mut nodes, MAX_MATRIX_NODES, paths.flat_map(|path| ends(&path)));
    }
    scene.sort(&mut nodes);
    nodes
}

fn matrix(scene: &Scene<'_>, nodes: &[NodeId], cells: &HashMap<(NodeId, NodeId), Path>) -> Markup {
    let switch = |index: usize| scene.engine.find_leaf_switch(nodes[index]);
    let starts_switch = |index: usize| index > 0 && switch(index) != switch(index - 1);
    html! {
        div.scroll role="region" aria-label="Loss from each row's node to each column's"
            tabindex="0" {
            table.matrix {
                tr {
                    td.corner { "to →" br; "from ↓" }
                    @for (index, &to) in nodes.iter().enumerate() {
                        th.edge[starts_switch(index)] scope="col" {
                            span { (scene.links.node(scene.name(to))) }
                        }
                    }
                }
                @for (index, &from) in nodes.iter().enumerate() {
                    tr.edge[starts_switch(index)] {
                        th scope="row" { (Plain(scene.name(from))) }
                        @for (index, &to) in nodes.iter().enumerate() {
                            (cell(scene, cells.get(&(from, to)), starts_switch(index)))
                        }
                    }
                }
            }
        }
    }
}

fn cell(scene: &Scene<'_>, path: Option<&Path>, is_edge: bool) -> Markup {
    let Some(path) = path else { return html! { td.edge[is_edge] {} } };
    let text = match 100.0 * path.loss() {
        _ if !path.is_lossy => "·".into(),
        _ if path.stalls > 0 && path.retransmits <= 16 * path.stalls => "✕".into(),
        loss if loss >= 9.95 => format!("{loss:.0}"),
        loss => format!("{loss:.1}"),
    };
    let (from, to) = (scene.name(path.from), scene.name(path.to));
    let details = format!(
        "{from} to {to}: {} of {}",
        path.retransmits,
        count(path.segments as usize, "segment")
    );
    html! { td.bad[path.is_lossy].clean[!path.is_lossy].edge[is_edge] title=(details) { (text) } }
}

fn worst(scene: &Scene<'_>, lossy: &[Path]) -> Markup {
    let around = |node| {
        html! {
            a href=(path("/loss", &[("node", scene.name(node))])) { (Plain(scene.name(node))) }
        }
    };
    let rows = html! {
        @for path in lossy.iter().take(MAX_LISTED_PATHS) {
            tr {
                td { (around(path.from)) }
                td { (around(path.to)) }
                td { (format!("{:.1}%", 100.0 * path.loss())) }
                td { (path.retransmits) " of " (count(path.segments as usize, "segment")) }
                td { (path.stalls) }
                td { (moment_at(path.last_seen)) }
            }
        }
    };
    let headings = ["From", "To", "Loss", "Retransmitted", "Time-outs", "Last used"];
    html! {
        @if !lossy.is_empty() {
            h2 { "The worst paths" } (parts::table("The worst paths", &headings, rows))
        }
    }
}
