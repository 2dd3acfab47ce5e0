//! Puts what the runs of `--run` showed into words.

use nodesleuth_bisect::{Conclusion as SearchConclusion, Run, Search};
use nodesleuth_proto::hostlist;
use nodesleuth_proto::verdict::{Cause, Kind, Verdict};

use super::{Answer, Conclusion, Culprit, Template};
use crate::text::count;

pub struct Telling<'a> {
    pub hunt: &'a Search,
    pub names: &'a [&'a str],
    pub command: &'a Template,
}

impl Telling<'_> {
    /// Of the next run, with what is suspected so far.
    pub fn label(&self) -> String {
        let number = self.hunt.get_runs().len() + 1;
        if let Some((nodes, _)) = self.hunt.find_candidate() {
            return format!("Run {number} (confirming {})", self.hosts(&nodes).join("~"));
        }
        match self.hunt.find_suspect().filter(|_| number > 1) {
            Some((Kind::Node, nodes, _)) => {
                format!("Run {number} (perhaps {})", self.names[nodes[0]])
            }
            Some((_, nodes, _)) => format!("Run {number} (perhaps one of {})", nodes.len()),
            None => format!("Run {number}"),
        }
    }

    pub fn answer(&self) -> Answer {
        let runs = self.hunt.get_runs();
        let mut answer = Answer { runs: runs.len(), ..Answer::default() };
        for &(node, chance) in self.hunt.get_bad_nodes() {
            self.accuse(&mut answer, Kind::Node, &[node], Verdict::Bad, chance);
        }
        let any = !answer.suspects.is_empty();
        let (conclusion, summary) = match self.hunt.find_conclusion() {
            Some((SearchConclusion::NoFault, _)) if any => {
                (Conclusion::Found, "The other nodes pass.".into())
            }
            Some((SearchConclusion::NoFault, _)) => {
                (Conclusion::Nothing, format!("No node makes it fail: {}.", self.tally(|_| true)))
            }
            Some((SearchConclusion::BadPair(one, other), chance)) => {
                self.accuse(&mut answer, Kind::Pair, &[one, other], Verdict::Bad, chance);
                (Conclusion::Found, "Each of the pair passes without the other.".into())
            }
            Some((SearchConclusion::FailsEverywhere, _)) => (
                Conclusion::Everywhere,
                format!(
                    "It fails on any nodes, so check the command and what they all share: {}.",
                    self.tally(|_| true)
                ),
            ),
            Some((SearchConclusion::SizeThreshold(range), _)) => {
                let (low, high) = range.into_inner();
                let size =
                    if low == high { low.to_string() } else { format!("between {low} and {high}") };
                let (small, large) = (
                    self.tally(|run| run.nodes.len() < low),
                    self.tally(|run| run.nodes.len() >= high),
                );
                (
                    Conclusion::Size,
                    format!(
                        "It fails by size, from {size} nodes on, whichever they are: of larger runs, {large}; of smaller, {small}."
                    ),
                )
            }
            None => {
                if let Some((kind, nodes, chance)) = self.hunt.find_suspect() {
                    self.accuse(&mut answer, kind, &nodes, Verdict::Suspect, chance);
                }
                (
                    Conclusion::Undecided,
                    format!(
                        "These runs cannot settle it: {}. Add healthy nodes, or allow more runs.",
                        self.tally(|_| true)
                    ),
                )
            }
        };
        if matches!(conclusion, Conclusion::Everywhere | Conclusion::Size) {
            answer.reproduce.extend(self.reproducer(&[]));
        }
        Answer { conclusion: if any { Conclusion::Found } else { conclusion }, summary, ..answer }
    }

    fn accuse(
        &self,
        answer: &mut Answer,
        kind: Kind,
        nodes: &[usize],
        verdict: Verdict,
        chance: f64,
    ) {
        let hosts = self.hosts(nodes);
        let name = if kind == Kind::Pair {
            hosts.join("~")
        } else {
            hostlist::collapse(hosts.iter().copied())
        };
        let holds = |run: &Run| nodes.iter().all(|node| run.nodes.contains(node));
        let is_clear = |run: &Run| {
            !holds(run) && self.hunt.get_bad_nodes().iter().all(|(bad, _)| !run.nodes.contains(bad))
        };
        let evidence = format!(
            "With {name}, {}; without, {}. The probability is {:.3}.",
            self.tally(holds),
            self.tally(is_clear),
            chance.min(0.999)
        );
        let next_step = match kind {
            Kind::Node | Kind::Pair if verdict == Verdict::Suspect => {
                "Luck could still explain this. Hunt again among it and some healthy nodes.".into()
            }
            Kind::Pair => "Check the links and routes that only this pair uses.".into(),
            Kind::Group => "Hunt again among these and as many healthy nodes.".into(),
            _ => format!(
                "Drain {name}, and compare it with a healthy node; `nodesleuth node {name}` shows what its agent saw."
            ),
        };
        answer.reproduce.extend(self.reproducer(nodes));
        let nodes = hosts.into_iter().map(Into::into).collect();
        answer.suspects.push(Culprit {
            kind,
            name,
            nodes,
            verdict,
            cause: Cause::Unknown,
            evidence: vec![evidence],
            next_step,
        });
    }

    fn hosts(&self, nodes: &[usize]) -> Vec<&str> {
        nodes.iter().map(|&node| self.names[node]).collect()
    }

    fn reproducer(&self, with: &[usize]) -> Option<String> {
        Some(self.command.by_hand(&self.hosts(&self.hunt.find_smallest_failure(with)?.nodes)))
    }

    fn tally(&self, counts: impl Fn(&Run) -> bool) -> String {
        let runs: Vec<_> = self.hunt.get_runs().iter().filter(|run| counts(run)).collect();
        format!(
            "{} of {} failed",
            runs.iter().filter(|run| run.failed).count(),
            count(runs.len(), "run")
        )
    }
}
