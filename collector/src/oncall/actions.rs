//! Carries out what a person or the policy asks for, and logs it.

use anyhow::Result;
use nodesleuth_engine::Engine;
use nodesleuth_proto::verdict::{Assessment, Kind, Suspect};
use nodesleuth_proto::{Time, hostlist};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::OnCall;
use super::acks::find_ended_acks;
use crate::records::{Ack, Action, Deed, Span};
use crate::service::{Books, Kept, now};
use crate::store::{Evidence, Repair};
use crate::text::{Plain, moment_at};

const USUAL_ACK: Time = 4 * 3600;
const LONGEST_ACK: Time = 30 * 86_400;
const MOST_TARGETS: usize = 1000;
const LONGEST_TEXT: usize = 500;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Order {
    pub action: Deed,
    /// A host list, or a suspect's name.
    pub target: String,
    /// The person, as the log is to name them.
    pub who: String,
    /// Needed unless the target is a suspect, whose verdict is then the reason.
    #[serde(default)]
    pub why: Option<String>,
    /// How long an `ack` lasts: 4 hours unless given, and at most 30 days.
    #[serde(default)]
    pub seconds: Option<i64>,
}

/// The order itself is at fault.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refused(String);

/// One deed on one target.
pub(super) struct Task {
    pub deed: Deed,
    pub target: String,
    pub who: String,
    pub why: String,
}

impl Task {
    pub fn entry(&self, done: bool, outcome: impl Into<String>) -> Action {
        Action {
            at: crate::service::get_timestamp(),
            action: self.deed,
            target: self.target.clone(),
            who: self.who.clone(),
            why: self.why.clone(),
            done,
            outcome: outcome.into(),
        }
    }
}

impl OnCall {
    /// Returns what it logged, which is one entry for each target.
    pub async fn act(&self, order: Order) -> Result<Vec<Action>> {
        check(&order)?;
        let (deed, lasts) = (order.action, order.seconds.unwrap_or(USUAL_ACK));
        if deed == Deed::Repaired {
            // The fault is recorded with all the evidence that the repair resets.
            self.collector.engine.require_fresh_snapshot();
        }
        let past = last_verdict(&self.collector.ledger.books(), order.target.trim());
        let asked = move |engine: &Engine, found: &Assessment| tasks(&order, past, engine, found);
        let tasks = self.collector.engine.run_query(asked).await??;
        let _one_at_a_time = self.acting.lock().await;
        let fault_recorder = match deed {
            Deed::Repaired => Some(self.fault_recorder.lock().await),
            _ => None,
        };
        let (entries, effects): (Vec<_>, Vec<_>) = match deed {
            Deed::Ack | Deed::Repaired => {
                let (mut effects, entries): (Vec<_>, _) =
                    tasks.iter().map(|task| mark(task, lasts)).unzip();
                if let Some(recorder) = &fault_recorder {
                    let repaired_names = tasks.iter().map(|task| task.target.as_str()).collect();
                    effects.extend(self.list_fault_changes(recorder, &repaired_names)?.0);
                    effects.extend(self.remove_ended_acks(&tasks)?);
                }
                (entries, effects)
            }
            Deed::Drain | Deed::Resume => {
                let nodes = tasks.iter().map(|task| task.target.clone()).collect();
                match self.query_hosts(nodes).await {
                    Ok(hosts) => {
                        let outcomes = self.run_drain_tasks(&tasks, &hosts, false).await?;
                        let (entries, drains): (_, Vec<_>) = outcomes.into_iter().unzip();
                        (entries, drains.iter().flatten().map(Kept::put).collect())
                    }
                    Err(error) => {
                        let fail = |task: &Task| task.entry(false, format!("{error:#}"));
                        (tasks.iter().map(fail).collect(), Vec::new())
                    }
                }
            }
        };
        self.log(&entries, effects).await?;
        self.collector.engine.require_fresh_snapshot();
        Ok(entries)
    }

    fn remove_ended_acks(&self, repairs: &[Task]) -> Result<Vec<Evidence>> {
        let (latest, books) =
            (self.collector.engine.get_snapshot()?, self.collector.ledger.books());
        let repaired: Vec<_> = repairs.iter().map(|task| &task.target).collect();
        let ended = find_ended_acks(&books, &latest.assessment.suspects, &repaired);
        Ok(ended.into_iter().map(Kept::remove).collect())
    }

    /// Stores entries together with what they brought about.
    pub(super) async fn log(&self, entries: &[Action], mut effects: Vec<Evidence>) -> Result<()> {
        for Action { action, target, who, why, outcome, .. } in entries {
            tracing::info!("{}", Plain(&format!("{action} {target} by {who} ({why}): {outcome}")));
        }
        effects.extend(entries.iter().map(Kept::put));
        self.collector.keep(effects).await
    }
}

/// A verdict in a few words, as the reason for acting on it.
pub(super) fn grounds(suspect: &Suspect) -> String {
    let Suspect { verdict, kind, name, cause, since, .. } = suspect;
    format!("{verdict} {kind} {name}, cause {cause}, since {}", moment_at(since.as_second()))
}

fn check(order: &Order) -> Result<(), Refused> {
    let fits = |text: &String| !text.trim().is_empty() && text.len() <= LONGEST_TEXT;
    if !fits(&order.who) || !order.why.iter().all(fits) {
        return Err(Refused(format!("who and why must each have 1 to {LONGEST_TEXT} bytes")));
    }
    if order.seconds.is_some_and(|seconds| !(1..=LONGEST_ACK).contains(&seconds)) {
        return Err(Refused("an ack lasts from a second to 30 days".into()));
    }
    Ok(())
}

/// A drained switch's or pair's verdict fades, and its name must still resume its nodes.
fn last_verdict(books: &Books, name: &str) -> Option<Span> {
    books.verdicts.values().rev().find(|span| span.name.eq_ignore_ascii_case(name)).cloned()
}

fn tasks(
    order: &Order,
    past: Option<Span>,
    engine: &Engine,
    assessment: &Assessment,
) -> Result<Vec<Task>, Refused> {
    let (wanted, suspects) = (order.target.trim(), &assessment.suspects);
    let named = suspects.iter().find(|suspect| suspect.name.eq_ignore_ascii_case(wanted));
    let current = named.map(|suspect| (suspect.kind, &suspect.name, &suspect.nodes));
    // A past group's name is a host list too, and an ack under it would miss its nodes' alerts.
    let past = past.filter(|_| order.action != Deed::Ack);
    let subject = current.or(past.as_ref().map(|span| (span.kind, &span.name, &span.nodes)));
    let targets = match (subject, order.action) {
        (Some((_, name, _)), Deed::Ack) | (Some((Kind::Switch, name, _)), Deed::Repaired) => {
            vec![name.clone()]
        }
        (Some((.., nodes)), _) => nodes.clone(),
        (None, _) => nodes(wanted, engine)?,
    };
    let task = |target: String| {
        let blamed = || suspects.iter().find(|suspect| suspect.nodes.contains(&target));
        let verdict = named.or_else(blamed).filter(|_| order.action != Deed::Resume).map(grounds);
        let why = order.why.clone().or(verdict).ok_or_else(|| {
            Refused(format!("say why with --reason: no verdict on {target} gives a reason"))
        })?;
        Ok(Task { deed: order.action, target, who: order.who.clone(), why })
    };
    targets.into_iter().map(task).collect()
}

fn nodes(list: &str, engine: &Engine) -> Result<Vec<String>, Refused> {
    let hosts = hostlist::expand(list).map_err(|error| Refused(error.to_string()))?;
    if !(1..=MOST_TARGETS).contains(&hosts.len()) {
        return Err(Refused(format!("name 1 to {MOST_TARGETS} nodes")));
    }
    let history = engine.get_history();
    let known = |host: &String| match history.find_node(host) {
        Some(node) => Ok(history.node_name(node).to_owned()),
        None => Err(Refused(format!("{host:?} is no known node or suspect; check its spelling"))),
    };
    let mut nodes = hosts.iter().map(known).collect::<Result<Vec<_>, _>>()?;
    nodes.sort();
    nodes.dedup();
    Ok(nodes)
}

/// What an `ack` or a repair stores, and its entry in the log.
fn mark(task: &Task, lasts: Time) -> (Evidence, Action) {
    let name = task.target.clone();
    if task.deed == Deed::Repaired {
        let repair = Evidence::Repair(Repair { name, at: now() });
        return (repair, task.entry(true, "its evidence starts afresh"));
    }
    let ack = Ack { name, until: now() + lasts, who: task.who.clone(), why: task.why.clone() };
    (ack.put(), task.entry(true, format!("it pages no one until {}", moment_at(ack.until))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::oncall::verdicts::OpenSpans;
    use crate::oncall::verdicts::tests::bad;
    use crate::records::Keyed;

    #[test]
    fn a_switchs_name_stands_for_its_nodes_after_its_verdict_is_gone() {
        let spans = OpenSpans::among([].iter()).changes(&[bad(Kind::Switch, "leaf", "n[1-2]")], 0);
        let verdicts = spans.into_iter().map(|span| (span.key(), span)).collect();
        let books = Books { verdicts, ..Books::default() };
        let targets = |action| {
            let (target, who, why) = ("leaf".into(), "ana".into(), Some("new optics".into()));
            let order = Order { action, target, who, why, seconds: None };
            let past = last_verdict(&books, &order.target);
            let tasks = tasks(&order, past, &Engine::default(), &Assessment::default()).unwrap();
            tasks.into_iter().map(|task| task.target).collect::<Vec<_>>()
        };
        assert_eq!(targets(Deed::Repaired), ["leaf"]);
        assert_eq!(targets(Deed::Resume), ["n1", "n2"]);
    }
}
