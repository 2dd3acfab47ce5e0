//! The index of the scheduler's crash, drain and maintenance records.

use nodesleuth_engine::Engine;
use nodesleuth_proto::Time;
use nodesleuth_proto::job::JobRecord;
use nodesleuth_proto::node_event::NodeEventKind::{Crash, Fault, Planned};
use nodesleuth_proto::node_event::{NodeEvent, NodeEventKind};
use nodesleuth_proto::verdict::{Cause, Verdict};

use crate::site::{DAY, End, HOUR, Job, SITE, Site, host};

fn build_event(node: usize, start: Time, end: Option<Time>, kind: NodeEventKind) -> NodeEvent {
    let (cluster, reason, user) = Default::default();
    NodeEvent { node: host(node), cluster, start, end, kind, reason, user }
}

/// Adds `events` before the jobs of 48 nodes in the cluster `alpha`.
fn build_engine<'a>(events: impl IntoIterator<Item = &'a NodeEvent>) -> Engine {
    let mut engine = Engine::default();
    events.into_iter().for_each(|event| engine.add_node_event(event));
    engine.assess();
    for job in (Site { days: 1, ..SITE }).run(|_, _| None) {
        engine.add_job(&JobRecord { cluster: "alpha".into(), ..job.record() }).unwrap();
    }
    engine
}

fn list_evidence(engine: &mut Engine) -> Vec<(String, Time, Option<Time>)> {
    engine.assess();
    let events = engine.list_node_events().filter(|(_, event)| event.is_evidence());
    let get_name = |node| engine.get_history().node_name(node).to_owned();
    let mut rows: Vec<_> = events.map(|(node, it)| (get_name(node), it.start, it.end)).collect();
    rows.sort();
    rows
}

#[test]
fn records_of_one_event_merge_in_any_order() {
    let open = build_event(3, HOUR, None, Crash);
    let closed = NodeEvent { node: "N003.example.org".into(), end: Some(2 * HOUR), ..open.clone() };
    let closed_again = NodeEvent { node: host(3), ..closed.clone() };
    for events in
        [[&open, &closed, &open], [&closed, &open, &closed], [&closed_again, &open, &open]]
    {
        assert_eq!(list_evidence(&mut build_engine(events)), [(host(3), HOUR, Some(2 * HOUR))]);
    }
}

#[test]
fn only_independent_unplanned_events_of_known_nodes_are_evidence() {
    let events = [
        build_event(1, HOUR, Some(2 * HOUR), Crash),
        build_event(1, 2 * HOUR, Some(3 * HOUR), Fault),
        build_event(1, 5 * HOUR, None, Crash),
        build_event(2, HOUR, None, Planned),
        NodeEvent { reason: "nodesleuth: loss".into(), ..build_event(3, 0, Some(HOUR), Fault) },
        build_event(3, HOUR, None, Fault),
        NodeEvent { cluster: "beta".into(), ..build_event(4, 7 * HOUR, None, Crash) },
        build_event(999, 8 * HOUR, None, Crash),
    ];
    let mut engine = build_engine(&events);
    let expected = [(host(1), HOUR, Some(2 * HOUR)), (host(1), 5 * HOUR, None)];
    assert_eq!(list_evidence(&mut engine), expected);
    assert_eq!(engine.get_history().node_count(), SITE.nodes);
}

#[test]
fn events_on_a_tenth_of_the_cluster_within_minutes_are_not_evidence() {
    let build_burst = |node_count: usize, start: Time| {
        (0..node_count).map(move |node| build_event(node, start + 100 * node as Time, None, Crash))
    };
    let events: Vec<_> = build_burst(5, HOUR).chain(build_burst(4, 9 * HOUR)).collect();
    let expected: Vec<_> = build_burst(4, 9 * HOUR).map(|it| (it.node, it.start, None)).collect();
    assert_eq!(list_evidence(&mut build_engine(&events)), expected);
}

#[test]
fn an_event_expires_with_its_latest_record() {
    let events = [
        build_event(2, HOUR, None, Fault),
        build_event(1, 0, Some(HOUR), Fault),
        build_event(2, HOUR, Some(DAY), Fault),
    ];
    let mut engine = build_engine(&events);
    assert_eq!(list_evidence(&mut engine).len(), 2);
    engine.remove_oldest_node_events(2);
    assert_eq!(list_evidence(&mut engine), [(host(2), HOUR, Some(DAY))]);
    engine.remove_oldest_node_events(1);
    assert_eq!(list_evidence(&mut engine), []);
}

#[test]
fn two_crashes_within_a_week_make_a_suspect_until_its_repair() {
    let list_suspects = |engine: &mut Engine| -> Vec<_> {
        let suspects = engine.assess().suspects.into_iter();
        suspects.map(|suspect| (suspect.name, suspect.verdict, suspect.cause)).collect()
    };
    let build_crash = |node, start| build_event(node, start, Some(start + 600), Crash);
    let mut engine = build_engine(&[
        build_crash(1, 14 * HOUR),
        build_crash(1, 20 * HOUR),
        build_crash(2, 10 * HOUR),
        build_crash(3, -8 * DAY),
        build_crash(3, 5 * HOUR),
    ]);
    assert_eq!(list_suspects(&mut engine), [(host(1), Verdict::Suspect, Cause::Down)]);
    engine.mark_repaired(&host(1), 21 * HOUR);
    assert_eq!(list_suspects(&mut engine), []);
}

#[test]
fn a_recent_drain_raises_the_probability_of_a_fault() {
    let get_probability = |events: &[NodeEvent]| {
        let mut engine = build_engine(events);
        for index in 0..4 {
            let (start, nodes) = (DAY + index as Time * HOUR, vec![1]);
            let (id, ending) = (90_000 + index, End::AtLaunch);
            let job = Job { id, user: index, nodes, start, end: start + 10, ending };
            engine.add_job(&JobRecord { cluster: "alpha".into(), ..job.record() }).unwrap();
        }
        engine.assess().suspects.first().map_or(0.0, |suspect| suspect.probability)
    };
    let drain = build_event(1, HOUR, Some(2 * HOUR), Fault);
    let (without_drain, with_drain) = (get_probability(&[]), get_probability(&[drain]));
    assert!(with_drain > without_drain + 0.1, "{with_drain} against {without_drain}");
}
