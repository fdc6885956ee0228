//! Real llama-servers behind a stand-in for llama-swap.

use futures_util::future::join_all;
use serde_json::Value;

use super::WARMING_OFTEN;
use crate::harness::*;

const NO_TTL: u64 = 0;

fn prompt_tokens(answer: &Answer) -> usize {
    answer.json["usage"]["prompt_tokens"].as_u64().unwrap() as usize
}

/// Gives the prompt's tokens, and those that any server computed while the client waited.
async fn turn(swap: &Swap, client: &Client, model: &str, chat: &mut Chat, words: usize) -> (usize, usize) {
    let before = swap.computed().await;
    let answer = client.chat(&with(chat.ask(words), "model", model)).await;
    chat.hear(&answer);
    (prompt_tokens(&answer), swap.computed().await - before)
}

/// The tokens that clients waited for, as a multiple of those that no earlier prompt held.
async fn waited(swap: &Swap, client: &Client) -> f64 {
    let (mut lines, mut floor, mut waited) = ([("fast", Chat::new(1, 3000)), ("hybrid", Chat::new(2, 3000))], 0, 0);
    for round in 1..=3 {
        for (model, chat) in &mut lines {
            let (prompt, read) = turn(swap, client, model, chat, 2000).await;
            (floor, waited) = (floor + if round == 3 { prompt } else { 0 }, waited + read);
        }
    }
    waited as f64 / floor as f64
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn two_models_that_take_turns_read_each_token_once() {
    let swap = Swap::start(NO_TTL, false);
    let proxy = Proxy::start(&swap.url, &[]).await;
    let bare = Swap::start(NO_TTL, false);
    let (waited, bare) = (waited(&swap, &proxy).await, waited(&bare, &Client::new(bare.url.clone())).await);
    println!("waited {waited:.3}, and {bare:.3} when bare");
    assert!(bare > 2.0);
    assert!(waited <= 1.08, "waited {waited:.3}");
    assert_eq!((swap.seen().loads, proxy.snapshot_count("rejected").await), (6, 0));
    assert!(proxy.metric("keepwarm_cached_tokens_total", &[("model", "dense")]).await > 10_000.0);
    assert_mentions(&proxy.cli(&["doctor"]).await, &["llama-swap", "the model is not loaded", "hybrid"]);
    assert_eq!(swap.seen().loads, 6);
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn concurrent_requests_cost_no_more_swaps_than_on_their_own_and_lose_nothing() {
    let swap = Swap::start(NO_TTL, false);
    let proxy = Proxy::start(&swap.url, &[]).await;
    let mut lines = [("dense", Chat::new(1, 800)), ("hybrid", Chat::new(2, 800))];
    for round in 0..2 {
        let bodies: Vec<Value> = lines.iter_mut().map(|(model, chat)| with(chat.ask(300), "model", *model)).collect();
        for (answer, (_, chat)) in join_all(bodies.iter().map(|body| proxy.chat(body))).await.iter().zip(&mut lines) {
            assert!(round == 0 || answer.uncached() < 420, "{}", answer.text);
            chat.hear(answer);
        }
    }
    assert!(swap.seen().loads <= 4 && proxy.snapshot_count("restore").await > 0, "{} loads", swap.seen().loads);
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn looking_neither_loads_a_model_nor_prolongs_its_life_and_it_is_saved_before_its_time_is_up() {
    let swap = Swap::start(20, false);
    let (proxy, mut chat) = (Proxy::start(&swap.url, WARMING_OFTEN).await, Chat::new(1, 3000));
    proxy.wait_for_backend().await;
    proxy.get("/v1/models").await.ok();
    assert_eq!(swap.seen().calls, 0);
    turn(&swap, &proxy, "dense", &mut chat, 100).await;
    proxy.wait_for_log("tokens to a snapshot").await;

    let asleep = [("outcome", "asleep")];
    let look_around = async || {
        proxy.cli(&["tree"]).await;
        proxy.get("/keepwarm/v1/conversations/latest/status").await.ok();
        proxy.get("/keepwarm/v1/conversations/latest/outline").await.ok();
        proxy.wait_for_warmings(&asleep, proxy.warmings(&asleep).await + 2).await;
    };
    proxy.wait_for_warmings(&asleep, 1).await;
    let calls = swap.seen().calls;
    look_around().await;
    swap.unload().await;
    look_around().await;
    assert_eq!(swap.seen().calls, calls);
    assert!(turn(&swap, &proxy, "dense", &mut chat, 100).await.1 < 400);
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_model_that_a_load_has_left_running_is_not_saved_for_the_next() {
    let swap = Swap::start(NO_TTL, true);
    let (proxy, mut chat) = (Proxy::start(&swap.url, &[]).await, Chat::new(1, 1500));
    for expected in [1, 1] {
        turn(&swap, &proxy, "dense", &mut chat, 1000).await;
        proxy.chat(&with(with(hello(false), "model", "hybrid"), "max_tokens", 1)).await;
        assert_eq!(proxy.log().matches("tokens to a snapshot").count(), expected);
        swap.unload().await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_name_whose_filter_changes_the_prompt_is_soon_left_alone() {
    // With a RAM cache, the engine would keep the filtered prompt beside the one that is read ahead.
    let swap = Swap::start_with(NO_TTL, false, &["-np", "1", "--cache-ram", "0"]);
    let (proxy, mut chat) = (Proxy::start(&swap.url, WARMING_OFTEN).await, Chat::new(1, 1000));
    let mut read = Vec::new();
    for _ in 0..5 {
        read.push(turn(&swap, &proxy, "filtered", &mut chat, 50).await.1);
        proxy.wait_for_timer(1).await;
    }
    assert!(read[3..].iter().all(|read| *read < 170), "{read:?}");
    assert_mentions(&proxy.log(), &["dense keeps missing"]);
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_question_that_loads_another_model_loses_nothing() {
    let swap = Swap::start(NO_TTL, false);
    let (proxy, mut chat) = (Proxy::start(&swap.url, &[]).await, Chat::new(1, 1000));
    turn(&swap, &proxy, "dense", &mut chat, 100).await;
    proxy.get("/props?model=hybrid").await;
    let (_, read) = turn(&swap, &proxy, "dense", &mut chat, 100).await;
    assert!(swap.seen().loads == 3 && read < 400, "{read} tokens were read");
    assert_eq!(proxy.log().matches("its cache is gone").count(), 1);
}
