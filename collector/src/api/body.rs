//! Reads request bodies within limits of size and time.

use std::io::Read;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::StatusCode;
use flate2::read::GzDecoder;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::ApiError;
use crate::input::GZIP_MAGIC;

const TIME_TO_SEND: Duration = Duration::from_secs(30);
const TIME_TO_DISCARD: Duration = Duration::from_secs(1);

/// `what` names the body in messages. It may be in gzip, and then keeps to the limit unpacked too.
pub async fn json<T: DeserializeOwned>(
    body: Body,
    what: &str,
    most_bytes: usize,
) -> Result<T, ApiError> {
    let mut bytes = bytes(body, what, most_bytes).await?;
    if bytes.starts_with(&GZIP_MAGIC) {
        bytes = unzip(&bytes, what, most_bytes)?.into();
    }
    serde_json::from_slice(&bytes).map_err(|error| {
        let cure = "send JSON in the format of this version of nodesleuth";
        ApiError::bad_request(format!("the {what} is malformed: {error}; {cure}"))
    })
}

fn unzip(packed: &[u8], what: &str, most_bytes: usize) -> Result<Vec<u8>, ApiError> {
    let mut plain = Vec::new();
    match GzDecoder::new(packed).take(most_bytes as u64 + 1).read_to_end(&mut plain) {
        Ok(length) if length <= most_bytes => Ok(plain),
        Ok(_) => Err(too_large(what, most_bytes)),
        Err(error) => Err(ApiError::bad_request(format!("the {what} is malformed: {error}"))),
    }
}

fn too_large(what: &str, most_bytes: usize) -> ApiError {
    let message = format!("the {what} is over {most_bytes} bytes; send it in parts");
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message)
}

pub async fn bytes(mut body: Body, what: &str, most_bytes: usize) -> Result<Bytes, ApiError> {
    let Ok(read) = timeout(TIME_TO_SEND, Limited::new(&mut body, most_bytes).collect()).await
    else {
        let message = format!("the {what} took over {TIME_TO_SEND:?} to arrive; send it again");
        return Err(ApiError::new(StatusCode::REQUEST_TIMEOUT, message));
    };
    match read {
        Ok(bytes) => Ok(bytes.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => {
            discard(body).await;
            Err(too_large(what, most_bytes))
        }
        Err(error) => {
            let message = format!("the {what} broke off: {error}; send it again");
            Err(ApiError::new(StatusCode::REQUEST_TIMEOUT, message))
        }
    }
}

/// A sender that is cut off in mid-body sees a reset connection, and never our reason.
pub async fn discard(mut body: Body) {
    let drain = async { while let Some(Ok(_)) = body.frame().await {} };
    let _ = timeout(TIME_TO_DISCARD, drain).await;
}
