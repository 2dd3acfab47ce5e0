//! From news to the collector: the outbox gathers it, the reporter makes reports of it, the
//! spool holds those, and the courier sends them until the collector has taken them.

mod chooser;
mod connection;
mod courier;
mod credentials;
mod events;
mod outbox;
mod reporter;
mod spool;
mod uplink;

pub(crate) use connection::Address;
pub(crate) use courier::Courier;
pub use outbox::Outbox;
pub use reporter::Reporter;
pub(crate) use spool::Spool;
pub(crate) use uplink::Uplink;
