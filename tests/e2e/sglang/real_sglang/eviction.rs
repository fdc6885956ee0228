//! A kept prefix in a pool of 1,024 tokens, against filler that would fill the pool by itself.

use super::{Server, usage};
use crate::harness::*;
use crate::sglang::{WARMING, keep, proxy_of, warmings};

const HEAD: usize = 250;
/// The template's opening, which every prompt shares.
const NEXT_TO_NOTHING: usize = 10;

pub async fn filler_evicts_a_prefix_from_the_bare_server(server: &Server) {
    let mut head = Chat::new(20, HEAD);
    server.chat(&head.fork(0).ask(5)).await;
    fill(server, 100, async || {}).await;
    assert!(cached(server, &mut head, "bare").await < NEXT_TO_NOTHING);
}

pub async fn a_kept_prefix_survives_filler_that_leaves_no_pause(server: &Server) {
    let (proxy, mut head) = (proxy_of(&server.url, &WARMING).await, Chat::new(21, HEAD));
    keep(&proxy, &head).await;
    let before = read_by_warming(&proxy).await;
    fill(&proxy, 200, async || {}).await;
    assert!(cached(server, &mut head, "filler through keepwarm").await >= HEAD);
    assert!(read_by_warming(&proxy).await - before < HEAD / 2, "it was evicted and read again");
}

pub async fn a_kept_prefix_survives_filler_that_goes_round_the_proxy(server: &Server) {
    let proxy = proxy_of(&server.url, &[&WARMING[..], &["--set", "warming.interval=1s"]].concat()).await;
    let mut head = Chat::new(22, HEAD);
    keep(&proxy, &head).await;
    let before = read_by_warming(&proxy).await;
    fill(server, 300, async || {
        let so_far = warmings(&proxy, "timer").await;
        eventually("an interval has passed", async || warmings(&proxy, "timer").await > so_far).await;
    })
    .await;
    assert!(cached(server, &mut head, "direct filler").await >= HEAD);
    assert!(read_by_warming(&proxy).await - before < HEAD / 2, "it was evicted and read again");
}

/// The filler goes round the proxy and the timer is minutes away, so only the session protects the prefix.
pub async fn a_kept_prefix_is_pinned_until_it_is_released(server: &Server) {
    let (mut proxy, mut head) = (proxy_of(&server.url, &WARMING).await, Chat::new(23, HEAD));
    let id = keep(&proxy, &head).await["id"].take();
    fill(server, 400, async || {}).await;
    assert!(cached(server, &mut head, "pinned").await >= HEAD);

    // The pin outlives the process that set it.
    proxy.restart().await;
    eventually("the prefix is taken up again", async || warmings(&proxy, "loss").await > 0.0).await;
    proxy.cli(&["warm", "--release", id.as_str().unwrap()]).await;
    fill(server, 500, async || {}).await;
    assert!(cached(server, &mut head, "released").await < NEXT_TO_NOTHING);
}

async fn fill(client: &Client, first_seed: u64, mut after_each: impl AsyncFnMut()) {
    for seed in first_seed..first_seed + 5 {
        client.chat(&with(Chat::new(seed, 220).ask(5), "max_tokens", 1)).await;
        after_each().await;
    }
}

/// Of a new conversation under this head.
async fn cached(server: &Server, head: &mut Chat, case: &str) -> usize {
    let (prompt, cached) = usage(&server.chat(&head.fork(0).ask(5)).await);
    println!("{case}: {cached} of {prompt} tokens cached");
    cached
}

/// Both counts come from one page, as a warming may end between two.
async fn read_by_warming(proxy: &Proxy) -> usize {
    let page = proxy.get("/metrics").await.ok().text;
    let counted = |name: &str| -> usize {
        let samples = page.lines().filter(|line| line.starts_with(name) && line.contains("purpose=\"warm\""));
        samples.map(|line| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap()).sum()
    };
    counted("keepwarm_prompt_tokens_total") - counted("keepwarm_cached_tokens_total")
}
