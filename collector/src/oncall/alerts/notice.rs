//! Which faults call for an alert, and what it says.

use std::collections::HashMap;

use nodesleuth_proto::verdict::{Kind, Suspect};
use nodesleuth_proto::{Time, hostlist};

use crate::links::path_of;
use crate::oncall::commands;
use crate::oncall::policy::OverCap;
use crate::oncall::verdicts::{Case, is_actionable};
use crate::records::Notice;
use crate::text::{Plain, count, percent};

pub const CAP: &str = "cap";
pub const TEST: &str = "test";
const MOST_EVIDENCE: usize = 8;

pub struct Wanted {
    pub notice: Notice,
    /// Since when it has called for an alert.
    pub since: Time,
}

/// What is bad below a bad switch goes into that switch's alert.
pub fn wanted(cases: &[Case<'_>], over_cap: Option<OverCap>, url: &str) -> Vec<Wanted> {
    let bad = || cases.iter().filter(|case| is_actionable(case.suspect));
    let mut switches_by_node: HashMap<&str, Vec<&Suspect>> = HashMap::new();
    for switch in bad().map(|case| case.suspect).filter(|suspect| suspect.kind == Kind::Switch) {
        switch
            .nodes
            .iter()
            .for_each(|node| switches_by_node.entry(node.as_str()).or_default().push(switch));
    }
    let (mut uncovered, mut names_by_switch) =
        (Vec::<&Case<'_>>::new(), HashMap::<&String, Vec<&str>>::new());
    for case in bad() {
        let switches = list_covering_switches(case.suspect, &switches_by_node);
        uncovered.extend(switches.is_empty().then_some(case));
        for switch in switches {
            names_by_switch.entry(&switch.name).or_default().push(case.suspect.name.as_str());
        }
    }
    let faults = uncovered.into_iter().map(|case| {
        let mut notice = describe(case.suspect, url);
        if case.suspect.kind == Kind::Switch
            && let Some(names) = names_by_switch.get(&case.suspect.name)
        {
            notice.evidence.push(format!("Also bad, below it: {}.", names.join(", ")));
        }
        Wanted { notice, since: case.held_since }
    });
    let oldest = bad().map(|case| case.held_since).min().unwrap_or_default();
    let cap = over_cap.map(|over| Wanted { notice: describe_cap(over, url), since: oldest });
    faults.chain(cap).collect()
}

/// The switches that are above all nodes of `suspect`, and larger than it if it is a switch.
fn list_covering_switches<'a>(
    suspect: &Suspect,
    switches_by_node: &HashMap<&str, Vec<&'a Suspect>>,
) -> Vec<&'a Suspect> {
    let get_switches =
        |node: &String| switches_by_node.get(node.as_str()).map_or(&[][..], Vec::as_slice);
    let mut switches = suspect.nodes.first().map_or(&[][..], get_switches).to_vec();
    switches.retain(|switch| {
        let is_below = |node| get_switches(node).iter().any(|other| other.name == switch.name);
        (suspect.kind != Kind::Switch || suspect.nodes.len() < switch.nodes.len())
            && suspect.nodes.iter().all(is_below)
    });
    switches
}

fn describe(suspect: &Suspect, url: &str) -> Notice {
    let Suspect { kind, name, cause, .. } = suspect;
    let (sure, lost) = (percent(suspect.probability), count(suspect.jobs.len(), "job"));
    let plain = |text: &String| Plain(text).to_string();
    let command = commands(suspect).into_iter().next().map(|first| first.line).unwrap_or_default();
    Notice {
        kind: kind.to_string(),
        name: name.clone(),
        nodes: suspect.nodes.clone(),
        summary: plain(&format!(
            "Bad {} {name}: cause {cause}, probability {sure}, {lost} lost",
            suspect.format_kind()
        )),
        evidence: suspect.evidence.iter().take(MOST_EVIDENCE).map(plain).collect(),
        next_step: plain(&format!("{} Run: {command}", suspect.next_step)),
        link: format!("{url}{}", path_of(suspect)),
    }
}

fn describe_cap(OverCap { nodes, cap }: OverCap, url: &str) -> Notice {
    let list = hostlist::collapse(nodes.iter().map(String::as_str));
    Notice {
        kind: CAP.into(),
        name: "automatic draining".into(),
        summary: format!(
            "Automatic draining has stopped: {} bad or drained, and the cap is {cap}",
            count(nodes.len(), "node")
        ),
        evidence: vec![format!("The nodes: {list}.")],
        next_step: "Look for what they share, such as a switch, an image or a file system. Drain \
                    by hand those that must go."
            .into(),
        link: format!("{url}/"),
        nodes,
    }
}

pub fn describe_test(url: &str) -> Notice {
    Notice {
        kind: TEST.into(),
        name: "test".into(),
        nodes: Vec::new(),
        summary: "Test alert from nodesleuth: nothing is wrong".into(),
        evidence: vec!["Someone ran `nodesleuth test-alert`.".into()],
        next_step: "Check that the link opens.".into(),
        link: format!("{url}/"),
    }
}
