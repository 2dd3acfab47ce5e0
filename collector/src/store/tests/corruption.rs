//! Flipped bits in each part of a store.

use super::*;

fn get_location(directory: &TempDir) -> Location {
    Location::Sqlite(directory.path().join("store"))
}

fn build_repair(at: Time) -> Evidence {
    Evidence::Repair(Repair { name: "n1".into(), at })
}

/// Three rounds of a report, a job and a drain, with a checkpoint after the first two.
fn create_store() -> (TempDir, Vec<String>) {
    let directory = tempfile::tempdir().unwrap();
    let mut collector = Collector::start(&directory);
    for round in 1..=3 {
        let drain = record("drains", &round.to_string(), Some(""));
        collector.add(vec![report(1, 0, round.into()), job(round), drain]).unwrap();
        if round < 3 {
            collector.checkpoint();
        }
    }
    (directory, collector.contents())
}

fn update_checkpoint_index(directory: &TempDir, update: impl FnOnce(&mut Vec<u8>)) {
    let connection = rusqlite::Connection::open(directory.path().join("store")).unwrap();
    let sql = "SELECT body FROM checkpoint WHERE part = 0";
    let mut body = connection.query_one(sql, [], |row| row.get(0)).unwrap();
    update(&mut body);
    connection.execute("UPDATE checkpoint SET body = ? WHERE part = 0", [body]).unwrap();
}

/// Returns what a start reads from a copy of the store, and the corruption that the copy reports.
fn read_backup(directory: &TempDir) -> (Vec<String>, String) {
    let backup = tempfile::tempdir().unwrap();
    drop(Collector::start(&backup));
    let corruption = copy(&get_location(directory), &get_location(&backup), CorruptPages::Keep);
    (Collector::start(&backup).contents(), corruption.unwrap().to_string())
}

fn count_dumped_records(directory: &TempDir) -> usize {
    let mut record_count = 0;
    let count_record = |event: &Evidence| {
        record_count += usize::from(matches!(event, Evidence::Record(_)));
        Ok(())
    };
    assert!(!for_each(&get_location(directory), count_record).unwrap().is_empty());
    record_count
}

#[test]
fn a_flipped_bit_in_either_copy_of_the_checkpoints_index_loses_nothing() {
    for quarter in [1, 3] {
        let (directory, expected) = create_store();
        update_checkpoint_index(&directory, |body| {
            let offset = body.len() * quarter / 4;
            body[offset] ^= 1;
        });
        let mut collector = Collector::start(&directory);
        assert_eq!(collector.contents(), expected);
        assert!(collector.store.get_corruption_report().to_string().contains("nothing is lost"));
        assert_eq!(collector.add(vec![report(1, 0, 1)]).unwrap(), 0);
        assert_eq!(read_backup(&directory).0, expected);
        assert_eq!(count_dumped_records(&directory), 3);
    }
}

#[test]
fn a_corrupt_index_with_no_second_copy_is_rebuilt_from_the_pages() {
    let (directory, mut expected) = create_store();
    // Release 0.1.0 wrote one copy.
    update_checkpoint_index(&directory, |body| {
        body.truncate(body.len() / 2);
        body[20] ^= 1;
    });
    // The second checkpoint dropped the first drain's page.
    expected.retain(|event| *event != format!("{:?}", record("drains", "1", Some(""))));
    let mut collector = Collector::start(&directory);
    assert_eq!(collector.contents(), expected);
    assert_eq!(collector.add(vec![report(1, 0, 3), job(1)]).unwrap(), 0);
    let (backup_contents, corruption) = read_backup(&directory);
    assert_eq!(backup_contents, expected);
    assert!(corruption.contains("lacks the repairs"), "{corruption}");
    assert_eq!(count_dumped_records(&directory), 2);
}

#[test]
fn a_running_collector_skips_a_corrupt_page_of_another() {
    let directory = tempfile::tempdir().unwrap();
    let (mut reader, mut writer) = (Collector::start(&directory), Collector::start(&directory));
    (1..=2).for_each(|id| assert_eq!(writer.add(vec![job(id)]).unwrap(), 1));
    alter(&directory, "UPDATE journal SET body = substr(body, 2) WHERE place = 1");
    reader.add(vec![job(3)]).unwrap();
    assert_eq!(reader.notebook.learnt, [job(2), job(3)]);
    assert!(reader.store.get_corruption_report().to_string().contains("page 1 "));
}

#[test]
fn a_corrupt_sqlite_page_loses_only_its_rows() {
    const JOB_COUNT: u8 = 250;
    const PAGE_BYTES: usize = 4096;
    let directory = tempfile::tempdir().unwrap();
    let mut collector = Collector::start(&directory);
    (0..JOB_COUNT).for_each(|id| assert_eq!(collector.add(vec![job(id)]).unwrap(), 1));
    drop(collector);
    let path = directory.path().join("store");
    let sql = "SELECT pageno, ncell FROM dbstat WHERE name = 'journal' AND pagetype = 'leaf'
               LIMIT 1 OFFSET 1";
    let (page_number, row_count): (u32, u8) = rusqlite::Connection::open(&path)
        .and_then(|connection| connection.query_one(sql, [], |row| row.try_into()))
        .unwrap();
    let mut bytes = std::fs::read(&path).unwrap();
    // The first byte is the type of the B-tree page.
    bytes[(page_number as usize - 1) * PAGE_BYTES] ^= 0x10;
    std::fs::write(&path, bytes).unwrap();

    let (contents, corruption) = read_backup(&directory);
    assert_eq!(contents.len(), usize::from(JOB_COUNT - row_count));
    assert!(corruption.contains("journal page"), "{corruption}");
    assert_eq!(Collector::start(&directory).contents(), contents);
}

#[test]
fn a_flipped_bit_in_an_age_expires_no_job() {
    for table in ["head", "journal"] {
        let (directory, expected) = create_store();
        let condition = "place = (SELECT place FROM head)";
        alter(&directory, &format!("UPDATE {table} SET age = age | (1 << 30) WHERE {condition}"));
        Collector::start(&directory).store.expire(86_400).unwrap();
        assert_eq!(Collector::start(&directory).contents(), expected, "{table}");
    }
}

#[test]
fn a_clock_step_moves_a_repair_once_whichever_part_of_the_checkpoint_is_corrupt() {
    for part in [0, 1] {
        let directory = tempfile::tempdir().unwrap();
        let mut collector = Collector::start(&directory);
        let step = Evidence::ClockStep(ClockStep { from: 9000, to: 8000, valid_until: 0 });
        collector.add(vec![build_repair(8900), step]).unwrap();
        collector.checkpoint();
        alter(&directory, &format!("UPDATE checkpoint SET body = x'00' WHERE part = {part}"));
        let collector = Collector::start(&directory);
        assert_eq!(collector.notebook.learnt.last(), Some(&build_repair(7900)));
        assert_eq!(collector.store.get_time_index().get_latest_time(), 7900);
    }
}
