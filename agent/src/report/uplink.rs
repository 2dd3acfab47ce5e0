//! Gets a report to any of the collectors, with whichever credentials it takes.

use std::path::Path;
use std::time::Instant;

use nodesleuth_proto::Time;
use nodesleuth_proto::report::Report;

use super::connection::{Address, Answer, Connection, SendError};
use super::credentials::Credentials;

pub struct Uplink {
    /// The one in use comes first, and stays so until it fails.
    addresses: Vec<Address>,
    credentials: Credentials,
    connection: Option<Connection>,
}

impl Uplink {
    pub fn new(addresses: &[Address], join_file: &Path, state: &Path) -> anyhow::Result<Self> {
        let mut addresses = addresses.to_vec();
        // All nodes have the same list, and should not all choose its first.
        fastrand::shuffle(&mut addresses);
        let credentials = Credentials::load(join_file, state)?;
        let connection =
            Some(Connection::new(&addresses[0], credentials.current(), addresses.len() > 1)?);
        Ok(Self { addresses, credentials, connection })
    }

    pub fn address(&self) -> &Address {
        &self.addresses[0]
    }

    /// Tries each collector once. The join file is called wrong only if all of them say so.
    pub async fn send(&mut self, report: &mut Report) -> Result<Answer, SendError> {
        let mut result = self.send_to_first(report).await;
        for _ in 1..self.addresses.len() {
            if matches!(result, Ok(_) | Err(SendError::Refused(_))) {
                break;
            }
            self.addresses.rotate_left(1);
            self.connection = None;
            result = match (result, self.send_to_first(report).await) {
                (earlier @ Err(SendError::Unavailable(..)), Err(SendError::WrongJoinFile(_))) => {
                    earlier
                }
                (_, latest) => latest,
            };
        }
        result
    }

    async fn send_to_first(&mut self, report: &mut Report) -> Result<Answer, SendError> {
        let mut tries = self.credentials.count();
        loop {
            let mut result = self.post(report).await;
            if let Some(join) = result.as_mut().ok().and_then(|answer| answer.receipt.join.take())
                && join != *self.credentials.current()
            {
                self.connection = None;
                match self.credentials.renew(join) {
                    Ok(()) => tracing::info!("the collector has renewed the join file"),
                    Err(error) => tracing::warn!("{error:#}"),
                }
            }
            if !matches!(result, Err(SendError::WrongJoinFile(_))) {
                return result;
            }
            self.credentials.try_others();
            self.connection = None;
            tries -= 1;
            if tries == 0 {
                return result;
            }
        }
    }

    async fn post(&mut self, report: &mut Report) -> Result<Answer, SendError> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => Connection::new(
                self.address(),
                self.credentials.current(),
                self.addresses.len() > 1,
            )
            .map_err(|error| SendError::Unavailable(format!("{error:#}"), None))?,
        };
        let began = Instant::now();
        let result = self.connection.insert(connection).send(report).await;
        // The collector corrects the report's times by this, so it must keep up with slow tries.
        report.sent += began.elapsed().as_secs_f64().round() as Time;
        result
    }
}
