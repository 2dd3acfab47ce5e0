//! Removes from the engine the jobs and notes that the store has dropped.
//!
//! The engine receives them in the journal's order, and the store drops the oldest first, so a
//! count identifies them.

use std::collections::VecDeque;

use anyhow::Result;
use nodesleuth_engine::Engine;

use crate::store::{self, ExpiredCounts};

/// A removal rebuilds the engine, so it waits until one in this many jobs and notes, or
/// one in this many nodes, has expired.
const REBUILD_RATIO: usize = 32;

#[derive(Default)]
pub struct JobExpiry {
    /// For each job event, oldest first, whether it added an attempt.
    added_attempts: VecDeque<bool>,
    note_count: usize,
    /// Expired, but still in the engine.
    pending: ExpiredCounts,
}

impl JobExpiry {
    pub fn count_job(&mut self, has_added_attempt: bool) {
        self.added_attempts.push_back(has_added_attempt);
    }

    pub fn count_note(&mut self) {
        self.note_count += 1;
    }

    /// Returns whether `engine` has changed.
    pub fn remove_expired(&mut self, engine: &mut Engine, counts: ExpiredCounts) -> Result<bool> {
        self.pending += counts;
        let ExpiredCounts { job_count, note_count, .. } = self.pending;
        if REBUILD_RATIO * (job_count + note_count) <= self.added_attempts.len() + self.note_count
            && REBUILD_RATIO * engine.count_unreferenced_nodes()
                <= engine.get_history().count_named_nodes()
        {
            return Ok(false);
        }
        let checkpoint = store::unpack(&store::pack(&engine.get_checkpoint())?)?;
        let attempt_count = self.added_attempts.drain(..job_count).filter(|&added| added).count();
        engine.remove_oldest_jobs(attempt_count, note_count, checkpoint);
        self.note_count -= note_count;
        self.pending = ExpiredCounts::default();
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use nodesleuth_proto::Time;
    use nodesleuth_proto::job::JobRecord;
    use nodesleuth_proto::note::JobNote;
    use nodesleuth_proto::topology::{Switch, Topology};
    use serde_json::{Value, json};

    use super::*;

    /// Jobs fail at launch on n3 in the first 600, and on n7 from then on.
    fn add_jobs(engine: &mut Engine, expiry: &mut JobExpiry, indexes: Range<usize>) {
        for index in indexes {
            let (node, start) = (index % 12, 1_000_000 + 40 * index);
            let has_failed = node == if index < 600 { 3 } else { 7 };
            let (outcome, seconds) = if has_failed { ("failed", 3) } else { ("completed", 35) };
            let job = json!({"id": index.to_string(), "alias": format!("{index}_1"), "start": start,
                "end": start + seconds, "user": format!("u{}", index % 5), "outcome": outcome,
                "nodes": format!("n{node}")});
            let job: JobRecord<'static> = serde_json::from_str(&job.to_string()).unwrap();
            expiry.count_job(engine.add_job(&job).unwrap().is_some());
            let library = Some(format!("MPI {}", index / 600));
            engine.add_note(JobNote { job: index.to_string(), library, ..JobNote::default() });
            expiry.count_note();
        }
    }

    #[test]
    fn after_a_removal_the_engine_equals_one_that_never_had_the_jobs() {
        let (mut engine, mut expiry) = (Engine::default(), JobExpiry::default());
        add_jobs(&mut engine, &mut expiry, 0..1200);
        engine.assess();
        for (count, expected) in [(1, false), (599, true), (0, false)] {
            let counts = ExpiredCounts { job_count: count, note_count: count, node_event_count: 0 };
            assert_eq!(expiry.remove_expired(&mut engine, counts).unwrap(), expected);
        }
        let mut reference = Engine::default();
        add_jobs(&mut reference, &mut JobExpiry::default(), 600..1200);
        let analysis = engine.assess();
        assert_eq!((analysis.job_count, &*analysis.suspects[0].name), (600, "n7"));
        assert_eq!(analysis, reference.assess());
        let attempt = engine.get_history().attempts_of("600_1").next().unwrap();
        assert_eq!(engine.get_job_note(attempt).unwrap().library.unwrap(), "MPI 1");
    }

    fn add_report(engine: &mut Engine, node: &str, to: Time, events: Value) {
        let report = json!({"version": 1, "node": node, "stream": 1, "sequence": 2, "from": to - 10,
            "to": to, "sent": to, "events": events});
        engine.add_report(&serde_json::from_value(report).unwrap());
    }

    fn list_node_names(engine: &Engine) -> Vec<&str> {
        let history = engine.get_history();
        history.iter_nodes().map(|node| history.node_name(node)).collect()
    }

    #[test]
    fn a_departed_node_passes_on_its_id_and_none_of_its_evidence() {
        let (mut engine, mut expiry) = (Engine::default(), JobExpiry::default());
        for generation in 1..5 {
            let (name, now) = (format!("cloud{generation}"), 1000 * generation);
            engine.add_compute_nodes([&*name]);
            add_report(&mut engine, &name, now, json!([]));
            assert_eq!(engine.assess().suspects, []);
            add_report(
                &mut engine,
                &name,
                now + 10,
                json!([{"kind": "fatal", "subject": "mlx5_0", "count": 1}]),
            );
            assert_eq!(engine.assess().suspects[0].name, name);
            engine.add_compute_nodes([]);
            assert!(!expiry.remove_expired(&mut engine, ExpiredCounts::default()).unwrap());
            engine.remove_departed_nodes(now + 100);
            assert!(expiry.remove_expired(&mut engine, ExpiredCounts::default()).unwrap());
            let history = engine.get_history();
            assert_eq!((history.find_node(&name), history.node_count()), (None, 1));
        }
    }

    #[test]
    fn a_name_stays_while_anything_refers_to_its_node() {
        let (mut engine, mut expiry) = (Engine::default(), JobExpiry::default());
        engine.add_compute_nodes(["unlisted", "listed"]);
        engine.add_compute_nodes(["listed"]);
        let leaf =
            Switch { name: "leaf".into(), nodes: vec!["cabled".into()], ..Switch::default() };
        engine.set_topology(&Topology { switches: vec![leaf] });
        add_report(&mut engine, "reporting", 1000, json!([]));
        add_jobs(&mut engine, &mut expiry, 0..3);
        let running =
            json!({"id": "9", "start": 100, "end": 200, "outcome": "running", "nodes": "n0"});
        engine.add_job(&serde_json::from_str(&running.to_string()).unwrap()).unwrap();
        engine.assess();
        let counts = ExpiredCounts { job_count: 2, ..ExpiredCounts::default() };
        assert!(expiry.remove_expired(&mut engine, counts).unwrap());
        let expected = ["listed", "cabled", "reporting", "n0", "n2"];
        assert_eq!(list_node_names(&engine), expected);

        let checkpoint = store::unpack(&store::pack(&engine.get_checkpoint()).unwrap()).unwrap();
        let mut restored = Engine::from_checkpoint(checkpoint);
        assert_eq!(list_node_names(&restored), expected);
        restored.add_compute_nodes(["new1", "new2"]);
        assert_eq!(restored.get_history().node_count(), 7);
    }
}
