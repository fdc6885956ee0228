//! llama-server's router mode, in which each model has a process and a cache of its own.

use super::WARMING_OFTEN;
use crate::harness::*;

/// Gives the tokens that were read for the turn, by keepwarm or for the request itself.
async fn turn(proxy: &Proxy, model: &str, chat: &mut Chat, words: usize) -> usize {
    let answer = proxy.chat(&with(chat.ask(words), "model", model)).await;
    assert_eq!(answer.json["model"], model);
    chat.hear(&answer);
    let turn = proxy.cli_json(&["tree"]).await["turns"].as_array().unwrap().last().unwrap().clone();
    (turn["prompt_tokens"].as_u64().unwrap() - turn["cached_tokens"].as_u64().unwrap()) as usize
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn each_model_has_its_own_state() {
    let router = Router::start(&["-np", "1", "--cache-ram", "0"]).await;
    let proxy = Proxy::start(&router.url, &[]).await;
    assert_mentions(&proxy.get("/v1/models").await.ok().text, &["dense", "hybrid"]);
    assert!(router.loaded().await.is_empty());
    // The same tokens go to both models, and only snapshots can bring a conversation back.
    let mut lines = [1, 2].map(|seed| ["dense", "hybrid"].map(|model| (model, Chat::new(seed, 20))));
    for (model, chat) in lines.as_flattened_mut() {
        assert!(turn(&proxy, model, chat, 800).await > 800);
    }
    for (model, chat) in lines.as_flattened_mut() {
        let read = turn(&proxy, model, chat, 50).await;
        assert!(read < 170, "{model} read {read} tokens for a message of 50");
        assert!(proxy.metric("keepwarm_cached_tokens_total", &[("model", model)]).await > 800.0);
    }
    assert_eq!(proxy.snapshot_count("rejected").await, 0);
    let mut agent = Chat::new(3, 600);
    let file = proxy.home.write("head.json", serde_json::json!(agent.messages).to_string());
    assert!(proxy.try_cli(&["warm", &file]).await.is_err());
    proxy.cli(&["warm", &file, "--model", "hybrid"]).await;
    assert!(turn(&proxy, "hybrid", &mut agent, 50).await < 170);
    assert_mentions(proxy.post(CHAT, &with(hello(false), "model", "absent")).await.error(400), &["absent"]);
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_conversation_outlives_its_models_unloading_and_warming_loads_nothing() {
    let router = Router::start(&["--models-max", "1"]).await;
    let proxy = Proxy::start(&router.url, WARMING_OFTEN).await;
    let mut lines = [("dense", Chat::new(1, 20)), ("hybrid", Chat::new(2, 20))];
    for (model, chat) in &mut lines {
        turn(&proxy, model, chat, 800).await;
    }
    proxy.wait_for_warmings(&[("model", "dense"), ("outcome", "asleep")], 3).await;
    assert_eq!(router.loaded().await, ["hybrid"]);
    for _ in 0..2 {
        for (model, chat) in &mut lines {
            let read = turn(&proxy, model, chat, 300).await;
            assert!(read < 420, "{model} read {read} tokens for a message of 300");
        }
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn warming_that_may_wake_loads_a_model_but_never_in_place_of_a_more_valuable_one() {
    let router = Router::start(&["--models-max", "1"]).await;
    let proxy = Proxy::start(&router.url, &[WARMING_OFTEN, &["--set", "warming.wake=true"]].concat()).await;
    let (mut older, mut latest) = (Chat::new(1, 20), Chat::new(2, 20));
    turn(&proxy, "dense", &mut older, 600).await;
    turn(&proxy, "hybrid", &mut latest, 600).await;
    proxy.wait_for_timer(6).await;
    assert_eq!(proxy.metric("keepwarm_engine_restarts_total", &[("model", "hybrid")]).await, 0.0);
    assert_eq!(router.loaded().await, ["hybrid"]);

    let before = proxy.warmed().await;
    router.unload("hybrid").await;
    proxy.wait_for_warmed(before + 600).await;
    assert_eq!(router.loaded().await, ["hybrid"]);
    assert!(turn(&proxy, "hybrid", &mut latest, 50).await < 170);
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_router_that_loads_nothing_on_demand_is_not_made_to() {
    let router = Router::start(&["--no-models-autoload"]).await;
    let proxy = Proxy::start(&router.url, &[]).await;
    assert_mentions(proxy.post(CHAT, &with(hello(false), "model", "dense")).await.error(400), &["not loaded"]);
    assert!(router.loaded().await.is_empty());
}
