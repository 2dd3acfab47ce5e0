//! The answer for one output.

use nodesleuth_proto::note::{Diagnosis, FailureClass};
use serde::{Deserialize, Serialize};

const MOST_LINES_SENT: usize = 6;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Explanation {
    pub class: FailureClass,
    /// The class rests only on messages that any dying process causes.
    pub weak: bool,
    /// As in [`Diagnosis::is_file_error`].
    #[serde(rename = "file_error", skip_serializing_if = "std::ops::Not::not")]
    pub is_file_error: bool,
    /// Names, or else addresses and instance ids as printed.
    pub suspects: Vec<String>,
    /// Hosts that saw the failure, then those that only suffered from it.
    pub reporters: Vec<String>,
    /// Ranks and LIDs of far ends that the output does not place on a host.
    pub ranks: Vec<u32>,
    pub lids: Vec<u32>,
    /// The messages that decided the class, the weightiest first.
    pub reasons: Vec<Reason>,
    /// Messages that were taken for effects, or that the job survived.
    pub outweighed: Vec<Reason>,
    /// What to check next.
    pub check: Vec<String>,
    /// How many of the reporters printed a deciding message.
    #[serde(skip)]
    pub(crate) witnesses: usize,
}

/// One kind of message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reason {
    pub stack: String,
    pub class: FailureClass,
    /// The first such message.
    pub lines: Vec<String>,
    pub means: String,
}

impl Explanation {
    /// The part that may leave the node. Hosts that were merely killed with the job say nothing of
    /// the cause, and are left out.
    pub fn into_diagnosis(mut self) -> Diagnosis {
        self.reporters.truncate(self.witnesses);
        let lines = self.reasons.into_iter().flat_map(|reason| reason.lines);
        Diagnosis {
            class: self.class,
            weak: self.weak,
            is_file_error: self.is_file_error,
            suspects: self.suspects,
            reporters: self.reporters,
            lids: self.lids,
            lines: lines.take(MOST_LINES_SENT).collect(),
        }
    }
}

/// What to check when no deciding signature knows better.
pub(crate) fn usual_check(class: FailureClass, weak: bool) -> &'static str {
    match class {
        FailureClass::None => "If the job did fail, look for a separate file of standard error.",
        _ if weak => {
            "Look for an earlier error from any rank, and for an out-of-memory kill on the job's \
             nodes. Suspect the cluster only if such failures keep following the same nodes."
        }
        FailureClass::Network => {
            "Check the link, MTU and firewall at both ends, and whether other jobs fail there too."
        }
        FailureClass::Launch => {
            "Launch `hostname` on the same nodes in the same way. If that fails too, check the \
             daemons, name resolution and firewall on them."
        }
        FailureClass::Node => "Read the node's kernel log, and run the job again elsewhere.",
        FailureClass::Limits => {
            "Run `ulimit -a` inside a job on that node: jobs inherit the limits of the \
             scheduler's daemon, not those of a login."
        }
        FailureClass::Application => "Start from the first error, in the program or its input.",
        FailureClass::Resources => "Ask for more of what ran out, or use less.",
        FailureClass::Cancelled => "The scheduler's accounting says who or what ended the job.",
    }
}
