//! The views in one file, to send to a colleague or a vendor.

use maud::html;
use nodesleuth_engine::Engine;
use nodesleuth_proto::verdict::Kind;
use nodesleuth_render::Renderer;

use super::links::Links;
use super::{Page, PageContext, Scene, cluster, job, layout, loss, node};
use crate::links::anchor;
use crate::service::AssessmentStats;

const MOST_SUSPECTS: usize = 20;
const NODES_OF_EACH: usize = 4;
const JOBS_OF_EACH: usize = 10;

/// Holds the cluster, the suspects' nodes, their latest lost jobs, and loss by peer if it is known.
pub fn render_report(mut engine: Engine, includes_user_data: bool) -> String {
    if !includes_user_data {
        engine.pseudonymize_names();
    }
    let assessment = &Renderer::for_host().render_assessment(engine.assess());
    let engine = &engine;
    let suspects = || assessment.suspects.iter().take(MOST_SUSPECTS);
    let nodes = suspects().flat_map(|suspect| {
        suspect.nodes.iter().take(if suspect.kind == Kind::Switch { 1 } else { NODES_OF_EACH })
    });
    let jobs = suspects().flat_map(|suspect| suspect.jobs.iter().rev().take(JOBS_OF_EACH));
    let (nodes, jobs) = (each_once(nodes), each_once(jobs));
    let history = engine.get_history();
    let context = PageContext {
        assessment,
        stats: &AssessmentStats::compute_stats(engine, assessment, &AssessmentStats::default()),
        live: None,
        shows_job_output: includes_user_data,
        links: Links::File {
            nodes: nodes.iter().cloned().collect(),
            jobs: jobs.iter().cloned().collect(),
        },
        now: history.attempts().iter().map(|attempt| attempt.end).max().unwrap_or_default(),
    };
    let scene = Scene { engine, context: &context };
    let Page { title, body } = cluster::view(&context, "");
    let body = html! {
        (body)
        @if !includes_user_data {
            p.aside { "Users and jobs' names are pseudonyms here, and jobs' output is left out." }
        }
        @for name in &nodes {
            @if let Some(id) = history.find_node(name) {
                section.view id=(anchor("node", name)) { (node::view(&scene, id, "").body) }
            }
        }
        @for id in &jobs {
            @if let Some(page) = job::view(&scene, id) {
                section.view id=(anchor("job", id)) { (page.body) }
            }
        }
        section.view #loss { (loss::view(&scene, None).body) }
    };
    let menu = html! { nav { a href="#content" { "Cluster" } a href="#loss" { "Loss" } } };
    layout::document(&Page { title, body }, menu)
}

fn each_once<'a>(names: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    names.filter(|name| seen.insert(*name)).cloned().collect()
}
