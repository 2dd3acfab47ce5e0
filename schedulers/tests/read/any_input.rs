//! What holds for every format, whatever was done to the file.

use nodesleuth_proto::hostlist;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::*;

fn logs() -> Vec<String> {
    vec![
        sacct_saved::CLEAN.into(),
        sacct_saved::CLEAN.replace('|', ","),
        slurm_other::JOBCOMP.into(),
        slurm_other::document(&[slurm_other::OLD_JOB]),
        format!("{}\n{}\n{}", pbs::START, pbs::RERUN, pbs::end(3, "")),
        lsf::finish(r#"2 "n1" "4*n2""#, 32, 0, 0),
        format!("{}\n", lsf::BJOBS),
        format!("{{\"jobs\": [{}]}}\n", flux::make_job(serde_json::json!({}))),
        gridengine::row("n1", 0, 3, 1, "NONE"),
    ]
}

#[test]
fn windows_prompts_and_stray_bytes_change_no_job() {
    for log in logs() {
        let clean = read(&log).jobs;
        assert!(!clean.is_empty());
        let saved = format!("\u{feff}[ada@head ~]$ cat log\n\n{log}").replace('\n', "\r\n");
        assert_eq!(read(saved).jobs, clean, "{log}");
        let (before, after) = log.split_once("wave").unwrap();
        let latin = [before.as_bytes(), b"w\xe5ve", after.as_bytes()].concat();
        assert_eq!(read(latin).nodes(), read(&log).nodes());
    }
}

#[test]
fn line_numbers_hold_across_a_long_file() {
    let row = sacct_saved::CLEAN.lines().last().unwrap();
    let rows: String = (0..20_000).map(|n| format!("{row}{}\r\n", "é".repeat(n % 7))).collect();
    let read = read(format!("{}{rows}junk\r\n", sacct_saved::CLEAN));
    assert_eq!((read.jobs.len(), read.damaged_lines()), (20_002, vec![20_004]));
}

fn mangled(texts: Vec<String>) -> impl Strategy<Value = Vec<u8>> {
    let inserts = r#"([|,;:"'\[\]{}=+.\n -]|é|[0-9]|9223372036854775807|){0,3}"#;
    let edits = prop::collection::vec((any::<Index>(), 0..12_usize, inserts), 1..4);
    (select(texts), edits).prop_map(|(text, edits)| {
        let mut bytes = text.repeat(2).into_bytes();
        for (place, removed, inserted) in edits {
            let from = place.index(bytes.len());
            bytes.splice(from..bytes.len().min(from + removed), inserted.bytes());
        }
        bytes
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_mangled_log_yields_only_sound_jobs(log in mangled(logs())) {
        for job in try_read(log, options()).map(|read| read.jobs).unwrap_or_default() {
            prop_assert!(0 < job.start && job.start <= job.end && !job.id.is_empty());
            prop_assert!(hostlist::count(&job.nodes).unwrap() > 0);
        }
    }

    #[test]
    fn a_mangled_topology_names_only_hosts(
        text in mangled([topology::CONF, topology::YAML, topology::FABRIC].map(Into::into).into()),
    ) {
        for switch in nodesleuth_schedulers::topology::read(&text[..]).unwrap_or_default().switches {
            prop_assert!(switch.nodes.iter().all(|node| hostlist::count(node) == Ok(1)));
        }
    }
}
