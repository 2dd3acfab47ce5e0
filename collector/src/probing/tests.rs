//! The planner against agents that exist only here. No packet is sent.

use std::collections::BTreeMap;
use std::net::IpAddr;

use nodesleuth_engine::{ProbeCandidate, Urgency};
use nodesleuth_proto::Time;
use nodesleuth_proto::probe::{Order, Path, ProbeStatus, Results, RoundId, Target};

use super::{Planner, Standing};

#[derive(Default)]
struct Bench {
    planner: Planner,
    now: Time,
    alive: Vec<usize>,
    news: BTreeMap<usize, ProbeStatus>,
    /// Who was told to probe whom, in which round, and when.
    probes: Vec<(usize, Vec<Target>, RoundId, Time)>,
}

fn name(node: usize) -> String {
    format!("n{node}")
}

fn address(node: usize) -> IpAddr {
    [192, 0, 2, node as u8].into()
}

fn lead(urgency: Urgency, at: Time, subject: usize, nodes: usize) -> ProbeCandidate {
    let control_nodes = (1..nodes).map(|step| name((subject + step) % nodes)).collect();
    ProbeCandidate {
        key: name(subject),
        urgency,
        triggered_at: at,
        targets: vec![name(subject)],
        control_nodes,
    }
}

impl Bench {
    fn new(nodes: usize) -> Self {
        let mut bench = Self { now: 1_000_000, alive: (0..nodes).collect(), ..Self::default() };
        bench.planner.switch_on();
        bench.run(1, |_| Vec::new());
        bench
    }

    fn run(&mut self, seconds: Time, leads: impl Fn(Time) -> Vec<ProbeCandidate>) {
        for _ in 0..seconds {
            self.now += 1;
            self.planner.plan(&leads(self.now), self.now);
            for &node in &self.alive {
                let news = self.news.remove(&node);
                let news = match self.planner.hear(&name(node), address(node), news, self.now) {
                    Some(Order::Listen { round }) => {
                        let addresses = vec![address(node), [172, 17, 0, 1].into()];
                        ProbeStatus::Listening { round, port: 40000, addresses }
                    }
                    Some(Order::Probe { round, targets }) => {
                        self.probes.push((node, targets, round, self.now));
                        ProbeStatus::Results(Results { round, ..Results::default() })
                    }
                    _ => continue,
                };
                self.news.insert(node, news);
            }
        }
    }

    fn times_of(&self, node: usize) -> Vec<Time> {
        self.probes.iter().filter(|probe| probe.0 == node).map(|probe| probe.3).collect()
    }
}

#[test]
fn a_lost_job_is_probed_once_with_witnesses_and_at_their_own_addresses() {
    let mut bench = Bench::new(20);
    let ended = bench.now;
    bench.run(600, |_| vec![lead(Urgency::Alarm, ended, 3, 20)]);
    assert_eq!(bench.probes.len(), 6);
    let (_, targets, ..) = bench.probes.iter().find(|probe| probe.0 == 4).unwrap();
    let subject =
        Target { node: name(3), address: Some(address(3)), others: vec![], port: Some(40000) };
    assert_eq!((targets.len(), &targets[0]), (5, &subject));
}

#[test]
fn a_lead_waits_a_while_for_a_subject_that_has_not_reported_yet() {
    for (reports_after, is_probed) in [(10, true), (60, false)] {
        let mut bench = Bench::new(8);
        let ended = bench.now;
        let lead =
            ProbeCandidate { targets: vec![name(0), name(8)], ..lead(Urgency::Alarm, ended, 0, 8) };
        bench.run(reports_after, |_| vec![lead.clone()]);
        bench.alive.push(8);
        bench.run(60, |_| vec![lead.clone()]);
        assert_eq!((bench.times_of(0).len(), bench.times_of(8).len()), (1, is_probed.into()));
    }
}

#[test]
fn a_suspect_is_still_probed_after_the_clock_goes_back() {
    let mut bench = Bench::new(10);
    let build_leads = |now| vec![lead(Urgency::Suspect, now, 0, 10)];
    bench.run(60, build_leads);
    bench.now -= 86_400;
    bench.probes.clear();
    bench.run(60, build_leads);
    assert_eq!(bench.times_of(0).len(), 3);
}

#[test]
fn a_suspect_is_probed_ever_less_often() {
    let mut bench = Bench::new(10);
    bench.run(6 * 3600, |now| vec![lead(Urgency::Suspect, now, 0, 10)]);
    let gaps: Vec<_> = bench.times_of(0).windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert!(gaps.is_sorted() && gaps[0] == 20 && gaps.last() == Some(&1800), "{gaps:?}");
}

#[test]
fn endless_alarms_stay_within_the_caps() {
    for (nodes, most_rounds) in [(6, 30 + 60), (200, 60 + 240)] {
        let mut bench = Bench::new(nodes);
        bench.run(3600, |now| {
            (0..nodes).step_by(7).map(|node| lead(Urgency::Alarm, now, node, nodes)).collect()
        });
        let rounds: BTreeMap<_, _> = bench.probes.iter().map(|probe| (probe.2, ())).collect();
        assert!((most_rounds - 10..=most_rounds).contains(&rounds.len()), "{}", rounds.len());
        assert!((0..nodes).all(|node| bench.times_of(node).len() <= 30 + 60));
    }
}

#[test]
fn a_silent_agent_is_a_target_but_a_stopped_or_unknown_one_is_not() {
    let mut bench = Bench::new(8);
    bench.news.insert(1, ProbeStatus::Leaving);
    bench.run(1, |_| Vec::new());
    bench.alive.drain(..2);
    bench.run(40, |_| Vec::new());
    let vanished = bench.planner.vanished(bench.now);
    assert_eq!(vanished.iter().map(|found| &found.0).collect::<Vec<_>>(), ["n0"]);
    bench.run(10, |now| [0, 1, 9].map(|node| lead(Urgency::Alarm, now, node, 10)).into());
    let targets: Vec<_> = bench.probes.iter().flat_map(|probe| &probe.1).collect();
    assert!(targets.iter().any(|target| target.node == "n0" && target.port.is_none()));
    assert!(targets.iter().all(|target| target.node != "n1" && target.node != "n9"));
}

#[test]
fn only_results_that_were_ordered_are_evidence() {
    let mut bench = Bench::new(3);
    let nodes = [name(0), name(1)];
    let round = bench.planner.hunt(&nodes, &[], bench.now).unwrap();
    bench.run(2, |_| Vec::new());
    let path = |target: &str, listened| Path { target: target.into(), listened, ..Path::default() };
    let paths = vec![path("n1", true), path("n1", true), path("n1", false), path("n2", true)];
    let news = |round, paths| ProbeStatus::Results(Results { round, busy: false, paths });
    let evidence = |node, round| bench.planner.evidence(node, &news(round, paths.clone()));
    assert_eq!(evidence("n0", round), Some(news(round, vec![path("n1", true)])));
    assert_eq!((evidence("n2", round), evidence("n0", round + 1)), (None, None));
}

#[test]
fn either_side_can_turn_probes_off() {
    assert_eq!(Planner::default().hear("n0", address(0), None, 1), None);
    let mut bench = Bench::new(6);
    bench.run(1, |now| vec![lead(Urgency::Alarm, now, 0, 6)]);
    bench.news.insert(2, ProbeStatus::Declined);
    bench.run(9, |_| Vec::new());
    assert_eq!(bench.planner.standing("n2", bench.now), Standing::Declines);
    assert_eq!((bench.times_of(2).len(), bench.times_of(0).len()), (0, 1));
}

#[test]
fn many_names_at_one_address_are_one_witness_while_there_are_others() {
    let mut planner = Planner::default();
    planner.switch_on();
    let hear = |planner: &mut Planner, node| {
        let host = if (1..=8).contains(&node) { 1 } else { node };
        planner.hear(&name(node), address(host), None, 1000)
    };
    (0..16).for_each(|node| drop(hear(&mut planner, node)));
    planner.plan(&[lead(Urgency::Alarm, 1000, 0, 16)], 1000);
    let members: Vec<_> = (0..16).filter(|&node| hear(&mut planner, node).is_some()).collect();
    assert_eq!(members, [0, 1, 9, 10, 11, 12]);
}
