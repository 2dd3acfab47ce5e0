//! What a hunt found, for a person.

use std::cmp::Reverse;
use std::fmt::{Display, Formatter, Result};

use nodesleuth_proto::hostlist;
use nodesleuth_proto::verdict::{Cause, Kind};

use super::assessment::write_finding;
use crate::hunt::{Answer, Matrix};
use crate::text::write_field;
use crate::text::{Plain, count};

const MOST_NODES_DRAWN: usize = 64;

pub struct HuntView<'a>(pub &'a Answer);

impl Display for HuntView<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        let answer = self.0;
        if let Some(matrix) = &answer.matrix {
            draw(out, matrix)?;
        }
        for found in &answer.suspects {
            let verdict = found.verdict.to_string().to_uppercase();
            let cause =
                (found.cause != Cause::Unknown).then(|| format!("  (cause: {})", found.cause));
            let kind: &dyn Display =
                if found.kind == Kind::Switch { &answer.topology_unit } else { &found.kind };
            writeln!(out, "{verdict} {kind} {}{}", Plain(&found.name), cause.unwrap_or_default())?;
            write_field(out, "Evidence", &found.evidence)?;
            write_field(out, "Next step", [&found.next_step])?;
            writeln!(out)?;
        }
        writeln!(out, "{}", Plain(&answer.summary))?;
        write_field(out, "Evidence", &answer.evidence)?;
        let left_out = answer.left_out.iter().map(|(reason, nodes)| {
            format!("{}: {reason}", hostlist::collapse(nodes.iter().map(String::as_str)))
        });
        write_field(out, "Not tested", left_out)?;
        write_field(out, "Reproduce", &answer.reproduce)?;
        answer.findings.iter().try_for_each(|finding| write_finding(out, finding))
    }
}

/// Of many nodes, those with the most failed paths.
fn draw(out: &mut Formatter<'_>, Matrix { nodes, rows }: &Matrix) -> Result {
    let cell = |from: usize, to: usize| char::from(rows[from].as_bytes()[to]);
    let mut drawn: Vec<_> = (0..nodes.len()).collect();
    drawn.sort_by_cached_key(|&node| {
        let own = (0..nodes.len()).flat_map(|peer| [cell(node, peer), cell(peer, node)]);
        Reverse(own.filter(char::is_ascii_uppercase).count())
    });
    drawn.truncate(MOST_NODES_DRAWN);
    drawn.sort_unstable();
    let width = drawn.iter().map(|&node| nodes[node].len()).max().unwrap_or(0);
    let ruler: String = (1..=drawn.len()).map(|column| format!(" {}", column % 10)).collect();
    writeln!(out, "{:width$}   {ruler}", "")?;
    for (&from, number) in drawn.iter().zip(1..) {
        let row: String = drawn.iter().flat_map(|&to| [' ', cell(from, to)]).collect();
        writeln!(out, "{:width$} {number:2}{}", nodes[from], row.trim_end())?;
    }
    writeln!(
        out,
        "From row to column:  . passed  X no connect  M large frames lost  L lossy  ? untested"
    )?;
    if drawn.len() < nodes.len() {
        writeln!(
            out,
            "{} with fewer failures are not drawn.",
            count(nodes.len() - drawn.len(), "node")
        )?;
    }
    writeln!(out)
}

#[cfg(test)]
mod tests {
    use nodesleuth_proto::topology::TopologyUnit;
    use nodesleuth_proto::verdict::Verdict;

    use super::*;
    use crate::probing::ProbedFault;

    #[test]
    fn a_faulty_block_is_not_called_a_switch() {
        let fault = ProbedFault {
            kind: Kind::Switch,
            name: "b1".into(),
            nodes: Vec::new(),
            verdict: Verdict::Bad,
            cause: Cause::Mtu,
            evidence: Vec::new(),
            next_step: String::new(),
        };
        let topology_unit = TopologyUnit::Block;
        let answer = Answer { suspects: vec![fault], topology_unit, ..Answer::default() };
        let text = HuntView(&answer).to_string();
        assert_eq!(text.lines().next(), Some("BAD block b1  (cause: mtu)"));
    }
}
