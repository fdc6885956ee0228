//! `keepwarm serve --model`, which runs llama-server itself.

use std::fs;

use rustix::process::Signal;

use super::{SAVE_AT_ONCE, truncate};
use crate::harness::*;

async fn serve(model: Model, args: &[&str]) -> Proxy {
    let file = model.file();
    let args = [&["--set", "server.engine_wait=1m", "--model", file.to_str().unwrap()], args, &["--"], STEADY_FLAGS];
    Proxy::start_in(Home::new(), &args.concat()).await
}

async fn wait_until_up(proxy: &Proxy) {
    eventually("the engine counts as up", async || proxy.metric("keepwarm_backend_up", &[]).await == 1.0).await;
}

/// Gives the tokens read for it. Only keepwarm has this engine's key, so the count is keepwarm's.
async fn turn(proxy: &Proxy, chat: &mut Chat, words: usize) -> u64 {
    chat.ask(words);
    chat.hear(&proxy.chat(&chat.body()).await);
    let tree = proxy.cli_json(&["tree"]).await;
    let last = tree["turns"].as_array().unwrap().last().unwrap();
    last["prompt_tokens"].as_u64().unwrap() - last["cached_tokens"].as_u64().unwrap()
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn an_engine_that_is_killed_is_started_again_and_the_conversation_restored() {
    let proxy = serve(Model::Hybrid, SAVE_AT_ONCE).await;
    let mut chat = Chat::new(1, 20);
    assert!(turn(&proxy, &mut chat, 1200).await > 1200);
    proxy.wait_for_log("tokens to a snapshot").await;
    signal(proxy.engines()[0], Signal::KILL);
    eventually("a second engine is started", async || proxy.engines().len() == 2).await;
    let read = turn(&proxy, &mut chat, 100).await;
    assert!(read < 200, "a message of 100 tokens took {read}");
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn sigterm_saves_what_is_unsaved_and_stops_the_engine() {
    for model in Model::BOTH {
        let mut proxy = serve(model, &[]).await;
        wait_until_up(&proxy).await;
        let mut chats = [Chat::new(1, 20), Chat::new(2, 20)];
        for chat in &mut chats {
            turn(&proxy, chat, 1000).await;
        }
        assert_eq!(proxy.snapshot_count("save").await, 0);
        proxy.terminate().await;
        assert!(!is_running(proxy.engines()[0]));
        assert_eq!(proxy.log().matches("tokens to a snapshot").count(), chats.len());

        proxy.restart().await;
        for chat in &mut chats {
            let read = turn(&proxy, chat, 100).await;
            assert!(read < 200, "a message of 100 tokens took {read}");
        }
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn sigterm_soon_after_the_engine_has_loaded_saves_too() {
    let mut proxy = serve(Model::Dense, &[]).await;
    turn(&proxy, &mut Chat::new(1, 20), 1000).await;
    proxy.terminate().await;
    assert_mentions(&proxy.log(), &["tokens to a snapshot"]);
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_truncated_snapshot_does_not_fail_a_request() {
    let mut proxy = serve(Model::Hybrid, &[]).await;
    wait_until_up(&proxy).await;
    let mut chat = Chat::new(1, 20);
    turn(&proxy, &mut chat, 1000).await;
    proxy.terminate().await;
    fs::read_dir(proxy.home.data_dir().join("slots")).unwrap().for_each(|entry| truncate(&entry.unwrap().path()));
    proxy.restart().await;
    assert!(turn(&proxy, &mut chat, 100).await > 1000);
    assert_eq!(proxy.snapshot_count("rejected").await, 1);
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn the_engine_does_not_outlive_a_killed_keepwarm() {
    let mut proxy = serve(Model::Dense, &[]).await;
    proxy.get("/v1/models").await.ok();
    let engine = proxy.engines()[0];
    assert!(is_running(engine));
    proxy.kill();
    eventually("the engine has ended", async || !is_running(engine)).await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn an_engine_that_cannot_start_ends_keepwarm_with_the_engines_own_words() {
    let (home, model) = (Home::new(), Model::Dense.file());
    let refusal = home.refusal_to_serve(&["--model", model.to_str().unwrap(), "--", "--no-such-flag"]).await;
    assert_mentions(&refusal, &["llama-server did not start", "--no-such-flag"]);

    let damaged = home.write("damaged.gguf", &fs::read(model).unwrap()[..100_000]);
    let refusal = home.refusal_to_serve(&["--model", &damaged]).await;
    assert_mentions(&refusal, &["llama-server did not start", "failed to load model"]);
}
