//! Hunts with the agents' probes: groups of nodes test each other, all groups at once.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Result, ensure};
use nodesleuth_proto::host::short_name;
use nodesleuth_proto::hostlist;
use nodesleuth_proto::probe::MAX_MEMBERS;
use nodesleuth_proto::topology::TopologyUnit;
use nodesleuth_proto::verdict::{Cause, Finding, Kind, Verdict};
use serde::{Deserialize, Serialize};

use super::{Answer, Conclusion, Culprit, Journal, Matrix, show_progress};
use crate::api::probes::{self, MOST_GROUPS, Probed, Wanted};
use crate::client::Client;
use crate::data::DataDir;
use crate::text::count;

const BLOCK: usize = MAX_MEMBERS / 2;
/// Without --all-pairs. It still covers every pair of 16 nodes.
const USUAL_STAGES: usize = 3;
const MOST_NODES_OF_MATRIX: usize = 2048;

type Group = Vec<String>;

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    requests: usize,
    /// The members of each round that was completed.
    rounds: Vec<BTreeSet<String>>,
    troubled: Vec<(String, String, Cause)>,
    suspects: Vec<Culprit>,
    #[serde(default)]
    topology_unit: TopologyUnit,
    findings: Vec<Finding>,
    left_out: BTreeMap<String, String>,
}

pub fn by_probes(
    nodes: &[String],
    all_pairs: bool,
    data: &DataDir,
    journal: &Journal,
) -> Result<Answer> {
    ensure!(
        !all_pairs || nodes.len() <= MOST_NODES_OF_MATRIX,
        "--all-pairs takes at most {MOST_NODES_OF_MATRIX} nodes"
    );
    ensure!(
        data.running_collector()?.is_some(),
        "no collector runs on {}; probes need one, while `hunt --run` does not",
        data.path.display()
    );
    let client = Client::admin(data)?;
    let nodes: Vec<String> = nodes.iter().map(|name| short_name(name).into_owned()).collect();
    let stages: Vec<_> =
        stages(&nodes).take(if all_pairs { usize::MAX } else { USUAL_STAGES }).collect();
    let requests: Vec<_> = stages.iter().flat_map(|groups| groups.chunks(MOST_GROUPS)).collect();
    let mut progress: Progress = journal.load()?;
    while let Some(groups) = requests.get(progress.requests) {
        progress.probe(&client, groups)?;
        progress.requests += 1;
        journal.save(&progress)?;
        let (done, troubled) = (progress.requests, count(progress.troubled.len(), "path"));
        show_progress(&format!("Step {done} of {}: {troubled} failed so far.", requests.len()));
    }
    // Other witnesses, and a neighbour, may settle a doubt or end it.
    let doubts = progress.suspects.extract_if(.., |found| found.verdict == Verdict::Suspect);
    let doubts: Vec<Group> =
        doubts.map(|found| found.nodes.into_iter().take(BLOCK - 1).collect()).collect();
    for groups in doubts.chunks(MAX_MEMBERS) {
        show_progress(&format!("Testing {} again.", count(groups.len(), "suspect")));
        progress.probe(&client, groups)?;
    }
    Ok(progress.answer(&nodes, all_pairs))
}

/// Blocks of nodes meet each other in turn, as teams do in a league.
fn stages(nodes: &[String]) -> impl Iterator<Item = Vec<Group>> {
    let blocks: Vec<_> = nodes.chunks(BLOCK).collect();
    let turns = blocks.len().next_multiple_of(2) - 1;
    (0..turns).map(move |turn| {
        let meetings =
            (1..=turns / 2).map(|step| [(turn + step) % turns, (turn + turns - step) % turns]);
        let meetings = meetings.chain([[turn, turns]]);
        let playing = meetings.filter(|pair| blocks.len() == 1 || pair[1] < blocks.len());
        playing
            .map(|pair| {
                pair.iter()
                    .filter_map(|&block| blocks.get(block))
                    .copied()
                    .flatten()
                    .cloned()
                    .collect()
            })
            .collect()
    })
}

impl Progress {
    fn probe(&mut self, client: &Client, groups: &[Group]) -> Result<()> {
        let Probed { rounds, left_out, topology_unit } =
            client.post(probes::PATH, &Wanted { groups: groups.to_vec() })?;
        self.left_out.extend(left_out);
        self.topology_unit = topology_unit;
        for round in rounds {
            self.rounds.push(round.paths.iter().map(|path| path.from.clone()).collect());
            self.troubled.extend(
                round
                    .paths
                    .into_iter()
                    .filter_map(|path| Some((path.from, path.to, path.failure?))),
            );
            self.suspects.extend(round.faults);
            self.findings.extend(round.findings);
        }
        self.troubled.sort();
        self.troubled.dedup();
        self.suspects.sort_by_cached_key(|found| (found.name.clone(), found.cause, found.verdict));
        self.suspects
            .dedup_by(|later, first| (&later.name, later.cause) == (&first.name, first.cause));
        self.findings.sort_by(|one, other| one.summary.cmp(&other.summary));
        self.findings.dedup_by(|later, first| later.summary == first.summary);
        Ok(())
    }

    fn answer(mut self, nodes: &[String], all_pairs: bool) -> Answer {
        let tested: BTreeSet<_> = self.rounds.iter().flatten().collect();
        let mut left_out = BTreeMap::<String, Vec<String>>::new();
        for node in nodes.iter().filter(|node| !tested.contains(node)) {
            let reason =
                self.left_out.remove(node).unwrap_or("no round with it was completed".into());
            left_out.entry(reason).or_default().push(node.clone());
        }
        let covered = nodes.iter().filter(|node| tested.contains(node)).count();
        let mut summary =
            format!("Probed {} in {}: ", count(covered, "node"), count(self.rounds.len(), "round"));
        let conclusion =
            match (self.suspects.is_empty(), self.findings.is_empty(), self.troubled.is_empty()) {
                _ if self.rounds.is_empty() => Conclusion::Undecided,
                (false, ..) => Conclusion::Found,
                (true, false, _) => Conclusion::Everywhere,
                (true, true, false) => Conclusion::Undecided,
                (true, true, true) => Conclusion::Nothing,
            };
        summary += &match conclusion {
            Conclusion::Nothing => {
                "every path passed. Probes use TCP and UDP; for RDMA or a launcher, use --run."
                    .into()
            }
            _ => format!("{} failed.", count(self.troubled.len(), "path")),
        };
        self.suspects.sort_by_key(|found| found.verdict);
        let again = |found: &Culprit| {
            let nodes = if found.kind == Kind::Switch {
                &found.nodes[..found.nodes.len().min(BLOCK - 1)]
            } else {
                &found.nodes
            };
            format!("nodesleuth hunt '{}'", hostlist::collapse(nodes.iter().map(String::as_str)))
        };
        Answer {
            conclusion,
            summary,
            runs: self.rounds.len(),
            matrix: all_pairs.then(|| self.matrix(nodes)),
            reproduce: self.suspects.iter().map(again).collect(),
            suspects: self.suspects,
            topology_unit: self.topology_unit,
            findings: self.findings,
            evidence: Vec::new(),
            left_out,
        }
    }

    fn matrix(&self, nodes: &[String]) -> Matrix {
        let places: HashMap<_, _> = nodes.iter().zip(0..).collect();
        let mut cells = vec![vec!['?'; nodes.len()]; nodes.len()];
        let mut mark = |from: &String, to: &String, letter| {
            if let (Some(&from), Some(&to)) = (places.get(from), places.get(to)) {
                let row: &mut Vec<char> = &mut cells[from as usize];
                row[to as usize] = letter;
            }
        };
        for round in &self.rounds {
            round.iter().for_each(|from| round.iter().for_each(|to| mark(from, to, '.')));
        }
        nodes.iter().for_each(|node| mark(node, node, ' '));
        for (from, to, cause) in &self.troubled {
            mark(
                from,
                to,
                match cause {
                    Cause::Loss => 'L',
                    Cause::Mtu => 'M',
                    _ => 'X',
                },
            );
        }
        Matrix { nodes: nodes.to_vec(), rows: cells.into_iter().map(String::from_iter).collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stages_cover_every_pair_and_use_no_node_twice_at_once() {
        for count in 1..=41 {
            let nodes: Vec<_> = (0..count).map(|node| format!("n{node}")).collect();
            let mut pairs = BTreeSet::new();
            for stage in stages(&nodes) {
                let members = stage.concat();
                assert_eq!(members.iter().collect::<BTreeSet<_>>().len(), members.len());
                for group in stage {
                    assert!(group.len() <= MAX_MEMBERS);
                    pairs.extend(
                        group
                            .iter()
                            .flat_map(|one| group.iter().map(|other| (one.clone(), other.clone()))),
                    );
                }
            }
            assert_eq!(pairs.len(), count * count);
        }
    }
}
