//! Against a stand-in for `sacct`. The lab under `tests/` meets the real one.

use std::fs;

use serde_json::json;

use crate::support::*;

/// Prints the rows of the file `jobs` whose end lies in the span asked for, or fails if there is no
/// such file. In it, `~` stands for the delimiter and `^` for a line break.
const SACCT: &str = r#"
[ "$1" = -e ] && echo 'JobID FailedNode' && exit
[ -e "$0.jobs" ] || { echo 'Problem talking to the database' >&2; exit 1; }
case " $* " in *' --local '*) ;; *) echo 'this would cover the federation' >&2; exit 1 ;; esac
while [ $# -gt 0 ]; do
  case $1 in
    -S) from=$(date -d "$2" +%s) ;;
    -E) to=$(date -d "$2" +%s) ;;
    -o) columns=$2 ;;
    --delimiter=*) delimiter=${1#*=} ;;
  esac
  shift
done
{ echo "$columns" | tr , '~'; awk -F'~' "\$8 >= $from && \$8 <= $to" "$0.jobs"; } |
  sed "s/~/$delimiter/g" | tr ^ '\n'
"#;

fn row(id: u32, state: &str, ended_ago: i64, name: &str) -> String {
    let end = now() - ended_ago;
    let start = end - 30;
    let failed_node = if state == "NODE_FAIL" { "n2" } else { "" };
    format!("{id}~{id}~ana~{state}~0:0~{start}~{start}~{end}~n[1-2]~{failed_node}~{name}\n")
}

fn cluster() -> Site {
    let site = Site::new();
    install_script(&site.bin.join("sacct"), SACCT);
    install_script(&site.bin.join("sinfo"), "case $* in *--local*) echo 'n[1-5]' ;; esac");
    site
}

fn record(site: &Site, rows: &[String]) {
    fs::write(site.bin.join("next"), rows.concat()).unwrap();
    fs::rename(site.bin.join("next"), site.bin.join("sacct.jobs")).unwrap();
}

fn wait_for_jobs(site: &Site, count: usize) {
    eventually("the jobs", || (site.status()["jobs"] == count).then_some(()));
}

fn wait_for_warning(site: &Site, parts: &[&str]) {
    let says_all = |text: String| parts.iter().all(|part| text.contains(part));
    eventually("a warning", || says_all(site.status()["warnings"].to_string()).then_some(()));
}

#[test]
fn requeues_late_records_and_a_restart_lose_and_double_nothing() {
    let site = cluster();
    let mut rows = vec![
        row(1, "COMPLETED", 31 * 86_400, "too old"),
        row(2, "COMPLETED", 29 * 86_400, "old"),
        row(3, "NODE_FAIL", 100, "first attempt"),
        row(3, "COMPLETED", 10, "second attempt"),
    ];
    record(&site, &rows);
    let collector = site.serve(&[]);
    wait_for_jobs(&site, 3);
    rows.push(row(4, "FAILED", 120, "late"));
    record(&site, &rows);
    wait_for_jobs(&site, 4);

    drop(collector);
    rows.push(row(5, "TIMEOUT", 86_400, "later still"));
    record(&site, &rows);
    let _collector = site.serve(&[]);
    wait_for_jobs(&site, 5);
    let stored = site.stored("jobs");
    assert_eq!(stored.len(), 5);
    assert_eq!(stored.iter().filter(|job| job["failed_node"] == "n2").count(), 1);
    assert_says(&answer(&mut site.command(&["node", "n5"])), &["nothing points to it"]);
}

#[test]
fn a_jobs_name_cannot_forge_a_row() {
    let site = cluster();
    let forged = row(99, "NODE_FAIL", 20, "forged");
    let forged = |separator| format!("a^{}", forged.trim_end().replace('~', separator));
    let names = [forged("|"), forged("\x1f"), "\"a|b\x1fc".into()];
    record(&site, &[1, 2, 3].map(|id| row(id, "FAILED", 20, &names[id as usize - 1])));
    let _collector = site.serve(&["--scheduler", "slurm"]);
    wait_for_jobs(&site, 3);
    let stored: Vec<_> =
        site.stored("jobs").iter().map(|job| json!([job["id"], job["name"]])).collect();
    assert_eq!(json!(stored), json!([["1", "a"], ["2", "a"], ["3", "\"a|b c"]]));
}

#[test]
fn a_missing_or_failing_sacct_is_shown_until_it_works() {
    let site = Site::new();
    let collector = site.serve(&["--scheduler", "slurm"]);
    wait_for_warning(&site, &["sacct is not on PATH", "--scheduler none"]);
    assert_says(&site.log(), &["sacct is not on PATH"]);
    assert_eq!(collector.report(&report("n1", 1, json!({}))).0, 200);

    install_script(&site.bin.join("sacct"), SACCT);
    wait_for_warning(&site, &["sacct failed", "Problem talking to the database"]);
    record(&site, &[row(1, "COMPLETED", 20, "cfd")]);
    wait_for_jobs(&site, 1);
    assert!(!site.status()["warnings"].to_string().contains("sacct"));
}

#[test]
fn a_short_jobs_placeholder_gives_way_to_its_true_record() {
    let site = cluster();
    let (short, other) = (row(1, "FAILED", 0, "fit"), row(2, "COMPLETED", 0, "other"));
    let placeholder = short.replace("~ana~", "~root~").replace("~fit", "~allocation");
    record(&site, &[placeholder, other.clone()]);
    let _collector = site.serve(&[]);
    wait_for_jobs(&site, 1);
    record(&site, &[short, other]);
    wait_for_jobs(&site, 2);
    assert!(site.stored("jobs").iter().all(|job| job["user"] == "ana"));
}

#[test]
fn private_nodes_are_explained_and_stop_neither_jobs_nor_topology() {
    let site = cluster();
    let sinfo = "echo 'slurm_load_node: Access/permission denied' >&2; exit 1";
    install_script(&site.bin.join("sinfo"), sinfo);
    install_script(&site.bin.join("scontrol"), "echo 'SwitchName=leaf Level=0 Nodes=n[1-2]'");
    record(&site, &[row(1, "COMPLETED", 20, "cfd")]);
    let _collector = site.serve(&[]);
    wait_for_warning(&site, &["PrivateData=nodes", "adminlevel=operator"]);
    wait_for_jobs(&site, 1);
    assert_eq!(site.stored("topology").len(), 1);
}

#[test]
fn cpu_time_comes_from_one_query_with_steps_and_running_jobs_are_queried_but_not_stored() {
    let site = cluster();
    let (start, end) = (now() - 40, now() - 10);
    let script = format!(
        r#"[ "$1" = -e ] && echo 'Partition Timelimit Elapsed' && exit
echo "$*" >> "$0.calls"
for last; do [ "$previous" = -o ] && columns=$last; previous=$last; done
row='1~1~ana~FAILED~1:0~{start}~{start}~{end}~n1'
case " $* " in
  *' -j 1 '*) row="$row~00:12.500" ;;
  *' -s R '*) row='2~2~ana~RUNNING~0:0~{start}~{start}~Unknown~n2~gpu~01:00:00~00:00:40~wave' ;;
  *) row="$row~gpu~01:00:00~00:00:30~wave" ;;
esac
printf '%s\n' "$(echo "$columns" | tr , '~')" "$row" | sed "s/~/${{last#*=}}/g""#
    );
    install_script(&site.bin.join("sacct"), &script);
    let _collector = site.serve(&[]);
    let read_calls = || fs::read_to_string(site.bin.join("sacct.calls")).unwrap_or_default();
    eventually("ten queries", || (read_calls().lines().count() >= 10).then_some(()));
    assert_eq!([" -j ", " -s R "].map(|option| read_calls().matches(option).count()), [1, 1]);
    let [stored] = &site.stored("jobs")[..] else { panic!("expected one stored job") };
    let details = ["partition", "time_limit_seconds", "cpu_seconds"].map(|key| &stored[key]);
    assert_eq!(json!(details), json!(["gpu", 3600, 12]));
}
