//! Reads the job history of batch schedulers, and the topology of their networks.

mod clusters;
mod duration;
mod error;
pub mod events;
mod flux;
mod format;
mod gridengine;
mod hosts;
mod json;
mod lines;
mod lsf;
mod pbs;
mod quoted;
mod reader;
mod running;
mod slurm;
mod stamp;
mod summary;
pub mod topology;

pub use error::ReadError;
pub use format::Format;
pub use lines::MAX_LINE;
pub use reader::{Log, Options, Reader};
pub use slurm::EXPORT_COMMAND;
pub use stamp::{DateOrder, StampError, Stamps};
pub use summary::{Damage, Skip, Summary};

/// The exit code and the signal in a status as `wait` gives it.
fn wait_status(status: i64) -> (Option<i32>, Option<u8>) {
    match (status & 0x7f) as u8 {
        _ if !(0..=0xffff).contains(&status) => (None, None),
        0 => (Some((status >> 8) as i32), None),
        signal => (None, Some(signal)),
    }
}
