//! Tells the cause from its effects.

use std::cmp::Reverse;

use nodesleuth_proto::note::FailureClass;

use crate::episodes::Episodes;
use crate::explanation::{Explanation, Reason, usual_check};
use crate::file_errors::{self, FILE_ERROR_CHECK};
use crate::maps::Maps;
use crate::party::{MOST_PARTIES, Party, add_once};
use crate::signature::{Signature, Weight};
use crate::tally::Tally;

const MOST_REASONS: usize = 3;

#[derive(Clone, Copy)]
struct Evidence<'a> {
    signature: &'a Signature,
    tally: &'a Tally,
    /// The signature's weight, less what the message's place in the output takes from it.
    weight: Weight,
}

pub fn weigh(found: Vec<(&Signature, &Tally)>, episodes: &Episodes, maps: &Maps) -> Explanation {
    let all = ranked(found, episodes);
    let Some(&top) = all.first() else {
        let check = vec![usual_check(FailureClass::None, false).into()];
        return Explanation { check, ..Explanation::default() };
    };
    let class = top.signature.class;
    // A file error keeps its weight, since the other ranks' errors are still its effects.
    let candidates = if top.weight < Weight::Fair { &all[..] } else { &all[..1] };
    let mut lines = candidates.iter().flat_map(|evidence| &evidence.tally.lines);
    let is_file_error = matches!(class, FailureClass::Application | FailureClass::Resources)
        && lines.any(|line| file_errors::is_file_error(line.as_bytes()));
    let weak = top.weight < Weight::Fair || is_file_error;
    let floor = top.weight.min(Weight::Fair);
    let (deciding, others): (Vec<Evidence>, Vec<Evidence>) =
        all.iter().partition(|one| one.signature.class == class && one.weight >= floor);

    let mut answer = Explanation { class, weak, is_file_error, ..Explanation::default() };
    if class.is_the_clusters() {
        name_suspects(&mut answer, &deciding, maps);
    }
    if answer.suspects.is_empty() && matches!(class, FailureClass::Node | FailureClass::Launch) {
        // The scheduler may say that a node died, and leave it to MPI to say which was lost.
        let mut lost = others.clone();
        lost.retain(|one| one.signature.class == FailureClass::Network);
        lost.retain(|one| one.weight >= Weight::Strong);
        name_suspects(&mut answer, &lost, maps);
    }
    name_reporters(&mut answer, &deciding, maps);
    answer.witnesses = answer.reporters.len();
    name_reporters(&mut answer, &others, maps);

    answer.check.extend(is_file_error.then(|| FILE_ERROR_CHECK.into()));
    let checks = deciding.iter().take(MOST_REASONS).filter_map(|one| one.signature.check.clone());
    checks.for_each(|check| add_once(&mut answer.check, check));
    if answer.check.is_empty() {
        answer.check.push(usual_check(class, weak).into());
    }
    answer.reasons = reasons(&deciding, &[]);
    answer.outweighed = reasons(&others, &answer.reasons);
    answer
}

/// The heaviest first, and among equals the earliest.
fn ranked<'a>(found: Vec<(&'a Signature, &'a Tally)>, episodes: &Episodes) -> Vec<Evidence<'a>> {
    let endings = found.iter().filter(|(s, tally)| s.ends && !episodes.survived(tally.episode));
    let end = endings.map(|(_, tally)| tally.first).min().unwrap_or(u64::MAX);
    let mut all = Vec::new();
    for (signature, tally) in found {
        let ceiling = if episodes.survived(tally.episode) {
            Weight::Weak
        } else if tally.first > end && !signature.ends && signature.weight != Weight::Proof {
            Weight::Trace
        } else {
            Weight::Proof
        };
        all.push(Evidence { signature, tally, weight: signature.weight.min(ceiling) });
    }
    all.sort_by_key(|one| (Reverse(one.weight), one.tally.first));
    all
}

/// Takes the suspects of the heaviest messages that name any: lighter ones often name victims.
fn name_suspects(answer: &mut Explanation, evidence: &[Evidence<'_>], maps: &Maps) {
    for equals in evidence.chunk_by(|a, b| a.weight == b.weight) {
        for Evidence { tally, .. } in equals {
            for party in &tally.suspects {
                match maps.resolve(party) {
                    Party::Host(host) => add_host(&mut answer.suspects, host),
                    Party::Rank(rank) | Party::TorchRank(rank) => add_once(&mut answer.ranks, rank),
                    Party::Lid(lid) => add_once(&mut answer.lids, lid),
                }
            }
            hosts(&tally.confessors, maps).for_each(|host| add_host(&mut answer.suspects, host));
        }
        if !answer.suspects.is_empty() {
            return;
        }
    }
}

fn name_reporters(answer: &mut Explanation, evidence: &[Evidence<'_>], maps: &Maps) {
    for Evidence { tally, .. } in evidence {
        if answer.reporters.len() == MOST_PARTIES {
            return;
        }
        for host in hosts(&tally.reporters, maps).chain(hosts(&tally.confessors, maps)) {
            if !holds(&answer.suspects, &host) {
                add_host(&mut answer.reporters, host);
            }
        }
    }
}

fn hosts(parties: &[Party], maps: &Maps) -> impl Iterator<Item = String> {
    parties.iter().filter_map(|party| match maps.resolve(party) {
        Party::Host(host) => Some(host),
        _ => None,
    })
}

fn holds(hosts: &[String], host: &str) -> bool {
    hosts.iter().any(|known| known.eq_ignore_ascii_case(host))
}

fn add_host(hosts: &mut Vec<String>, host: String) {
    if !holds(hosts, &host) {
        add_once(hosts, host);
    }
}

/// Several signatures may match one line, which is given once.
fn reasons(evidence: &[Evidence<'_>], given: &[Reason]) -> Vec<Reason> {
    let mut reasons: Vec<Reason> = Vec::new();
    for Evidence { signature, tally, .. } in evidence {
        let is_new =
            reasons.iter().chain(given).all(|known| !known.lines.contains(&tally.lines[0]));
        if is_new && reasons.len() < MOST_REASONS {
            reasons.push(Reason {
                stack: signature.stack.clone(),
                class: signature.class,
                lines: tally.lines.clone(),
                means: signature.means.clone(),
            });
        }
    }
    reasons
}
