//! Raises, updates and resolves alerts.

use std::collections::{BTreeMap, HashMap};

use nodesleuth_proto::Time;

use super::notice::{CAP, Wanted};
use crate::crypto::digest;
use crate::records::{Ack, Alert, Notice, State};
use crate::service::Books;

/// The figures in a notice change with every report, and are stored no more often than this.
const REVISE_EVERY: Time = 60;

#[derive(Debug, Clone, Copy, Default)]
pub struct Timing {
    pub raise_after: Time,
    pub resolve_after: Time,
}

/// Returns the alerts that are new or have changed.
pub fn review(books: &Books, desired: Vec<Wanted>, timing: Timing, now: Time) -> Vec<Alert> {
    let open = books.alerts.values().filter(|alert| !matches!(alert.state, State::Resolved(_)));
    let indexes = match_alerts(&open.clone().collect::<Vec<_>>(), &desired);
    let mut desired: Vec<_> = desired.into_iter().map(Some).collect();
    let notices = indexes.into_iter().map(|index| Some(desired[index?].take()?.notice));
    let matched: Vec<_> = open.zip(notices).collect();

    let continued = matched.into_iter().filter_map(|(old, notice)| {
        let mut alert = old.clone();
        alert.missed = notice.is_none().then(|| old.missed.unwrap_or(now));
        if let Some(notice) = notice.filter(|notice| *notice != old.notice)
            && (!is_same(&notice, &old.notice) || now - old.revised >= REVISE_EVERY)
        {
            (alert.notice, alert.revised) = (notice, now);
        }
        alert.state = match alert.missed {
            Some(since) if now - since >= timing.resolve_after => State::Resolved(now),
            Some(_) => old.state.clone(),
            None => state_of(&alert.notice, &books.acks, now),
        };
        (alert != *old).then_some(alert)
    });
    let due = desired.into_iter().flatten().filter(|one| now - one.since >= timing.raise_after);
    let raised = due.map(|Wanted { notice, .. }| Alert {
        state: state_of(&notice, &books.acks, now),
        ..raise(notice, now)
    });
    continued.chain(raised).collect()
}

pub fn raise(notice: Notice, now: Time) -> Alert {
    let mark = digest(&format!("{} {} {}", notice.kind, notice.name, notice.link));
    Alert {
        id: format!("{now}-{}", &mark[..12]),
        raised: now,
        first: (notice.kind.clone(), notice.name.clone()),
        notice,
        revised: now,
        state: State::Firing,
        missed: None,
    }
}

fn is_same(one: &Notice, other: &Notice) -> bool {
    (&one.kind, &one.name) == (&other.kind, &other.name)
}

/// Returns, for each alert, the index in `desired` that continues it. No index is returned twice.
fn match_alerts(alerts: &[&Alert], desired: &[Wanted]) -> Vec<Option<usize>> {
    let notices = desired.iter().map(|one| &one.notice).enumerate();
    let mut by_name: HashMap<_, _> =
        notices.clone().map(|(index, notice)| ((&notice.kind, &notice.name), index)).collect();
    let mut matches: Vec<_> = alerts
        .iter()
        .map(|alert| by_name.remove(&(&alert.notice.kind, &alert.notice.name)))
        .collect();

    // As evidence grows, a group narrows to a node, or nodes turn out to be their switch.
    let mut is_unmatched = vec![false; desired.len()];
    by_name.into_values().for_each(|index| is_unmatched[index] = true);
    let mut by_node: HashMap<_, Vec<_>> = HashMap::new();
    for (index, notice) in notices.filter(|&(index, one)| is_unmatched[index] && one.kind != CAP) {
        notice.nodes.iter().for_each(|node| by_node.entry(node).or_default().push(index));
    }
    for (alert, matched) in alerts.iter().zip(&mut matches) {
        if matched.is_none() && alert.notice.kind != CAP {
            let overlapping = alert.notice.nodes.iter().filter_map(|node| by_node.get(node));
            *matched = overlapping.flatten().copied().filter(|&index| is_unmatched[index]).min();
            matched.iter().for_each(|&index| is_unmatched[index] = false);
        }
    }
    matches
}

/// An alert is acknowledged by its name, or by all of its nodes.
fn state_of(notice: &Notice, acks: &BTreeMap<String, Ack>, now: Time) -> State {
    let live = |name: &String| acks.get(name).filter(|ack| ack.until > now);
    let by_nodes = || {
        let all: Option<Vec<_>> = notice.nodes.iter().map(live).collect();
        all?.into_iter().min_by_key(|ack| ack.until)
    };
    live(&notice.name).or_else(by_nodes).cloned().map_or(State::Firing, State::Acknowledged)
}

#[cfg(test)]
mod tests {
    use nodesleuth_proto::verdict::{Kind, Suspect, Verdict};

    use super::*;
    use crate::oncall::alerts::wanted;
    use crate::oncall::verdicts::Case;
    use crate::oncall::verdicts::tests::bad;

    /// Reviews suspects that have been so since time 0. Returns each alert that there has been.
    fn at(books: &mut Books, now: Time, suspects: &[Suspect]) -> Vec<String> {
        let case = |suspect| Case { suspect, held_since: 0 };
        let wanted = wanted(&suspects.iter().map(case).collect::<Vec<_>>(), None, "");
        for alert in review(books, wanted, Timing { raise_after: 30, resolve_after: 100 }, now) {
            books.alerts.insert(alert.id.clone(), alert);
        }
        let mut alerts: Vec<_> = books.alerts.values().collect();
        alerts.sort_by_key(|alert| (alert.raised, &alert.first));
        alerts.iter().map(|alert| format!("{} {}", alert.notice.name, alert.state.word())).collect()
    }

    #[test]
    fn a_fault_that_wavers_is_one_alert_and_a_later_one_another() {
        let (books, n1) = (&mut Books::default(), [bad(Kind::Node, "n1", "n1")]);
        assert!(at(books, 29, &n1).is_empty());
        for (now, suspects) in [(30, &n1[..]), (40, &[]), (139, &n1), (150, &[]), (249, &[])] {
            assert_eq!(at(books, now, suspects), ["n1 firing"]);
        }
        assert_eq!(at(books, 250, &[]), ["n1 resolved"]);
        assert_eq!(at(books, 260, &n1), ["n1 resolved", "n1 firing"]);
    }

    #[test]
    fn neither_a_suspect_nor_one_users_jobs_alert() {
        let unsure = Suspect { verdict: Verdict::Suspect, ..bad(Kind::Node, "n1", "n1") };
        let one_user = Suspect { one_user: true, ..bad(Kind::Node, "n2", "n2") };
        assert!(at(&mut Books::default(), 999, &[unsure, one_user]).is_empty());
    }

    #[test]
    fn a_switch_is_one_alert_and_takes_over_its_nodes() {
        let node = |name| bad(Kind::Node, name, name);
        let all = [node("n1"), node("n2"), node("n9"), bad(Kind::Switch, "leaf", "n[1-4]")];
        assert_eq!(at(&mut Books::default(), 30, &all), ["n9 firing", "leaf firing"]);

        let books = &mut Books::default();
        assert_eq!(at(books, 30, &all[..1]), ["n1 firing"]);
        assert_eq!(at(books, 31, &all[3..]), ["leaf firing"]);
    }

    #[test]
    fn an_ack_holds_until_it_expires() {
        let (books, n1) = (&mut Books::default(), [bad(Kind::Node, "n1", "n1")]);
        let ack = Ack { name: "n1".into(), until: 500, who: "ana".into(), why: "on it".into() };
        books.acks.insert("n1".into(), ack);
        assert_eq!(at(books, 499, &n1), ["n1 acknowledged"]);
        assert_eq!(at(books, 500, &n1), ["n1 firing"]);
    }
}
