//! Tables as people paste, join and save them.

use nodesleuth_schedulers::{DateOrder, Options};

use crate::*;

pub const CLEAN: &str = "JobID|User|State|ExitCode|Start|End|NNodes|NodeList|JobName
7|ada|FAILED|3:0|2026-05-04T10:00:00|2026-05-04T10:10:00|3|n[1,3],m2|wave
8|bob|COMPLETED|0:0|2026-05-14T22:30:00|2026-05-14T23:00:00|1|n1|two words
";

fn each_field(separator: &str, change: impl Fn(&str) -> String) -> String {
    let line = |line: &str| Vec::from_iter(line.split('|').map(&change)).join(separator) + "\n";
    CLEAN.lines().map(line).collect()
}

fn with_stamps(format: &str) -> String {
    each_field("|", |field| match format!("{field}Z").parse::<jiff::Timestamp>() {
        Ok(time) => time.strftime(format).to_string(),
        Err(_) => field.into(),
    })
}

#[test]
fn saved_files_read_as_clean_ones() {
    let (header, rows) = CLEAN.split_once('\n').unwrap();
    let reversed = CLEAN.lines().map(|line| Vec::from_iter(line.rsplit('|')).join("|") + "\n");
    let utf16 = "\u{feff}".encode_utf16().chain(CLEAN.encode_utf16()).flat_map(u16::to_le_bytes);
    let texts = [
        CLEAN.replace('|', ","),
        CLEAN.replace('|', ";"),
        CLEAN.replace('|', "\t"),
        CLEAN.replace('|', "|#"),
        CLEAN.replace('|', " | "),
        CLEAN.replace('\n', "|\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n||||||||\n \n"),
        CLEAN.trim_end().into(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        format!("[ada@head ~]$ sacct -P -o JobID,User,State,Start,End,NodeList\n{CLEAN}"),
        format!("Start, End and State of May's jobs\n\n{CLEAN}"),
        format!("{}\n{rows}", header.to_uppercase().replace("JOBID", "Job ID")),
        CLEAN.replace("FAILED", "Failed"),
        each_field(",", |field| format!("\"{field}\"")),
        each_field("|", |field| format!("\"{field}\"")),
        each_field(
            ", ",
            |field| if field.contains(',') { format!("\"{field}\"") } else { field.into() },
        ),
        reversed.collect(),
    ];
    let clean = read(CLEAN).jobs;
    assert_eq!((clean.len(), &clean[0]), (2, &failed_job("7", "n[1,3],m2")));
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16.collect()]) {
        let read = read(&bytes);
        let text = String::from_utf8_lossy(&bytes);
        assert_eq!((&read.jobs, read.summary.skipped.len()), (&clean, 0), "{text}");
    }
}

#[test]
fn dates_may_be_spelled_in_other_ways() {
    let formats = [
        "%s",
        "%s000",
        "%F %R",
        "%FT%T.000Z",
        "%F %T +00:00",
        "%Y/%m/%d %T",
        "%d.%m.%Y %R",
        "%d/%m/%Y %T",
        "%-m/%-d/%y %-I:%M %p",
        "%-d %B %Y %T",
        "%a %b %e %T %Y",
        "%b %-d, %Y %R",
    ];
    for text in formats.map(with_stamps) {
        let mut jobs = read(&text).jobs;
        jobs.sort_by_key(|job| job.start);
        assert_eq!(jobs, read(CLEAN).jobs, "{text}");
    }
    for stamp in ["2026-05-04T15:30:00+0530", "2026-05-04T05:00:00-05:00", "46146.416666667"] {
        assert_eq!(read(CLEAN.replace("2026-05-04T10:00:00", stamp)).jobs[0].start, T0, "{stamp}");
    }
}

#[test]
fn day_and_month_are_never_guessed() {
    let text = with_stamps("%d/%m/%Y %T").replace("14/05", "06/05");
    let message = refusal(&text);
    assert!(message.starts_with("line 2") && message.contains("--date-order"), "{message}");
    let options = Options { date_order: Some(DateOrder::DayFirst), ..options() };
    assert_eq!(try_read(&text, options).unwrap().jobs[0].start, T0);
}

#[test]
fn joined_exports_each_keep_their_own_header() {
    let other = "\u{feff}NodeList;Start;End;State;JobID\nn9;1777888800;1777888900;FAILED;9\n";
    let read = read(format!("{CLEAN}{other}{CLEAN}"));
    assert_eq!(read.nodes(), ["n[1,3],m2", "n1", "n9", "n[1,3],m2", "n1"]);
    assert!(read.summary.skipped.is_empty());
}

#[test]
fn quoted_names_keep_their_quotes_and_line_ends() {
    let text = "JobID,JobName,State,Start,End,NodeList
7,\"say \"\"hi\"\", a,b,c,d,e\nthen stop\",FAILED,1777888800,1777888900,\"n[1,3]\"";
    let read = read(text);
    assert_eq!(read.nodes(), ["n[1,3]"]);
    assert_eq!(read.jobs[0].name, "say \"hi\", a,b,c,d,e\nthen stop");
}
