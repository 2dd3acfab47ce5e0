//! Each scheduler's log, through half-written lines, rotation and restarts.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::support::*;

const DAY: i64 = 86_400;

fn pbs(kind: char, id: u32, end: i64, more: &str) -> String {
    let start = end - 60;
    format!(
        "05/04/2026 05:00:00;{kind};{id}.head;user=ada start={start} exec_host=n1/0+n2/0{more}\n"
    )
}

fn torque(id: u32, end: i64) -> String {
    pbs('E', id, end, &format!(" end={end} Exit_status=0"))
}

fn pbs_pro(id: u32, end: i64) -> String {
    pbs('E', id, end, &format!(" exec_vnode=(n1:ncpus=1)+(n2:ncpus=1) end={end} Exit_status=0"))
}

fn lsf(id: u32, end: i64) -> String {
    let (start, usage) = (end - 60, "-1 ".repeat(19));
    format!(
        r#""JOB_FINISH" "10.1" {end} {id} 1000 0 2 {start} 0 0 {start} "ada" "normal" "" "" "" "login" "/" "" "" "" "1.7" 0 2 "n1" "n2" 64 60.0 "wave" "one
two" {usage}"" "default" 0 4 "" "" 0 0 0 "" "" "" "" 0 "" 0 "" -1
"#
    )
}

fn grid_engine_row(id: u32, end: i64, host: &str, task: &str) -> String {
    let (start, usage) = (end - 60, "0:".repeat(18));
    format!(
        "all.q:{host}:lab:ada:wave:{id}:sge:0:{start}:{start}:{end}:0:0:{usage}\
         NONE:defaultdepartment:mpi:2:0:0.1:0.1:0.1:NONE:0.000000:{task}:2306048:0:0\n"
    )
}

fn grid_engine(id: u32, end: i64) -> String {
    grid_engine_row(id, end, "n2", "1.n2") + &grid_engine_row(id, end, "n1", "NONE")
}

struct Log {
    site: Site,
    folder: PathBuf,
    scheduler: &'static str,
}

impl Log {
    fn new(scheduler: &'static str) -> Self {
        let site = Site::new();
        let folder = site.folder.path().join("logs");
        fs::create_dir(&folder).unwrap();
        Self { site, folder, scheduler }
    }

    fn serve(&self) -> Running {
        let folder = self.folder.to_str().unwrap();
        self.site.serve(&["--scheduler", self.scheduler, "--accounting", folder])
    }

    fn append(&self, name: &str, text: &str) {
        let file = OpenOptions::new().create(true).append(true).open(self.folder.join(name));
        file.unwrap().write_all(text.as_bytes()).unwrap();
    }

    /// Waits until exactly these jobs are stored, each on both nodes.
    fn expect(&self, ids: &[u32]) {
        eventually("the jobs", || (self.site.status()["jobs"] == ids.len()).then_some(()));
        let jobs = self.site.stored("jobs");
        let id = |job: &Value| job["id"].as_str().unwrap().replace(".head", "").parse().unwrap();
        let mut stored: Vec<u32> = jobs.iter().map(id).collect();
        stored.sort();
        assert_eq!(stored, ids);
        assert!(jobs.iter().all(|job| job["nodes"] == "n1,n2"), "{jobs:?}");
    }
}

/// Whether the guard on automatic draining has seen the scheduler's jobs as read.
fn is_read(collector: &Running) -> bool {
    !collector.call("/metrics", "", None).1.contains("scheduler_read_timestamp_seconds 0\n")
}

fn compress(path: &Path) {
    let packed = fs::File::create(format!("{}.gz", path.display())).unwrap();
    let mut packed = GzEncoder::new(packed, flate2::Compression::fast());
    packed.write_all(&fs::read(path).unwrap()).unwrap();
    packed.finish().unwrap();
    fs::remove_file(path).unwrap();
}

/// `names` are the current file's before each rotation, and after the last. `rotate` ends a file.
fn follows(log: Log, record: fn(u32, i64) -> String, names: [&str; 3], rotate: fn(&Path, usize)) {
    let now = now();
    let third = record(3, now);
    let (begun, rest) = third.split_at(third.len() - 30);
    log.append(names[0], &(record(1, now - 31 * DAY) + &record(2, now - 29 * DAY) + begun));
    let collector = log.serve();
    log.expect(&[2]);

    log.append(names[0], rest);
    rotate(&log.folder.join(names[0]), 0);
    let fifth = record(5, now);
    let (begun, rest) = fifth.split_at(fifth.len() - 30);
    log.append(names[1], &(record(4, now) + begun));
    log.expect(&[2, 3, 4]);

    drop(collector);
    log.append(names[1], &(rest.to_owned() + &record(6, now)));
    rotate(&log.folder.join(names[1]), 1);
    log.append(names[2], &record(7, now));
    let _collector = log.serve();
    log.expect(&[2, 3, 4, 5, 6, 7]);
    assert_eq!(log.site.status()["warnings"], json!([]));
}

const DAYS: [&str; 3] = ["20260504", "20260505", "20260506"];

#[test]
fn torque_is_followed_from_day_to_day() {
    follows(Log::new("torque"), torque, DAYS, |_, _| ());
}

#[test]
fn pbs_pro_is_followed_though_each_day_is_compressed() {
    follows(Log::new("pbs"), pbs_pro, DAYS, |path, _| compress(path));
}

#[test]
fn lsf_is_followed_as_its_files_move_up() {
    follows(Log::new("lsf"), lsf, ["lsb.acct"; 3], |path, turn| {
        let numbered = |number: usize| path.with_extension(format!("acct.{number}"));
        (1..=turn).for_each(|older| fs::rename(numbered(older), numbered(older + 1)).unwrap());
        fs::rename(path, numbered(1)).unwrap();
    });
}

#[test]
fn grid_engine_is_followed_through_copy_and_truncate() {
    let log = Log::new("grid-engine");
    log.append("accounting", "# Version: 8.1.9\n");
    follows(log, grid_engine, ["accounting"; 3], |path, turn| {
        let copy = path.with_file_name(format!("accounting-2026050{turn}"));
        fs::copy(path, &copy).unwrap();
        fs::write(path, "# Version: 8.1.9\n").unwrap();
        compress(&copy);
    });
}

#[test]
fn a_torque_rerun_finds_its_hosts_from_before_a_restart() {
    let log = Log::new("torque");
    log.append(DAYS[0], &(pbs('S', 2, now(), "") + &torque(1, now())));
    let collector = log.serve();
    log.expect(&[1]);
    drop(collector);
    log.append(DAYS[1], "05/04/2026 05:00:30;R;2.head;\n");
    let _collector = log.serve();
    log.expect(&[1, 2]);
}

#[test]
fn damage_is_shown_with_its_place_and_passed() {
    let log = Log::new("torque");
    log.append(DAYS[0], &(torque(1, now()) + &"x".repeat(20 << 20) + "\n" + &torque(2, now())));
    log.append(DAYS[1], &(torque(3, now()) + "torn\n" + &torque(4, now())));
    let _collector = log.serve();
    log.expect(&[1, 2, 3, 4]);
    assert_says(&log.site.status()["warnings"].to_string(), &["20260505, line 2"]);
}

#[test]
fn a_broken_archive_is_shown_and_holds_nothing_up() {
    let log = Log::new("pbs");
    fs::write(log.folder.join("20260503.gz"), [0x1f, 0x8b, 8, 0, 0]).unwrap();
    log.append(DAYS[0], &pbs_pro(1, now()));
    let collector = log.serve();
    log.expect(&[1]);
    assert_says(&log.site.status()["warnings"].to_string(), &["cannot read", "20260503.gz"]);
    eventually("a complete read", || is_read(&collector).then_some(()));
}

#[test]
fn an_unreadable_log_does_not_count_as_read_until_it_is_readable() {
    // Unlike a file mode, each of these also stops root.
    let faults: [fn(&Path); 3] = [
        |path| std::os::unix::fs::symlink("unmounted", path).unwrap(),
        |path| fs::write(path, [0x1f, 0x8b, 8, 0, 0]).unwrap(),
        |path| fs::write(path, lsf(2, now())).unwrap(),
    ];
    let cases = faults.map(|inject_fault| {
        let log = Log::new("torque");
        log.append(DAYS[0], &torque(1, now()));
        inject_fault(&log.folder.join(DAYS[1]));
        (log.serve(), log)
    });
    let has_warning =
        |log: &Log| log.site.status()["warnings"].to_string().contains("cannot follow jobs");
    for (collector, log) in &cases {
        eventually("a warning", || has_warning(log).then_some(()));
        log.expect(&[1]);
        assert!(!is_read(collector));
        fs::remove_file(log.folder.join(DAYS[1])).unwrap();
        log.append(DAYS[1], &torque(2, now()));
    }
    for (collector, log) in &cases {
        eventually("a complete read", || (is_read(collector) && !has_warning(log)).then_some(()));
        log.expect(&[1, 2]);
    }
}

#[test]
fn the_scheduler_and_its_log_are_found_and_its_idle_nodes_known() {
    let site = Site::new();
    let shared = site.folder.path().join("work");
    fs::create_dir_all(shared.join("main/logdir")).unwrap();
    fs::write(shared.join("main/logdir/lsb.acct"), lsf(1, now())).unwrap();
    fs::write(site.bin.join("lsf.conf"), format!("LSB_SHAREDIR={}\n", shared.display())).unwrap();
    let bhosts =
        r"case $* in *-X*) printf 'HOST\nn1 ok\nn9 ok\n' ;; *) printf 'HOST\nrack ok\n' ;; esac";
    install_script(&site.bin.join("bhosts"), bhosts);
    let mut serve = site.command(&["serve", "--listen", "127.0.0.1:0"]);
    let _collector = site.start(serve.env("LSF_ENVDIR", &site.bin));
    eventually("the job", || (site.status()["jobs"] == 1).then_some(()));
    assert_says(&answer(&mut site.command(&["node", "n9"])), &["nothing points to it"]);
}

#[test]
fn a_wrong_folder_is_shown_with_the_cure() {
    let log = Log::new("lsf");
    log.append("README", "");
    let _collector = log.serve();
    let warned = || log.site.status()["warnings"][0].as_str().map(str::to_owned);
    assert_says(&eventually("a warning", warned), &["no accounting log", "--accounting"]);
}
