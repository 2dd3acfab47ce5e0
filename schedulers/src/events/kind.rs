//! Classifies a node event by its state and its reason.

use nodesleuth_proto::node_event::NodeEventKind::{self, Crash, Fault, Planned};
use nodesleuth_proto::node_event::OWN_REASON_PREFIX;

// In these lists, a word that ends with `*` is a prefix.
const PLANNED_STATES: &str = "maint* planned plnd rebo* boot futr future pow* cloud resv \
    reserv* upgrad* suspend* sleep*";
const CRASH_STATES: &str = "crash* lost unreach* unavail* unresponsive responding respond notready";
const FAULT_STATES: &str = "fault* broken bad repair hardware";
/// The node is out of service, and only the reason can tell why.
const UNAVAILABLE_STATES: &str = "down drain* drng fail* offline* closed* disabled error inval* \
    unk unknown cordon* schedulingdisabled";
const IN_SERVICE_STATES: &str = "up idle alloc* mix mixed comp completing resume* undrain* online \
    free ok open* enabled ready repaired uncordon*";

/// Slurm's suffixes for maintenance, power saving and a requested or issued reboot.
const PLANNED_SUFFIXES: [char; 7] = ['$', '~', '#', '%', '!', '@', '^'];
const NOT_RESPONDING_SUFFIX: char = '*';

/// The starts of the reasons that slurmctld sets when it loses a node.
const CRASH_REASONS: [&str; 3] = ["not responding", "node unexpectedly reboot", "reboot timed out"];
const PLANNED_REASONS: &str = "maint* planned scheduled downtime upgrad* updat* patch* reinstall* \
    reimag* reprovision* provision* reboot* decommission* benchmark* reserv* future powered \
    powersav* cold scaledown";
/// These override `PLANNED_REASONS`, as in `failed after upgrade`.
const FAULT_REASONS: &str = "fail* err error* bad broken fault* crash* unexpected* unplanned \
    unscheduled hung stuck missing nhc health* ecc xid dimm replac* random* spontaneous*";

pub struct UnknownState;

pub fn is_state(value: &str) -> bool {
    !value.contains(' ') && !value.contains(char::is_numeric) && classify_event(value, "").is_ok()
}

/// Returns `None` for a return to service. An empty `state` means out of service.
pub fn classify_event(state: &str, reason: &str) -> Result<Option<NodeEventKind>, UnknownState> {
    let (state, reason) = (state.to_ascii_lowercase(), reason.to_ascii_lowercase());
    let has_state = |words| contains_word(&state, words);
    let is_unresponsive = state.ends_with(NOT_RESPONDING_SUFFIX);
    let is_planned = has_state(PLANNED_STATES) || state.ends_with(PLANNED_SUFFIXES);
    let is_in_service = has_state(IN_SERVICE_STATES);
    let has_fault_state = has_state(FAULT_STATES);
    let is_unavailable = state.is_empty()
        || has_fault_state
        || [PLANNED_STATES, CRASH_STATES, UNAVAILABLE_STATES].into_iter().any(has_state);
    if !is_unavailable && !is_in_service {
        return Err(UnknownState);
    }
    Ok(Some(if !is_unavailable && !is_planned && !is_unresponsive {
        return Ok(None);
    } else if reason.starts_with(OWN_REASON_PREFIX) {
        Fault
    } else if is_planned {
        Planned
    } else if has_state(CRASH_STATES) || CRASH_REASONS.iter().any(|it| reason.starts_with(it)) {
        Crash
    } else if has_fault_state || contains_word(&reason, FAULT_REASONS) {
        Fault
    } else if contains_word(&reason, PLANNED_REASONS) {
        Planned
    } else if is_unresponsive && reason.is_empty() {
        Crash
    } else {
        Fault
    }))
}

/// Whether a word of `text` matches one of the space-separated `patterns`.
fn contains_word(text: &str, patterns: &str) -> bool {
    let mut words = text.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    words.any(|word| {
        patterns.split_whitespace().any(|pattern| match pattern.strip_suffix('*') {
            Some(prefix) => word.starts_with(prefix),
            None => word == pattern,
        })
    })
}
