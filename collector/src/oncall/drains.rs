//! Drains and resumes nodes. Each outcome is the state that the scheduler shows afterwards.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};

use super::OnCall;
use super::actions::Task;
use super::schedulers::{self, Control, Host, Hosts, NodeState};
use crate::clusters::{get_local_host_name, split_node_name};
use crate::follow::program::CommandOutput;
use crate::records::{Action, Deed, Drain, Stage};
use crate::service::{Kept, now};
use crate::store::Change;

/// A scheduler can answer queries from a cache, or wait for a ping, so a state that may be
/// transient is read again after each of these.
const REREAD_DELAYS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(2)];

enum Submission {
    /// No command was needed or allowed.
    Skipped(Action),
    Sent(SentCommand),
}

struct SentCommand {
    previous_host: Host,
    drain: Drain,
    result: Result<CommandOutput>,
}

impl OnCall {
    pub(super) async fn query_hosts(&self, nodes: Vec<String>) -> Result<Hosts> {
        let host_names: BTreeMap<_, _> = (self.collector.engine)
            .run_query(|engine, _| {
                let pairs = nodes.into_iter().filter_map(|node| {
                    let host_name = get_local_host_name(engine.get_history(), &node)?.to_owned();
                    Some((node, host_name))
                });
                pairs.collect()
            })
            .await?;
        let hosts =
            self.call_scheduler(move |control| schedulers::query_hosts(control, &host_names));
        hosts.await.context("the scheduler's state is unknown")
    }

    /// Runs every task, whether or not the scheduler refuses another, and then reads the states
    /// back. Returns one log entry for each task, with the drain record to store beside it.
    pub(super) async fn run_drain_tasks(
        &self,
        tasks: &[Task],
        hosts: &Hosts,
        automatic: bool,
    ) -> Result<Vec<(Action, Option<Drain>)>> {
        let mut submissions = Vec::new();
        for task in tasks {
            let submission = self.submit_task(task, hosts.get(&task.target), automatic).await?;
            submissions.push((task, submission));
        }
        let current_hosts = self.read_back_hosts(&submissions).await;
        let outcomes = submissions.into_iter().map(|(task, submission)| match submission {
            Submission::Skipped(entry) => (entry, None),
            Submission::Sent(command) => {
                verify_command(task, command, &current_hosts, self.control)
            }
        });
        Ok(outcomes.collect())
    }

    async fn submit_task(
        &self,
        task: &Task,
        host: Option<&Host>,
        automatic: bool,
    ) -> Result<Submission> {
        let skip = |done, outcome: &str| Ok(Submission::Skipped(task.entry(done, outcome)));
        let Some(host) = host else {
            return skip(false, "the scheduler has no node of that name");
        };
        let name = host.name.clone();
        let (drain, result) = match (task.deed, self.find_own_drain(&task.target, host)) {
            (Deed::Drain, Some(_)) => return skip(true, &add_state("it is drained already", host)),
            (Deed::Drain, None) if host.state.is_drainable() => {
                self.submit_drain(task, name, automatic).await?
            }
            (_, Some(drain)) => {
                (drain, self.call_scheduler(move |control| control.resume_host(&name)).await)
            }
            (_, None) if host.state == NodeState::InService => {
                return skip(true, &add_state("it is in service already", host));
            }
            (_, None) => return skip(false, &describe_skipped_host(host)),
        };
        Ok(Submission::Sent(SentCommand { previous_host: host.clone(), drain, result }))
    }

    /// A node's name gains a cluster prefix when another cluster's node of that name is imported,
    /// which can happen after the drain was stored.
    fn find_own_drain(&self, node: &str, host: &Host) -> Option<Drain> {
        let books = self.collector.ledger.books();
        let drains = [node, split_node_name(node).1].map(|name| books.drains.get(name));
        drains.into_iter().flatten().find(|drain| host.state.is_held_by(drain)).cloned()
    }

    async fn submit_drain(
        &self,
        task: &Task,
        host_name: String,
        automatic: bool,
    ) -> Result<(Drain, Result<CommandOutput>)> {
        let reason = schedulers::format_reason(&task.why);
        let mut drain = Drain {
            node: task.target.clone(),
            at: now(),
            who: task.who.clone(),
            reason: reason.clone(),
            automatic,
            stage: Stage::Intended,
        };
        let build_change = |drain: &Drain| Change { as_leader: automatic, ..drain.put().into() };
        self.collector.writer.commit(build_change(&drain)).await?;
        let result =
            self.call_scheduler(move |control| control.drain_host(&host_name, &reason)).await;
        // Without a reason to match, a crash or a failed read-back would leave the drain unowned.
        if result.is_ok() && self.control.is_some_and(|control| !control.stores_reasons()) {
            drain.stage = Stage::Held;
            self.collector.writer.commit(build_change(&drain)).await?;
        }
        Ok((drain, result))
    }

    async fn read_back_hosts(&self, submissions: &[(&Task, Submission)]) -> Result<Hosts> {
        let commands = submissions.iter().filter_map(|(task, submission)| match submission {
            Submission::Sent(command) => Some((&task.target, command)),
            Submission::Skipped(_) => None,
        });
        let commands: BTreeMap<_, _> = commands.collect();
        if commands.is_empty() {
            return Ok(Hosts::new());
        }
        let mut delays = REREAD_DELAYS.into_iter();
        loop {
            let hosts = self.query_hosts(commands.keys().copied().cloned().collect()).await?;
            let may_be_transient = hosts.iter().any(|(node, host)| {
                let SentCommand { previous_host, result, .. } = commands[node];
                result.is_ok()
                    && [&previous_host.state, &NodeState::Impaired].contains(&&host.state)
            });
            match delays.next().filter(|_| may_be_transient) {
                Some(delay) => tokio::time::sleep(delay).await,
                None => return Ok(hosts),
            }
        }
    }

    async fn call_scheduler<T: Send + 'static>(
        &self,
        call: impl FnOnce(&dyn Control) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let control = self.control.context(
            "no running collector follows a scheduler; start `nodesleuth serve --scheduler NAME`",
        )?;
        tokio::task::spawn_blocking(move || call(control)).await?
    }
}

/// The state in `hosts` decides, since a refused command can exit 0, and one that timed out can
/// have taken effect.
fn verify_command(
    task: &Task,
    SentCommand { previous_host, drain, result }: SentCommand,
    hosts: &Result<Hosts>,
    control: Option<&dyn Control>,
) -> (Action, Option<Drain>) {
    let diagnostic = match result {
        Ok(output) => output.summarize(),
        Err(error) => format!("{error:#}"),
    };
    let report_failure = |outcome: String| match diagnostic.as_str() {
        "" => task.entry(false, outcome),
        diagnostic => task.entry(false, format!("{outcome}: {diagnostic}")),
    };
    let host = match hosts.as_ref().map(|hosts| hosts.get(&task.target)) {
        Ok(Some(host)) => host,
        Ok(None) => {
            return (
                report_failure("not confirmed: the scheduler no longer lists it".into()),
                None,
            );
        }
        Err(error) => return (report_failure(format!("not confirmed: {error:#}")), None),
    };
    let with_stage = |stage| Drain { stage, ..drain.clone() };
    let is_held = host.state.is_held_by(&with_stage(Stage::Held));
    let is_in_service = host.state == NodeState::InService
        || control.is_some_and(|control| control.is_awaiting_ping(&previous_host, host));
    let report_success = |outcome| task.entry(true, add_state(outcome, host));
    let report_state = |outcome| report_failure(add_state(outcome, host));
    let (entry, stage) = match (task.deed, &host.state) {
        (_, NodeState::Unknown) => (report_state("not confirmed"), drain.stage),
        (Deed::Drain, _) if is_held => {
            (report_success("drained; running jobs will finish"), Stage::Held)
        }
        (Deed::Drain, NodeState::Drained(_)) => {
            (report_failure(describe_skipped_host(host)), Stage::Intended)
        }
        (Deed::Drain, _) => (report_state("not drained"), Stage::Intended),
        _ if is_held => (report_state("still out of service"), Stage::Held),
        _ if is_in_service => (report_success("resumed"), Stage::Lifted),
        _ => (report_state("our drain is lifted, but it is still out of service"), Stage::Lifted),
    };
    (entry, Some(with_stage(stage)))
}

pub(super) fn describe_skipped_host(host: &Host) -> String {
    let cause = match &host.state {
        NodeState::Drained(Some(reason)) if !reason.is_empty() => {
            format!("someone else drained it ({reason})")
        }
        NodeState::Drained(_) => "someone else drained it".into(),
        NodeState::Unknown => {
            format!("the scheduler does not show whether it is drained ({})", host.state_text)
        }
        _ => format!("it is not simply in service ({})", host.state_text),
    };
    format!("left alone, since {cause}")
}

fn add_state(outcome: &str, host: &Host) -> String {
    format!("{outcome} (scheduler state: {})", host.state_text)
}
