//! The options of `serve` for alerts and draining.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::alerts::{Alertmanager, PagerDuty, Receiver, Slack, Timing, Webhook};
use super::policy::Limits;
use super::secrets::{self, read_secret, read_secret_url, resolve_receiver_url};
use crate::text::Seconds;

// URLs are parsed after clap, whose errors quote the value.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Alerts and draining")]
pub struct Settings {
    /// Where people reach the pages, for links [default: https://HOST:PORT]
    #[arg(long)]
    url: Option<String>,
    /// An Alertmanager to alert, such as http://host:9093, or a /FILE with a secret URL. It may be repeated
    #[arg(long, value_name = "URL")]
    alertmanager: Vec<String>,
    /// A file with the integration key of a PagerDuty service
    #[arg(long, value_name = "FILE")]
    pagerduty_key_file: Option<PathBuf>,
    /// PagerDuty's Events API, or a /FILE with a secret URL
    #[arg(long, value_name = "URL")]
    #[arg(default_value = "https://events.pagerduty.com/v2/enqueue")]
    pagerduty_url: String,
    /// A file with the URL of a Slack incoming webhook
    #[arg(long, value_name = "FILE")]
    slack_url_file: Option<PathBuf>,
    /// Where to post alerts as JSON, or a /FILE with a secret URL. It may be repeated
    #[arg(long, value_name = "URL")]
    webhook: Vec<String>,
    /// How long a fault must be bad before it alerts
    #[arg(long, value_name = "TIME", default_value = "30s")]
    alert_after: Seconds,
    /// How long a fault must be gone before its alert resolves
    #[arg(long, value_name = "TIME", default_value = "2m")]
    resolve_after: Seconds,
    /// Whether to drain bad nodes without being asked
    #[arg(long, value_name = "MODE", value_enum, default_value_t = Draining::Off, ignore_case = true)]
    pub auto_drain: Draining,
    /// With more bad nodes than this, drain none, and alert
    #[arg(long, value_name = "NODES", default_value_t = 5)]
    drain_cap: usize,
    /// The same cap, as a percentage of the nodes. It always allows one
    #[arg(long, value_name = "PERCENT", default_value = "5", value_parser = percentage)]
    drain_cap_percent: f64,
    /// How long a node must be bad before it is drained
    #[arg(long, value_name = "TIME", default_value = "2m")]
    drain_after: Seconds,
    /// Drain no node whose fault last showed itself longer ago than this
    #[arg(long, value_name = "TIME", default_value = "1h")]
    drain_max_age: Seconds,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Draining {
    Off,
    /// Only log what would be done
    DryRun,
    On,
}

impl Settings {
    pub(super) fn parse_base_url(&self) -> Result<Option<String>> {
        self.url.as_deref().map(secrets::parse_base_url).transpose()
    }

    pub(super) fn timing(&self) -> Timing {
        Timing { raise_after: self.alert_after.0, resolve_after: self.resolve_after.0 }
    }

    pub(super) fn limits(&self) -> Limits {
        Limits {
            count: self.drain_cap,
            percent: self.drain_cap_percent,
            bad_for: self.drain_after.0,
            max_age: self.drain_max_age.0,
        }
    }

    pub(super) fn receivers(&self) -> Result<Vec<Receiver>> {
        let mut receivers = Vec::new();
        for url in &self.alertmanager {
            receivers
                .push(Receiver::new(Alertmanager, &resolve_receiver_url("--alertmanager", url)?)?);
        }
        let pagerduty_url = resolve_receiver_url("--pagerduty-url", &self.pagerduty_url)?;
        if let Some(file) = &self.pagerduty_key_file {
            let key = read_secret("--pagerduty-key-file", file)?;
            receivers.push(Receiver::new(PagerDuty { key }, &pagerduty_url)?);
        }
        if let Some(file) = &self.slack_url_file {
            receivers.push(Receiver::new(Slack, &read_secret_url("--slack-url-file", file)?)?);
        }
        for url in &self.webhook {
            receivers.push(Receiver::new(Webhook, &resolve_receiver_url("--webhook", url)?)?);
        }
        receivers.sort_by(|one, other| one.id.cmp(&other.id));
        receivers.dedup_by(|one, other| one.id == other.id);
        Ok(receivers)
    }
}

fn percentage(text: &str) -> Result<f64> {
    let number = text.trim_end_matches('%').trim().parse().ok();
    number
        .filter(|&share| share > 0.0 && share <= 100.0)
        .context("give a number above 0, up to 100")
}
