//! Each check, with its cure.

use nodesleuth_proto::{Time, hostlist};

use super::{Check, Grade, Seen};
use crate::service::Topic;
use crate::text::{count, moment_at};

const IDLE_FOR: Time = 86_400;
/// A job may fail without leaving a file, as under a bare `srun`.
const FAILURES_THAT_TELL: usize = 3;
const SCRAPED_WITHIN: Time = 600;
const LONGEST_LIST: usize = 300;

type Remark = (Grade, String, Option<&'static str>);

pub fn all(seen: &Seen) -> Vec<Check> {
    let subjects = [
        ("collector", collector(seen)),
        ("scheduler", scheduler(seen).into_iter().chain(check_node_events(seen)).collect()),
        ("topology", vec![topology(seen)]),
        ("agents", agents(seen)),
        ("hooks", vec![hooks(seen)]),
        ("clocks", clocks(seen)),
        ("sources", sources(seen)),
        ("alerts", alerts(seen)),
    ];
    let checks = subjects.into_iter().flat_map(|(subject, mut remarks)| {
        let warnings = seen.warnings.iter().map(|(topic, text)| (about(topic), text));
        let own = warnings.filter(|((other, _), _)| *other == subject);
        remarks.splice(..0, own.map(|((_, cure), text)| problem(text.clone(), cure)));
        if remarks.iter().any(|(grade, ..)| *grade == Grade::Problem) {
            remarks.retain(|(grade, ..)| *grade != Grade::Ok);
        }
        remarks.into_iter().map(move |(grade, text, cure)| Check {
            subject: subject.into(),
            grade,
            text,
            cure: cure.map(Into::into),
        })
    });
    checks.collect()
}

/// The subject and cure of one of the collector's own warnings.
fn about(topic: &Topic) -> (&'static str, &'static str) {
    match topic {
        Topic::Scheduler | Topic::NodeList => (
            "scheduler",
            "let the collector's user run the scheduler's commands and read its accounting log. \
             The service takes PATH, SLURM_CONF and the like from /etc/nodesleuth/environment",
        ),
        Topic::SkippedJobs => {
            ("scheduler", "run `nodesleuth analyze` on that log, to see them all")
        }
        Topic::Draining => (
            "scheduler",
            "let the collector's user drain nodes. With Slurm, that takes AdminLevel=Admin",
        ),
        Topic::Receiver(_) => ("alerts", "mend its URL or secret, and run `nodesleuth test-alert`"),
        Topic::Name(_) => ("agents", "set `node` in each host's /etc/nodesleuth/agent.toml"),
        Topic::Sender(_) | Topic::Retiring => {
            ("agents", "read the agent's log on that host: `journalctl -u nodesleuth-agent`")
        }
        Topic::Store | Topic::Database | Topic::Upkeep => {
            ("collector", "free space in the data folder, or bring its database back")
        }
        Topic::Credentials => ("collector", "mend that file, and let the collector's user read it"),
        Topic::Clock => ("clocks", "synchronize the collector's host and the nodes with NTP"),
        Topic::Damage => ("collector", "to get that part back, run `nodesleuth store restore`"),
    }
}

fn collector(_: &Seen) -> Vec<Remark> {
    vec![ok(format!("version {} runs, and stores what it is sent", env!("CARGO_PKG_VERSION")))]
}

fn scheduler(seen: &Seen) -> Vec<Remark> {
    let name_it = "set `scheduler` in /etc/nodesleuth/nodesleuth.toml, or put the folder of its \
                   commands on the PATH in /etc/nodesleuth/environment";
    let show_all = "if jobs did end, let the collector's user see all users' jobs. With Slurm's \
                    PrivateData, that takes an operator";
    let fails = seen.warnings.iter().any(|(topic, _)| *topic == Topic::Scheduler);
    vec![match seen.coverage.newest_job {
        _ if fails => return Vec::new(),
        Some(end) if seen.now - end < IDLE_FOR => {
            ok(format!("the newest job ended at {}", moment_at(end)))
        }
        _ if !seen.has_scheduler => {
            problem("no scheduler is followed, and no job of the last day was sent".into(), name_it)
        }
        _ if seen.leads && !seen.has_read_scheduler => {
            (Grade::Note, "the first read of its jobs is under way".into(), None)
        }
        Some(end) => note(format!("no job has ended since {}", moment_at(end)), show_all),
        None => note("it answers, but shows no ended job".into(), show_all),
    }]
}

fn check_node_events(seen: &Seen) -> Option<Remark> {
    Some(note(
        format!(
            "past crashes and drains are not used as evidence: {}",
            seen.node_event_error.as_ref()?
        ),
        "let the collector's user run `sacctmgr show event`. With Slurm's PrivateData=events, that \
         takes an operator",
    ))
}

fn topology(seen: &Seen) -> Remark {
    if let Some(mismatch) = &seen.coverage.topology_mismatch {
        return problem(
            mismatch.to_string(),
            "set `topology` to a file that lists the nodes by the scheduler's names",
        );
    }
    let unit = seen.coverage.topology_unit;
    match seen.coverage.switches {
        0 => note(
            "no switch is known, so none can be named".into(),
            "set `topology` to a topology.conf, or to the output of ibnetdiscover",
        ),
        1 => ok(format!("1 {unit} is known")),
        unit_count => ok(format!("{unit_count} {} are known", unit.get_plural_noun())),
    }
}

fn agents(seen: &Seen) -> Vec<Remark> {
    let install = "install nodesleuth-agent, copy join.token to /etc/nodesleuth, set `collector` in \
                   agent.toml there, and start it. If it runs, its log says why it cannot report";
    let (missing, strangers) = (&seen.coverage.without_agent, &seen.coverage.strangers);
    let mut remarks = Vec::new();
    if !missing.is_empty() {
        remarks.push(problem(format!("no agent has joined from {}", nodes(missing)), install));
    } else if seen.agents == 0 && seen.silent_agents.is_empty() {
        remarks.push(problem("no agent is reporting".into(), install));
    }
    if !seen.silent_agents.is_empty() {
        remarks.push(problem(
            format!("the agent has fallen silent on {}", nodes(&seen.silent_agents)),
            "if the node is up, run `systemctl status nodesleuth-agent` there",
        ));
    }
    if !strangers.is_empty() {
        remarks.push(note(
            format!("the scheduler does not know {}", nodes(strangers)),
            "on a compute node, set `node` in agent.toml to the scheduler's name for it",
        ));
    }
    if !seen.coverage.shared_source_nodes.is_empty() {
        remarks.push(note(
            format!(
                "agents that share an address count as one reporter: {}",
                nodes(&seen.coverage.shared_source_nodes)
            ),
            "if they are behind NAT, add that address to `nat-gateway`",
        ));
    }
    remarks.push(ok(format!("{} reporting", count(seen.agents, "agent"))));
    remarks
}

fn hooks(seen: &Seen) -> Remark {
    let install = "install the scheduler's hook from /usr/libexec/nodesleuth, for Slurm \
                   `Prolog=/usr/libexec/nodesleuth/slurm-prolog` and \
                   `Epilog=/usr/libexec/nodesleuth/slurm-epilog`. Hooks log to syslog as nodesleuth-hook";
    match (seen.coverage.jobs_with_output, seen.coverage.failures_without_output) {
        (0, failures @ FAILURES_THAT_TELL..) => {
            problem(format!("{} failed, and no hook has reported", count(failures, "job")), install)
        }
        (0, _) => note("no hook has reported yet".into(), install),
        (jobs, _) => ok(format!("they have reported on {}", count(jobs, "recent job"))),
    }
}

fn clocks(seen: &Seen) -> Vec<Remark> {
    let wrong = &seen.coverage.wrong_clocks;
    let Some(worst) = wrong.iter().map(|(_, offset)| offset.unsigned_abs()).max() else {
        return if_agents(seen, "the nodes' clocks agree with the collector's");
    };
    let names: Vec<_> = wrong.iter().map(|(node, _)| node.clone()).collect();
    let cure = if 2 * wrong.len() > seen.agents.max(2) {
        "most nodes differ, so first check chrony or NTP on the collector's host"
    } else {
        "check chrony or NTP there"
    };
    vec![problem(format!("the clock is off by up to {worst} s on {}", nodes(&names)), cure)]
}

fn sources(seen: &Seen) -> Vec<Remark> {
    let denied = seen.coverage.denied.iter().map(|(source, names)| {
        let cure = match source.as_str() {
            "limits" => {
                "/proc is mounted with hidepid: name its gid= group as SupplementaryGroups, with \
                 `systemctl edit nodesleuth-agent`"
            }
            _ => {
                "run the agent by its systemd unit, which grants CAP_SYSLOG, or add the source to \
                 `exclude` in agent.toml"
            }
        };
        problem(format!("the agent has no right to read {source} on {}", nodes(names)), cure)
    });
    let unread = seen.coverage.unread.iter().map(|(source, names)| {
        let cure = "the agent's log gives the cause. To do without it, add it to `exclude`";
        problem(format!("reading {source} fails or hangs on {}", nodes(names)), cure)
    });
    denied.chain(unread).chain(if_agents(seen, "the agents can read every source")).collect()
}

fn alerts(seen: &Seen) -> Vec<Remark> {
    let set_one = "set `alertmanager`, `pagerduty-key-file`, `slack-url-file` or `webhook` in \
                   /etc/nodesleuth/nodesleuth.toml, and run `nodesleuth test-alert`";
    if !seen.receivers.is_empty() {
        let each = seen.receivers.iter().map(|one| match &one.error {
            None => {
                ok(format!("{} answers; `nodesleuth test-alert` tries it in full", one.receiver))
            }
            Some(error) => problem(
                format!("{} cannot be reached: {error}", one.receiver),
                "mend its URL. A proxy is set in /etc/nodesleuth/environment",
            ),
        });
        each.collect()
    } else if seen.now - seen.last_scrape < SCRAPED_WITHIN {
        let text = "no receiver is set, so only the rules of whoever scrapes /metrics can alert";
        vec![note(text.into(), set_one)]
    } else {
        vec![problem("they go nowhere: no receiver is set, and no one scrapes".into(), set_one)]
    }
}

fn if_agents(seen: &Seen, text: &str) -> Vec<Remark> {
    Vec::from_iter((seen.agents > 0).then(|| ok(text.into())))
}

/// As in `3 nodes (cn[01-03])`.
fn nodes(names: &[String]) -> String {
    let mut list = hostlist::collapse(names.iter().map(String::as_str));
    if list.len() > LONGEST_LIST {
        list.replace_range(list.floor_char_boundary(LONGEST_LIST).., "…");
    }
    format!("{} ({list})", count(names.len(), "node"))
}

fn ok(text: String) -> Remark {
    (Grade::Ok, text, None)
}

fn note(text: String, cure: &'static str) -> Remark {
    (Grade::Note, text, Some(cure))
}

fn problem(text: String, cure: &'static str) -> Remark {
    (Grade::Problem, text, Some(cure))
}
