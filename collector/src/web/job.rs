//! One job: was it the program, or the cluster?

use maud::{Markup, html};
use nodesleuth_proto::hostlist;
use nodesleuth_proto::note::Diagnosis;

use super::{Page, Scene, parts};
use crate::api::job::{AttemptState, describe};
use crate::text::{Plain, count, duration, moment_at, percent};
use crate::view::explanation::{REPORTERS, headline};
use crate::view::node::outcome;

/// Those of the nodes that are named come first.
const FIRST_READINGS: usize = 4;

pub fn view(scene: &Scene<'_>, id: &str) -> Option<Page> {
    let job =
        describe(id, scene.engine, scene.assessment, scene.live.as_ref().map(|live| live.books))?;
    let body = html! {
        h1 { "Job " (Plain(&job.id)) }
        @for cluster in &job.other_clusters {
            @let id = format!("{cluster}:{}", job.id);
            p { "Another cluster has a job with this id: " (scene.links.job(&id)) }
        }
        @for (place, one) in job.attempts.iter().enumerate() {
            @if place > 0 { h2 { "An earlier attempt" } }
            (attempt(scene, one))
        }
    };
    Some(Page { title: format!("Job {}", job.id), body })
}

fn attempt(scene: &Scene<'_>, job: &AttemptState) -> Markup {
    let gravest = job.suspects.iter().map(|suspect| suspect.verdict).min();
    html! {
        article class={ "card " (parts::tint(gravest)) } {
            h2 { (Plain(&job.answer)) }
            p { b { "Next step: " } (Plain(&job.next_step)) }
            dl.details {
                @for suspect in &job.suspects {
                    dt { "Put down to" }
                    dd {
                        (parts::badge(suspect.verdict)) " " (suspect.format_kind()) " "
                            (scene.links.suspect(suspect))
                        ", probability " (percent(suspect.probability))
                    }
                }
                dt { "Outcome" } dd {
                    (outcome(job.outcome)) " after " (duration(job.end - job.start))
                }
                dt { "Started" } dd { (moment_at(job.start)) }
                dt { "Name" } dd { (format!("{:.1000}", Plain(&job.name))) }
                dt { "User" } dd { (Plain(&job.user)) }
                dt { "Nodes" } dd {
                    (parts::nodes(scene, &hostlist::expand(&job.nodes).unwrap_or_default()))
                }
                @if let Some(library) = &job.library { dt { "MPI" } dd { (Plain(library)) } }
                @if let Some(launcher) = &job.launcher {
                    dt { "Launcher" } dd { (Plain(launcher)) }
                }
                @if !job.other_suspects.is_empty() {
                    dt { "Suspect, but not of this" } dd { (Plain(&job.other_suspects.join(", "))) }
                }
            }
            @if let Some(diagnosis) = &job.output { (output(scene, diagnosis)) }
            @if !job.evidence.is_empty() {
                @let (first, rest) = job.evidence.split_at(job.evidence.len().min(FIRST_READINGS));
                h3 { "What agents saw while it ran" }
                (parts::list(first))
                @if !rest.is_empty() {
                    details { summary { (count(rest.len(), "more reading")) } (parts::list(rest)) }
                }
            }
        }
    }
}

fn output(scene: &Scene<'_>, output: &Diagnosis) -> Markup {
    // Output can name anything, so only known nodes become links.
    let hosts = |names: &[String]| {
        parts::commas(names.iter().map(|name| match scene.engine.get_history().find_node(name) {
            Some(node) => scene.links.node(scene.name(node)),
            None if scene.shows_job_output => html! { (Plain(name)) },
            None => html! { "an unknown host" },
        }))
    };
    html! {
        h3 { "Its output" }
        p { (headline(output.class, output.weak, output.is_file_error)) }
        @if scene.shows_job_output && !output.lines.is_empty() {
            pre { @for line in &output.lines { (Plain(line)) "\n" } }
        }
        @if !output.suspects.is_empty() { p { "It names: " (hosts(&output.suspects)) } }
        @if !output.reporters.is_empty() {
            p { "Reporters: " (hosts(&output.reporters)) (REPORTERS) }
        }
    }
}
