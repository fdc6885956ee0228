//! Data-parallel ranks, each with a cache of its own.

use std::collections::BTreeSet;

use serde_json::json;

use super::fake::Fake;
use super::{WARMING, keep, proxy_of, warmings};
use crate::harness::*;

fn ranks(engine: &Fake, skipped: usize) -> BTreeSet<Option<usize>> {
    engine.seen(CHAT)[skipped..].iter().map(|seen| seen.rank).collect()
}

#[tokio::test]
async fn conversations_spread_over_the_ranks_and_each_stays_on_its_own() {
    let engine = Fake::start(json!({"dp_size": 2}));
    let (proxy, mut head) = (proxy_of(&engine.url, &[]).await, Chat::new(1, 400));
    for _ in 0..12 {
        let (mut chat, skipped) = (head.fork(0), engine.seen(CHAT).len());
        for stream in [false, true, false] {
            let answer = proxy.chat(&with(chat.ask(10), "stream", stream)).await;
            chat.hear(&answer);
        }
        proxy.post("/keepwarm/v1/nodes/latest/branch", &json!({"ask": ["One", "Two"]})).await.ok();
        proxy.cli(&["warm"]).await;
        assert_eq!(ranks(&engine, skipped).len(), 1);
    }
    assert_eq!(ranks(&engine, 0), [Some(0), Some(1)].into());
}

#[tokio::test]
async fn reading_ahead_goes_to_the_conversations_rank() {
    let engine = Fake::start(json!({"dp_size": 2}));
    let proxy = proxy_of(&engine.url, &WARMING).await;
    proxy.chat(&hello(false)).await;
    eventually("the next turn is read ahead", async || warmings(&proxy, "ahead").await > 0.0).await;
    let [turn, warming] = &engine.seen(CHAT)[..] else { panic!("{:?}", engine.seen(CHAT)) };
    assert!(turn.rank.is_some() && warming.rank == turn.rank);
}

#[tokio::test]
async fn a_kept_head_is_warmed_on_every_rank() {
    let engine = Fake::start(json!({"dp_size": 2}));
    keep(&proxy_of(&engine.url, &[]).await, &Chat::new(1, 50)).await;
    assert_eq!(ranks(&engine, 0), [Some(0), Some(1)].into());
}

#[tokio::test]
async fn a_clients_own_choice_of_rank_stands() {
    let engine = Fake::start(json!({"dp_size": 2}));
    let proxy = proxy_of(&engine.url, &[]).await;
    for rank in [0, 1] {
        proxy.chat(&with(hello(false), "routed_dp_rank", rank)).await;
        assert_eq!(engine.seen(CHAT).last().unwrap().rank, Some(rank));
    }
}

#[tokio::test]
async fn with_one_rank_a_small_request_goes_as_it_came() {
    let engine = Fake::start(json!({}));
    proxy_of(&engine.url, &[]).await.chat(&hello(false)).await;
    let [only] = &engine.seen(CHAT)[..] else { panic!("{:?}", engine.seen(CHAT)) };
    assert_eq!((only.rank, &only.body), (None, &hello(false)));
}

#[tokio::test]
async fn attention_that_is_data_parallel_has_ranks_too() {
    let engine = Fake::start(json!({"dp_size": 1, "attn_dp_size": 2}));
    keep(&proxy_of(&engine.url, &[]).await, &Chat::new(1, 50)).await;
    assert_eq!(ranks(&engine, 0), [Some(0), Some(1)].into());
}
