//! Node events from `sacctmgr show event` and from a site's own table.

use jiff::tz::TimeZone;
use nodesleuth_proto::node_event::NodeEventKind::{Crash, Fault, Planned};
use nodesleuth_proto::node_event::{NodeEvent, NodeEventKind};
use nodesleuth_schedulers::Options;
use nodesleuth_schedulers::events::{EventTable, read_events};

use crate::T0;

const HEADER: [&str; 7] =
    ["Cluster", "NodeName", "TimeStart", "TimeEnd", "State", "Reason", "User"];
/// A negative width aligns to the left.
const WIDTHS: [isize; 7] = [10, -15, 19, 19, 6, 30, 10];
const ROWS: [&str; 4] = [
    "lab||2026-05-04T09:00:00|Unknown||Cluster Registered TRES|",
    "lab|n1|2026-05-04T10:00:00|2026-05-04T11:00:00|DOWN*|Not responding|slurm(105)",
    "lab|n2|2026-05-04T10:01:00|Unknown|DRAIN|bad DIMM|root(0)",
    "lab|n3|2026-05-04T10:02:00|2026-05-04T10:03:00|BOOT^|reboot issued|slurm(105)",
];

fn try_read(text: &str) -> Result<EventTable, String> {
    let options = Options { zone: TimeZone::UTC, ..Options::default() };
    read_events(text.as_bytes(), &options).map_err(|error| error.to_string())
}

/// Returns each event's node, start and end after `T0`, kind and reason.
fn read_rows(text: &str) -> Vec<String> {
    let table = try_read(text).unwrap();
    assert_eq!(table.summary.damage, [], "{text}");
    let format_event = |NodeEvent { node, start, end, kind, reason, .. }| {
        format!("{node} {} {:?} {kind:?} {reason}", start - T0, end.map(|end: i64| end - T0))
    };
    table.events.into_iter().map(format_event).collect()
}

fn format_table(order: [usize; 7], has_header: bool, is_fixed_width: bool) -> String {
    let rule = WIDTHS.map(|width| "-".repeat(width.unsigned_abs()));
    let mut rows = Vec::from_iter(has_header.then(|| HEADER.to_vec()));
    rows.extend((has_header && is_fixed_width).then(|| rule.iter().map(String::as_str).collect()));
    rows.extend(ROWS.map(|row| row.split('|').collect()));
    let format_row = |row: &Vec<&str>| {
        let pad_value = |index: usize| match (row[index], WIDTHS[index].unsigned_abs()) {
            (value, width) if WIDTHS[index] < 0 => format!("{value:<width$} "),
            (value, width) => format!("{value:>width$} "),
        };
        if is_fixed_width {
            order.map(pad_value).concat()
        } else {
            order.map(|it| row[it]).join("|")
        }
    };
    rows.iter().map(|row| format_row(row) + "\n").collect()
}

#[test]
fn sacctmgr_output_is_read_in_any_layout_and_column_order() {
    let reference = try_read(&format_table([0, 1, 2, 3, 4, 5, 6], true, false)).unwrap();
    let (node, cluster, reason, user) =
        ("n1".into(), "lab".into(), "Not responding".into(), "slurm".into());
    let end = Some(T0 + 3600);
    assert_eq!(
        reference.events[0],
        NodeEvent { node, cluster, start: T0, end, kind: Crash, reason, user }
    );
    let kinds: Vec<_> = reference.events.iter().map(|it| (it.kind, it.end.is_some())).collect();
    assert_eq!(kinds, [(Crash, true), (Fault, false), (Planned, true)]);
    assert_eq!((reference.summary.cluster_rows, reference.summary.damaged_rows), (1, 0));
    for order in [[0, 1, 2, 3, 4, 5, 6], [6, 5, 4, 3, 2, 1, 0], [1, 4, 5, 2, 3, 6, 0]] {
        for (has_header, is_fixed_width) in
            [(true, false), (true, true), (false, false), (false, true)]
        {
            let text = format_table(order, has_header, is_fixed_width);
            let table = try_read(&format!("$ sacctmgr show event\n{text}{text}")).unwrap();
            assert_eq!(table.events, [&reference.events[..]; 2].concat(), "{text}");
            assert_eq!(table.summary.damage, [], "{text}");
        }
    }
}

#[test]
fn a_reason_keeps_its_separators_if_lines_end_with_one() {
    let table = format_table([0, 1, 2, 3, 4, 5, 6], true, false).replace("bad DIMM", "fan | PSU");
    for line_end in ["\n", "|\n", "|||\n"] {
        let text = table.replace('\n', line_end);
        let headerless = text.split_once('\n').unwrap().1;
        for text in [&text, headerless] {
            let NodeEvent { reason, user, .. } = &try_read(text).unwrap().events[1];
            assert_eq!((&**reason, &**user), ("fan | PSU", "root"), "{text}");
        }
    }
}

#[test]
fn a_sites_table_may_have_host_lists_separators_in_reasons_and_no_header() {
    let rows = "cn[1,3],2026-05-04 10:00,2026-05-04 10:30,offline,fan, then PSU\n\
                \"cn4,cn5\",2026-05-04 10:01,,down,\"says \"\"hot\"\"\nagain\"\n\
                cn6,2026-05-04 10:02,,crash\n";
    let expected = [
        "cn1 0 Some(1800) Fault fan, then PSU",
        "cn3 0 Some(1800) Fault fan, then PSU",
        "cn4 60 None Fault says \"hot\" again",
        "cn5 60 None Fault says \"hot\" again",
        "cn6 120 None Crash ",
    ];
    assert_eq!(
        read_rows(&format!("Outages\n\nHost,Start Time,End,Status,Comment\n{rows}")),
        expected
    );
    let headerless =
        "cn1\t2026-05-04 10:00\t\tdrain\tfan\ncn2\t2026-05-04 10:01\t\tdown\tOS upgrade\n";
    assert_eq!(read_rows(headerless), ["cn1 0 None Fault fan", "cn2 60 None Planned OS upgrade"]);
}

#[test]
fn a_return_to_service_ends_the_nodes_open_event() {
    let text = "time;node;state\n2026-05-04 10:05;n1;up\n2026-05-04 10:00;n[1-2];down\n\
                2026-05-04 10:09;n1;down\n";
    assert_eq!(
        read_rows(text),
        ["n1 0 Some(300) Fault ", "n2 0 None Fault ", "n1 540 None Fault "]
    );
}

#[test]
fn a_later_date_settles_the_order_of_day_and_month() {
    let text = "node,start\nn1,04/05/2026 10:00\n";
    assert!(try_read(text).unwrap_err().contains("line 2: the date in \"04/05/2026 10:00\""));
    assert_eq!(read_rows(&format!("{text}n2,14/05/2026 10:00\n"))[0], "n1 0 None Fault ");
}

#[test]
fn states_and_reasons_give_the_kind() {
    let cases: [(&str, &str, NodeEventKind); 17] = [
        ("DOWN*", "Not responding", Crash),
        ("DOWN", "Node unexpectedly rebooted", Crash),
        ("IDLE*", "", Crash),
        ("unreach", "", Crash),
        ("DOWN*", "pulled the cable : Not responding", Fault),
        ("DRAIN", "Kill task failed", Fault),
        ("FAILG", "NHC: check_fs_mount", Fault),
        ("DRAIN", "boot failure after upgrade", Fault),
        ("fault", "needs a reboot", Fault),
        ("DRAIN@", "nodesleuth: bad node n1", Fault),
        ("DOWN$", "Not responding", Planned),
        ("MAINT", "", Planned),
        ("DRAIN", "Reboot ASAP", Planned),
        ("IDLE~", "Powered down", Planned),
        ("FUTR", "Future", Planned),
        ("DOWN", "cold-start", Planned),
        ("offline", "BIOS update", Planned),
    ];
    for (state, reason, expected) in cases {
        let table =
            try_read(&format!("node|start|state|reason\nn1|{T0}|{state}|{reason}")).unwrap();
        assert_eq!(table.events[0].kind, expected, "{state} {reason}");
    }
}

#[test]
fn damaged_rows_are_listed_and_the_others_are_kept() {
    let good_rows = format!("n1,{T0},,down\n").repeat(4);
    let damaged_rows =
        format!("n2,soon,,down\nn3,{T0},{},down\nlong-node-name+,{T0}\nn4,{T0},,\x1bodd\n", T0 - 1);
    let table = try_read(&format!("node,start,end,state\n{damaged_rows}{good_rows}")).unwrap();
    let damage = table.summary.damage.iter().map(|it| format!("{}: {}", it.line, it.reason));
    let expected = [
        "2: the start \"soon\" is not a date and time",
        "3: it ends before it starts",
        "4: the node \"long-node-name+\" is truncated; export with sacctmgr -P",
        "5: unknown state \"\\u{1b}odd\"; use down, drain, crash, maintenance or up",
    ];
    assert_eq!(
        (table.events.len(), damage.collect::<Vec<_>>()),
        (4, expected.map(Into::into).into())
    );
}

#[test]
fn unusable_input_is_refused_with_its_cause() {
    let cases = [
        ("Some notes\non nothing\n".to_owned(), "not a table of node events"),
        ("state,reason,start\n".into(), "no node column"),
        ("node,state\nn1,down\n".into(), "no start column"),
        (format!("JobID|State|Start|NodeList\n1|FAILED|{T0}|n1\n"), "a job history"),
        ("node,start\nn1,May 4 10:00\n".into(), "line 2: the start \"May 4 10:00\" has no year"),
        (format!("node,start\n{}", "x\n".repeat(200_000)), "damaged (100001)"),
        (
            format!("node,start,state\n{}", format!("n[1-190000],{T0},up\n").repeat(11)),
            "2000000 events",
        ),
    ];
    for (text, expected) in cases {
        let message = try_read(&text).unwrap_err();
        assert!(message.contains(expected), "{message}");
    }
}
