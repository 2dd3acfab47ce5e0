//! The description of the API, generated from its code.

use axum::Json;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};

pub const PATH: &str = "/v1/openapi.json";

#[derive(OpenApi)]
#[openapi(paths(
    super::status::read,
    super::nodes::read,
    super::job::read,
    super::monitoring::metrics,
    super::monitoring::health,
    super::jobs::add,
    super::node_events::add_events,
    super::actions::act,
    super::actions::log,
    super::actions::exclude,
    super::actions::test_alert,
    super::checkup::read,
    super::discovery::read,
    super::passes::make_ticket
))]
struct Description;

pub async fn read() -> Json<utoipa::openapi::OpenApi> {
    let mut description = Description::openapi();
    for name in ["read_token", "admin_token"] {
        let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
        description.components.get_or_insert_default().add_security_scheme(name, bearer);
    }
    Json(description)
}
