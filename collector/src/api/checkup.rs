//! What `doctor` prints.

use std::sync::Arc;

use axum::{Extension, Json};

use super::ApiError;
use crate::doctor::Checkup;
use crate::oncall::OnCall;

pub const PATH: &str = "/v1/checkup";

/// The installation's problems, each with its cure
#[utoipa::path(
    get,
    path = PATH,
    operation_id = "check_installation",
    security(("read_token" = [])),
    responses((status = 200, description = "Every check", body = Checkup))
)]
pub async fn read(Extension(on_call): Extension<Arc<OnCall>>) -> Result<Json<Checkup>, ApiError> {
    Ok(Json(Checkup::of(&on_call).await?))
}
