//! Pieces that several views share.

use maud::{Markup, html};
use nodesleuth_proto::history::AttemptId;
use nodesleuth_proto::hostlist;
use nodesleuth_proto::job::Outcome;
use nodesleuth_proto::verdict::{Kind, Suspect, Tally, Verdict};

use super::{PageContext, Scene};
use crate::links::anchor;
use crate::oncall::commands;
use crate::records::Action;
use crate::text::{Plain, count, duration, moment, moment_at, percent};
use crate::view::assessment::{ONE_USER, failed};
use crate::view::node::outcome;

const MOST_JOBS_LINKED: usize = 10;
const MOST_NODES_LINKED: usize = 8;

pub fn mark(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Bad => "✕",
        Verdict::Suspect => "?",
    }
}

pub fn badge(verdict: Verdict) -> Markup {
    html! {
        span class={ "badge " (verdict) } {
            span aria-hidden="true" { (mark(verdict)) " " } (verdict)
        }
    }
}

/// The class that colours a card or a cell.
pub fn tint(verdict: Option<Verdict>) -> String {
    verdict.map(|verdict| verdict.to_string()).unwrap_or_default()
}

pub fn list(lines: &[String]) -> Markup {
    html! { ul { @for line in lines { li { (Plain(line)) } } } }
}

/// A table that can be scrolled sideways, by keyboard too.
pub fn table(label: &str, headings: &[&str], rows: Markup) -> Markup {
    html! {
        div.scroll role="region" aria-label=(label) tabindex="0" {
            table {
                thead { tr { @for heading in headings { th scope="col" { (heading) } } } }
                tbody { (rows) }
            }
        }
    }
}

pub fn has_failed(outcome: Outcome) -> bool {
    !matches!(outcome, Outcome::Completed | Outcome::Cancelled | Outcome::OverLimit)
}

/// Which it is, why we are sure, and what to do. `heading` is whether the page has yet to name it.
pub fn suspect(context: &PageContext<'_>, suspect: &Suspect, heading: bool) -> Markup {
    let is_own = |name: &str| name == suspect.name || suspect.nodes.iter().any(|node| node == name);
    html! {
        article class={ "card " (suspect.verdict) }
            id=[heading.then(|| anchor("suspect", &suspect.name))] {
            @if heading {
                h2 {
                    (badge(suspect.verdict)) " " (suspect.format_kind()) " " (context.links.suspect(suspect))
                }
            }
            (figures(context, suspect))
            div.columns {
                div {
                    h3 { "Evidence" }
                    (list(&suspect.evidence))
                    @if let Some(jobs) = suspect.comparison.filter(|jobs| jobs.here.jobs > 0) {
                        div.compare {
                            (share("Here", jobs.here)) (share("On its peers", jobs.elsewhere))
                        }
                    }
                    (members(context, suspect))
                    (lost_jobs(context, &suspect.jobs))
                }
                div {
                    h3 { "What to do" }
                    @if suspect.one_user { p.notice { (ONE_USER) } }
                    p { (Plain(&suspect.next_step)) }
                    @if let Some(live) = &context.live {
                        @for sentence in live.handling.sentences(is_own) {
                            p.handled { (Plain(&sentence)) }
                        }
                        dl.commands {
                            @for command in commands(suspect) {
                                dt { (command.purpose) }
                                dd { code { (Plain(&command.line)) } }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn figures(context: &PageContext<'_>, suspect: &Suspect) -> Markup {
    let mut impacts = context.assessment.suspects.iter().zip(&context.stats.impacts);
    let impact =
        impacts.find(|(other, _)| (other.kind, &other.name) == (suspect.kind, &suspect.name));
    let hours = impact.map_or(0, |(_, impact)| impact.node_seconds) as f64 / 3600.0;
    html! {
        dl.figures {
            div { dt { "Probability" } dd { (percent(suspect.probability)) } }
            div { dt { "Cause" } dd { (suspect.cause) } }
            div { dt { "Since" } dd { (moment(suspect.since)) } }
            div {
                dt { "Lost" }
                dd {
                    (count(suspect.jobs.len(), "job"))
                    @if hours >= 0.5 { ", " (count(hours.round() as usize, "node-hour")) }
                }
            }
        }
    }
}

fn share(label: &str, tally: Tally) -> Markup {
    let width = 100 * tally.failed / tally.jobs.max(1);
    html! {
        span { (label) }
        svg aria-hidden="true" {
            rect.ok width="100%" height="100%" {} rect.lost width={ (width) "%" } height="100%" {}
        }
        span { (failed(tally)) }
    }
}

fn members(context: &PageContext<'_>, suspect: &Suspect) -> Markup {
    html! {
        @if suspect.kind != Kind::Node {
            p {
                @if suspect.kind == Kind::Group { "One of: " } @else { "Nodes: " }
                (nodes(context, &suspect.nodes))
            }
        }
    }
}

/// Links to a few nodes, or the host list of many.
pub fn nodes(context: &PageContext<'_>, names: &[String]) -> Markup {
    if names.len() > MOST_NODES_LINKED {
        return html! { (Plain(&hostlist::collapse(names.iter().map(String::as_str)))) };
    }
    commas(names.iter().map(|name| context.links.node(name)))
}

pub fn commas(items: impl Iterator<Item = Markup>) -> Markup {
    html! { @for (place, item) in items.enumerate() { @if place > 0 { ", " } (item) } }
}

fn lost_jobs(context: &PageContext<'_>, jobs: &[String]) -> Markup {
    let latest = jobs.iter().rev().take(MOST_JOBS_LINKED).map(|id| context.links.job(id));
    html! {
        @if !jobs.is_empty() {
            p {
                "Lost jobs: " (commas(latest))
                @if jobs.len() > MOST_JOBS_LINKED {
                    " and " (jobs.len() - MOST_JOBS_LINKED) " earlier"
                }
            }
        }
    }
}

pub fn jobs(scene: &Scene<'_>, attempts: impl Iterator<Item = AttemptId>) -> Markup {
    let history = scene.engine.get_history();
    let rows = html! {
        @for id in attempts {
            @let attempt = history.attempt(id);
            tr {
                td { (scene.links.job(history.shown_id(id))) }
                td.failed[has_failed(attempt.outcome)] { (outcome(attempt.outcome)) }
                td { (moment_at(attempt.end)) }
                td { (duration(attempt.end - attempt.start)) }
                td { (scene.engine.get_job_nodes(id).len()) }
                td { (format!("{:.32}", Plain(history.text(attempt.user)))) }
                td.words { (format!("{:.100}", Plain(history.text(attempt.name)))) }
            }
        }
    };
    table("Jobs", &["Job", "Outcome", "Ended", "Ran for", "Nodes", "User", "Name"], rows)
}

pub fn actions<'a>(context: &PageContext<'_>, entries: impl Iterator<Item = &'a Action>) -> Markup {
    let entries: Vec<_> = entries.collect();
    let is_node = |name| context.stats.layout.contains_node(name);
    let rows = html! {
        @for entry in &entries {
            tr {
                td { (moment(entry.at)) }
                td {
                    (entry.action) " "
                    @if is_node(&entry.target) { (context.links.node(&entry.target)) } @else {
                        (Plain(&entry.target))
                    }
                }
                td.words { (Plain(&entry.who)) }
                td.words { (Plain(&entry.why)) }
                td.words { (Plain(&entry.outcome)) }
            }
        }
    };
    html! {
        @if !entries.is_empty() {
            h2 { "Latest actions" }
            (table("Actions", &["When", "What", "Who", "Why", "Outcome"], rows))
        }
    }
}
