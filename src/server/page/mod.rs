//! The page at `/`. Its files are served as they are written, and hold no data: that comes from the admin API.

use std::sync::Arc;

use axum::Router;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::routing::{MethodRouter, get};

use super::App;

/// With no trusted types, the browser refuses every way of turning a string into markup or code.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!($name))),*] };
}

const FILES: &[(&str, &str)] = files![
    "activity.js",
    "answer.js",
    "api.js",
    "base.css",
    "branch.js",
    "chart.js",
    "compact.js",
    "connect.js",
    "contact.js",
    "controls.css",
    "conversation.js",
    "dialog.js",
    "difference.js",
    "dom.js",
    "engines.js",
    "failures.js",
    "figures.js",
    "files.js",
    "focus.js",
    "format.js",
    "icon.svg",
    "kept.js",
    "keys.js",
    "list.js",
    "lock.js",
    "main.js",
    "misses.js",
    "notice.js",
    "overview.css",
    "overview.js",
    "parts.js",
    "period.js",
    "place.js",
    "rows.js",
    "search.js",
    "selection.js",
    "toolbar.js",
    "tree.css",
    "turn.js",
    "verdict.js",
];

pub fn routes() -> Router<Arc<App>> {
    let front = Router::new().route("/", serve("index.html", include_str!("index.html")));
    FILES.iter().fold(front, |router, (name, text)| router.route(&format!("/page/{name}"), serve(name, text)))
}

fn serve(name: &str, text: &'static str) -> MethodRouter<Arc<App>> {
    let kind = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    // Never from a cache, or an upgraded server would be driven by the old page.
    let headers = [
        (CONTENT_TYPE, kind),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-cache"),
    ];
    get(async move || (headers, text))
}
