//! Backends on other machines: proxies and private certificate authorities.

use crate::harness::*;

const IMPATIENT: &[&str] = &["--set", "server.engine_wait=100ms"];

async fn start(backend: &str, variables: &[(&'static str, &str)], authority: Option<&str>) -> Proxy {
    let mut home = Home::new();
    home.variables.extend(variables.iter().map(|(name, value)| (*name, value.to_string())));
    if let Some(pem) = authority {
        home.configure(&format!("[[backends]]\nurl = {backend:?}\nca_file = {:?}", home.write("ca.pem", pem)));
    }
    Proxy::start_in(home, &[&["--backend", backend], IMPATIENT].concat()).await
}

#[tokio::test]
async fn a_remote_backend_is_reached_through_the_http_proxy() {
    let mock = Mock::start();
    for name in ["HTTP_PROXY", "http_proxy"] {
        let tap = Tap::before(&mock.url);
        let proxy = start(&format!("http://{REMOTE_HOST}:8080"), &[(name, &tap.url)], None).await;
        proxy.chat(&hello(false)).await;
        assert!(tap.passed().iter().any(|request| request.route == format!("http://{REMOTE_HOST}:8080{CHAT}")));
    }
}

#[tokio::test]
async fn a_host_under_no_proxy_is_not() {
    let mock = Mock::start();
    let tap = Tap::before(&mock.url);
    let variables = [("HTTP_PROXY", &*tap.url), ("NO_PROXY", "other.invalid,engine.invalid")];
    let proxy = start(&format!("http://{REMOTE_HOST}:8080"), &variables, None).await;
    assert_mentions(proxy.post(CHAT, &hello(false)).await.error(503), &["is not reachable"]);
    assert!(tap.passed().is_empty());
}

#[tokio::test]
async fn loopback_never_goes_through_a_proxy() {
    let mock = Mock::start();
    let tap = Tap::before(&mock.url);
    for backend in [mock.url.clone(), mock.url.replace("127.0.0.1", "localhost")] {
        let proxy = start(&backend, &[("HTTP_PROXY", &tap.url), ("ALL_PROXY", &tap.url)], None).await;
        proxy.chat(&hello(false)).await;
        proxy.cli(&["ls"]).await;
    }
    assert!(tap.passed().is_empty());
}

#[tokio::test]
async fn a_remote_https_backend_is_reached_through_the_https_proxy() {
    let mock = Mock::start();
    let tls = TlsFront::before(mock.name());
    let variables = [("HTTPS_PROXY", &*format!("http://{}", tls.address))];
    start(&format!("https://{REMOTE_HOST}"), &variables, Some(&tls.authority)).await.chat(&hello(false)).await;
    assert_eq!(mock.chats()[0].headers["host"], REMOTE_HOST);
}

#[tokio::test]
async fn a_private_certificate_is_trusted_only_with_its_ca_file() {
    let mock = Mock::start();
    let (tls, other) = (TlsFront::before(mock.name()), TlsFront::before(mock.name()));
    let url = format!("https://{}", tls.address);
    for authority in [None, Some(&*other.authority)] {
        let answer = start(&url, &[], authority).await.post(CHAT, &hello(false)).await;
        assert_mentions(answer.error(503), &["certificate"]);
    }
    assert!(mock.seen().is_empty());
    start(&url, &[], Some(&tls.authority)).await.chat(&hello(false)).await;
}

#[tokio::test]
async fn a_bad_ca_file_stops_the_start() {
    let (home, port) = (Home::new(), Port::reserve());
    let url = format!("https://{}", port.address());
    let absent = home.path("absent.pem").display().to_string();
    for (file, reason) in [(absent, "cannot read ca_file"), (home.write("words.pem", "Words"), "no PEM certificate")] {
        home.configure(&format!("[[backends]]\nurl = {url:?}\nca_file = {file:?}"));
        assert_mentions(&home.refusal_to_serve(&["--backend", &url]).await, &[reason, &file]);
    }
}
