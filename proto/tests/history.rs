use std::collections::BTreeSet;

use nodesleuth_proto::history::History;
use nodesleuth_proto::hostlist;
use nodesleuth_proto::job::{JobRecord, Outcome};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn job<'a>(cluster: &'a str, id: &'a str, alias: &'a str, nodes: &'a str) -> JobRecord<'a> {
    JobRecord {
        cluster: cluster.into(),
        id: id.into(),
        alias: alias.into(),
        user: "ada".into(),
        name: "run".into(),
        start: 6010,
        end: 7000,
        outcome: Outcome::Failed,
        exit_code: None,
        signal: None,
        nodes: nodes.into(),
        nodes_incomplete: false,
        failed_node: None,
        partition: "".into(),
        time_limit_seconds: None,
        is_interactive: false,
        cpu_seconds: None,
    }
}

fn history<'a>(jobs: impl IntoIterator<Item = &'a JobRecord<'a>>) -> History {
    let mut history = History::default();
    for job in jobs {
        history.add(job).unwrap();
    }
    history
}

fn names(history: &History) -> BTreeSet<&str> {
    (0..history.node_count() as u32).map(|node| history.node_name(node)).collect()
}

#[test]
fn exports_with_other_columns_tell_of_one_attempt() {
    let full = JobRecord { failed_node: Some("n2".into()), ..job("hpc", "130", "123_4", "n[1-2]") };
    for thin in [job("", "123_4", "", "N1.example.org,n2"), job("HPC", "130", "", "n1,n2")] {
        for jobs in [[&full, &thin], [&thin, &full]] {
            let history = history(jobs);
            assert_eq!((history.attempts().len(), history.node_count()), (1, 2));
            assert_eq!((history.job_id(0), history.shown_id(0)), ("130", "123_4"));
            assert_eq!(history.attempt(0).failed_node, history.find_node("n2"));
            for id in ["130", "123_4"] {
                assert_eq!(Vec::from_iter(history.attempts_of(id)), [0]);
            }
        }
    }
}

#[test]
fn an_export_without_seconds_repeats_nothing() {
    let exact = job("", "7", "", "n1");
    let rounded = JobRecord { start: 6000, end: 6960, ..exact.clone() };
    assert_eq!(history([&exact, &rounded]).attempts().len(), 1);
    assert_eq!(history([&rounded, &exact]).attempts().len(), 1);
}

#[test]
fn reruns_are_attempts_of_their_own() {
    let first = job("", "7", "", "n1");
    let jobs = [
        JobRecord { start: 6011, ..first.clone() },
        JobRecord { end: 6010, outcome: Outcome::LaunchFailed, ..first.clone() },
        job("", "7", "", "n2"),
        first,
    ];
    let history = history(jobs.iter().chain(&jobs));
    assert_eq!(history.attempts().len(), 4);
    assert_eq!(history.attempts_of("7").count(), 4);
}

#[test]
fn two_clusters_share_no_jobs_or_nodes() {
    let mut history = history(&[job("east", "7", "", "n1,e9"), job("west", "7", "", "n1")]);
    assert_eq!(history.attempts().len(), 2);
    assert_eq!(names(&history), ["e9", "east:n1", "west:n1"].into());
    assert_eq!(history.find_node("west:n1"), Some(history.nodes_of(1)[0]));
    assert_eq!(history.find_node("n1"), None);
    assert_eq!(history.add_node("e9.example.org"), 1);
    assert_eq!(history.add_node("n1"), 3, "an agent's word must not land on either");
}

#[test]
fn a_name_without_a_cluster_keeps_its_node() {
    let mut history = History::default();
    let node = history.add_node("n1.mgmt.example.org");
    history.add(&job("east", "1", "", "n1.data.example.org")).unwrap();
    assert_eq!(history.nodes_of(0), [node]);
    history.add(&job("west", "2", "", "n1")).unwrap();
    assert_eq!((history.add_node("n1"), history.node_count()), (node, 2));
}

#[test]
fn a_scheduler_s_domains_tell_nodes_apart() {
    let history =
        history(&[job("", "1", "", "n1.east.org,n1.east"), job("", "2", "", "n1.west.org")]);
    assert_eq!(names(&history), ["n1.east.org", "n1.west.org"].into());
    assert_eq!(history.find_node("N1.west.org"), Some(1));
}

#[test]
fn a_refused_job_leaves_no_trace() {
    let mut history = History::default();
    assert!(history.add(&job("", "1", "", "n1,n[2-")).is_err());
    assert_eq!((history.attempts().len(), history.node_count()), (0, 0));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn every_attempt_is_kept_once_with_its_hosts(
        lists in prop::collection::vec(r"((n|N0|r\[1-2\]n)\[0?[5-6][0-9]-[7-9][0-9],[0-9]\],|n0?[5-7]0,){1,3}", 1..6),
        picks in prop::collection::vec((0..6_usize, 0..3_i64, any::<bool>()), 1..30),
    ) {
        let mut history = History::default();
        let mut seen = BTreeSet::new();
        for (pick, rerun, with_cluster) in picks {
            let pick = pick % lists.len();
            let id = pick.to_string();
            let record = job(if with_cluster { "hpc" } else { "" }, &id, "", &lists[pick]);
            let added = history.add(&JobRecord { start: 6010 + rerun, ..record }).unwrap();
            prop_assert_eq!(added.is_some(), seen.insert((pick, rerun)));
            if let Some(attempt) = added {
                let nodes = history.nodes_of(attempt);
                prop_assert!(nodes.is_sorted_by(|a, b| a < b));
                let hosts = nodes.iter().map(|&node| history.node_name(node).to_owned());
                let expected = hostlist::expand(&lists[pick].to_lowercase()).unwrap();
                prop_assert_eq!(BTreeSet::from_iter(hosts), BTreeSet::from_iter(expected));
            }
        }
    }
}

fn list_running_ends(history: &History) -> Vec<i64> {
    history.list_running_attempts().map(|(attempt, _)| attempt.end).collect()
}

#[test]
fn an_ended_record_removes_the_running_one_in_either_order() {
    let ended = job("", "123_4", "", "n[1-2]");
    for end in [6010, 6500] {
        let running = job("hpc", "130", "123_4", "n[1-2]").to_running(end);
        let only_running = history([&running]);
        assert_eq!(
            (only_running.attempts().len(), list_running_ends(&only_running)),
            (0, vec![end])
        );
        for jobs in [[&running, &ended], [&ended, &running]] {
            let history = history(jobs);
            assert_eq!((history.attempts().len(), list_running_ends(&history)), (1, vec![]));
        }
    }
}

#[test]
fn the_latest_running_record_of_each_attempt_is_kept() {
    let [early, late] = [6100, 6200].map(|end| job("", "7", "", "n1").to_running(end));
    let earlier_attempt = JobRecord { start: 5000, end: 5500, ..job("", "7", "", "n1") };
    for jobs in [[&early, &late, &earlier_attempt], [&earlier_attempt, &late, &early]] {
        let mut history = history(jobs);
        assert_eq!(list_running_ends(&history), [6200]);
        history.clear_running_attempts();
        assert_eq!(history.list_running_attempts().count(), 0);
    }
}

#[test]
fn a_second_record_fills_in_the_details_and_expiry_keeps_them() {
    let detailed = JobRecord {
        user: "bo".into(),
        partition: "gpu".into(),
        time_limit_seconds: Some(60),
        is_interactive: true,
        cpu_seconds: Some(5),
        ..job("", "2", "", "n1")
    };
    let running = JobRecord { id: "3".into(), user: "cy".into(), ..detailed.to_running(6500) };
    let mut history =
        history([&job("", "1", "", "n1"), &job("", "2", "", "n1"), &detailed, &running]);
    history.remove_oldest_attempts(1);
    history.pseudonymize_names();
    let (ended, running) = (history.attempt(0), history.list_running_attempts().next().unwrap().0);
    for (attempt, user, cpu_seconds) in [(ended, "user-1", Some(5)), (running, "user-2", None)] {
        assert_eq!([attempt.user, attempt.partition].map(|it| history.text(it)), [user, "gpu"]);
        assert_eq!((attempt.time_limit_seconds, attempt.is_interactive), (Some(60), true));
        assert_eq!(attempt.cpu_seconds, cpu_seconds);
    }
}
