//! A real Ollama. It reports no cached count, so what it reads and what it cuts are taken from its log.

mod server;

use serde_json::{Value, json};

use self::server::Server;
use super::{TASK, compactions, has_task, turn, with_task};
use crate::harness::*;

const CONTEXT: usize = 4096;
/// The template's markers, and the last reply.
const SLACK: usize = 40;
const WARMING: [&str; 4] = ["--set", "warming.enabled=true", "--set", "warming.interval=1s"];

#[tokio::test]
#[ignore = "needs Ollama; run scripts/test --ollama"]
async fn a_conversation_of_three_contexts_keeps_its_task_and_reads_only_what_is_new() {
    const WORDS: usize = 300;

    let engine = Server::start().await;
    let tap = Tap::before(&engine.url);
    // A pause in the test is not to be taken for idle time.
    let settings = [&WARMING[..2], &["--set", "compaction.prepare_after=1h"]].concat();
    let (proxy, mut chat) = (Proxy::start(&tap.url, &settings).await, with_task(1));
    let (turns, mut most, mut plain_turns) = (3 * CONTEXT / WORDS + 1, 0, 0);
    for number in 0..turns {
        let folds = compactions(&proxy).await;
        let answer = proxy.chat(&with(chat.ask(WORDS), "stream", number % 2 == 0)).await;
        chat.hear(&answer);
        let sent = tap.passed().into_iter().rfind(|passed| passed.json["max_tokens"] == 4).unwrap().json;
        assert_mentions(&engine.rendered(&sent).await, &[TASK]);
        if number > 0 && compactions(&proxy).await == folds {
            (most, plain_turns) = (most.max(engine.readings().pop().unwrap().read), plain_turns + 1);
        }
    }
    let (folds, readings) = (compactions(&proxy).await, engine.readings());
    let read: usize = readings.iter().map(|reading| reading.read).sum();
    let longest = readings.iter().map(|reading| reading.prompt).max().unwrap();
    println!(
        "{turns} turns, {folds} folds, {read} read, prompts of up to {longest}; between folds at most {most} read"
    );
    assert_eq!(engine.cuts(), 0);
    assert!(folds >= 3 && plain_turns > turns / 2 && most <= WORDS + SLACK);
    assert_mentions(
        &proxy.log(),
        &["context of 4096 tokens", "OLLAMA_CONTEXT_LENGTH", "unknown. Older versions of Ollama"],
    );
    assert_mentions(&proxy.cli(&["doctor"]).await, &["Ollama", "4096 tokens", "OLLAMA_CONTEXT_LENGTH"]);

    // The bare engine loses the task, and reads all that is left at every turn.
    for _ in 0..2 {
        turn(&engine, &mut chat, WORDS).await;
    }
    println!("the bare engine: {:?}", engine.readings().last().unwrap());
    assert!(engine.cuts() > 0 && engine.readings().pop().unwrap().read > CONTEXT / 2);
    assert!(!engine.rendered(&chat.ask(1)).await.contains(TASK));
}

#[tokio::test]
#[ignore = "needs Ollama; run scripts/test --ollama"]
async fn a_prompt_that_would_be_cut_is_compacted_or_else_refused() {
    let engine = Server::start().await;
    let proxy = Proxy::start(&engine.url, &[]).await;
    let refused = proxy.post(CHAT, &Chat::new(1, 2 * CONTEXT).ask(5)).await;
    assert_mentions(refused.error(400), &["4096 tokens", "OLLAMA_CONTEXT_LENGTH"]);
    assert_eq!(refused.json["error"]["code"], "context_length_exceeded");
    assert!(engine.readings().is_empty());

    // Each digit is a token, so an estimate by the words before is far too low.
    let mut chat = with_task(2);
    for _ in 0..4 {
        turn(&proxy, &mut chat, 550).await;
    }
    chat.messages.push(user(&"7".repeat(2000)));
    let answer = proxy.chat(&chat.body()).await;
    assert_eq!(compactions(&proxy).await, 1);
    assert!(answer.json["usage"]["prompt_tokens"].as_u64() > Some(2000));
    assert!(engine.readings().iter().all(|reading| reading.prompt < CONTEXT));
}

#[tokio::test]
#[ignore = "needs Ollama; run scripts/test --ollama"]
async fn taken_for_a_generic_server_its_cut_is_noticed() {
    let (engine, home) = (Server::start().await, Home::new());
    let tap = Tap::before(&engine.url);
    home.configure(&format!("[[backends]]\nurl = '{}'\nkind = 'generic'", tap.url));
    let (proxy, mut chat) = (Proxy::start_in(home, &["--backend", &tap.url]).await, with_task(3));
    while compactions(&proxy).await == 0 {
        assert!(chat.messages.len() < 30, "nothing was compacted");
        turn(&proxy, &mut chat, 500).await;
    }
    assert_mentions(&proxy.log(), &["without saying so"]);
    let cuts = engine.cuts();
    for _ in 0..8 {
        turn(&proxy, &mut chat, 500).await;
    }
    assert_eq!(engine.cuts(), cuts);
    assert!(has_task(&tap.passed().into_iter().rfind(|passed| passed.route == CHAT).unwrap().json));
}

#[tokio::test]
#[ignore = "needs Ollama; run scripts/test --ollama"]
async fn a_translated_request_keeps_its_thinking_and_its_name_finds_the_model() {
    let (engine, other) = (Server::start().await, Mock::with_model("other"));
    let tap = Tap::before(&engine.url);
    let proxy = Proxy::start(&other.url, &["--backend", &tap.url]).await;
    let rendered = async |api: Api, body: Value| {
        proxy.post(api.route(), &body).await.ok();
        engine.rendered(&tap.passed().into_iter().rfind(|passed| passed.route == CHAT).unwrap().json).await
    };
    let thought = json!([{"type": "thinking", "thinking": "Of walruses."}, {"type": "text", "text": "Yes."}]);
    let body =
        Api::Messages.body(&[user("Well?"), json!({"role": "assistant", "content": thought}), user("So?")], false);
    let prompt = rendered(Api::Messages, body.clone()).await;
    assert!(prompt.contains("<think>Of walruses.</think>") && !prompt.contains("<think></think>"), "{prompt}");
    let prompt = rendered(Api::Messages, with(body, "thinking", json!({"type": "disabled"}))).await;
    assert!(prompt.ends_with("<think></think>"), "{prompt}");

    let effort = with(Api::Responses.body(&[user("Well?")], false), "reasoning", json!({"effort": "high"}));
    for model in ["local", "plain"] {
        assert_mentions(&rendered(Api::Responses, with(effort.clone(), "model", model)).await, &["Well?"]);
    }
    assert!(other.chats().is_empty());
    assert!(!proxy.cli_json(&["tree"]).await["turns"].to_string().contains("set messages"));
}

#[tokio::test]
#[ignore = "needs Ollama; run scripts/test --ollama"]
async fn warming_mends_a_title_request_and_loads_a_model_only_if_it_may() {
    let engine = Server::start().await;
    let (proxy, mut chat) = (Proxy::start(&engine.url, &WARMING).await, with_task(4));
    turn(&proxy, &mut chat, 1000).await;
    let title = [json!({"role": "system", "content": "Generate a title for this conversation."}), user("Walruses")];
    proxy.chat(&with(with(hello(false), "messages", title.as_slice()), "max_tokens", 4)).await;
    eventually("the conversation is read again", async || engine.readings().len() == 3).await;
    proxy.wait_for_timer(1).await;
    turn(&proxy, &mut chat, 50).await;
    assert!(engine.readings().pop().unwrap().read <= 50 + SLACK, "{:?}", engine.readings());

    let expiry = engine.loaded().await[0]["expires_at"].clone();
    proxy.wait_for_timer(3).await;
    assert_eq!(engine.loaded().await[0]["expires_at"], expiry);
    engine.unload().await;
    proxy.wait_for_warmings(&[("outcome", "asleep")], 2).await;
    assert!(engine.loaded().await.is_empty());
    engine.post("/api/generate", &json!({"model": "local", "options": {"num_ctx": 2 * CONTEXT}})).await.ok();
    assert_mentions(&proxy.try_cli(&["warm"]).await.unwrap_err(), &["it is not warm"]);
    assert_eq!(engine.loaded().await[0]["context_length"], 2 * CONTEXT);
    drop(proxy);

    let proxy = Proxy::start(&engine.url, &[&WARMING[..], &["--set", "warming.wake=true"]].concat()).await;
    turn(&proxy, &mut chat, 50).await;
    engine.unload().await;
    proxy.wait_for_warmed(1000).await;
    turn(&proxy, &mut chat, 50).await;
    assert!(engine.readings().pop().unwrap().read <= 50 + SLACK, "{:?}", engine.readings());
}

#[tokio::test]
#[ignore = "needs Ollama; run scripts/test --ollama"]
async fn the_context_is_found_in_another_models_runner_and_again_after_an_unload() {
    let engine = Server::start().await;
    engine.post("/api/generate", &json!({"model": "plain"})).await.ok();
    let proxy = Proxy::start(&engine.url, &[]).await;
    let long = Chat::new(1, CONTEXT + 500).ask(5);
    assert_mentions(proxy.post(CHAT, &long).await.error(400), &["4096 tokens"]);
    assert_eq!(engine.loaded().await[0]["name"], "plain:latest");

    engine.unload().await;
    proxy.wait_for_log("unloaded local").await;
    let larger = json!({"model": "local", "from": "local", "parameters": {"num_ctx": 2 * CONTEXT}, "stream": false});
    engine.post("/api/create", &larger).await.ok();
    proxy.chat(&long).await;
    assert_eq!((compactions(&proxy).await, proxy.backend().await["context"].clone()), (0, json!(2 * CONTEXT)));
}
