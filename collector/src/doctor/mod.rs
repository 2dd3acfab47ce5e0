//! Checks an installation: what keeps evidence from the collector, or its verdicts from people.

mod checks;

use anyhow::Result;
use nodesleuth_engine::Coverage;
use nodesleuth_proto::Time;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::oncall::{OnCall, Tested};
use crate::service::{Topic, now};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Checkup {
    pub checks: Vec<Check>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Check {
    /// `collector`, `scheduler`, `topology`, `agents`, `hooks`, `clocks`, `sources` or `alerts`.
    pub subject: String,
    pub grade: Grade,
    pub text: String,
    pub cure: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Grade {
    Ok,
    /// It may be as the site wants it, or cannot be told yet.
    Note,
    Problem,
}

/// All that the checks go by.
struct Seen {
    now: Time,
    coverage: Coverage,
    warnings: Vec<(Topic, String)>,
    node_event_error: Option<String>,
    has_scheduler: bool,
    leads: bool,
    has_read_scheduler: bool,
    agents: usize,
    silent_agents: Vec<String>,
    receivers: Vec<Tested>,
    last_scrape: Time,
}

impl Checkup {
    pub async fn of(on_call: &OnCall) -> Result<Self> {
        let (collector, now) = (&on_call.collector, now());
        let node_event_error = collector.node_event_error.borrow().clone();
        let seen = Seen {
            now,
            coverage: collector
                .engine
                .run_query(move |engine, _| engine.compute_coverage(now))
                .await?,
            warnings: collector.warnings.by_topic(),
            node_event_error,
            has_scheduler: on_call.has_scheduler(),
            leads: collector.is_leader(),
            has_read_scheduler: collector.metrics.scheduler_read.get() > 0,
            agents: collector.roster.tally(now).reporting,
            silent_agents: collector.roster.silent(now).into_iter().map(|(node, _)| node).collect(),
            receivers: on_call.reach_receivers().await,
            last_scrape: collector.metrics.last_scrape(),
        };
        Ok(Self { checks: checks::all(&seen) })
    }

    pub fn without_collector(cause: &anyhow::Error) -> Self {
        let cure = "run `systemctl start nodesleuth`, and if it stops, `journalctl -u nodesleuth`";
        let (subject, text) = ("collector".into(), format!("{cause:#}"));
        Self {
            checks: vec![Check { subject, grade: Grade::Problem, text, cure: Some(cure.into()) }],
        }
    }

    pub fn problems(&self) -> usize {
        self.checks.iter().filter(|check| check.grade == Grade::Problem).count()
    }
}
