//! API keys. Each request goes to the routes of the tenant whose key it has.

use std::sync::Arc;

use axum::Router;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method};
use axum::middleware::Next;
use axum::response::Response;
use tower_service::Service;

use super::{App, Refusal};
use crate::conversation::Tenant;

/// Lets only the machine's owner through.
pub struct Owner;

fn admits(app: &App, headers: &HeaderMap) -> bool {
    let text = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
    let bearer = text(AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
    let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, given)| given);
    app.tenant.account.admits(bearer.into_iter().chain(text("x-api-key")))
}

/// Gives each request to its key's app. One with no known key goes to the first, whose [`check`] refuses it.
pub fn router(tenants: &[Arc<Tenant>]) -> Router {
    let apps: Vec<_> = tenants.iter().cloned().map(App::new).collect();
    if let [only] = &apps[..] {
        return only.clone().router();
    }
    let routers: Arc<[_]> = apps.iter().map(|app| (app.clone(), app.clone().router())).collect();
    Router::new().fallback(async move |request: Request| {
        let (_, router) = routers.iter().find(|(app, _)| admits(app, request.headers())).unwrap_or(&routers[0]);
        router.clone().call(request).await
    })
}

pub async fn check(State(app): State<Arc<App>>, request: Request, next: Next) -> Result<Response, Refusal> {
    // The page's own files hold no data, and it has to load before it can ask for a key.
    let path = request.uri().path();
    let is_public = matches!(*request.method(), Method::GET | Method::HEAD)
        && (matches!(path, "/" | "/health") || path.starts_with("/page/"));
    if is_public || admits(&app, request.headers()) { Ok(next.run(request).await) } else { Err(Refusal::NoKey) }
}

impl FromRequestParts<Arc<App>> for Owner {
    type Rejection = Refusal;

    async fn from_request_parts(_: &mut Parts, app: &Arc<App>) -> Result<Self, Refusal> {
        app.tenant.account.is_owner.then_some(Self).ok_or(Refusal::NotOwner)
    }
}
