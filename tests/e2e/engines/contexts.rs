//! The ways in which servers tell of their context, or do not. On these stand-ins a word is a token.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::{compactions, has_task, turn, with_task};
use crate::harness::*;

const CONTEXT: usize = 4000;

fn lengths(body: &Value) -> Vec<usize> {
    let words = |message: &Value| message["content"].as_str().unwrap().split_whitespace().count();
    body["messages"].as_array().unwrap().iter().map(words).collect()
}

fn length(body: &Value) -> usize {
    lengths(body).into_iter().sum()
}

fn reply(body: &Value, prompt: usize) -> (u16, Value) {
    let text = format!("A reply to {} words, which says enough to be told from a stock phrase.", length(body));
    let usage = json!({"prompt_tokens": prompt, "completion_tokens": 14});
    if body["stream"] != true {
        return (200, with(completion(&[assistant(&text)]), "usage", usage));
    }
    let end = json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], "usage": usage});
    (200, (delta(&text) + &event(&end) + "data: [DONE]\n\n").into())
}

/// A server that lists `local`, and has only the chat route.
fn server(chat: impl Fn(&Value) -> (u16, Value) + Send + Sync + 'static) -> StandIn {
    StandIn::start(move |route, body| match route {
        "/v1/models" => (200, json!({"data": [{"id": "local"}]})),
        CHAT => chat(body),
        _ => (404, Value::Null),
    })
}

/// It drops the oldest messages that do not fit.
fn cutting() -> StandIn {
    server(|body| {
        let kept = lengths(body).into_iter().rev().scan(0, |sum, length| {
            *sum += length;
            Some(*sum).filter(|sum| *sum <= CONTEXT)
        });
        reply(body, kept.last().unwrap())
    })
}

#[tokio::test]
async fn the_loss_of_one_large_message_is_noticed() {
    let engine = cutting();
    let (proxy, mut chat) = (Proxy::start(&engine.url, &[]).await, with_task(1));
    for words in [3600, 300, 300, 300, 300] {
        turn(&proxy, &mut chat, words).await;
    }
    assert_mentions(&proxy.log(), &["without saying so"]);
}

#[tokio::test]
async fn a_count_that_has_never_moved_is_a_cut_only_if_the_text_is_far_longer() {
    let engine = server(|body| reply(body, CONTEXT));
    for (words, is_cut) in [(CONTEXT, false), (3 * CONTEXT, true)] {
        let (proxy, mut chat) = (Proxy::start(&engine.url, &[]).await, with_task(1));
        for words in [words, 20, 20] {
            turn(&proxy, &mut chat, words).await;
        }
        assert_eq!(proxy.log().contains("without saying so"), is_cut);
    }
}

#[tokio::test]
async fn a_count_of_the_uncached_tokens_alone_is_no_cut() {
    let engine = server(|body| reply(body, lengths(body).pop().unwrap()));
    let (proxy, mut chat) = (Proxy::start(&engine.url, &[]).await, with_task(1));
    for words in [3000, 300, 290, 280] {
        turn(&proxy, &mut chat, words).await;
    }
    assert!(!proxy.log().contains("without saying so"));
}

#[tokio::test]
async fn a_silent_cut_is_noticed_once_and_compaction_then_comes_in_time() {
    let engine = cutting();
    let (proxy, mut chat) = (Proxy::start(&engine.url, &[]).await, with_task(1));
    for _ in 0..30 {
        turn(&proxy, &mut chat, 400).await;
    }
    let (sent, log) = (engine.seen(CHAT), proxy.log());
    let cut: Vec<_> = (0..sent.len()).filter(|at| length(&sent[*at]) > CONTEXT).collect();
    assert!((1..=2).contains(&cut.len()) && cut.iter().all(|at| *at < 12), "requests {cut:?} were cut");
    assert!(compactions(&proxy).await >= 3 && has_task(sent.last().unwrap()));
    assert_eq!(log.matches("now takes the context of local").count(), 1, "{log}");
    assert_mentions(&proxy.cli_json(&["tree"]).await.to_string(), &["the engine cut the prompt"]);
    assert_eq!(log.matches("reports no cached tokens").count(), 1);
    assert!(!log.contains("SGLang") && !proxy.backend().await["advice"].as_str().unwrap().contains("SGLang"));
}

#[tokio::test]
async fn an_overflow_in_any_form_is_compacted_and_sent_again() {
    let text = "Trying to keep the first 4500 tokens ... loaded with context length of only 4000 tokens";
    let as_event = format!("event: error\n{}", event(&json!({"error": {"message": text}})));
    let fork = json!({"error": {"code": 500, "message": "the request exceeds the available context size"}});
    for (status, error) in [(400, json!({"error": text})), (200, as_event.into()), (500, fork)] {
        let engine = server(move |body| match length(body) {
            length @ ..=CONTEXT => reply(body, length),
            _ => (status, error.clone()),
        });
        for is_auto in [true, false] {
            let proxy = Proxy::start(&engine.url, &["--set", &format!("compaction.auto={is_auto}")]).await;
            let mut chat = with_task(2);
            for _ in 0..5 {
                turn(&proxy, &mut chat, 700).await;
            }
            let answer = proxy.post(CHAT, &with(chat.ask(900), "stream", true)).await;
            if is_auto {
                assert_mentions(&answer.ok().content(), &["A reply to"]);
                assert_eq!(compactions(&proxy).await, 1);
            } else {
                assert_eq!(answer.status, 400);
                assert_eq!(answer.json["error"]["code"], "context_length_exceeded");
            }
        }
    }
}

#[tokio::test]
async fn a_limit_on_the_reply_is_lowered_to_the_room_that_is_left() {
    let engine = server(|body| {
        let (prompt, limit) = (length(body), body["max_tokens"].as_u64().unwrap() as usize);
        let room = CONTEXT - prompt;
        let why = format!(
            "max_tokens={limit} exceeds available_tokens={room} for input_tokens={prompt} and context_limit={CONTEXT}"
        );
        if limit >= room { (400, json!({"error": {"message": why}})) } else { reply(body, prompt) }
    });
    let proxy = Proxy::start(&engine.url, &[]).await;
    for (api, limit) in
        [(Api::Chat, "max_tokens"), (Api::Messages, "max_tokens"), (Api::Responses, "max_output_tokens")]
    {
        let body = with(api.body(&[user(&"word ".repeat(2500))], true), limit, 32_000);
        assert_mentions(&proxy.post(api.route(), &body).await.ok().text, &[api.last_word()]);
        assert_eq!(engine.seen(CHAT).pop().unwrap()["max_tokens"], 1499);
    }
    assert_eq!((engine.seen(CHAT).len(), compactions(&proxy).await), (6, 0));
    assert_mentions(&proxy.cli_json(&["tree"]).await.to_string(), &["set max_tokens to 1499"]);
}

#[tokio::test]
async fn a_learnt_context_is_dropped_when_the_engine_comes_back() {
    let context = Arc::new(AtomicUsize::new(CONTEXT));
    let shared = context.clone();
    let engine = StandIn::start(move |route, body| match (route, shared.load(Ordering::Relaxed)) {
        (_, 0) => (503, json!({"error": {"message": "Loading model"}})),
        ("/v1/models", _) => (200, json!({"data": [{"id": "local"}]})),
        (CHAT, context) if length(body) <= context => reply(body, length(body)),
        (CHAT, context) => (400, json!({"error": {"message": format!("maximum context length is {context} tokens")}})),
        _ => (404, Value::Null),
    });
    let proxy = Proxy::start(&engine.url, &[]).await;
    let compactions_after_a_long_chat = async |seed| {
        let mut chat = with_task(seed);
        for _ in 0..6 {
            turn(&proxy, &mut chat, 700).await;
        }
        compactions(&proxy).await
    };
    assert_eq!(compactions_after_a_long_chat(1).await, 1);
    context.store(0, Ordering::Relaxed);
    proxy.wait_for_log("is still loading").await;
    context.store(4 * CONTEXT, Ordering::Relaxed);
    assert_eq!(compactions_after_a_long_chat(2).await, 1);
}

#[tokio::test]
async fn lm_studio_gives_the_context_of_a_model_once_it_has_loaded_it() {
    let is_loaded = AtomicBool::new(false);
    let engine = StandIn::start(move |route, body| match route {
        "/v1/models" => (200, json!({"data": [{"id": "local"}]})),
        "/api/v1/models" => {
            let instance = json!({"id": "local", "config": {"context_length": CONTEXT}});
            let loaded = Vec::from_iter(is_loaded.load(Ordering::Relaxed).then_some(instance));
            (200, json!({"models": [{"key": "local", "max_context_length": 131_072, "loaded_instances": loaded}]}))
        }
        CHAT => {
            is_loaded.store(true, Ordering::Relaxed);
            reply(body, length(body))
        }
        _ => (200, json!({"error": "Unexpected endpoint or method."})),
    });
    let (proxy, mut chat) = (Proxy::start(&engine.url, &[]).await, with_task(3));
    for _ in 0..3 {
        let text = chat.text(700);
        chat.messages.extend([user(&text), assistant("I have read that.")]);
    }
    turn(&proxy, &mut chat, 700).await;
    turn(&proxy, &mut chat, 1300).await;
    assert!(compactions(&proxy).await > 0 && engine.seen(CHAT).iter().all(|body| length(body) <= CONTEXT));
    assert_mentions(&proxy.log(), &["the hit rate is unknown. LM Studio"]);
    assert_mentions(&proxy.cli(&["doctor"]).await, &["LM Studio", "4000 tokens"]);
}

#[tokio::test]
async fn omlxs_cached_count_is_read() {
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 7, "cached_tokens": 64});
    let engine = server(move |_| (200, with(completion(&[assistant("Yes.")]), "usage", usage.clone())));
    let proxy = Proxy::start(&engine.url, &[]).await;
    proxy.chat(&hello(false)).await;
    assert_eq!(proxy.metric("keepwarm_cached_tokens_total", &[]).await, 64.0);
}

#[tokio::test]
async fn a_name_goes_to_the_backend_that_lists_it_before_one_that_has_it_as_the_latest() {
    let (tagged, exact) = (Mock::with_model("qwen:latest"), Mock::with_model("qwen"));
    let proxy = Proxy::start(&tagged.url, &["--backend", &exact.url]).await;
    for seed in 0..4 {
        proxy.chat(&with(Chat::new(seed, 50).ask(50), "model", "qwen")).await;
    }
    assert_eq!((tagged.chats().len(), exact.chats().len()), (0, 4));
}
