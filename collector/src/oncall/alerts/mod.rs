//! One fault is one alert, which each receiver is told of until it has accepted it.

mod alertmanager;
mod courier;
mod notice;
mod pagerduty;
mod rate_limit;
mod receiver;
mod review;
mod slack;
mod webhook;

pub use self::alertmanager::Alertmanager;
pub use self::courier::{Courier, Tested};
pub use self::notice::wanted;
pub use self::pagerduty::PagerDuty;
pub use self::receiver::Receiver;
pub use self::review::{Timing, review};
pub use self::slack::Slack;
pub use self::webhook::Webhook;
