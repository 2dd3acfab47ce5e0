//! The nodes by switch, with the troubled switches first.

use std::collections::{HashMap, HashSet};

use maud::{Markup, html};
use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::verdict::{Kind, Suspect, Verdict};

use super::{PageContext, parts};
use crate::links::path;
use crate::text::{Plain, count};

/// In a larger cluster, a quiet switch is one tile that opens.
const MOST_NODES_SHOWN: usize = 1000;
/// Nodes without a switch are grouped by name, up to this many.
const LARGEST_FAMILY: usize = 64;

struct Group<'a> {
    title: String,
    nodes: &'a [NodeId],
    /// Of the suspect switch that its nodes are below.
    switch: Option<&'a Suspect>,
    gravest: Option<Verdict>,
    has_marks: bool,
}

#[derive(Default)]
struct Marks<'a> {
    suspects: HashMap<&'a str, &'a Suspect>,
    switches: HashMap<&'a str, &'a Suspect>,
    drained: HashSet<&'a str>,
    silent: HashSet<String>,
}

pub fn draw(context: &PageContext<'_>, open: &str) -> Markup {
    let nodes = &context.stats.layout.sorted_nodes;
    let marks = Marks::of(context);
    let is_asked_for = |group: &Group<'_>| {
        !open.is_empty()
            && (group.title == open
                || group.nodes.iter().any(|&node| context.stats.layout.get_name(node) == open))
    };
    let mut groups = groups(context, nodes, &marks);
    groups.sort_by_key(|group| {
        (!is_asked_for(group), group.gravest.is_none(), group.gravest, !group.has_marks)
    });
    let mut room = MOST_NODES_SHOWN;
    let (shown, folded): (Vec<_>, Vec<_>) = groups.iter().partition(|group| {
        let is_wanted = nodes.len() <= MOST_NODES_SHOWN || group.has_marks || is_asked_for(group);
        let fits = is_wanted && room > 0;
        room = room.saturating_sub(if fits { group.nodes.len() } else { 0 });
        fits
    });
    let knows_switches =
        nodes.first().is_some_and(|&node| context.stats.layout.find_leaf_switch(node).is_some());
    html! {
        @if !nodes.is_empty() {
            h2 #map { @if knows_switches { "Nodes by " (context.stats.layout.topology_unit) } @else { "Nodes" } }
            p.legend {
                span { i.cell.bad { "✕" } " bad" }
                span { i.cell.suspect { "?" } " suspect" }
                @if context.live.is_some() {
                    span { i.cell.drained { "↓" } " drained by nodesleuth" }
                    span { i.cell.silent { "…" } " silent agent" }
                }
                @if !knows_switches { span { "With --topology, they are grouped by switch." } }
            }
            div.map { @for group in shown { (unfolded(context, group, &marks)) } }
            @if !folded.is_empty() {
                ul.tiles { @for group in folded { li { (tile(context, group)) } } }
            }
        }
    }
}

impl<'a> Marks<'a> {
    fn of(context: &'a PageContext<'_>) -> Self {
        let mut marks = Self::default();
        // The gravest comes last, and so stays.
        for suspect in context.assessment.suspects.iter().rev() {
            let by_node = if suspect.kind == Kind::Switch {
                &mut marks.switches
            } else {
                &mut marks.suspects
            };
            by_node.extend(suspect.nodes.iter().map(|node| (node.as_str(), suspect)));
        }
        if let Some(live) = &context.live {
            marks.drained = live.handling.drains.iter().map(|drain| drain.node.as_str()).collect();
            marks.silent = live
                .collector
                .roster
                .silent(context.now)
                .into_iter()
                .map(|(node, _)| node)
                .collect();
        }
        marks
    }
}

fn groups<'a>(
    context: &PageContext<'_>,
    sorted: &'a [NodeId],
    marks: &Marks<'a>,
) -> Vec<Group<'a>> {
    let letters = |node| {
        context.stats.layout.get_name(node).split(|letter: char| letter.is_ascii_digit()).next()
    };
    let place = |node| context.stats.layout.find_leaf_switch(node).ok_or_else(|| letters(node));
    let mut groups = Vec::new();
    for alike in sorted.chunk_by(|&one, &other| place(one) == place(other)) {
        let switch = place(alike[0]).ok();
        for nodes in alike.chunks(if switch.is_some() { alike.len() } else { LARGEST_FAMILY }) {
            let names = || nodes.iter().map(|&node| context.stats.layout.get_name(node));
            let suspect = marks.switches.get(context.stats.layout.get_name(nodes[0])).copied();
            let suspects =
                names().filter_map(|name| marks.suspects.get(name).copied()).chain(suspect);
            let gravest = suspects.map(|suspect| suspect.verdict).min();
            groups.push(Group {
                title: match (switch, nodes) {
                    (Some(switch), _) => switch.into(),
                    (None, &[first, .., last]) => {
                        format!(
                            "{} to {}",
                            context.stats.layout.get_name(first),
                            context.stats.layout.get_name(last)
                        )
                    }
                    (None, _) => names().collect(),
                },
                has_marks: gravest.is_some()
                    || names()
                        .any(|name| marks.drained.contains(name) || marks.silent.contains(name)),
                nodes,
                switch: suspect,
                gravest,
            });
        }
    }
    groups
}

fn unfolded(context: &PageContext<'_>, group: &Group<'_>, marks: &Marks<'_>) -> Markup {
    html! {
        section class={ "card "
            (parts::tint(group.switch.map(|switch| switch.verdict))) } {
            h3 {
                (Plain(&group.title))
                @if let Some(switch) = group.switch {
                    @if switch.name != group.title { ", below " (Plain(&switch.name)) }
                    " " (parts::badge(switch.verdict))
                }
            }
            div.cells { @for &node in group.nodes { (cell(context, context.stats.layout.get_name(node), marks)) } }
        }
    }
}

fn cell(context: &PageContext<'_>, name: &str, marks: &Marks<'_>) -> Markup {
    let suspect = marks.suspects.get(name);
    let states = [
        suspect.map(|suspect| (suspect.verdict.to_string(), parts::mark(suspect.verdict))),
        marks.drained.contains(name).then(|| ("drained".into(), "↓")),
        marks.silent.contains(name).then(|| ("silent".into(), "…")),
    ];
    let (words, signs): (Vec<_>, String) = states.into_iter().flatten().unzip();
    let words = words.join(" ");
    let shared = suspect.filter(|suspect| suspect.kind != Kind::Node);
    let within = shared.map(|suspect| format!(", in {} {}", suspect.format_kind(), suspect.name));
    let label =
        (!words.is_empty()).then(|| format!("{name}: {words}{}", within.unwrap_or_default()));
    html! {
        a class={ "cell " (words) } href=[context.links.to_node(name)] title=[&label]
            aria-label=[&label] {
            @if !signs.is_empty() { (signs) " " }
            (Plain(name))
        }
    }
}

fn tile(context: &PageContext<'_>, group: &Group<'_>) -> Markup {
    let target = context
        .live
        .as_ref()
        .map(|_| path("/", &[("open", context.stats.layout.get_name(group.nodes[0]))]) + "#map");
    html! {
        a class={ "cell " (parts::tint(group.gravest)) }
            href=[target] {
            @if let Some(verdict) = group.gravest { (parts::mark(verdict)) " " }
            (Plain(&group.title)) " " small { (count(group.nodes.len(), "node")) }
        }
    }
}
