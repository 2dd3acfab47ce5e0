use std::fs;

use nodesleuth_proto::note::JobNote;
use proptest::prelude::*;

use super::*;

const ROOMY: u64 = 1 << 20;

fn quiet(sequence: u64) -> Report {
    let now = clock::now();
    Report { node: "n1".into(), sequence, from: now - 5, to: now, ..Report::default() }
}

fn news(sequence: u64) -> Report {
    let note = JobNote { job: "7".into(), at: Some(clock::now()), ..JobNote::default() };
    Report { notes: vec![note], ..quiet(sequence) }
}

/// The numbers of up to `most` reports that the spool hands over, and the sum of their gaps.
fn take(spool: &mut Spool, most: usize) -> (Vec<u64>, u64) {
    let (mut numbers, mut gaps) = (Vec::new(), 0);
    while numbers.len() < most
        && let Some(report) = spool.oldest()
    {
        spool.remove(&report, true);
        numbers.push(report.sequence);
        gaps += report.events.iter().map(|event| event.count).sum::<u64>();
    }
    (numbers, gaps)
}

fn bytes_in(folder: &Path) -> u64 {
    fs::read_dir(folder).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum()
}

#[test]
fn news_outlives_the_agent_and_only_the_newest_quiet_report_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    let mut spool = Spool::open(folder.path(), ROOMY);
    [news(1), quiet(2), news(3), quiet(4), quiet(5)].into_iter().for_each(|one| spool.push(one));
    assert_eq!(take(&mut Spool::open(folder.path(), ROOMY), 1).0, [1]);
    assert_eq!(take(&mut spool, 9), (vec![1, 3, 5], 0));
    assert_eq!(bytes_in(folder.path()), 0);
}

#[test]
fn the_cap_holds_and_every_drop_is_told_even_across_restarts() {
    let (folder, cap) = (tempfile::tempdir().unwrap(), 8000);
    for round in 0..5 {
        let mut spool = Spool::open(folder.path(), cap);
        (1..=100).for_each(|number| spool.push(news(round * 100 + number)));
        assert!(spool.dropped() > 0 && bytes_in(folder.path()) <= cap + 200);
    }
    let (numbers, gaps) = take(&mut Spool::open(folder.path(), cap), 999);
    assert_eq!(numbers, (gaps + 1..=500).collect::<Vec<_>>());
}

#[test]
fn reports_wait_in_memory_while_the_disk_refuses_them() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("spool");
    fs::write(&path, "in the way").unwrap();
    let mut spool = Spool::open(&path, ROOMY);
    (1..=3).for_each(|number| spool.push(news(number)));
    assert_eq!(take(&mut spool, 1).0, [1]);
    fs::remove_file(&path).unwrap();
    spool.push(news(4));
    assert_eq!(take(&mut Spool::open(&path, ROOMY), 9), (vec![2, 3, 4], 0));
}

#[test]
fn only_a_fault_event_requests_a_sync_of_its_file_and_directories() {
    let state_directory = tempfile::tempdir().unwrap();
    let spool_directory = state_directory.path().join("spool");
    let build_report = |sequence, kind| Report {
        events: vec![Event { kind, count: 1, ..Event::default() }],
        ..quiet(sequence)
    };
    let file = spool_directory.join("000000000000.v1");
    let expected = BTreeSet::from([file, spool_directory.clone(), state_directory.path().into()]);
    let mut spool = Spool::open(&spool_directory, ROOMY);

    // The fault is written late, with the next report, because the first write fails.
    fs::write(&spool_directory, "not a directory").unwrap();
    spool.push(build_report(1, EventKind::Fatal));
    fs::remove_file(&spool_directory).unwrap();
    spool.push(news(2));
    assert_eq!(spool.take_unsynced_paths(), expected);

    spool.push(quiet(3));
    spool.push(build_report(4, EventKind::Congestion));
    assert_eq!(spool.take_unsynced_paths(), BTreeSet::new());
    spool.push(build_report(5, EventKind::Flap));
    assert_eq!(spool.take_unsynced_paths(), expected);
}

#[test]
fn a_report_that_the_collector_refuses_is_a_gap() {
    let folder = tempfile::tempdir().unwrap();
    let mut spool = Spool::open(folder.path(), ROOMY);
    spool.push(news(1));
    spool.remove(&news(1), false);
    spool.push(quiet(2));
    assert_eq!(take(&mut spool, 9), (vec![2], 1));
}

#[test]
fn files_of_another_version_are_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("000000000000.v2"), "newer").unwrap();
    let mut spool = Spool::open(folder.path(), ROOMY);
    spool.push(news(1));
    assert_eq!(take(&mut spool, 9), (vec![1], 0));
    assert_eq!(bytes_in(folder.path()), 5);
}

#[test]
fn a_report_keeps_its_age_when_the_clock_is_set() {
    for step in [-400 * 86_400, 0, 3600] {
        let entry = Entry::from_line(&Entry::new(news(1)).to_line()).unwrap();
        let (made, later) = (entry.report.to, clock::since_boot() + 600.0);
        let age = (later - clock::since_boot()) as Time;
        let report = entry.into_report(made + age + step, later);
        assert!((595..=630).contains(&(report.sent - report.to)), "{report:?}");
        assert!(
            (report.notes[0].at.unwrap() - report.to).abs() < 30 && report.to - report.from == 5
        );
    }
}

proptest! {
    #![proptest_config(crate::seeded(128))]

    /// Whatever is torn off or flipped, what comes out is whole and in order, and the loss is told.
    #[test]
    fn damage_costs_only_the_reports_that_it_touches(place: prop::sample::Index, flip: Option<u8>) {
        let folder = tempfile::tempdir().unwrap();
        let mut spool = Spool::open(folder.path(), ROOMY);
        (1..=6).for_each(|number| spool.push(news(number)));
        let file = fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().path();
        let mut bytes = fs::read(&file).unwrap();
        let place = place.index(bytes.len());
        let before = bytes[..place].iter().filter(|&&byte| byte == b'\n').count();
        let is_clean_cut = flip.is_none() && (place == 0 || bytes[place - 1] == b'\n');
        match flip {
            Some(bits) => bytes[place] ^= bits,
            None => bytes.truncate(place),
        }
        fs::write(&file, bytes).unwrap();

        let mut spool = Spool::open(folder.path(), ROOMY);
        let (numbers, _) = take(&mut spool, 9);
        spool.push(news(7));
        let (last, gaps) = take(&mut spool, 9);
        prop_assert!(numbers.is_sorted() && last == [7]);
        prop_assert!(numbers.len() >= flip.map_or(before, |_| 4));
        let is_whole = numbers.len() == if flip.is_some() { 6 } else { before + 1 };
        prop_assert_eq!(gaps == 0, is_whole || is_clean_cut);
    }
}
