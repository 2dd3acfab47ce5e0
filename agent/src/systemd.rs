//! Readiness and watchdog notices. Outside systemd they go nowhere.

use std::sync::Arc;

use sd_notify::{NotifyState, notify, watchdog_enabled};

use crate::sampler::Sampler;

/// Ready means sampling, not connected: a node must boot while the collector is away.
pub async fn attend(sampler: Arc<Sampler>) -> std::io::Result<()> {
    notify(&[NotifyState::Ready])?;
    let Some(limit) = watchdog_enabled() else { return Ok(()) };
    loop {
        let before = sampler.sweeps();
        tokio::time::sleep(limit / 4).await;
        if sampler.sweeps() > before {
            let _ = notify(&[NotifyState::Watchdog]);
        }
    }
}
