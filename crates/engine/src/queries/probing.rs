//! What a collector needs to plan probes, and to report on one round.

use nodesleuth_proto::Time;
use nodesleuth_proto::probe::RoundId;
use nodesleuth_proto::verdict::Assessment;

use crate::Engine;
use crate::detectors::probes::{CandidateSearch, LossyFlow, ProbeCandidate, RoundAnalysis};

impl Engine {
    /// The most urgent first. `silent_agents` stopped reporting without a shutdown, each at the
    /// given time.
    pub fn list_probe_candidates(
        &self,
        assessment: &Assessment,
        silent_agents: &[(String, Time)],
        now: Time,
    ) -> Vec<ProbeCandidate> {
        let paths = self.list_lossy_paths();
        let lossy_flows = paths.iter().map(|path| LossyFlow {
            sender: path.from,
            receiver: path.to,
            last_observed_at: path.last_seen,
            has_stalled: path.stalls > 0,
        });
        CandidateSearch::new(&self.inventory, assessment, now)
            .list_candidates(lossy_flows.collect(), silent_agents)
    }

    /// The nodes to probe beside `targets`, in order of preference.
    pub fn select_control_nodes(
        &self,
        assessment: &Assessment,
        targets: &[String],
        now: Time,
    ) -> Vec<String> {
        let nodes: Vec<_> =
            targets.iter().filter_map(|name| self.get_history().find_node(name)).collect();
        CandidateSearch::new(&self.inventory, assessment, now).select_control_nodes(&nodes)
    }

    /// Returns `None` until the results of every member have arrived.
    pub fn analyze_probe_round(&self, round: RoundId) -> Option<RoundAnalysis> {
        self.detectors.probes.analyze_round(&self.inventory, round)
    }
}
