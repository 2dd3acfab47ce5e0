use nodesleuth_proto::text::timestamp;
use nodesleuth_proto::verdict::{Suspect, Verdict};
use proptest::prelude::*;

use super::*;
use crate::oncall::schedulers::Host;
use crate::oncall::verdicts::tests::bad;

const NOW: Time = 100_000;
const OURS: &str = "nodesleuth: loss";

/// A hundred nodes in service, of which n1 has been bad for long, on fresh evidence.
struct World {
    suspects: Vec<Suspect>,
    held_since: Time,
    started: Time,
    jobs_read: Time,
    limits: Limits,
    drains: BTreeMap<String, Drain>,
    repaired: BTreeMap<String, Time>,
    hosts: Hosts,
}

impl World {
    fn new() -> Self {
        let host = |name: String| {
            (name.clone(), Host { name, state: NodeState::InService, state_text: "idle".into() })
        };
        Self {
            suspects: vec![node(1)],
            held_since: 0,
            started: 0,
            jobs_read: NOW,
            limits: Limits { count: 3, percent: 50.0, bad_for: 120, max_age: 3600 },
            drains: BTreeMap::new(),
            repaired: BTreeMap::new(),
            hosts: (0..100).map(|number| host(format!("n{number}"))).collect(),
        }
    }

    fn set_state(&mut self, node: &str, state: NodeState) {
        self.hosts.get_mut(node).unwrap().state = state;
    }

    fn drained_by_us(&mut self, node: &str, stage: Stage) {
        self.drains.insert(node.into(), drain(node, stage));
        self.set_state(node, NodeState::Drained(Some(OURS.into())));
    }

    fn decide(&self) -> (Vec<Step>, Option<OverCap>) {
        let case = |suspect| Case { suspect, held_since: self.held_since };
        let situation = Situation {
            now: NOW,
            limits: self.limits,
            cluster_size: 100,
            cases: &self.suspects.iter().map(case).collect::<Vec<_>>(),
            drains: &self.drains,
            repaired: &self.repaired,
            started: self.started,
            jobs_read: self.jobs_read,
        };
        (situation.steps(&self.hosts), situation.over_cap())
    }
}

fn node(number: usize) -> Suspect {
    let name = format!("n{number}");
    Suspect { last_evidence_at: timestamp(NOW - 3600), ..bad(Kind::Node, &name, &name) }
}

fn drain(node: &str, stage: Stage) -> Drain {
    Drain { node: node.into(), at: 50, who: "".into(), reason: OURS.into(), automatic: true, stage }
}

type Twist = fn(&mut World);

#[test]
fn a_bad_node_is_drained_unless_a_guard_holds() {
    assert_eq!(World::new().decide(), (vec![Step::Drain("n1".into())], None));
    let guards: [(&str, Twist); 11] = [
        ("only suspect", |world| world.suspects[0].verdict = Verdict::Suspect),
        ("one user", |world| world.suspects[0].one_user = true),
        ("a group", |world| world.suspects[0].kind = Kind::Group),
        ("a pair", |world| world.suspects[0].kind = Kind::Pair),
        ("a switch", |world| world.suspects[0].kind = Kind::Switch),
        ("only just bad", |world| world.held_since = NOW - 119),
        ("after a pause", |world| world.started = NOW - 119),
        ("stale evidence", |world| world.suspects[0].last_evidence_at = timestamp(NOW - 3601)),
        ("jobs unread", |world| world.jobs_read = NOW - 121),
        ("state unknown", |world| world.hosts.clear()),
        ("resumed by hand", |world| {
            drop(world.drains.insert("n1".into(), drain("n1", Stage::Lifted)))
        }),
    ];
    for (guard, twist) in guards {
        let mut world = World::new();
        twist(&mut world);
        assert_eq!(world.decide(), (Vec::new(), None), "{guard}");
    }
}

#[test]
fn someone_elses_node_is_left() {
    for state in
        [NodeState::Drained(Some("fan".into())), NodeState::Drained(None), NodeState::Unavailable]
    {
        let mut world = World::new();
        world.set_state("n1", state);
        assert_eq!(world.decide().0, [Step::Leave("n1".into())]);
    }
}

#[test]
fn over_either_cap_none_is_drained() {
    for (count, percent, cap) in [(3, 50.0, 3), (9, 2.5, 2), (9, 0.1, 1)] {
        let mut world = World::new();
        world.limits = Limits { count, percent, ..world.limits };
        world.suspects = (1..=cap).map(node).collect();
        world.suspects.push(Suspect { one_user: true, ..node(50) });
        assert_eq!(world.decide().0.len(), cap);
        world.drained_by_us("n99", Stage::Held);
        let (steps, over) = world.decide();
        assert_eq!(
            (steps, over.map(|over| (over.nodes.len(), over.cap))),
            (vec![], Some((cap + 1, cap)))
        );
    }
}

#[test]
fn only_our_own_drain_of_a_repaired_node_is_lifted() {
    let mended = || {
        let mut world = World::new();
        world.suspects.clear();
        world.drained_by_us("n1", Stage::Held);
        world.repaired.insert("n1".into(), 60);
        world
    };
    assert_eq!(mended().decide().0, [Step::Resume("n1".into())]);
    let guards: [Twist; 6] = [
        |world| *world.repaired.get_mut("n1").unwrap() = 40,
        |world| world.suspects.push(bad(Kind::Pair, "n1~n2", "n[1-2]")),
        |world| world.set_state("n1", NodeState::Drained(Some(format!("{OURS}; and a fan")))),
        |world| world.drains.get_mut("n1").unwrap().automatic = false,
        |world| world.hosts.clear(),
        |world| world.jobs_read = 0,
    ];
    for (place, twist) in guards.into_iter().enumerate() {
        let mut world = mended();
        twist(&mut world);
        assert_eq!(world.decide().0, [], "guard {place}");
    }
}

#[test]
fn a_drain_follows_what_the_scheduler_shows() {
    use Stage::{Held, Intended, Lifted};
    let (ours, nameless) = (NodeState::Drained(Some(OURS.into())), NodeState::Drained(None));
    for (stage, state, is_bad, expected) in [
        (Intended, &ours, true, Some(Held)),
        (Intended, &NodeState::InService, true, None),
        (Intended, &nameless, true, None),
        (Held, &NodeState::Unknown, false, Some(Held)),
        (Held, &nameless, false, Some(Held)),
        (Lifted, &nameless, true, Some(Lifted)),
        (Held, &NodeState::InService, true, Some(Lifted)),
        (Lifted, &NodeState::InService, false, None),
    ] {
        assert_eq!(stage_of(&drain("n1", stage), Some(state), is_bad), expected);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_wandering_fault_never_drains_more_than_the_cap(
        rounds in prop::collection::vec(prop::collection::btree_set(0..12usize, 0..5), 1..12)
    ) {
        let mut world = World::new();
        for bad_nodes in rounds {
            world.suspects = bad_nodes.into_iter().map(node).collect();
            for step in world.decide().0 {
                let Step::Drain(node) = step else { panic!("{step:?}") };
                world.drained_by_us(&node, Stage::Held);
            }
            prop_assert!(world.drains.len() <= world.limits.count);
        }
    }
}
