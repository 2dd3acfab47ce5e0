//! Whole outputs, in which causes and effects are mixed.

use nodesleuth_joblog::{Explanation, Scan, Signatures};
use nodesleuth_proto::note::FailureClass::{self, *};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const RESET: &str =
    "[n2][[9,1],2] mca_btl_tcp_frag_recv: readv failed: Connection reset by peer (104)\n";
const RETRY: &str =
    "n1:7:9 [0] NCCL WARN NET/IB : Got completion from peer n4<5001> with error 12, opcode 0\n";
const CLOSED: &str = "n3:7:9 [0] NCCL WARN Net : Connection closed by remote peer n1<5001>\n";
const SEGFAULT: &str = "[n3:77] Signal: Segmentation fault (11)\n";
const ABORT: &str = "[n1:77] *** Process received signal ***\n[n1:77] Signal: Aborted (6)\n";
const KEY_ERROR: &str = "[rank3]: KeyError: 'lr'\n";
const TIME_LIMIT: &str =
    "slurmstepd: error: *** JOB 5 ON n1 CANCELLED AT 2026-01-05T10:00:00 DUE TO TIME LIMIT ***\n";
const STEP_ENDED: &str =
    "slurmstepd: error: *** STEP 5.0 ON n1 CANCELLED AT 2026-01-05T10:00:00 ***\n";
const TASK_EXIT: &str = "srun: error: n2: task 1: Exited with exit code 1\n";
const OUT_OF_MEMORY: &str = "srun: error: n4: task 3: Out Of Memory\n";
const NODE_FAILURE: &str =
    "*** JOB 5 ON n1 CANCELLED AT 2026-01-05T10:00:00 DUE TO NODE FAILURE ***\n";

static SIGNATURES: std::sync::LazyLock<Signatures> = std::sync::LazyLock::new(Signatures::built_in);

fn explain(files: &[&str]) -> Explanation {
    let mut scan = Scan::new(&SIGNATURES);
    files.iter().for_each(|file| scan.read_all(file.as_bytes()).unwrap());
    scan.finish()
}

fn progress(bytes: usize) -> String {
    "step 1200 residual 0.25\n".repeat(bytes / 24)
}

#[track_caller]
fn assert_reads(parts: &[&str], class: FailureClass, weak: bool, suspects: &[&str]) {
    let answer = explain(&[&parts.concat()]);
    assert_eq!((answer.class, answer.weak), (class, weak), "{answer:?}");
    assert_eq!(answer.suspects, suspects);
}

#[test]
fn a_crash_explains_the_noise_around_it() {
    assert_reads(&[SEGFAULT, RESET, RETRY], Application, false, &[]);
    assert_reads(&[RESET, CLOSED, SEGFAULT], Application, false, &[]);
    assert_reads(&[RETRY, KEY_ERROR], Application, false, &[]);
    assert_reads(&[RETRY, TASK_EXIT, OUT_OF_MEMORY], Resources, false, &[]);
}

#[test]
fn a_network_fault_explains_the_crashes_after_it() {
    assert_reads(&[RETRY, ABORT, SEGFAULT, TASK_EXIT], Network, false, &["n4"]);
    assert_reads(&[ABORT, CLOSED, RETRY], Network, false, &["n4"]);
    assert_reads(&[RETRY, TIME_LIMIT], Network, false, &["n4"]);
    assert_reads(&[RETRY, NODE_FAILURE], Node, false, &["n4"]);
}

#[test]
fn noise_alone_is_weak() {
    assert_reads(&[RESET, TASK_EXIT], Network, true, &[]);
    assert_reads(&[TASK_EXIT, RESET], Application, true, &[]);
    assert_reads(&[STEP_ENDED, TASK_EXIT], Application, true, &[]);
    assert_reads(&[STEP_ENDED], Cancelled, true, &[]);
    assert_reads(&["L2 error: 0.1\nRelError: 3\n0 failed\n"], None, false, &[]);
}

#[test]
fn an_unknown_error_counts_only_at_the_end_and_only_where_nothing_else_does() {
    let own = "[ERROR] the mesh has no cells\n";
    assert_reads(&[&progress(600_000), own, "\n\n"], Application, true, &[]);
    assert_reads(&[own, STEP_ENDED], Application, true, &[]);
    assert_reads(&[own, &progress(240)], None, false, &[]);
    assert_reads(&[own, RETRY], Network, false, &["n4"]);
    assert_reads(&["[n1:77] halo: fi_trecv failed\n"], Network, true, &[]);
    assert_reads(&["jsrun: cannot place 8 resource sets\n"], Launch, true, &[]);
    assert_eq!(SIGNATURES.explain(own.as_bytes()).reasons[0].lines, [own.trim()]);
}

#[test]
fn good_runs_may_end_on_alarming_words() {
    for line in [
        "ERROR ESTIMATE 3",
        "Error in energy: 1e-09",
        "Aborted transactions: 0",
        "Run Normally Terminated",
        "was unable to find any relevant network interfaces:",
        "ERROR: ld.so: object 'libtrace.so' from LD_PRELOAD cannot be preloaded",
        "slurmstepd: error: Unable to create TMPDIR",
        "WARNING: ibv_fork_init failed, going on without",
        "warning: failed to mlock 4096 bytes: Cannot allocate memory",
        "mpirun -n 8 ./solve --on error",
    ] {
        assert_reads(&[line], None, false, &[]);
    }
}

#[test]
fn a_programs_own_trouble_with_files_and_servers_is_not_the_clusters() {
    for line in [
        "[rank0]: OSError: [Errno 30] Read-only file system: '/opt/model/cache'",
        "ERROR: the database said: Connection refused",
        "urllib.error.URLError: <urlopen error [Errno 101] Network is unreachable>",
        "ERROR: cannot read infiniband.yaml",
    ] {
        assert_eq!(explain(&[line]).class, Application, "{line}");
    }
}

#[test]
fn a_silent_kill_points_to_memory_without_settling_it() {
    let killed = "mpirun noticed that process rank 1 with PID 7 on node n2 exited on signal 9\n";
    assert_reads(&[RESET, TASK_EXIT, killed], Resources, true, &[]);
    assert_reads(&[killed, RETRY], Network, false, &["n4"]);
    assert_reads(&[killed, SEGFAULT], Application, false, &[]);
}

#[test]
fn a_transports_own_error_outweighs_the_exit_that_follows_it() {
    let error = "[n1:7:0] rc_ep.c:90  UCX  ERROR cannot arm the queue\n";
    assert_reads(&[error, ABORT, TASK_EXIT], Network, true, &[]);
    assert_reads(&[error, KEY_ERROR], Application, false, &[]);
}

#[test]
fn what_follows_the_time_limit_is_its_effect() {
    assert_reads(&[TIME_LIMIT, RETRY, KEY_ERROR], Resources, false, &[]);
}

#[test]
fn an_error_that_the_job_survived_does_not_decide() {
    let long = progress(2 << 20);
    assert_reads(&[KEY_ERROR, &long, RETRY], Network, false, &["n4"]);
    assert_reads(&[RETRY, &long, TIME_LIMIT], Resources, false, &[]);
    assert_reads(&[SEGFAULT, &RESET.repeat(30_000), RETRY], Application, false, &[]);
    let two_files = explain(&[RETRY, &(long + TASK_EXIT)]);
    assert_eq!((two_files.class, two_files.weak), (Network, false));
}

#[test]
fn a_flood_hides_no_line_that_differs_from_it() {
    let flood = RESET.repeat(5000);
    let stalled = RESET.replace("reset by peer (104)", "timed out (110)");
    assert_reads(&[&flood, &stalled, &flood], Network, false, &[]);
    let errno = |number| format!("[n2] mca_btl_tcp_frag_recv: readv failed with errno={number}\n");
    assert_reads(&[&errno(104).repeat(5000)], Network, true, &[]);
    assert_reads(&[&errno(104).repeat(5000), &errno(110)], Network, false, &[]);
}

#[test]
fn far_ends_resolve_only_through_a_map_that_is_unambiguous() {
    let error = "[n1:mpi_rank_0][cq] Got completion with error 12, vendor code=0x81, dest rank=5\n";
    let place = |host| format!("srun: error: {host}: tasks 1,4-7: Terminated\n");
    assert_reads(&[error, &place("n2")], Network, false, &["n2"]);
    let twice = explain(&[&[error, &place("n2"), &place("n3")].concat()]);
    assert_eq!((twice.suspects.len(), twice.ranks), (0, vec![5]));
    // A Slurm task number is not a torch rank.
    assert_reads(&["[rank5]: uncorrectable ECC error\n", &place("n2")], Node, false, &[]);
    let lid = explain(&["[n1:7:0:7] Transport retry count exceeded\n[n1:7:0:7] [rlid 0x1f]\n"]);
    assert_eq!((lid.suspects.len(), lid.lids), (0, vec![31]));
}

#[test]
fn only_those_who_saw_the_failure_are_sent_as_reporters() {
    let answer = explain(&[&[TASK_EXIT, RETRY].concat()]);
    assert_eq!(answer.reporters, ["n1", "n2"]);
    let diagnosis = answer.into_diagnosis();
    assert_eq!(
        (diagnosis.reporters, diagnosis.lines),
        (vec!["n1".into()], vec![RETRY.trim().into()])
    );
}

#[test]
fn prefixes_colours_and_line_ends_change_nothing() {
    let block = "ORTE has lost communication with a remote daemon.\n\n  Remote daemon: [[9,0],2] on node N4.x.org\n";
    for prefix in [" 412: ", "[1,7]<stderr>:", "[default0]:[rank20]:", "\x1b[31m", "61%|##\r"] {
        for end in ["\n", "\r\n", "\x1b[0m\n"] {
            let dress = |text: &str| {
                text.lines().map(|line| [prefix, line, end].concat()).collect::<String>()
            };
            assert_reads(&[&dress(block)], Network, false, &["N4"]);
            assert_reads(&[&dress(RETRY)], Network, false, &["n4"]);
            assert_reads(&[&dress(KEY_ERROR)], Application, false, &[]);
        }
    }
}

#[test]
fn a_message_is_found_at_any_distance_from_the_edge_of_a_read() {
    for before in
        (256 * 1024 - 8600..256 * 1024 - 8300).step_by(7).chain(256 * 1024 - 90..256 * 1024 + 2)
    {
        let padding = " ".repeat(before);
        assert_reads(&[&padding, RETRY, &padding[..9000]], Network, false, &["n4"]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..Default::default() })]

    #[test]
    fn any_jumble_gives_a_bounded_answer_that_blames_hosts_only_for_the_clusters_faults(
        pieces in prop::collection::vec(
            (
                prop::sample::select(vec![RESET, RETRY, CLOSED, SEGFAULT, TIME_LIMIT, NODE_FAILURE]),
                0..60usize,
                prop::collection::vec(any::<u8>(), 0..600),
            ),
            0..12,
        )
    ) {
        let pieces = pieces.iter().map(|(line, cut, junk)| [&line.as_bytes()[cut % 30..], junk].concat());
        let diagnosis = SIGNATURES.explain(&pieces.collect::<Vec<_>>().concat()).into_diagnosis();
        prop_assert!(diagnosis.class.is_the_clusters() || diagnosis.suspects.is_empty());
        prop_assert!(diagnosis.reporters.iter().all(|host| !diagnosis.suspects.contains(host)));
        prop_assert!(diagnosis.lines.len() <= 6);
        prop_assert!(diagnosis.lines.iter().all(|line| line.chars().count() <= 400));
    }
}

#[test]
fn a_missing_or_full_path_is_no_firm_diagnosis_and_still_outweighs_its_effects() {
    for (line, expected_class) in [
        ("slurmstepd: error: execve(): /apps/solve: No such file or directory", Application),
        ("FileNotFoundError: [Errno 2] No such file or directory: '/data/a'", Application),
        ("OSError: [Errno 30] Read-only file system: '/data/a'", Application),
        (
            "solve: error while loading shared libraries: a.so: cannot open shared object file",
            Application,
        ),
        ("forrtl: severe (29): file not found, unit 10, file /data/a", Application),
        ("error: can't chdir to /data/run: No such file or directory", Application),
        ("mpirun was unable to find the specified executable file, and therefore", Application),
        ("job.sh: line 3: cd: /data/run: No such file or directory", Application),
        ("touch: /data/a: Read-only file system", Application),
        ("OSError: [Errno 28] No space left on device: '/var/tmp/a'", Resources),
    ] {
        let answer = explain(&[&[line, "\n", TASK_EXIT].concat()]);
        assert!(answer.check[0].contains("df PATH"), "{line}: {answer:?}");
        let diagnosis = answer.into_diagnosis();
        assert_eq!(diagnosis.class, expected_class, "{line}");
        assert!(diagnosis.weak && diagnosis.is_file_error, "{line}");
    }
    assert_reads(&["FileNotFoundError: '/data/a'\n", CLOSED], Application, true, &[]);
}

#[test]
fn a_quota_or_a_crash_after_a_harmless_file_error_stays_firm() {
    assert_reads(&["OSError: [Errno 122] Disk quota exceeded: 'a'\n"], Resources, false, &[]);
    let missing_file = "job.sh: line 3: old.sh: No such file or directory\n";
    assert_reads(&[missing_file, SEGFAULT], Application, false, &[]);
}
