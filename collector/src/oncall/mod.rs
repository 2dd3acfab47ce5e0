//! From verdicts to people and schedulers: alerts, actions and draining.
//!
//! `verdicts`, `alerts::review` and `policy` decide, without I/O or a clock. `rounds` calls them,
//! and stores what they decide before anyone is told.

mod acks;
mod actions;
mod alerts;
mod cluster_size;
mod drains;
mod fault_recorder;
mod faults;
mod handling;
mod policy;
mod rounds;
mod schedulers;
mod secrets;
mod settings;
mod verdicts;

use std::sync::Arc;

use anyhow::Result;
use tokio::sync::Mutex;

pub use self::actions::{Order, Refused};
pub use self::alerts::Tested;
use self::alerts::{Receiver, Timing};
use self::cluster_size::ClusterSize;
use self::fault_recorder::FaultRecorder;
pub use self::faults::is_outcome_only;
pub use self::handling::{Handling, commands};
use self::policy::Limits;
use self::schedulers::Control;
pub use self::settings::{Draining, Settings};
use crate::follow::Scheduler;
use crate::service::Collector;

pub struct OnCall {
    pub collector: Arc<Collector>,
    /// Where people reach the pages, without a final slash.
    pub url: String,
    receivers: Vec<Receiver>,
    timing: Timing,
    draining: Draining,
    limits: Limits,
    cluster_size: ClusterSize,
    control: Option<&'static dyn Control>,
    /// Held from reading a node's state to changing it.
    acting: Mutex<()>,
    fault_recorder: Mutex<FaultRecorder>,
}

impl OnCall {
    /// For a command that answers from the store: it alerts no one, and knows no scheduler.
    pub fn off_duty(collector: Arc<Collector>) -> Arc<Self> {
        Arc::new(Self {
            collector,
            url: String::new(),
            receivers: Vec::new(),
            timing: Timing::default(),
            draining: Draining::Off,
            limits: Limits::default(),
            cluster_size: ClusterSize::default(),
            control: None,
            acting: Mutex::default(),
            fault_recorder: Mutex::default(),
        })
    }

    pub fn has_scheduler(&self) -> bool {
        self.control.is_some()
    }

    /// Checks the settings before a collector is started, and returns what puts one on call.
    pub fn prepare(
        settings: &Settings,
        scheduler: Scheduler,
    ) -> Result<impl FnOnce(Arc<Collector>, String) -> Arc<Self>> {
        let control = schedulers::get_control(scheduler);
        anyhow::ensure!(
            control.is_some() || settings.auto_drain == Draining::Off,
            "--auto-drain needs a scheduler, and none is followed; name one with --scheduler"
        );
        let receivers = settings.receivers()?;
        let base_url = settings.parse_base_url()?;
        Ok(move |collector, own_url| {
            Arc::new(Self {
                collector,
                url: base_url.unwrap_or(own_url),
                receivers,
                timing: settings.timing(),
                draining: settings.auto_drain,
                limits: settings.limits(),
                cluster_size: ClusterSize::default(),
                control,
                acting: Mutex::default(),
                fault_recorder: Mutex::default(),
            })
        })
    }
}
