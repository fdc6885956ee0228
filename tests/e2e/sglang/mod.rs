//! SGLang as the engine. `real_sglang` needs the real server, and is run by `scripts/test --sglang`.

mod fake;
mod gateway;
mod priming;
mod ranks;
mod real_sglang;
mod reports;

use serde_json::Value;

use crate::harness::*;

const WARMING: [&str; 2] = ["--set", "warming.enabled=true"];

/// A proxy that has found out what its backend is.
async fn proxy_of(backend: &str, args: &[&str]) -> Proxy {
    let proxy = Proxy::start(backend, args).await;
    eventually("the backend is known", async || status(&proxy).await["kind"].is_string()).await;
    proxy
}

async fn status(proxy: &Proxy) -> Value {
    proxy.get("/keepwarm/v1/backends").await.ok().json[0].take()
}

/// Keeps a chat's system prompt warm, and gives the command's report.
async fn keep(proxy: &Proxy, chat: &Chat) -> Value {
    proxy.cli_json(&["warm", "--keep", &proxy.home.write("head.json", chat.body().to_string())]).await
}

/// How often warming for this cause has ended with the line in place.
async fn warmings(proxy: &Proxy, cause: &str) -> f64 {
    proxy.metric("keepwarm_warmings_total", &[("cause", cause), ("outcome", "warm")]).await
}
