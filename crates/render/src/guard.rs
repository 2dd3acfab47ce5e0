//! Why a verdict was limited.

use nodesleuth_proto::evidence::guard::{Guard, GuardEvidence};

pub const UNKNOWN_USER_CAVEAT: &str = "The history names no user for these jobs, so they count as one user's: export the User column.";

pub fn render_guard(GuardEvidence::Guard { name, user }: &GuardEvidence) -> String {
    match (name, user) {
        (Guard::SingleUser, Some(user)) => format!("This rests on the jobs of one user, {user}."),
        (Guard::SingleUser, None) => UNKNOWN_USER_CAVEAT.into(),
        (Guard::UserOutputOnly, _) => {
            "Only one user's output points to it, and a job can print anything.".into()
        }
        (Guard::SingleReporter, _) => {
            "Only one other host reports this, which is not enough for a verdict of bad.".into()
        }
        (Guard::NoControls, _) => {
            "Too few comparable paths or jobs succeeded on other nodes to rule out a cause that all \
             nodes share."
                .into()
        }
        (Guard::WeakContrast, _) => {
            "The difference from similar jobs on other nodes is too small for a verdict of bad.".into()
        }
        (Guard::CommonMode, _) => {
            "Many nodes show the same symptom, so it may have a cause that they share.".into()
        }
        (Guard::Maintenance, _) => {
            "A planned reboot or power-off looks the same, so a verdict of bad needs a lost job."
                .into()
        }
    }
}
