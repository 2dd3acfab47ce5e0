//! One node, beside its peers.

use maud::{Markup, html};
use nodesleuth_proto::history::NodeId;
use nodesleuth_proto::verdict::Kind;
use nodesleuth_render::Renderer;

use super::{Live, Page, Scene, parts, timeline};
use crate::links::path;
use crate::text::{Plain, moment_at};
use crate::view::node::agent;

const LATEST_JOBS: usize = 20;
const LATEST_ENTRIES: usize = 10;

/// `span` is the length of the timeline, if one was chosen.
pub fn view(scene: &Scene<'_>, node: NodeId, span: &str) -> Page {
    let (name, suspects) = (scene.name(node), scene.suspects_of(node));
    let own = suspects.iter().find(|suspect| suspect.kind == Kind::Node);
    let is_cited = |line: &String| suspects.iter().any(|suspect| suspect.evidence.contains(line));
    let mut observed =
        Renderer::for_host().render_evidence_list(&scene.engine.list_observations(node, None));
    observed.retain(|line| !is_cited(line));
    let jobs = scene.engine.list_recent_jobs(node, LATEST_JOBS);
    let body = html! {
        h1 { "Node " (Plain(name)) @if let Some(own) = own { " " (parts::badge(own.verdict)) } }
        (facts(scene, node))
        @if suspects.is_empty() {
            p.card { "Nothing points to this node." }
            @let handled = scene.live.iter().map(|live| live.handling.sentences(|one| one == name));
            @for sentence in handled.flatten() {
                p.handled { (Plain(&sentence)) }
            }
        }
        @for suspect in &suspects { (parts::suspect(scene, suspect, suspect.kind != Kind::Node)) }
        (timeline::draw(scene, node, span))
        @if !observed.is_empty() { h2 { "What agents saw" } (parts::list(&observed)) }
        h2 { "Latest jobs" }
        @if jobs.is_empty() { p { "No job has ended on it." } } @else {
            (parts::jobs(scene, jobs.into_iter()))
        }
        @if let Some(live) = &scene.live {
            (verdicts(live, name))
            @let entries = live.books.actions.values().rev().filter(|entry| entry.target == name);
            (parts::actions(scene, entries.take(LATEST_ENTRIES)))
        }
    };
    Page { title: format!("Node {name}"), body }
}

fn facts(scene: &Scene<'_>, node: NodeId) -> Markup {
    let (name, switch) = (scene.name(node), scene.engine.find_leaf_switch(node));
    html! {
        p.aside {
            @if let Some(switch) = switch {
                "On " (scene.engine.get_topology_unit()) " "
                a href=[scene.live.as_ref().map(|_| path("/", &[("open", name)]) + "#map")] {
                    (Plain(switch))
                }
                ". "
            }
            @if let Some(live) = &scene.live {
                "Agent: " (agent(live.collector.roster.state(name, scene.now))) ". "
                a href=(path("/loss", &[("node", name)])) { "Loss by peer" }
            }
        }
    }
}

fn verdicts(live: &Live<'_>, name: &str) -> Markup {
    let own =
        live.books.verdicts.values().rev().filter(|span| span.nodes.iter().any(|n| n == name));
    let spans: Vec<_> = own.take(LATEST_ENTRIES).collect();
    let rows = html! {
        @for span in &spans {
            tr {
                td { (parts::badge(span.verdict)) }
                td { (span.kind) " " (Plain(&span.name)) }
                td { (span.cause) }
                td { (moment_at(span.began)) }
                td { (span.ended.map_or("now".into(), moment_at)) }
            }
        }
    };
    html! {
        @if !spans.is_empty() {
            h2 { "Verdicts over time" }
            (parts::table("Verdicts", &["Verdict", "On", "Cause", "From", "To"], rows))
        }
    }
}
