//! The admin routes for `keepwarm launch`.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use futures_util::stream;
use serde::Deserialize;

use super::Answer;
use crate::conversation::launches::{LaunchList, Lease};
use crate::server::{App, Refusal};

#[derive(Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LaunchOrder {
    /// As in the agent's base URL, `/launch/NAME/v1`.
    name: String,
}

/// The agents that `keepwarm launch` is running.
#[utoipa::path(get, path = "/launches", responses((status = OK, body = LaunchList)))]
pub async fn launches(State(app): State<Arc<App>>) -> Answer<LaunchList> {
    Ok(Json(app.tenant.launches.list()))
}

/// Keeps an agent's head warm until the caller hangs up. A line comes when the head that it last had has been read.
#[utoipa::path(post, path = "/launches", request_body = LaunchOrder, responses((status = OK, body = String)))]
pub async fn hold(State(app): State<Arc<App>>, request: Request) -> Result<impl IntoResponse, Refusal> {
    let (_, LaunchOrder { name }) = app.read_json(request).await?;
    let (lease, closing) = (Lease::take(app.tenant.clone(), name), app.tenant.launches.closing.clone());
    let lines = stream::unfold((lease, closing, false), async |(lease, closing, is_warm)| {
        if is_warm {
            closing.cancelled().await;
            return None;
        }
        closing.run_until_cancelled(lease.warm_head()).await?;
        Some((Ok::<_, Infallible>("ready\n"), (lease, closing, true)))
    });
    Ok(([(CONTENT_TYPE, "text/plain")], Body::from_stream(lines)))
}
