//! Everything that the agent reads. A new source is one file and one entry in [`KINDS`].

mod adapter;
pub(crate) mod addresses;
mod ethtool;
mod kernel_log;
mod limits;
mod link;
mod meaning;
mod pcie;
mod rdma;
mod routes;
mod slingshot;
mod stack;
mod system;
pub(crate) mod tcp;
mod traffic;

use crate::host::Host;
use crate::reading::Reading;

pub static KINDS: &[&Kind] = &[
    &addresses::KIND,
    &tcp::KIND,
    &traffic::KIND,
    &stack::protocols::KIND,
    &stack::softnet::KIND,
    &stack::sockets::KIND,
    &stack::tables::KIND,
    &limits::KIND,
    &kernel_log::KIND,
    &system::KIND,
    &routes::KIND,
    &rdma::KIND,
    &slingshot::KIND,
    &link::KIND,
    &ethtool::KIND,
    &pcie::KIND,
    &crate::jobs::table::KIND,
];

pub trait Source: Send {
    fn read(&mut self, host: &Host, out: &mut Reading) -> Result<(), SourceError>;
}

pub type Opened = Result<Box<dyn Source>, SourceError>;

pub struct Kind {
    pub name: &'static str,
    /// Intervals from one read to the next.
    pub pace: u64,
    /// Lists the devices, each of which is read apart from the others. `None`: the whole host.
    pub devices: Option<fn(&Host) -> Vec<String>>,
    /// Gets the device's name, or an empty one.
    pub open: fn(&Host, &str) -> Opened,
}

#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    /// The node has no such thing.
    #[error("absent")]
    Absent,
    /// The node does not let this user see it.
    #[error("denied")]
    Denied,
    #[error(transparent)]
    Failed(#[from] std::io::Error),
}

impl From<rustix::io::Errno> for SourceError {
    fn from(errno: rustix::io::Errno) -> Self {
        Self::Failed(errno.into())
    }
}

/// For sources that ask the running kernel directly.
fn require_live(host: &Host) -> Result<(), SourceError> {
    host.is_live().then_some(()).ok_or(SourceError::Absent)
}
