//! Selects the acks that a repair ends, so that the next fault alerts.

use nodesleuth_proto::verdict::{Kind, Suspect};

use crate::records::Ack;
use crate::service::Books;

/// `repaired` holds the names of nodes, or of one switch. `suspects` are those before the repair.
pub fn find_ended_acks<'a>(
    books: &'a Books,
    suspects: &[Suspect],
    repaired: &[&String],
) -> Vec<&'a Ack> {
    let find_subject = |name: &str| {
        let current = suspects.iter().find(|suspect| suspect.name == name);
        current.map(|suspect| (suspect.kind, &suspect.nodes)).or_else(|| {
            let past = books.verdicts.values().rev().find(|span| span.name == name);
            past.map(|span| (span.kind, &span.nodes))
        })
    };
    let is_repaired = |name: &String| repaired.contains(&name);
    let switch_nodes = match repaired.first().and_then(|name| find_subject(name)) {
        Some((Kind::Switch, nodes)) => nodes.as_slice(),
        _ => &[],
    };
    let is_ended = |Ack { name, .. }: &&Ack| {
        // A switch's alert can be acknowledged through all of its nodes.
        let stood_for_switch =
            switch_nodes.contains(name) && !suspects.iter().any(|suspect| suspect.name == *name);
        is_repaired(name)
            || stood_for_switch
            || match find_subject(name) {
                Some((Kind::Switch, nodes)) => nodes.iter().all(is_repaired),
                Some((_, nodes)) => nodes.iter().any(is_repaired),
                None => false,
            }
    };
    books.acks.values().filter(is_ended).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::oncall::verdicts::tests::bad;

    #[test]
    fn a_repair_ends_only_the_acks_of_what_was_repaired() {
        let suspects = [
            bad(Kind::Node, "n1", "n1"),
            bad(Kind::Switch, "leaf", "n[1-3]"),
            bad(Kind::Pair, "n8~n9", "n[8-9]"),
        ];
        let acks = ["n1", "n2", "leaf", "n8~n9"].map(|name| {
            (name.into(), Ack { name: name.into(), until: 9, who: "ana".into(), why: "x".into() })
        });
        let books = Books { acks: acks.into(), ..Books::default() };
        for (repaired, expected) in [
            (&["n1"][..], &["n1"][..]),
            (&["n7"], &[]),
            (&["n9"], &["n8~n9"]),
            (&["leaf"], &["leaf", "n2"]),
            (&["n1", "n2", "n3"], &["leaf", "n1", "n2"]),
        ] {
            let repaired: Vec<_> = repaired.iter().map(|name| name.to_string()).collect();
            let ended = find_ended_acks(&books, &suspects, &Vec::from_iter(&repaired));
            assert_eq!(Vec::from_iter(ended.iter().map(|ack| &ack.name)), expected);
        }
    }
}
