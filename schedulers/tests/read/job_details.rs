//! The partition, time limit, interactive flag and CPU time, in each format.

use serde_json::json;

use crate::*;

type Details = (String, Option<u32>, bool, Option<u32>);

fn read_details(input: impl AsRef<[u8]>) -> Details {
    let job = read(input).jobs.pop().expect("a job");
    (job.partition.into(), job.time_limit_seconds, job.is_interactive, job.cpu_seconds)
}

fn read_sacct_details(columns: &str, values: &str) -> Details {
    let row = format!("7|FAILED|{T0}|{T0}|n1|{values}");
    read_details(format!("JobID|State|Start|End|NodeList|{columns}\n{row}\n"))
}

#[test]
fn every_syntax_of_a_slurm_time_limit_is_read() {
    for (text, expected) in [
        ("01:30:00", Some(5400)),
        ("125-00:00:01", Some(10_800_001)),
        ("2-03", Some(183_600)),
        ("2-03:04", Some(183_840)),
        ("30:15", Some(1815)),
        ("90", Some(5400)),
        ("90.0", Some(5400)),
        ("2 days 03:00:00", Some(183_600)),
        ("1 day, 0:00:00", Some(86_400)),
        ("3 days", Some(259_200)),
        ("UNLIMITED", None),
        ("Partition_Limit", None),
        ("INVALID", None),
        ("4294967295", None),
        ("125-00:00+", None),
        ("1.5", None),
        ("0", None),
        ("", None),
    ] {
        assert_eq!(read_sacct_details("Timelimit", text).1, expected, "{text}");
    }
    assert_eq!(read_sacct_details("Timelimit|TimelimitRaw", "1:00:00 AM|60").1, Some(3600));
}

#[test]
fn slurm_cpu_time_is_total_cpu_and_zero_means_unmeasured() {
    for (text, expected) in [
        ("01:31.654", Some(91)),
        ("00:00.003", Some(0)),
        ("2-01:00:00", Some(176_400)),
        ("99999-00:00:00", Some(u32::MAX)),
        ("00:00:00", None),
    ] {
        let details =
            read_sacct_details("Partition|CPUTime|TotalCPU", &format!("gpu|05:00|{text}"));
        assert_eq!(details, ("gpu".into(), None, false, expected), "{text}");
    }
}

#[test]
fn the_submit_line_or_else_the_name_shows_an_interactive_slurm_job() {
    for (values, expected) in [
        ("interactive|", true),
        ("bash|", true),
        ("wave|", false),
        ("wave|/usr/bin/salloc -J wave", true),
        ("wave|srun -J wave --pty zsh", true),
        ("bash|srun bash run.sh", false),
        ("interactive|sbatch -J interactive run.sh", false),
    ] {
        assert_eq!(read_sacct_details("JobName|SubmitLine", values).2, expected, "{values}");
    }
}

#[test]
fn slurm_json_gives_minutes_and_sums_the_steps() {
    let step = json!({"time": {"total": {"seconds": 4, "microseconds": 600_000}}});
    for (limit, expected) in [
        (json!(60), Some(3600)),
        (json!({"set": true, "infinite": false, "number": 60}), Some(3600)),
        (json!({"set": false, "infinite": true, "number": 0}), None),
    ] {
        let job = json!({"job_id": 7, "state": "FAILED", "nodes": "n1", "partition": "gpu",
            "submit_line": "salloc", "steps": [step, step],
            "time": {"start": T0, "end": T0, "limit": limit, "total": {"seconds": 0}}});
        let details = read_details(json!({"jobs": [job]}).to_string());
        assert_eq!(details, ("gpu".into(), expected, true, Some(9)));
    }
}

#[test]
fn pbs_gives_the_queue_walltime_and_cput() {
    let record = pbs::end(0, " queue=long resources_used.cput=100:00:01");
    assert_eq!(read_details(record), ("long".into(), Some(3600), false, Some(360_001)));
}

#[test]
fn lsf_has_the_run_limit_after_two_lists_of_variable_length() {
    let record = lsf::finish(r#"1 "n1""#, 32, 0, 0)
        .replace("33554450", &(33_554_450 | 0x400_0000).to_string())
        .replace(r#"run" -1 -1"#, r#"run" 10.75 1.5"#);
    let start = format!(r#"{} "" "" "" "" -1 "" "" 6160 "" 0 "" """#, record.trim_end());
    for lists in ["0 0", r#"2 1058 "1" 1110 "a b" 2 n1 9 0 8 7 0 n2 9 0 8 7 1 "key" "value""#] {
        let details = read_details(format!("{start} {lists} 43200 0 0\n"));
        assert_eq!(details, ("normal".into(), Some(43_200), true, Some(12)), "{lists}");
    }
}

#[test]
fn bjobs_has_two_formats_for_durations() {
    for (limit, cpu_time) in [("00:10:00", "00:01:02"), ("10.0/n1", "62.4 second(s)")] {
        let fields = format!(
            r#""QUEUE": "short", "RUNTIMELIMIT": "{limit}", "CPU_USED": "{cpu_time}",
            "INTERACTIVE": "Y", "USER""#
        );
        let details = read_details(lsf::BJOBS.replace(r#""USER""#, &fields));
        assert_eq!(details, ("short".into(), Some(600), true, Some(62)));
    }
}

#[test]
fn grid_engine_reads_the_category_and_adds_the_cpu_time_of_tasks() {
    let make_row = |task| gridengine::row("n1", 0, 0, 2, task).replace(":0:0.1:", ":0:20.5:");
    let master = make_row("NONE").replace("h_rt=3600", "h_rt=3600,s_rt=0:50:00 -I y");
    let details = read_details(make_row("1.n1") + &master);
    assert_eq!(details, ("all.q".into(), Some(3000), true, Some(41)));
}

#[test]
fn flux_gives_the_queue_and_duration() {
    let job = flux::make_job(json!({"queue": "debug", "duration": 1800.0}));
    assert_eq!(read_details(job.to_string()), ("debug".into(), Some(1800), false, None));
}
