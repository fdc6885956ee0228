//! A web page that the user happens to visit can neither read nor drive keepwarm.

use reqwest::{Method, RequestBuilder};

use crate::harness::*;

const ALLOW_ORIGIN: &str = "access-control-allow-origin";

/// One request of each kind: managed, passed through, admin, and keepwarm's own pages.
fn every_kind(proxy: &Proxy) -> impl Iterator<Item = RequestBuilder> {
    let posts = [CHAT, "/v1/completions", "/tokenize"].map(|route| proxy.posting(route, hello(false).to_string()));
    let gets = ["/v1/models", "/keepwarm/v1/conversations", "/metrics", "/health", "/"];
    posts.into_iter().chain(gets.map(|route| proxy.request(Method::GET, route)))
}

fn assert_nothing_was_posted(engine: &Mock) {
    assert!(engine.seen().iter().all(|seen| seen.method == Method::GET), "{:?}", engine.seen());
}

#[tokio::test]
async fn an_unknown_host_name_is_refused_everywhere() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    for host in ["page.example:8090", "localhost.page.example", "127.0.0.1.page.example"] {
        for request in every_kind(&proxy) {
            assert_mentions(Answer::to(request.header("host", host)).await.error(403), &[host, "allowed_hosts"]);
        }
    }
    assert_nothing_was_posted(&engine);
}

#[tokio::test]
async fn local_and_listed_host_names_are_served() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &["--set", "server.allowed_hosts=['box.example']"]).await;
    for host in ["localhost:9", "[::1]:9", "Box.Example:9"] {
        for request in every_kind(&proxy) {
            Answer::to(request.header("host", host)).await.ok();
        }
    }
}

#[tokio::test]
async fn a_foreign_page_is_refused_everywhere() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    for (name, value) in [
        ("origin", "https://page.example"),
        ("origin", "http://127.0.0.1:9"),
        ("origin", "null"),
        ("sec-fetch-site", "cross-site"),
    ] {
        for request in every_kind(&proxy).chain([proxy.request(Method::OPTIONS, CHAT)]) {
            let answer = Answer::to(request.header(name, value)).await;
            assert_mentions(answer.error(403), &["allowed_origins"]);
            assert!(!answer.headers.contains_key(ALLOW_ORIGIN));
        }
    }
    assert_nothing_was_posted(&engine);
}

#[tokio::test]
async fn keepwarms_own_page_is_served() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    for request in every_kind(&proxy) {
        Answer::to(request.header("origin", &proxy.url)).await.ok();
    }
}

#[tokio::test]
async fn the_engines_leave_to_any_page_is_not_passed_on() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    assert_eq!(Client::new(engine.url.clone()).get("/v1/models").await.header(ALLOW_ORIGIN), "*");
    for request in every_kind(&proxy) {
        assert!(!Answer::to(request).await.ok().headers.contains_key(ALLOW_ORIGIN));
    }
}

#[tokio::test]
async fn a_listed_origin_and_no_other_may_call_from_a_browser() {
    let (engine, origin) = (Mock::start(), "http://app.example:3000");
    let proxy = Proxy::start(&engine.url, &["--set", &format!("server.allowed_origins=['{origin}']")]).await;
    let preflight = proxy.request(Method::OPTIONS, CHAT).header("access-control-request-headers", "authorization");
    let preflight = Answer::to(preflight.header("origin", origin)).await.ok();
    assert_eq!(preflight.header(ALLOW_ORIGIN), origin);
    assert_eq!(preflight.header("access-control-allow-headers"), "authorization");
    for request in every_kind(&proxy) {
        let answer = Answer::to(request.header("origin", origin)).await.ok();
        assert_eq!(answer.headers.get_all(ALLOW_ORIGIN).iter().collect::<Vec<_>>(), [origin]);
    }
    Answer::to(proxy.request(Method::GET, "/health").header("origin", "http://app.example:3001")).await.error(403);
}
