//! The cluster: suspects first, then findings, and a map.

use maud::{Markup, html};
use nodesleuth_proto::verdict::Finding;

use super::{Page, PageContext, map, parts};
use crate::links::anchor;
use crate::text::{Plain, count, moment_at, percent};
use crate::view::assessment::sum;
use crate::view::status::agents;

const MOST_CARDS: usize = 10;
const MOST_ROWS: usize = 200;
const LATEST_ACTIONS: usize = 5;

/// `open` is a node or switch whose part of the map is to be shown, however large the cluster.
pub fn view(context: &PageContext<'_>, open: &str) -> Page {
    let assessment = context.assessment;
    let mut title = sum(&assessment.suspects);
    title[..1].make_ascii_uppercase();
    let body = html! {
        h1 { (title) }
        p.aside {
            (count(assessment.jobs, "job")) " on " (count(assessment.nodes, "node")) ". "
            @if let Some(live) = &context.live {
                (agents(live.collector.roster.tally(context.now))) " "
            }
            "As of " (moment_at(context.now)) "."
        }
        @for warning in context.live.iter().flat_map(|live| live.collector.warnings.messages()) {
            p.notice { b { "Warning: " } (Plain(&warning)) }
        }
        @for suspect in assessment.suspects.iter().take(MOST_CARDS) {
            (parts::suspect(context, suspect, true))
        }
        (further_suspects(context))
        @if !assessment.findings.is_empty() { h2 { "Patterns that are no node's fault" } }
        @for (place, finding) in assessment.findings.iter().enumerate() {
            (finding_card(finding, place == 0 && assessment.suspects.is_empty()))
        }
        @if !assessment.advice.is_empty() {
            h2 { "What would tell more" }
            (parts::list(&assessment.advice))
        }
        @if let Some(live) = &context.live {
            (parts::actions(context, live.books.actions.values().rev().take(LATEST_ACTIONS)))
        }
        (map::draw(context, open))
    };
    Page { title, body }
}

fn further_suspects(context: &PageContext<'_>) -> Markup {
    let rest = context.assessment.suspects.get(MOST_CARDS..).unwrap_or_default();
    let rows = html! {
        @for suspect in rest.iter().take(MOST_ROWS) {
            tr id=(anchor("suspect", &suspect.name)) {
                td { (parts::badge(suspect.verdict)) }
                td { (suspect.format_kind()) " " (context.links.suspect(suspect)) }
                td { (percent(suspect.probability)) }
                td { (suspect.cause) }
                td { (suspect.jobs.len()) }
                td.words { (Plain(&suspect.next_step)) }
            }
        }
    };
    let headings = ["Verdict", "Suspect", "Probability", "Cause", "Lost jobs", "Next step"];
    html! {
        @if !rest.is_empty() {
            h2 { (count(rest.len(), "more suspect")) }
            (parts::table("More suspects", &headings, rows))
            @if rest.len() > MOST_ROWS {
                p { "The likeliest " (MOST_ROWS) " are listed; the command line lists all." }
            }
        }
    }
}

fn finding_card(finding: &Finding, is_open: bool) -> Markup {
    html! {
        details.card open[is_open] {
            summary { (Plain(&finding.summary)) }
            div.columns {
                div { h3 { "Evidence" } (parts::list(&finding.evidence)) }
                div { h3 { "What to do" } p { (Plain(&finding.next_step)) } }
            }
        }
    }
}
