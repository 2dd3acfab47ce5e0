//! Readiness and watchdog notices. Outside systemd they go nowhere.

use sd_notify::{NotifyState, notify, watchdog_enabled};

use super::EngineHandle;

/// The watchdog is fed while the engine answers. A restart would not mend a store that fails.
pub async fn attend(engine: EngineHandle) -> std::io::Result<()> {
    notify(&[NotifyState::Ready])?;
    let Some(limit) = watchdog_enabled() else { return Ok(()) };
    while engine.await_worker().await.is_ok() {
        let _ = notify(&[NotifyState::Watchdog]);
        tokio::time::sleep(limit / 4).await;
    }
    Ok(())
}
