//! Starts the long-running parts, and stops them on a signal.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::config::Config;
use crate::jobs::socket;
use crate::metrics;
use crate::report::{Courier, Reporter, Spool, Uplink};
use crate::sampler::Sampler;
use crate::systemd;

const DEFAULT_METRICS: &str = "0.0.0.0:9872";

pub fn run(config: &Config) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(serve(config));
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}

async fn serve(config: &Config) -> anyhow::Result<()> {
    let (host, node) = (config.host()?, config.node()?);
    let collector = Some(&config.collector).filter(|addresses| !addresses.is_empty());
    let collector =
        collector.map(|at| Uplink::new(at, &config.join_file, &config.state)).transpose()?;
    let _lock = lock_state(&config.state)?;
    let listener = listen(config).await?;
    let stop = stop_signal()?;

    let sampler = Sampler::start(host, config.interval);
    if let Some(listener) = listener {
        tracing::info!("serving http://{}/metrics", listener.local_addr()?);
        tokio::spawn(metrics::serve(listener, Arc::clone(&sampler)));
    }
    if collector.is_some() {
        tokio::spawn(crate::probes::serve(config.probe_ports.clone(), Arc::clone(&sampler)));
        match socket::listen(&config.state) {
            Ok(hooks) => drop(tokio::spawn(socket::serve(hooks, Arc::clone(&sampler)))),
            Err(error) => tracing::warn!("{error:#}"),
        }
    }
    tokio::spawn(systemd::attend(Arc::clone(&sampler)));
    match collector {
        Some(uplink) => {
            let spool = Spool::open(&config.state.join("spool"), u64::from(config.spool_kib) << 10);
            Courier::new(spool).report(uplink, Reporter::new(&node, sampler), stop).await
        }
        None => {
            stop.await;
            Ok(())
        }
    }
}

/// Two agents on one node would count everything twice.
fn lock_state(state: &Path) -> anyhow::Result<File> {
    let lock = std::fs::create_dir_all(state).and_then(|()| File::create(state.join("lock")));
    let state = state.display();
    let lock = lock.with_context(|| {
        format!("cannot write to {state}; give this user that folder, or name another with --state")
    })?;
    lock.try_lock().map_err(|error| {
        anyhow!("another agent seems to use {state} ({error}); stop it, or give another --state")
    })?;
    Ok(lock)
}

async fn listen(config: &Config) -> anyhow::Result<Option<TcpListener>> {
    let address = config.metrics.as_deref().unwrap_or(DEFAULT_METRICS);
    if address == "off" {
        return Ok(None);
    }
    let listener = TcpListener::bind(address).await.map_err(|error| {
        anyhow!("cannot serve metrics on {address}: {error}; give --metrics a free ADDR:PORT")
    });
    match listener {
        // Reports matter more than a port that nobody asked for.
        Err(error) if config.metrics.is_none() && !config.collector.is_empty() => {
            tracing::warn!("{error}");
            Ok(None)
        }
        listener => listener.map(Some),
    }
}

fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
