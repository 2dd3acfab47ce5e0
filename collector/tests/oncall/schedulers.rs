//! Drains against stubs of each scheduler's commands. The suites under `tests/` run real ones.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::stage::*;
use crate::support::*;

/// In each listing, `WHY` stands for the drain's reason.
struct SchedulerStub {
    scheduler: &'static str,
    programs: &'static [&'static str],
    /// The listing fails unless its arguments contain this.
    list_option: &'static str,
    in_service: &'static str,
    drained: &'static str,
    /// Not drained, and not running jobs.
    down: &'static str,
    /// Each argument is in brackets.
    drain_call: &'static str,
    resume_call: &'static str,
}

const LSF: SchedulerStub = SchedulerStub {
    scheduler: "lsf",
    programs: &["bhosts", "badmin"],
    list_option: "-X",
    in_service: "HOST_NAME STATUS JL/U MAX\nn1 closed_Full - 8\n",
    drained: "HOST_NAME STATUS JL/U MAX\nn1 closed_Adm - 8\n ADMIN ACTION COMMENT: \"WHY\"\n\n",
    down: "HOST_NAME STATUS JL/U MAX\nn1 closed_LIM - 8\n",
    drain_call: "badmin [hclose][-C][WHY][n1]",
    resume_call: "badmin [hopen][n1]",
};

const STUBS: [SchedulerStub; 6] = [
    SchedulerStub {
        scheduler: "slurm",
        programs: &["sinfo", "scontrol"],
        list_option: "--local",
        in_service: "N1|mixed|none\nN1|mixed|none\n",
        drained: "N1|draining|WHY\n",
        down: "N1|down|WHY\n",
        drain_call: "scontrol [update][NodeName=N1][State=DRAIN][Reason=WHY]",
        resume_call: "scontrol [update][NodeName=N1][State=UNDRAIN]",
    },
    SchedulerStub {
        scheduler: "torque",
        programs: &["pbsnodes"],
        list_option: "-a",
        in_service: "n0\n     state = down\n\nn1.test\n     state = job-exclusive\n     np = 8\n\n",
        drained: "n1.test\n     state = offline,job-exclusive\n     note = WHY\n     \
                  status = state=free\n\n",
        down: "n1.test\n     state = down\n\n",
        drain_call: "pbsnodes [-o][-N][WHY][n1.test]",
        resume_call: "pbsnodes [-c][-N][][n1.test]",
    },
    SchedulerStub {
        scheduler: "pbs",
        programs: &["pbsnodes"],
        list_option: "-av",
        in_service: "n1\n     Mom = n1.test\n     state = free\n\nn1[0]\n     state = job-busy\n",
        drained: "n1\n     state = offline\n     comment = WHY\n\n\
                  n1[0]\n     state = offline,job-busy\n     comment = WHY\n",
        down: "n1\n     state = state-unknown,down\n",
        drain_call: "pbsnodes [-o][-C][WHY][n1]",
        resume_call: "pbsnodes [-r][-C][][n1]",
    },
    LSF,
    SchedulerStub {
        drained: "HOST_NAME STATUS JL/U MAX\nn1 closed_Adm - 8\nADMIN ACTION COMMENT:\n\
                  LockId  EventTime  Admin  Message\n-  Mon Jan  4 10:00:00  root  WHY\n",
        ..LSF
    },
    SchedulerStub {
        scheduler: "grid-engine",
        programs: &["qhost", "qmod"],
        list_option: "-q",
        in_service: "HOSTNAME ARCH\n----\nglobal -\nn1 lx\n   all.q BIP 0/4/8 a\n   dd.q B 0/0/8\n",
        drained: "HOSTNAME ARCH\n----\nglobal -\nn1 lx\n   all.q BIP 0/4/8 ad\n   dd.q B 0/0/8 d\n",
        down: "HOSTNAME ARCH\n----\nglobal -\nn1 lx\n   all.q BIP 0/0/8 au\n   dd.q B 0/0/8 au\n",
        drain_call: "qmod [-d][*@n1]",
        resume_call: "qmod [-e][*@n1]",
    },
];

/// A change installs the file `next` as the listing. Without that file it is refused, and still
/// exits 0. With the file `fail`, it exits 1 either way.
const SCRIPT: &str = r#"cd "${0%/*}"
case $1 in
  update | -o | -c | -r | hclose | hopen | -d | -e)
    { printf '%s ' "${0##*/}"; printf '[%s]' "$@"; echo; } >>calls
    mv next state 2>/dev/null || echo 'Unauthorized Request' >&2
    [ ! -e fail ] ;;
  *) case $* in *LIST_OPTION* | -l*) cat state ;; *) exit 1 ;; esac ;;
esac"#;
const REASON: &str = "nodesleuth: a loose cable";

struct Fixture {
    stub: &'static SchedulerStub,
    _collector: Running,
    site: Site,
}

impl Fixture {
    fn new(stub: &'static SchedulerStub) -> Self {
        let site = Site::new();
        let script = SCRIPT.replace("LIST_OPTION", stub.list_option);
        stub.programs.iter().for_each(|name| install_script(&site.bin.join(name), &script));
        set_state(&site, stub.in_service);
        let accounting = format!("--accounting={}", site.bin.join("log").display());
        let options = ["--scheduler", stub.scheduler, &accounting];
        let collector = site.serve(&options[..if stub.scheduler == "slurm" { 2 } else { 3 }]);
        collector.post_jobs(&[job("1", "n1", "completed")]);
        Self { stub, _collector: collector, site }
    }

    fn build_command(&self, action: &str) -> Command {
        self.site.command(&[action, "n1", "--reason", "a \"loose\" cable", "--format=json"])
    }

    /// The scheduler shows `next_listing` once it receives a command.
    #[track_caller]
    fn assert_outcome(&self, action: &str, next_listing: Option<&str>, done: bool, text: &str) {
        if let Some(listing) = next_listing {
            fs::write(self.site.bin.join("next"), listing.replace("WHY", REASON)).unwrap();
        }
        let output = self.build_command(action).output().unwrap();
        let entry = serde_json::from_slice::<Value>(&output.stdout).unwrap()[0].take();
        let context = format!("{}: {entry}", self.stub.scheduler);
        assert_eq!((&entry["done"], output.status.success()), (&json!(done), done), "{context}");
        assert_says(&context, &[text]);
    }

    fn count_drains(&self) -> usize {
        self.site.status()["drains"].as_array().unwrap().len()
    }
}

fn run_for_each_scheduler(test: fn(Fixture)) {
    std::thread::scope(|scope| {
        for stub in &STUBS {
            scope.spawn(move || test(Fixture::new(stub)));
        }
    });
}

#[test]
fn only_our_own_drain_is_repeated_or_resumed() {
    run_for_each_scheduler(|fixture| {
        let Fixture { stub, site, .. } = &fixture;
        set_state(site, &stub.drained.replace("WHY", "new fan"));
        fixture.assert_outcome("drain", None, false, "someone else drained it");
        fixture.assert_outcome("resume", None, false, "someone else drained it");
        set_state(site, stub.in_service);
        fixture.assert_outcome("drain", Some(stub.drained), true, "drained; running jobs");
        fixture.assert_outcome("drain", None, true, "drained already");
        assert_eq!(fixture.count_drains(), 1);
        fixture.assert_outcome("resume", Some(stub.in_service), true, "resumed");
        assert_eq!(calls(site), [&stub.drain_call.replace("WHY", REASON), stub.resume_call]);

        let log = ask(site, &["actions", "n1"]);
        let done: Vec<_> = log.as_array().unwrap().iter().map(|entry| &entry["done"]).collect();
        assert_eq!(done, [true, true, true, false, false]);
    });
}

#[test]
fn a_refusal_with_exit_status_0_is_reported() {
    run_for_each_scheduler(|fixture| {
        fixture.assert_outcome("drain", None, false, "Unauthorized Request");
        assert_eq!(fixture.count_drains(), 0);
        fixture.assert_outcome("drain", Some(fixture.stub.drained), true, "drained");
        fixture.assert_outcome("resume", None, false, "still out of service");
        assert_eq!(fixture.count_drains(), 1);
    });
}

#[test]
fn resuming_a_node_that_stays_down_fails() {
    run_for_each_scheduler(|fixture| {
        fixture.assert_outcome("drain", Some(fixture.stub.drained), true, "drained");
        fixture.assert_outcome("resume", Some(fixture.stub.down), false, "our drain is lifted");
        assert_eq!(fixture.count_drains(), 0);
    });
}

#[test]
fn a_failed_command_that_took_effect_is_done() {
    run_for_each_scheduler(|fixture| {
        fs::write(fixture.site.bin.join("fail"), "").unwrap();
        fixture.assert_outcome("drain", Some(fixture.stub.drained), true, "drained");
        assert_eq!(fixture.count_drains(), 1);
    });
}

#[test]
fn a_drain_that_cannot_be_read_back_is_not_done_and_stays_ours() {
    run_for_each_scheduler(|fixture| {
        fixture.assert_outcome("drain", Some(""), false, "not confirmed");
        set_state(&fixture.site, &fixture.stub.drained.replace("WHY", REASON));
        fixture.assert_outcome("resume", Some(fixture.stub.in_service), true, "resumed");
    });
}
