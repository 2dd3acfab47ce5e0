//! One kind of message, as a signature file describes it.

use memchr::memmem;
use nodesleuth_proto::note::FailureClass;
use serde::Deserialize;

use crate::gpu_log::has_gpu_fault;
use crate::message::{Message, line_around};
use crate::pattern::{Fields, Pattern};

/// How much a message says of the cause. The heaviest decides, and among equals the first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Weight {
    /// Shows only that the job ended badly.
    Trace,
    /// Any dying process causes it.
    Weak,
    /// It has one usual cause and accounts for weak messages, but does not settle the matter.
    Likely,
    /// A failure of this class, which another kind of failure often sets off.
    Fair,
    /// A failure of this class, which another kind of failure can set off.
    #[default]
    Strong,
    /// No other kind of failure sets it off.
    Cause,
    /// The scheduler or the hardware states what happened.
    Proof,
}

/// What a message says of the host that printed it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Speaker {
    #[default]
    Reporter,
    /// It reports a fault in itself.
    Suspect,
}

/// Which table of its file a signature stands in.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Purpose {
    #[default]
    Failure,
    /// Says on which host a rank, address or LID is.
    Map,
    /// Looks like a failure, and is none.
    Harmless,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signature {
    /// Exact text, one of which is on the message's first line.
    #[serde(default)]
    pub cues: Vec<String>,
    /// Needs no cue: it is tried on the last lines of an output in which nothing else says much.
    #[serde(default)]
    pub closing: bool,
    /// Must match too, starting on the first line.
    pub pattern: Option<Pattern>,
    /// Must not match the first line.
    pub unless: Option<Pattern>,
    /// The first line must hold a GPU driver's message that is a fault in the kernel log too.
    #[serde(default)]
    pub gpu_fault: bool,
    /// Where the message may name hosts.
    #[serde(default)]
    pub names: Vec<Pattern>,
    /// How many more lines belong to the message. One allows for a wrapped line.
    #[serde(default = "one")]
    pub lines: usize,
    #[serde(default)]
    pub class: FailureClass,
    #[serde(default)]
    pub weight: Weight,
    #[serde(default)]
    pub speaker: Speaker,
    /// The job is being ended from outside, so what follows is an effect.
    #[serde(default)]
    pub ends: bool,
    /// Counts only where no other signature knows the line.
    #[serde(default)]
    pub fallback: bool,
    #[serde(default)]
    pub means: String,
    pub check: Option<String>,
    pub example: String,
    #[serde(skip)]
    pub stack: String,
    #[serde(skip)]
    pub purpose: Purpose,
}

fn one() -> usize {
    1
}

#[derive(Default)]
pub struct Match<'t> {
    pub fields: Fields<'t>,
    /// Places in the message whose lines show the match.
    pub places: Vec<usize>,
}

impl Signature {
    /// Takes a message whose first line holds one of the cues.
    pub fn read<'t>(&self, message: &'t Message<'_>) -> Option<Match<'t>> {
        let (text, first_line) = (message.text(), message.first_line());
        if self.unless.as_ref().is_some_and(|unless| unless.find(first_line).is_some()) {
            return None;
        }
        if self.gpu_fault && !has_gpu_fault(&String::from_utf8_lossy(first_line)) {
            return None;
        }
        let mut found = Match::default();
        let span = match &self.pattern {
            Some(pattern) => Some(pattern.capture(text, &mut found.fields)?),
            None => None,
        };
        if span.as_ref().is_some_and(|span| span.start >= first_line.len()) {
            return None;
        }
        let cue = self.cues.iter().find_map(|cue| memmem::find(first_line, cue.as_bytes()));
        found.places.push(cue.unwrap_or(0));
        let named = self.names.iter().filter_map(|name| name.capture(text, &mut found.fields));
        let ends = span.into_iter().chain(named).map(|span| span.end.saturating_sub(1));
        found.places.extend(ends.filter(|&end| end > first_line.len()));
        Some(found)
    }

    pub fn matches_its_example(&self) -> bool {
        let text = self.example.as_bytes();
        let cues = self.cues.iter().flat_map(|cue| memmem::find_iter(text, cue));
        cues.chain(self.closing.then_some(0))
            .any(|at| self.read(&Message::new(text, &line_around(text, at), self.lines)).is_some())
    }

    pub fn patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.pattern.iter().chain(&self.unless).chain(&self.names)
    }
}
