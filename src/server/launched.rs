//! `/launch/NAME/…` is the whole API once more. Not every agent can be told to send a header, but each takes a URL.

use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderValue, Uri};
use tower_service::Service;

use crate::conversation::launches::HEADER;

pub fn under_names(routes: Router) -> Router {
    Router::new().fallback(async move |mut request: Request| {
        if let Some((name, uri)) = parts_of(request.uri()) {
            request.headers_mut().insert(HEADER, name);
            *request.uri_mut() = uri;
        }
        routes.clone().call(request).await
    })
}

fn parts_of(uri: &Uri) -> Option<(HeaderValue, Uri)> {
    let named = uri.path_and_query()?.as_str().strip_prefix("/launch/")?;
    let (name, route) = named.split_at(named.find('/')?);
    Some((name.parse().ok()?, route.parse().ok()?))
}
