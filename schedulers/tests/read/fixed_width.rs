//! Fixed-width `sacct -n` output, and the documented export in each layout.

use nodesleuth_proto::job::JobRecord;
use nodesleuth_proto::job::Outcome::*;
use nodesleuth_schedulers::{EXPORT_COMMAND, Options, ReadError, Skip};

use crate::*;

const TIMES: &str = "2026-05-04T10:00:00|2026-05-04T10:10:00";
const COLUMNS: &str = "JobID,User,State,ExitCode,Start,End,NodeList,FailedNode,JobName";

/// Pads the fields of `row` as sacct does: the id to the left, the others to the right.
fn format_row(row: &str) -> String {
    let row = row.replace('@', TIMES);
    let (id, fields) = row.split_once('|').unwrap();
    let fields = fields.split('|').map(|field| format!("{field:>20} "));
    format!("{id:<12} {}\n", String::from_iter(fields))
}

fn read_with_columns(text: &str, columns: &str) -> Result<Read, ReadError> {
    try_read(text, Options { columns: columns.split(',').map(Into::into).collect(), ..options() })
}

#[test]
fn blank_fields_and_spaces_in_values_keep_their_columns() {
    let rows = [
        "7|ada|FAILED|3:0|@|n[1,3]||wave",
        "7.batch||FAILED|3:0|@|n1||batch",
        "8|ada|CANCELLED by 1000|0:0|@|n2||a longer name",
        "9|ada|CANCELLED|0:0|None|None|None assigned||wave",
    ];
    let text = format!("$ sacct -n\n{}", rows.map(format_row).concat());
    let table = read_with_columns(&text, COLUMNS).unwrap();
    let cancelled = JobRecord {
        name: "a longer name".into(),
        outcome: Cancelled,
        exit_code: Some(0),
        ..failed_job("8", "n2")
    };
    assert_eq!(table.jobs, [failed_job("7", "n[1,3]"), cancelled]);
    assert_eq!((table.summary.count(Skip::Step), table.summary.count(Skip::NeverRan)), (1, 1));
    assert!(refusal(&text).contains("--columns"));
}

#[test]
fn a_name_with_a_space_is_no_failed_node() {
    let text = format_row("7|ada|FAILED|3:0|@|n1||two words");
    let expected = JobRecord { name: "two words".into(), ..failed_job("7", "n1") };
    assert_eq!(read_with_columns(&text, COLUMNS).unwrap().jobs, [expected]);
}

#[test]
fn rows_after_the_sample_may_have_wider_values() {
    let sampled_rows = format_row("7|ada|FAILED|3:0|@|n1||wave").repeat(2000);
    let last_row =
        format_row("1234567_89|adalovelace|NODE_FAIL|3:0|@|n[1-4],gpu[07-09]|gpu08|wave_long");
    let jobs = read_with_columns(&(sampled_rows + &last_row), COLUMNS).unwrap().jobs;
    let expected = JobRecord {
        user: "adalovelace".into(),
        name: "wave_long".into(),
        outcome: NodeFailed,
        failed_node: Some("gpu08".into()),
        ..failed_job("1234567_89", "n[1-4],gpu[07-09]")
    };
    assert_eq!((jobs.len(), jobs.last()), (2001, Some(&expected)));
}

#[test]
fn wrong_or_ambiguous_columns_are_refused() {
    let text = format_row("7|FAILED|@|a1 b1|n1|c1");
    let result = read_with_columns(&text, "JobID,State,Start,End,JobName,NodeList,Comment");
    assert!(matches!(result, Err(ReadError::AmbiguousColumns)));
    let result = read_with_columns(&text, "JobID,State,Start,End,NodeList");
    assert!(matches!(result, Err(ReadError::ColumnCount { named: 5, found: 8 })));
}

#[test]
fn the_export_command_yields_a_readable_table() {
    let columns = EXPORT_COMMAND.split(" -o ").nth(1).unwrap().split(' ').next().unwrap();
    let row = "12_4|15|hpc|ada|gpu,debug|Partition_Limit|NODE_FAIL|3:0|@|n[1-2]|n2|wave";
    let parsable_row = row.replace('@', TIMES);
    let expected = JobRecord {
        cluster: "hpc".into(),
        alias: "12_4".into(),
        partition: "gpu,debug".into(),
        outcome: NodeFailed,
        failed_node: Some("n2".into()),
        ..failed_job("15", "n[1-2]")
    };
    let header = columns.replace(',', "|");
    for text in [format!("{header}\n{parsable_row}"), parsable_row, format_row(row)] {
        assert_eq!(
            read_with_columns(&text, columns).unwrap().jobs,
            std::slice::from_ref(&expected),
            "{text}"
        );
    }
}

#[test]
fn the_id_need_not_be_the_first_column() {
    let text = format!("$ sacct -n -s FAILED -j 7\n{}", format_row("ada|7|wave|FAILED|3:0|@|n1"));
    let table = read_with_columns(&text, "User,JobID,JobName,State,ExitCode,Start,End,NodeList");
    assert_eq!(table.unwrap().jobs, [failed_job("7", "n1")]);
}
