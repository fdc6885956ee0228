//! Keeps web pages out. A page can send requests to loopback, and by rebinding its own name it could read the answers.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{self, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::{App, Refusal};

pub async fn check(State(app): State<Arc<App>>, request: Request, next: Next) -> Result<Response, Refusal> {
    let headers = request.headers();
    let host = text(headers, HOST.as_str());
    if let Some(host) = host.filter(|host| !is_own_name(host, &app.settings.allowed_hosts)) {
        return Err(Refusal::Host(host.into()));
    }
    let Some(origin) = text(headers, ORIGIN.as_str()) else {
        // Images, scripts and frames are fetched with no Origin. Only following a link to the front page is harmless.
        let is_foreign = text(headers, "sec-fetch-site").is_some_and(|site| !matches!(site, "none" | "same-origin"));
        let is_visit = request.uri().path() == "/" && text(headers, "sec-fetch-dest") == Some("document");
        return if is_foreign && !is_visit {
            Err(Refusal::Origin("another site".into()))
        } else {
            Ok(next.run(request).await)
        };
    };
    if origin.split_once("://").is_some_and(|(_, from)| host.is_some_and(|host| host.eq_ignore_ascii_case(from))) {
        return Ok(next.run(request).await);
    }
    if !app.settings.allowed_origins.iter().any(|allowed| allowed.trim_end_matches('/').eq_ignore_ascii_case(origin)) {
        return Err(Refusal::Origin(origin.into()));
    }

    let origin = headers[ORIGIN].clone();
    let wanted = headers.get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    let is_preflight = request.method() == Method::OPTIONS;
    let mut response = if is_preflight { StatusCode::NO_CONTENT.into_response() } else { next.run(request).await };
    response.headers_mut().extend(wanted.map(|wanted| (header::ACCESS_CONTROL_ALLOW_HEADERS, wanted)));
    response.headers_mut().extend([
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin),
        (header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("*")),
        (header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, DELETE")),
        (header::VARY, HeaderValue::from_static("origin")),
    ]);
    Ok(response)
}

/// An IP address cannot be rebound, so any is allowed. The port is ignored, as a tunnel may change it.
fn is_own_name(host: &str, allowed: &[String]) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let name = authority.host();
    let is_allowed = |allowed: &str| allowed.eq_ignore_ascii_case(name) || allowed.eq_ignore_ascii_case(host);
    name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || allowed.iter().map(String::as_str).chain(["localhost"]).any(is_allowed)
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or("(not text)"))
}
