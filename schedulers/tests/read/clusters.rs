//! Several logs that name no cluster, read together.

use std::ops::Range;

use crate::*;

/// The same jobs as LSF's log and as Grid Engine's: three an hour, numbered from `first_id` on.
fn logs(host: &str, first_id: i64, jobs: Range<i64>) -> [String; 2] {
    let records = [
        (lsf::finish(&format!("1 \"{host}\""), 64, 0, 0), " "),
        (gridengine::row(host, 0, 0, 1, "NONE"), ":"),
    ];
    records.map(|(record, gap)| {
        let job = |job: i64| {
            let start = T0 + job * 1200;
            (record.replacen(&format!("{gap}7{gap}"), &format!("{gap}{}{gap}", first_id + job), 1))
                .replace("1777889400", "END")
                .replace("1777888800", &start.to_string())
                .replace("END", &(start + 600).to_string())
        };
        jobs.clone().map(job).collect()
    })
}

/// For each format, the earlier input with which one was found to be at odds.
fn clashes(inputs: &[[String; 2]]) -> [Option<usize>; 2] {
    [0, 1].map(|format| {
        let mut reader = Reader::new(options());
        inputs.iter().find_map(|logs| match reader.read(logs[format].as_bytes(), &mut |_| {}) {
            Err(ReadError::TwoClusters { earlier, .. }) => Some(earlier),
            read => {
                assert_eq!(read.unwrap().attempts as usize, logs[format].lines().count());
                None
            }
        })
    })
}

#[test]
fn two_clusters_with_a_host_of_one_name_are_refused() {
    let inputs = [Default::default(), logs("n1", 1, 0..30), logs("n1", 500, 10..40)];
    assert_eq!(clashes(&inputs), [Some(1); 2]);
}

#[test]
fn archives_copies_and_clusters_with_other_hosts_are_read() {
    for other in [
        logs("n1", 1, 31..60),
        logs("n1", 1, 0..31),
        logs("n1", 1, 11..60),
        logs("n2", 500, 0..31),
        logs("n1.other", 500, 0..31),
    ] {
        let mut inputs = [logs("n1", 1, 0..31), other];
        assert_eq!(clashes(&inputs), [None; 2]);
        inputs.reverse();
        assert_eq!(clashes(&inputs), [None; 2]);
    }
}
