//! What the engine's public interface cannot reach.

use std::ops::Range;

use nodesleuth_proto::evidence::guard::Guard;
use nodesleuth_proto::report::Identity;

use super::*;
use crate::Engine;
use crate::component::ComponentId;
use crate::guards::build_guard_evidence;
use crate::signal::LogRatio;

const NODE_COUNT: u8 = 6;

/// `get_counts` gives the segments, retransmits and unanswered connects of each flow that exists.
fn send_reports(engine: &mut Engine, from: Time, get_counts: impl Fn(u8, u8) -> Option<[u64; 3]>) {
    let get_address = |node| IpAddr::from([192, 0, 2, node + 1]);
    for node in 0..NODE_COUNT {
        let build_flow = |peer| {
            let [segments, retransmits, unanswered] = get_counts(node, peer)?;
            let address = get_address(peer);
            Some(PeerTraffic {
                address,
                segments,
                retransmits,
                timeouts: 0,
                unanswered,
                interface: 0,
            })
        };
        engine.add_report(&Report {
            node: format!("n{node}"),
            sequence: from as u64 + 2,
            from,
            to: from + 10,
            identity: Some(Identity { addresses: vec![get_address(node)], ..Default::default() }),
            peers: (0..NODE_COUNT).filter(|&peer| peer != node).filter_map(build_flow).collect(),
            ..Report::default()
        });
    }
}

/// All-to-all traffic, in which the flows of node 0 lose 20% during each of `episodes`.
fn build_engine(episodes: &[Range<Time>], end: Time) -> Engine {
    let mut engine = Engine::default();
    for from in (0..end).step_by(10) {
        let is_active = episodes.iter().any(|episode| episode.contains(&from));
        send_reports(&mut engine, from, |sender, receiver| {
            Some([2000, if is_active && sender * receiver == 0 { 400 } else { 0 }, 0])
        });
    }
    engine
}

#[track_caller]
fn assert_guarded(get_counts: fn(u8, u8) -> Option<[u64; 3]>, guard: Guard) {
    let mut engine = Engine::default();
    for node in (1..NODE_COUNT).filter(|_| guard == Guard::SingleReporter) {
        engine.set_source_address(&format!("n{node}"), [192, 0, 2, 1].into());
    }
    (0..4).for_each(|index| send_reports(&mut engine, 1000 * index, get_counts));
    let signals = engine.detectors.tcp_loss.detect_faults(&engine.inventory).signals;
    let accused = ComponentId::Node(engine.get_history().find_node("n0").unwrap());
    let signal = signals.iter().find(|signal| signal.component == accused).unwrap();
    assert_eq!(signal.log_likelihood_ratio, LogRatio::from_odds(TCP_LOSS.unconfirmed_odds));
    assert_eq!(signal.evidence.last(), Some(&build_guard_evidence(guard, None)));
}

#[test]
fn one_reporter_is_capped_by_its_guard() {
    assert_guarded(
        |sender, receiver| match (sender, receiver) {
            (1.., 0) => Some([2000, 400, 0]),
            _ => Some([2000, 0, 0]),
        },
        Guard::SingleReporter,
    );
}

#[test]
fn unanswered_connects_without_controls_are_capped_by_their_guard() {
    assert_guarded(|_, receiver| (receiver == 0).then_some([4, 3, 1]), Guard::NoControls);
}

fn list_signalled_components(engine: &mut Engine) -> Vec<ComponentId> {
    let signals = engine.detectors.tcp_loss.compute_output(&engine.inventory).signals;
    signals.iter().map(|signal| signal.component).collect()
}

#[test]
fn a_passed_probe_clears_one_episode_but_not_a_recurrence() {
    let episodes = [100..120, 180..200];
    for (episodes, expected) in [(&episodes[1..], vec![]), (&episodes, vec![ComponentId::Node(0)])]
    {
        let mut engine = build_engine(episodes, 200);
        assert_eq!(list_signalled_components(&mut engine), [ComponentId::Node(0)]);
        engine.inventory.recoveries.insert(ComponentId::Node(0), 210);
        assert_eq!(list_signalled_components(&mut engine), expected);
    }
}

#[test]
fn removing_a_node_frees_its_flows_in_both_directions() {
    let mut engine = build_engine(&[20..40, 100..120], 120);
    engine.detectors.tcp_loss.remove_nodes(&engine.inventory, &HashSet::from_iter([0]));
    assert_eq!(list_signalled_components(&mut engine), []);
    let detector = &engine.detectors.tcp_loss;
    let flow_counts: Vec<_> = detector.flows_by_sender.values().map(HashMap::len).collect();
    let sender_counts: Vec<_> = detector.senders_by_address.values().map(HashMap::len).collect();
    assert_eq!((flow_counts, sender_counts), (vec![4; 5], vec![4; 5]));
    assert!(detector.lossy_flows.is_empty() && detector.flows_with_loss.is_empty());
}

#[test]
fn loss_counts_from_shortly_before_the_receiver_first_claims_its_address() {
    for (claim_delay_seconds, expected_lossy_count) in [(2, 1), (600, 0)] {
        let address = IpAddr::from([192, 0, 2, 2]);
        let peer = PeerTraffic {
            address,
            segments: 2000,
            retransmits: 400,
            timeouts: 0,
            unanswered: 0,
            interface: 0,
        };
        let mut engine = Engine::default();
        engine.add_report(&Report {
            node: "n1".into(),
            from: 1000,
            to: 1010,
            peers: vec![peer],
            ..Report::default()
        });
        engine.add_report(&Report {
            node: "n2".into(),
            from: 1000 + claim_delay_seconds,
            to: 1010 + claim_delay_seconds,
            identity: Some(Identity { addresses: vec![address], ..Identity::default() }),
            ..Report::default()
        });
        engine.assess();
        assert_eq!(engine.list_lossy_paths().len(), expected_lossy_count);
    }
}
