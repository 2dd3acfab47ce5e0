//! The work that goes on unasked. All of it starts in [`OnCall::start`].

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use nodesleuth_proto::Time;

use super::actions::{Task, grounds};
use super::alerts::{self, Courier};
use super::drains::describe_skipped_host;
use super::policy::{Situation, Step, stage_of};
use super::schedulers::Hosts;
use super::verdicts::{Case, OpenSpans, is_actionable};
use super::{Draining, OnCall};
use crate::records::{Action, Alert, Deed, Drain, State};
use crate::service::{Books, Kept, Snapshot, Topic, now};
use crate::store::Evidence;

const TICK: Duration = Duration::from_secs(1);
/// Listing every node's state is work for the scheduler.
const SCHEDULERS_REST: Duration = Duration::from_secs(20);
const AUTOMATIC: &str = "automatic draining";
const DRY_RUN: &str = "it would be done, but this is a dry run";
const DAY: Time = 86_400;
const MOST_VERDICTS_KEPT: usize = 20_000;
const MOST_ACTIONS_KEPT: usize = 100_000;
/// So long, a receiver that is down can still learn that an alert has resolved.
const RESOLVED_KEPT_FOR: Time = 7 * DAY;

/// Each runs on its own, so that a scheduler or a receiver that hangs holds up no other.
enum Round {
    Review,
    Drain,
    Deliver(Courier),
}

impl OnCall {
    /// Needs a running tokio runtime. Of several collectors, only the leader makes rounds.
    pub fn start(self: &Arc<Self>) {
        tokio::spawn(self.clone().run_fault_recorder());
        let couriers = (0..self.receivers.len()).map(Courier::new).map(Round::Deliver);
        for mut round in [Round::Review, Round::Drain].into_iter().chain(couriers) {
            let on_call = self.clone();
            tokio::spawn(async move {
                loop {
                    let leads = on_call.collector.is_leader();
                    let rest = if leads { on_call.make(&mut round).await } else { TICK };
                    tokio::time::sleep(rest).await;
                }
            });
        }
    }

    /// Returns the time until the next such round.
    async fn make(&self, round: &mut Round) -> Duration {
        match round {
            // It fails only with the store or the engine, which show their own trouble.
            Round::Review => self.review().await.map_or(10 * TICK, |()| TICK),
            Round::Drain => {
                let drained = self.tend_drains().await;
                let asked = self.collector.warnings.show(
                    Topic::Draining,
                    "automatic draining is incomplete",
                    drained,
                );
                if asked == Some(false) { TICK } else { SCHEDULERS_REST }
            }
            Round::Deliver(courier) => courier.deliver(self).await.max(TICK),
        }
    }

    async fn review(&self) -> Result<()> {
        let engine = &self.collector.engine;
        let latest = engine.get_snapshot()?;
        if self.draining != Draining::Off && !latest.assessment.suspects.is_empty() {
            self.cluster_size.recount_if_stale(&self.collector).await?;
        }
        let (mut changes, ends_ack) = self.compute_review_changes(&latest);
        // A repair removes the ack at once, and the verdict only at the next assessment. In
        // between, the repaired fault must not page.
        if ends_ack {
            engine.require_fresh_snapshot();
            (changes, _) = self.compute_review_changes(&*engine.await_current_snapshot().await?);
        }
        self.collector.keep_as_leader(changes).await
    }

    /// Also returns whether the changes make an acknowledged alert fire.
    fn compute_review_changes(&self, latest: &Snapshot) -> (Vec<Evidence>, bool) {
        self.consider(latest, |situation, books| {
            let now = situation.now;
            let open = OpenSpans::among(books.verdicts.values());
            let spans = open.changes(&latest.assessment.suspects, now);
            let over_cap = situation.over_cap().filter(|_| self.draining == Draining::On);
            let desired = alerts::wanted(situation.cases, over_cap, &self.url);
            let alerts = alerts::review(books, desired, self.timing, now);
            let was_acknowledged = |alert: &Alert| {
                books.alerts.get(&alert.id).is_some_and(|old| old.state != State::Firing)
            };
            let ends_ack =
                alerts.iter().any(|alert| alert.state == State::Firing && was_acknowledged(alert));
            let changed = spans.iter().map(Kept::put).chain(alerts.iter().map(Kept::put));
            (changed.chain(expired(books, now)).collect(), ends_ack)
        })
    }

    /// Returns whether it asked the scheduler.
    async fn tend_drains(&self) -> Result<bool> {
        let _one_at_a_time = self.acting.lock().await;
        let nodes = self.consider(&*self.collector.engine.get_snapshot()?, |situation, books| {
            let due = situation.candidates().into_iter().filter(|_| self.draining != Draining::Off);
            due.map(String::from).chain(books.drains.keys().cloned()).collect::<Vec<_>>()
        });
        if nodes.is_empty() || self.control.is_none() {
            return Ok(false);
        }
        let hosts = self.query_hosts(nodes).await?;
        // The scheduler may have been slow, so the evidence is read again.
        let latest = self.collector.engine.await_current_snapshot().await?;
        let restaged = restage(&self.collector.ledger.books(), &latest, &hosts);
        self.collector.keep_as_leader(restaged).await?;
        if self.draining == Draining::Off {
            return Ok(true);
        }
        let steps = self.consider(&latest, |situation, _| situation.steps(&hosts));
        self.apply_steps(&steps, &latest, &hosts).await?;
        Ok(true)
    }

    /// Applies every step, and then fails if the scheduler refused any.
    async fn apply_steps(&self, steps: &[Step], latest: &Snapshot, hosts: &Hosts) -> Result<()> {
        let (mut tasks, mut outcomes) = (Vec::new(), Vec::new());
        for step in steps {
            let task = build_task(step, latest);
            let skip_cause = match step {
                Step::Leave(node) => describe_skipped_host(&hosts[node]),
                _ if self.draining == Draining::DryRun => DRY_RUN.into(),
                _ => {
                    tasks.push(task);
                    continue;
                }
            };
            outcomes.push((task.entry(false, skip_cause), None));
        }
        let executed = self.run_drain_tasks(&tasks, hosts, true).await?;
        let failures: Vec<_> =
            executed.iter().map(|(entry, _)| entry).filter(|entry| !entry.done).cloned().collect();
        outcomes.extend(executed);
        let (mut entries, drains): (Vec<_>, Vec<_>) = outcomes.into_iter().unzip();
        entries.retain(|entry| entry.done || !is_repeat(&self.collector.ledger.books(), entry));
        self.log(&entries, drains.iter().flatten().map(Kept::put).collect()).await?;
        let messages = failures.iter().map(|Action { action, target, outcome, .. }| {
            format!("cannot {action} {target}: {outcome}")
        });
        ensure!(failures.is_empty(), "{}", messages.collect::<Vec<_>>().join("; "));
        Ok(())
    }

    fn consider<T>(&self, latest: &Snapshot, decide: impl FnOnce(Situation<'_>, &Books) -> T) -> T {
        let (books, now) = (self.collector.ledger.books(), now());
        let open = OpenSpans::among(books.verdicts.values());
        let cases = latest
            .assessment
            .suspects
            .iter()
            .map(|suspect| Case { suspect, held_since: open.began(suspect).unwrap_or(now) });
        let situation = Situation {
            now,
            limits: self.limits,
            cluster_size: latest.assessment.nodes.max(self.cluster_size.get_node_count()),
            cases: &cases.collect::<Vec<_>>(),
            drains: &books.drains,
            repaired: &repairs_of_drained(&books),
            started: self.collector.roster.get_start_time(),
            jobs_read: self.collector.metrics.scheduler_read.get(),
        };
        decide(situation, &books)
    }
}

fn build_task(step: &Step, latest: &Snapshot) -> Task {
    let (deed, node) = match step {
        Step::Drain(node) | Step::Leave(node) => (Deed::Drain, node),
        Step::Resume(node) => (Deed::Resume, node),
    };
    let suspect = latest.assessment.suspects.iter().find(|suspect| suspect.name == *node);
    let why = suspect.map_or_else(|| "it was marked repaired".into(), grounds);
    Task { deed, target: node.clone(), who: AUTOMATIC.into(), why }
}

fn repairs_of_drained(books: &Books) -> BTreeMap<String, Time> {
    let since = books.drains.values().map(|drain| drain.at).min().unwrap_or(Time::MAX);
    let recent = books.actions.values().rev().take_while(|entry| entry.at.as_second() >= since);
    let mut repairs = BTreeMap::new();
    for entry in recent.filter(|entry| entry.action == Deed::Repaired) {
        repairs.entry(entry.target.clone()).or_insert(entry.at.as_second());
    }
    repairs
}

/// Brings our drains into line with what the scheduler shows.
fn restage(books: &Books, latest: &Snapshot, hosts: &Hosts) -> Vec<Evidence> {
    let bad = latest.assessment.suspects.iter().filter(|suspect| is_actionable(suspect));
    let bad_names: HashSet<_> = bad.map(|suspect| &suspect.name).collect();
    let changes = books.drains.values().filter_map(|drain| {
        let is_bad = bad_names.contains(&drain.node);
        match stage_of(drain, hosts.get(&drain.node).map(|host| &host.state), is_bad) {
            Some(stage) if stage == drain.stage => None,
            Some(stage) => Some(Drain { stage, ..drain.clone() }.put()),
            None => Some(drain.remove()),
        }
    });
    changes.collect()
}

/// Whether the log's last word on the node, within a day, is the same.
fn is_repeat(books: &Books, entry: &Action) -> bool {
    let since = entry.at.as_second() - DAY;
    let mut recent = books.actions.values().rev().take_while(|old| old.at.as_second() > since);
    let last = recent.find(|old| old.target == entry.target && old.action != Deed::Ack);
    last.is_some_and(|last| (&last.who, &last.outcome) == (&entry.who, &entry.outcome))
}

fn expired(books: &Books, now: Time) -> impl Iterator<Item = Evidence> {
    let surplus = books.verdicts.len().saturating_sub(MOST_VERDICTS_KEPT);
    let spans = books
        .verdicts
        .values()
        .enumerate()
        .filter(move |(place, span)| span.ended.is_some() && *place < surplus);
    let alerts = books.alerts.values().filter(
        move |alert| matches!(alert.state, State::Resolved(at) if at < now - RESOLVED_KEPT_FOR),
    );
    let deliveries = books.deliveries.values().filter(|d| !books.alerts.contains_key(&d.alert));
    let actions =
        books.actions.values().take(books.actions.len().saturating_sub(MOST_ACTIONS_KEPT));
    (spans.map(|(_, span)| span.remove()))
        .chain(alerts.map(Kept::remove))
        .chain(deliveries.map(Kept::remove))
        .chain(actions.map(Kept::remove))
        .chain(books.acks.values().filter(move |ack| ack.until <= now).map(Kept::remove))
        .chain(books.logins.values().filter(move |login| login.until <= now).map(Kept::remove))
}
