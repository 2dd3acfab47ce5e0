//! Reads a job's output: what kind of failure it shows, and whom it names.
//!
//! [`Signatures`] describe messages. A scan finds them and tallies whom they name; the tallies are
//! then weighed against each other, since most messages in a failed job are effects of one cause.

mod cues;
mod episodes;
mod explanation;
mod file_errors;
mod file_names;
mod floods;
mod gpu_log;
mod maps;
mod message;
mod party;
mod pattern;
mod scan;
mod signature;
mod signatures;
mod tally;
mod weigh;

pub use explanation::{Explanation, Reason};
pub use file_names::FileNames;
pub use gpu_log::{KernelMessage, classify_gpu_message};
pub use scan::{Scan, open_regular};
pub use signatures::{SITE_FOLDER, SignatureError, Signatures};
