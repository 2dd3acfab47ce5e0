//! The route by which `hunt` has groups of agents test each other.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use nodesleuth_proto::host::short_name;
use nodesleuth_proto::probe::MAX_MEMBERS;
use nodesleuth_proto::topology::TopologyUnit;
use nodesleuth_render::Renderer;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::{ApiError, body};
use crate::probing::{RoundSummary, Standing, render_round};
use crate::service::{Collector, now};

pub const PATH: &str = "/v1/probes";
pub const MOST_GROUPS: usize = 64;
const MOST_BYTES: usize = 256 << 10;
const POLL: Duration = Duration::from_millis(200);
/// With the longest round, this stays within a client's patience.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// For results that are stored to reach the engine.
const LAST_POLLS: usize = 10;

#[derive(Debug, Serialize, Deserialize)]
pub struct Wanted {
    pub groups: Vec<Vec<String>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Probed {
    /// One for each group whose round was completed.
    pub rounds: Vec<RoundSummary>,
    /// Nodes that cannot take part, each with the reason.
    pub left_out: Vec<(String, String)>,
    /// Present if the faults of kind `switch` are blocks, rings or tori of Slurm's topology.
    #[serde(default, skip_serializing_if = "TopologyUnit::is_switch")]
    pub topology_unit: TopologyUnit,
}

pub async fn run(
    State(collector): State<Arc<Collector>>,
    body: Body,
) -> Result<Json<Probed>, ApiError> {
    let Wanted { groups } = body::json(body, "request", MOST_BYTES).await?;
    if groups.len() > MOST_GROUPS || groups.iter().any(|group| group.len() > MAX_MEMBERS) {
        let limits = format!("give at most {MOST_GROUPS} groups of at most {MAX_MEMBERS} nodes");
        return Err(ApiError::bad_request(limits));
    }
    if !collector.probing.planner().is_on() {
        let cure = "probes need a collector that runs without `--probes off`; or use `hunt --run`";
        return Err(ApiError::new(StatusCode::CONFLICT, cure));
    }
    let mut rounds = JoinSet::new();
    for group in groups {
        rounds.spawn(probe(collector.clone(), group));
    }
    let topology_unit = collector.engine.run_query(|engine, _| engine.get_topology_unit()).await?;
    let mut all = Probed { topology_unit, ..Probed::default() };
    for one in rounds.join_all().await {
        let Probed { rounds, left_out, .. } = one?;
        all.rounds.extend(rounds);
        all.left_out.extend(left_out);
    }
    Ok(Json(all))
}

async fn probe(collector: Arc<Collector>, group: Vec<String>) -> anyhow::Result<Probed> {
    let (mut nodes, mut unknown, witnesses) = (collector.engine)
        .run_query(move |engine, assessment| {
            let names = group.iter().map(|name| short_name(name).into_owned());
            let (nodes, unknown): (Vec<_>, Vec<_>) =
                names.partition(|name| engine.is_compute_node(name));
            let witnesses = engine.select_control_nodes(assessment, &nodes, now());
            (nodes, unknown, witnesses)
        })
        .await?;
    let mut probed = Probed::default();
    probed
        .left_out
        .extend(unknown.drain(..).map(|node| (node, "the scheduler does not know it".into())));

    let (began, mut round) = (Instant::now(), None);
    while round.is_none() && began.elapsed() < LONGEST_WAIT {
        let may_wait = {
            let mut planner = collector.probing.planner();
            round = planner.hunt(&nodes, &witnesses, now());
            nodes
                .iter()
                .chain(&witnesses)
                .any(|node| planner.standing(node, now()) == Standing::Busy)
        };
        if !may_wait {
            break;
        }
        sleep(POLL).await;
    }
    if let Some(round) = round {
        while collector.probing.planner().is_open(round) {
            sleep(POLL).await;
        }
        for _ in 0..LAST_POLLS {
            let analysis =
                collector.engine.run_query(move |engine, _| engine.analyze_probe_round(round));
            if let Some(analysis) = analysis.await? {
                probed.rounds.push(render_round(&Renderer::for_host(), analysis));
                break;
            }
            sleep(POLL).await;
        }
    }
    let planner = collector.probing.planner();
    probed.left_out.extend(nodes.drain(..).filter_map(|node| {
        let reason = match planner.standing(&node, now()) {
            Standing::Ready | Standing::Busy => return None,
            Standing::Silent => "its agent is silent",
            Standing::Absent => "no agent runs on it",
            Standing::Declines => "its agent has probes off, or no free port",
        };
        Some((node, reason.into()))
    }));
    Ok(probed)
}
