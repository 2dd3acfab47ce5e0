use proptest::prelude::*;
use serde_json::json;
use tempfile::TempDir;

use super::*;

mod corruption;

/// Stands in for the engine: its memory is the reports themselves.
#[derive(Default)]
struct Notebook {
    learnt: Vec<Evidence>,
}

impl Learner for Notebook {
    type Memory = Vec<Evidence>;

    fn recall(&mut self, memory: Vec<Evidence>) {
        self.learnt = memory;
    }

    fn learn(&mut self, news: Vec<Evidence>) {
        self.learnt.extend(news);
    }
}

struct Collector {
    store: Store,
    notebook: Notebook,
}

impl Collector {
    fn start(folder: &TempDir) -> Self {
        let path = folder.path().join("store");
        std::fs::File::options().create(true).append(true).open(&path).unwrap();
        let mut notebook = Notebook::default();
        Self { store: Store::open(&Location::Sqlite(path), &mut notebook).unwrap(), notebook }
    }

    fn add(&mut self, evidence: Vec<Evidence>) -> Result<usize> {
        let change = vec![Change { evidence, ..Change::default() }];
        let news = self.store.commit(change, &mut |news| self.notebook.learn(news))?.remove(0);
        let count = news.len();
        self.notebook.learn(news);
        Ok(count)
    }

    fn checkpoint(&mut self) {
        let mut checkpoint = self.store.begin_checkpoint().unwrap();
        let reports = self.notebook.learnt.iter().filter(|e| matches!(e, Evidence::Report(_)));
        checkpoint.engine = pack(&reports.collect::<Vec<_>>()).unwrap();
        self.store.finish_checkpoint(&checkpoint).unwrap();
    }

    fn contents(&self) -> Vec<String> {
        let mut all: Vec<_> = self.notebook.learnt.iter().map(|e| format!("{e:?}")).collect();
        all.sort();
        all
    }
}

fn report(node: u8, stream: u64, sequence: u64) -> Evidence {
    let report = json!({"version": 1, "node": format!("n{node}"), "stream": u64::MAX - stream,
        "sequence": sequence, "from": 0, "to": 10, "sent": 10,
        "peers": [{"address": "10.0.0.1"}]});
    Evidence::Report(serde_json::from_value(report).unwrap())
}

fn job(id: u8) -> Evidence {
    let job =
        json!({"id": id.to_string(), "start": 1, "end": 2, "outcome": "failed", "nodes": "n"});
    Evidence::Job(serde_json::from_value(job).unwrap())
}

fn record(kind: &str, key: &str, body: Option<&str>) -> Evidence {
    Evidence::Record(Record { kind: kind.into(), key: key.into(), body: body.map(Into::into) })
}

fn alter(folder: &TempDir, sql: &str) {
    rusqlite::Connection::open(folder.path().join("store")).unwrap().execute_batch(sql).unwrap();
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    /// Each step sends a stream's next report, after its last few again, and perhaps a known job.
    #[test]
    fn two_collectors_learn_each_thing_once_through_resends_checkpoints_and_restarts(
        steps in prop::collection::vec((0..2usize, 0..2u8, 0..2u64, 0..3u64, 0..9u8, 0..6u8), 0..30)
    ) {
        let folder = tempfile::tempdir().unwrap();
        let mut collectors = [Collector::start(&folder), Collector::start(&folder)];
        let (mut sequences, mut sent) = ([[0_u64; 2]; 2], std::collections::BTreeSet::new());
        for (which, node, stream, resent, id, event) in steps {
            let last = &mut sequences[node as usize][stream as usize];
            *last += 1;
            let reports = (last.saturating_sub(resent).max(1)..=*last).map(|n| report(node, stream, n));
            let evidence: Vec<_> = reports.chain([job(id), job(id)]).collect();
            let new = evidence.iter().filter(|e| sent.insert(format!("{e:?}"))).count();
            prop_assert_eq!(collectors[which].add(evidence).unwrap(), new);
            match event {
                0 => collectors[which] = Collector::start(&folder),
                1 => {
                    collectors[1 - which].add(Vec::new()).unwrap();
                    collectors[which].checkpoint();
                }
                _ => {}
            }
        }
        for mut collector in collectors.into_iter().chain([Collector::start(&folder)]) {
            collector.add(Vec::new()).unwrap();
            prop_assert_eq!(collector.contents(), Vec::from_iter(sent.clone()));
        }
    }

}

#[test]
fn records_are_replaced_and_removed_across_a_checkpoint() {
    let folder = tempfile::tempdir().unwrap();
    let mut collector = Collector::start(&folder);
    let (first, second) = (record("acks", "a", Some("1")), record("acks", "a", Some("2")));
    collector.add(vec![first, record("acks", "b", Some("1")), second.clone()]).unwrap();
    collector.add(vec![record("acks", "b", None)]).unwrap();
    collector.checkpoint();
    assert_eq!(Collector::start(&folder).notebook.learnt, [second]);
}

#[test]
fn only_old_jobs_and_history_expire_and_they_may_come_again() {
    let folder = tempfile::tempdir().unwrap();
    let mut collector = Collector::start(&folder);
    let old = vec![job(1), record("actions", "old", Some("")), record("drains", "n1", Some(""))];
    collector.add(old).unwrap();
    collector.add(vec![report(1, 0, 1), report(2, 0, 1)]).unwrap();
    collector.store.journal.age.0 += 1000;
    collector.add(vec![job(2), report(2, 0, 2), record("actions", "new", Some(""))]).unwrap();
    assert_eq!(collector.store.expire(2000).unwrap().record_removals, []);
    let expiry = collector.store.expire(500).unwrap();
    assert_eq!(expiry.record_removals, [record("actions", "old", None)]);
    assert_eq!(expiry.counts, ExpiredCounts { job_count: 1, ..ExpiredCounts::default() });
    assert_eq!(expiry.silent_agents, ["n1"]);

    let learnt = Collector::start(&folder).notebook.learnt;
    assert!(learnt.contains(&job(2)) && !learnt.contains(&job(1)));
    assert_eq!(collector.add(vec![job(1), job(2)]).unwrap(), 1);
}

#[test]
fn an_unreadable_memory_leaves_the_latest_reports_and_a_damaged_page_the_others() {
    let folder = tempfile::tempdir().unwrap();
    let mut collector = Collector::start(&folder);
    for sequence in 1..=2 {
        collector.add(vec![report(1, 0, sequence), job(sequence as u8)]).unwrap();
        collector.checkpoint();
    }
    collector.add(vec![report(1, 0, 3)]).unwrap();
    alter(&folder, "UPDATE checkpoint SET body = x'00' WHERE part = 1");
    alter(
        &folder,
        "UPDATE journal SET body = unhex(substr(hex(body), 1, 2 * length(body) - 8) || '00000000') WHERE place = 1",
    );

    let mut again = Collector::start(&folder);
    assert_eq!(again.notebook.learnt, [job(2), report(1, 0, 2), report(1, 0, 3)]);
    let corruption = again.store.get_corruption_report().to_string();
    assert!(corruption.contains("engine's part") && corruption.contains("page 1 "), "{corruption}");
    assert_eq!(again.add(vec![report(1, 0, 1)]).unwrap(), 0);
}

#[test]
fn a_collector_stops_when_it_has_missed_pages_or_the_store_is_restored_or_upgraded() {
    for (sql, cause) in [
        ("DELETE FROM journal WHERE place = 2", "too far behind"),
        ("UPDATE head SET place = 0", "back in time"),
        ("UPDATE head SET format = 2", "upgrade"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let mut collector = Collector::start(&folder);
        collector.add(vec![job(1)]).unwrap();
        Collector::start(&folder).add(vec![job(2), report(1, 0, 1)]).unwrap();
        alter(&folder, sql);
        let OutOfStep(said) = collector.add(vec![job(3)]).unwrap_err().downcast().unwrap();
        assert!(said.contains(cause), "{said}");
    }
}
