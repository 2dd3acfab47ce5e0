//! The collector's Prometheus metrics. They are open to all, so they name hardware alone: no user,
//! no job. No family has more series than its limit here, however large the cluster.

use std::sync::atomic::{AtomicI64, Ordering};

use anyhow::Result;
use nodesleuth_proto::Time;
use nodesleuth_proto::verdict::{Suspect, Verdict};
use prometheus::core::Collector as Family;
use prometheus::{GaugeVec, IntCounterVec, IntGauge, Opts, Registry, TextEncoder};

use super::{Collector, Snapshot, SuspectImpact, now};
use crate::records::{Stage, State};

const MOST_SUSPECTS: usize = 200;
const MOST_SUSPECT_NODES: usize = 1000;
const MOST_SILENT_AGENTS: usize = 100;
const VERDICTS: [Verdict; 2] = [Verdict::Bad, Verdict::Suspect];

/// What is counted as it happens. The rest is read off at each scrape.
pub struct Metrics {
    pub reports: IntCounterVec,
    pub deliveries: IntCounterVec,
    pub scheduler_read: IntGauge,
    pub follows: IntGauge,
    last_scrape: AtomicI64,
}

impl Metrics {
    pub fn new() -> Result<Self> {
        let counter = |name, help, labels| IntCounterVec::new(Opts::new(name, help), labels);
        let reports =
            counter("reports_total", "Agents' reports, by the HTTP status they got", &["code"])?;
        reports.with_label_values(&["200"]);
        Ok(Self {
            reports,
            deliveries: counter(
                "alert_deliveries_total",
                "Attempts to hand over an alert",
                &["receiver", "result"],
            )?,
            scheduler_read: IntGauge::new(
                "scheduler_read_timestamp_seconds",
                "When the scheduler's jobs were last read and stored, or 0",
            )?,
            follows: IntGauge::new("scheduler_followed", "Whether a scheduler is to be followed")?,
            last_scrape: AtomicI64::default(),
        })
    }

    pub fn last_scrape(&self) -> Time {
        self.last_scrape.load(Ordering::Relaxed)
    }
}

impl Collector {
    pub fn encode_metrics(&self) -> Result<String> {
        self.metrics.last_scrape.store(now(), Ordering::Relaxed);
        let page = Page(Registry::new_custom(Some("nodesleuth".into()), None)?);
        let latest = self.engine.get_snapshot()?;
        for counter in [&self.metrics.reports, &self.metrics.deliveries] {
            page.add(counter)?;
        }
        for gauge in [&self.metrics.scheduler_read, &self.metrics.follows] {
            page.add(gauge)?;
        }
        page.totals(&latest)?;
        page.suspects(&latest)?;
        page.agents(self)?;
        page.handling(self)?;
        page.one(
            "assessment_seconds",
            "How long the last assessment took",
            latest.duration.as_secs_f64(),
        )?;
        let warnings = self.warnings.messages().len() as f64;
        page.one("warnings", "Troubles of the collector that `status` shows", warnings)?;
        let leads = f64::from(self.is_leader());
        page.one(
            "leader",
            "Whether this collector is the one that follows, alerts and drains",
            leads,
        )?;
        let writable = f64::from(self.warnings.store_works());
        page.one("store_writable", "Whether the last write to the store worked", writable)?;
        Ok(TextEncoder::new().encode_to_string(&page.0.gather())?)
    }
}

struct Page(Registry);

impl Page {
    fn totals(&self, latest: &Snapshot) -> Result<()> {
        let assessment = &latest.assessment;
        self.one("jobs", "Attempts that ran on a node and ended", assessment.jobs as f64)?;
        self.one("nodes", "Nodes seen", assessment.nodes as f64)?;
        self.one(
            "findings",
            "Patterns that are no node's fault",
            assessment.findings.len() as f64,
        )?;
        let by_verdict = |name, help, value: fn(&Suspect, &SuspectImpact) -> f64| {
            let series = VERDICTS.map(|verdict| {
                let all = assessment.suspects.iter().zip(&latest.stats.impacts);
                let alike = all.filter(|(suspect, _)| suspect.verdict == verdict);
                (
                    [verdict.to_string()],
                    alike.fold(0.0, |sum, (one, impact)| sum + value(one, impact)),
                )
            });
            self.many(name, help, ["verdict"], series)
        };
        by_verdict("suspects", "Current suspects", |_, _| 1.0)?;
        by_verdict("lost_jobs", "Jobs put down to current suspects", |one, _| {
            one.jobs.len() as f64
        })?;
        by_verdict("lost_node_seconds", "Their run time, times their nodes", |_, impact| {
            impact.node_seconds as f64
        })
    }

    fn suspects(&self, latest: &Snapshot) -> Result<()> {
        let suspects = &latest.assessment.suspects;
        let each = |name, help, value: fn(&Suspect, &SuspectImpact) -> f64| {
            let shown = suspects.iter().zip(&latest.stats.impacts).take(MOST_SUSPECTS);
            let series = shown.map(|(one, impact)| {
                ([one.kind.to_string(), one.name.clone()], value(one, impact))
            });
            self.many(name, help, ["kind", "name"], series)
        };
        each("suspect_probability", "The chance that it is faulty", |one, _| one.probability)?;
        each("suspect_lost_jobs", "Jobs put down to it", |one, _| one.jobs.len() as f64)?;
        each("suspect_lost_node_seconds", "Their run time, times their nodes", |_, impact| {
            impact.node_seconds as f64
        })?;
        let verdicts = suspects.iter().take(MOST_SUSPECTS).map(|one| {
            let (kind, verdict, cause) =
                (one.kind.to_string(), one.verdict.to_string(), one.cause.to_string());
            ([kind, one.name.clone(), verdict, cause, one.one_user.to_string()], 1.0)
        });
        let labels = ["kind", "name", "verdict", "cause", "one_user"];
        self.many("suspect_info", "A suspect's verdict and cause", labels, verdicts)?;
        let members = suspects.iter().flat_map(|one| {
            one.nodes
                .iter()
                .map(|node| ([node.clone(), one.kind.to_string(), one.name.clone()], 1.0))
        });
        let (help, members) =
            ("A node that is, or is part of, a suspect", members.take(MOST_SUSPECT_NODES));
        self.many("suspect_node", help, ["node", "kind", "name"], members)?;
        let paths = latest.stats.lossy_paths.iter();
        let paths = paths.map(|(from, to, loss)| ([from.clone(), to.clone()], *loss));
        self.many(
            "path_loss_ratio",
            "The share retransmitted on the worst paths",
            ["from", "to"],
            paths,
        )
    }

    fn agents(&self, collector: &Collector) -> Result<()> {
        let now = now();
        let tally = collector.roster.tally(now);
        let states = [("reporting", tally.reporting), ("silent", tally.silent)];
        let states = states.map(|(state, agents)| ([state.into()], agents as f64));
        self.many("agents", "Agents that have joined", ["state"], states)?;
        let silent = collector.roster.silent(now).into_iter().take(MOST_SILENT_AGENTS);
        let silent = silent.map(|(node, seconds)| ([node], seconds as f64));
        self.many("agent_silent_seconds", "How long a silent agent has been so", ["node"], silent)
    }

    fn handling(&self, collector: &Collector) -> Result<()> {
        let books = collector.ledger.books();
        let held = books.drains.values().filter(|drain| drain.stage == Stage::Held).count();
        self.one("drained_nodes", "Nodes that nodesleuth holds drained", held as f64)?;
        self.one("acks", "Acknowledgements in force", books.acks.len() as f64)?;
        let firing = books.alerts.values().filter(|alert| alert.state == State::Firing).count();
        self.one("alerts_firing", "Alerts neither acknowledged nor resolved", firing as f64)?;
        let acked = books.acks.keys().take(MOST_SUSPECTS).map(|name| ([name.clone()], 1.0));
        self.many("acknowledged", "A node or suspect that is acknowledged", ["name"], acked)
    }

    fn one(&self, name: &str, help: &str, value: f64) -> Result<()> {
        self.many(name, help, [], [([], value)])
    }

    fn many<const N: usize>(
        &self,
        name: &str,
        help: &str,
        labels: [&str; N],
        series: impl IntoIterator<Item = ([String; N], f64)>,
    ) -> Result<()> {
        let family = GaugeVec::new(Opts::new(name, help), &labels)?;
        series.into_iter().for_each(|(labels, value)| family.with_label_values(&labels).set(value));
        self.add(&family)
    }

    fn add(&self, family: &(impl Family + Clone + 'static)) -> Result<()> {
        Ok(self.0.register(Box::new(family.clone()))?)
    }
}
