//! The server loses its whole cache.

use super::{Server, usage};
use crate::harness::*;
use crate::sglang::{WARMING, keep, proxy_of, warmings};

const HEAD: usize = 150;

/// A flush leaves no trace but a turn that finds nothing cached.
pub async fn a_flush_is_noticed_by_the_next_turn_and_mended(server: &Server) {
    let proxy = proxy_of(&server.url, &WARMING).await;
    let (mut kept, mut chat) = (Chat::new(30, HEAD), Chat::new(31, HEAD));
    keep(&proxy, &kept).await;
    converse(&proxy, &mut chat).await;
    server.flush().await;
    let before = warmings(&proxy, "loss").await;

    proxy.chat(&chat.ask(5)).await;
    assert_eq!(proxy.metric("keepwarm_cache_misses_total", &[("reason", "evicted")]).await, 1.0);
    eventually("the kept prefix is warmed again", async || warmings(&proxy, "loss").await > before).await;
    assert!(usage(&server.chat(&kept.ask(5)).await).1 >= HEAD);
}

pub async fn a_restart_is_noticed_and_mended(server: &mut Server, flags: &[&str]) {
    let proxy = proxy_of(&server.url, &WARMING).await;
    let (mut kept, mut chat) = (Chat::new(32, HEAD), Chat::new(33, HEAD));
    let id = keep(&proxy, &kept).await["id"].take();
    let earlier = converse(&proxy, &mut chat).await;
    let before = warmings(&proxy, "loss").await;

    server.restart(flags).await;
    eventually("both lines are warmed again", async || warmings(&proxy, "loss").await >= before + 2.0).await;
    assert_eq!(proxy.metric("keepwarm_engine_restarts_total", &[]).await, 1.0);
    let (prompt, cached) = usage(&server.chat(&chat.ask(5)).await);
    println!("after a restart: {cached} of {prompt} tokens cached");
    assert!(cached > earlier, "the last reply was not read");
    assert!(usage(&server.chat(&kept.ask(5)).await).1 >= HEAD);
    proxy.cli(&["warm", "--release", id.as_str().unwrap()]).await;
}

/// One turn, and the reading ahead that follows it. Gives the prompt's length.
async fn converse(proxy: &Proxy, chat: &mut Chat) -> usize {
    let answer = proxy.chat(&chat.ask(5)).await;
    chat.hear(&answer);
    eventually("the next turn is read ahead", async || warmings(proxy, "ahead").await > 0.0).await;
    usage(&answer).0
}
