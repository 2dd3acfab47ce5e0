//! A node's jobs, verdicts and counters over time, above those of its peers.
//!
//! Positions are percentages, so that the drawing fits any screen and its text keeps its size.

use std::collections::{BTreeMap, HashSet};

use jiff::tz::TimeZone;
use maud::{Markup, html};
use nodesleuth_engine::{TrafficSample, TrendScale};
use nodesleuth_proto::Time;
use nodesleuth_proto::history::{AttemptId, NodeId};

use super::{Scene, parts};
use crate::links::path;
use crate::service::lost_attempts;
use crate::text::{Plain, count, timestamp};
use crate::view::node::outcome;

const HOUR: Time = 3600;
const DAY: Time = 24 * HOUR;
const PEERS_DRAWN: usize = 5;
const PEERS_COMPARED: usize = 32;
/// Jobs closer than a lane's width over this are drawn as one.
const RESOLUTION: f64 = 400.0;
const BAR_HEIGHT: f32 = 30.0;
/// The scale never ends below this loss, lest normal loss look alarming.
const MIN_AXIS_LOSS_RATE: f32 = 0.01;

struct Span {
    word: &'static str,
    length: Time,
    between_ticks: Time,
    scale: TrendScale,
}

const SPANS: [Span; 5] = [
    Span { word: "2 hours", length: 2 * HOUR, between_ticks: HOUR / 2, scale: TrendScale::Hours },
    Span { word: "day", length: DAY, between_ticks: 6 * HOUR, scale: TrendScale::Day },
    Span { word: "week", length: 7 * DAY, between_ticks: 2 * DAY, scale: TrendScale::Week },
    Span { word: "month", length: 31 * DAY, between_ticks: 7 * DAY, scale: TrendScale::Week },
    Span { word: "year", length: 366 * DAY, between_ticks: 91 * DAY, scale: TrendScale::Week },
];

struct Timeline<'a> {
    scene: &'a Scene<'a>,
    span: &'static Span,
    from: Time,
    /// When the node's gravest fault began.
    onset: Option<Time>,
}

pub fn draw(scene: &Scene<'_>, node: NodeId, requested_span: &str) -> Markup {
    let onset = scene.suspects_of(node).first().map(|suspect| suspect.since.as_second());
    let tenth_last = scene.engine.list_recent_jobs(node, 10).pop();
    let first = onset.or(tenth_last.map(|job| scene.engine.get_history().attempt(job).start));
    let needed = (scene.now - first.unwrap_or(scene.now)) * 5 / 4;
    let span = (SPANS.iter().find(|span| span.word == requested_span))
        .or_else(|| SPANS.iter().find(|span| span.length >= needed))
        .unwrap_or(&SPANS[SPANS.len() - 1]);
    let timeline = Timeline { scene, span, from: scene.now - span.length, onset };
    let peers = peers(scene, node);
    html! {
        h2 #timeline { "Beside its peers" }
        @if scene.live.is_some() {
            nav.spans aria-label="Length of the timeline" {
                "The last "
                @for other in &SPANS {
                    @let query = [("name", scene.name(node)), ("span", other.word)];
                    a href={ (path("/node", &query)) "#timeline" }
                        aria-current=[(other.word == span.word).then_some("true")] { (other.word) }
                }
            }
        }
        div.card {
            div.timeline {
                h3 { "Jobs and verdicts" }
                (timeline.jobs(node, true))
                @for &peer in peers.iter().take(PEERS_DRAWN) { (timeline.jobs(peer, false)) }
                (timeline.counters(node, &peers))
                span {}
                (timeline.axis())
            }
            (legend(scene.live.is_some(), onset.is_some()))
        }
    }
}

/// The nodes on the same switch that are nearest by name.
fn peers(scene: &Scene<'_>, node: NodeId) -> Vec<NodeId> {
    let engine = scene.engine;
    let switch = engine.find_leaf_switch(node);
    let is_seen = |other| {
        !engine.get_node_jobs(other).is_empty() || engine.get_last_report_time(other).is_some()
    };
    let is_like = |&other: &NodeId| {
        other == node || engine.find_leaf_switch(other) == switch && is_seen(other)
    };
    let mut like: Vec<_> = scene.nodes().filter(is_like).collect();
    scene.sort(&mut like);
    let own = like.iter().position(|&other| other == node).unwrap_or_default();
    let mut positions: Vec<_> =
        (own.saturating_sub(PEERS_COMPARED)..like.len().min(own + PEERS_COMPARED)).collect();
    positions.sort_by_key(|position| position.abs_diff(own));
    let mut peers: Vec<_> =
        positions.iter().skip(1).take(PEERS_COMPARED).map(|&position| like[position]).collect();
    let drawn = peers.len().min(PEERS_DRAWN);
    scene.sort(&mut peers[..drawn]);
    peers
}

impl Timeline<'_> {
    fn get_position(&self, time: Time) -> f64 {
        ((time - self.from) as f64 / self.span.length as f64).clamp(0.0, 1.0)
    }

    fn x(&self, time: Time) -> String {
        share(self.get_position(time))
    }

    fn ticks(&self) -> impl Iterator<Item = Time> {
        let offset = Time::from(TimeZone::system().to_offset(timestamp(self.from)).seconds());
        let step = self.span.between_ticks;
        let first = self.from + step - (self.from + offset).rem_euclid(step);
        (first..self.scene.now).step_by(step as usize)
    }

    fn axis(&self) -> Markup {
        let format = if self.span.between_ticks < DAY { "%H:%M" } else { "%b %-d" };
        html! {
            svg.axis aria-hidden="true" {
                @for tick in self.ticks() {
                    text x=(self.x(tick)) y="14" {
                        (timestamp(tick).to_zoned_datetime(TimeZone::system()).strftime(format))
                    }
                }
            }
        }
    }

    /// The label says in words what the drawing shows.
    fn lane(&self, label: Markup, summary: &str, drawing: Markup) -> Markup {
        html! {
            div.label { (label) " " small { (summary) } }
            svg.lane aria-hidden="true" {
                @for tick in self.ticks() {
                    line.grid x1=(self.x(tick)) x2=(self.x(tick)) y2="100%" {}
                }
                (drawing)
                @if let Some(onset) = self.onset.filter(|&onset| onset > self.from) {
                    line.onset x1=(self.x(onset)) x2=(self.x(onset)) y2="100%" {}
                }
            }
        }
    }

    fn jobs(&self, node: NodeId, is_subject: bool) -> Markup {
        let (engine, name) = (self.scene.engine, self.scene.name(node));
        let suspects = self.scene.suspects_of(node);
        let lost: HashSet<_> = suspects.iter().flat_map(|one| lost_attempts(engine, one)).collect();
        let (mut runs, mut failures) = (Vec::<(f64, f64)>::new(), BTreeMap::new());
        let (mut all, mut failed) = (0, 0);
        for &id in engine.get_node_jobs(node) {
            let attempt = engine.get_history().attempt(id);
            if attempt.end < self.from {
                continue;
            }
            all += 1;
            let (start, end) = (self.get_position(attempt.start), self.get_position(attempt.end));
            match runs.last_mut() {
                Some(run) if start < run.1 || end - run.0 < 2.0 / RESOLUTION => {
                    run.1 = run.1.max(end)
                }
                _ => runs.push((start, end)),
            }
            if parts::has_failed(attempt.outcome) || lost.contains(&id) {
                failed += 1;
                failures.insert((lost.contains(&id), (end * RESOLUTION) as u32), id);
            }
        }
        let drawing = html! {
            @for (start, end) in runs {
                rect.run x=(share(start)) width=(share((end - start).max(1.0 / RESOLUTION))) y="14"
                    height="14" {}
            }
            (self.verdicts(name))
            @for ((is_lost, _), id) in failures { (self.failure(id, is_lost)) }
        };
        let label = html! {
            @if is_subject { b { (Plain(name)) } } @else { (self.scene.links.node(name)) }
            @if let Some(gravest) = suspects.first() { " " (parts::badge(gravest.verdict)) }
        };
        self.lane(label, &format!("{failed} of {} failed", count(all, "job")), drawing)
    }

    fn failure(&self, id: AttemptId, is_lost: bool) -> Markup {
        let history = self.scene.engine.get_history();
        let (attempt, shown) = (history.attempt(id), history.shown_id(id));
        html! {
            a href=[self.scene.links.to_job(shown)] tabindex="-1" {
                title { "Job " (Plain(shown)) ": " (outcome(attempt.outcome)) }
                @if is_lost {
                    text.cross x=(self.x(attempt.end)) y="27" { "✕" }
                } @else {
                    circle cx=(self.x(attempt.end)) cy="21" r="4" {}
                }
            }
        }
    }

    fn verdicts(&self, name: &str) -> Markup {
        let spans = self.scene.live.iter().flat_map(|live| live.books.verdicts.values());
        let shown = spans.filter(|span| {
            span.ended.is_none_or(|ended| ended > self.from) && span.nodes.iter().any(|n| n == name)
        });
        html! {
            @for span in shown {
                @let end = self.get_position(span.ended.unwrap_or(self.scene.now));
                @let start = self.get_position(span.began).min(end - 4.0 / RESOLUTION);
                line class=(span.verdict) x1=(share(start)) x2=(share(end)) y1="6" y2="6" {}
            }
        }
    }

    fn counters(&self, node: NodeId, peers: &[NodeId]) -> Markup {
        let trend = |node| {
            let mut steps = self.scene.engine.get_traffic_trend(node, self.span.scale);
            steps.retain(|(start, _)| start + self.span.scale.get_step_seconds() > self.from);
            steps
        };
        let (own, others) =
            ([trend(node)], peers.iter().map(|&peer| trend(peer)).collect::<Vec<_>>());
        if own[0].is_empty() {
            return html! {};
        }
        let name = Plain(self.scene.name(node));
        let (to, from) = (
            |sample: &TrafficSample| loss(sample.received),
            |sample: &TrafficSample| loss(sample.sent),
        );
        let lanes = [
            (html! { b { "To " (name) } }, medians(&own, to)),
            (html! { "To a median peer" }, medians(&others, to)),
            (html! { b { "From " (name) } }, medians(&own, from)),
            (html! { "From a median peer" }, medians(&others, from)),
        ];
        let top = lanes.iter().map(|(_, steps)| peak(steps)).fold(MIN_AXIS_LOSS_RATE, f32::max);
        let stalls = [(html! { b { (name) } }, &own[..]), (html! { "A median peer" }, &others)]
            .map(|(label, trends)| (label, medians(trends, |sample| Some(sample.stalls))));
        let max_stalls = stalls.iter().map(|(_, steps)| peak(steps)).fold(0.0, f32::max);
        html! {
            h3 { "Share of TCP segments retransmitted" }
            @for (label, steps) in lanes {
                @let summary = format!("up to {:.2}%", 100.0 * peak(&steps));
                (self.lane(label, &summary, self.bars(&steps, top)))
            }
            @if max_stalls > 0.0 {
                h3 { "Time-outs and unanswered connects" }
                @for (label, steps) in stalls {
                    @let summary = format!("up to {:.0}", peak(&steps));
                    (self.lane(label, &summary, self.bars(&steps, max_stalls)))
                }
            }
        }
    }

    /// A step with traffic always shows, if only as a line.
    fn bars(&self, steps: &[(Time, f32)], top: f32) -> Markup {
        html! {
            @for &(start, value) in steps {
                @let height = (BAR_HEIGHT * value / top).max(1.5);
                @let width = self.get_position(start + self.span.scale.get_step_seconds()) - self.get_position(start);
                rect.bar x=(self.x(start)) width=(share(0.92 * width))
                    y=(format!("{:.1}", 34.0 - height)) height=(format!("{height:.1}")) {}
            }
        }
    }
}

fn share(position: f64) -> String {
    format!("{:.2}%", 100.0 * position)
}

fn loss([segments, lost]: [f32; 2]) -> Option<f32> {
    (segments > 0.0).then(|| lost / segments)
}

fn peak(steps: &[(Time, f32)]) -> f32 {
    steps.iter().map(|step| step.1).fold(0.0, f32::max)
}

fn medians(
    trends: &[Vec<(Time, TrafficSample)>],
    value: impl Fn(&TrafficSample) -> Option<f32>,
) -> Vec<(Time, f32)> {
    let mut by_step: BTreeMap<Time, Vec<f32>> = BTreeMap::new();
    for (start, sample) in trends.iter().flatten() {
        by_step.entry(*start).or_default().extend(value(sample));
    }
    let middles = by_step.into_iter().filter_map(|(start, mut values)| {
        values.sort_by(f32::total_cmp);
        Some((start, values[values.len().checked_sub(1)? / 2]))
    });
    middles.collect()
}

fn legend(has_verdicts: bool, has_onset: bool) -> Markup {
    let key =
        |drawing, words| html! { span { svg.key aria-hidden="true" { (drawing) } " " (words) } };
    html! {
        p.legend {
            (key(html! { rect.run width="100%" y="2" height="12" {} }, "a job"))
            (key(html! { text.cross x="50%" y="14" { "✕" } }, "lost to this node's fault"))
            (key(html! { circle cx="50%" cy="8" r="4" {} }, "another failure"))
            @if has_onset {
                (key(html! { line.onset x1="50%" x2="50%" y2="100%" {} }, "the fault began"))
            }
            @if has_verdicts {
                (key(html! { line.bad x2="100%" y1="8" y2="8" {} }, "called bad"))
                (key(html! { line.suspect x2="100%" y1="8" y2="8" {} }, "called suspect"))
            }
        }
    }
}
