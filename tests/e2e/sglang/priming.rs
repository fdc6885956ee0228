//! What is sent ahead of clients' requests: primers, and the touches and pins that protect a kept prefix.

use serde_json::json;

use super::fake::{Fake, LIMIT};
use super::{WARMING, keep, proxy_of};
use crate::harness::*;

/// The length of each prefill-only request after the first `skipped` requests of any kind.
fn primers(engine: &Fake, skipped: usize) -> Vec<usize> {
    engine.seen(CHAT)[skipped..].iter().filter_map(|seen| Some(seen.body["input_ids"].as_array()?.len())).collect()
}

#[tokio::test]
async fn branches_are_primed_at_each_fork_before_they_go() {
    let engine = Fake::start(json!({}));
    let proxy = proxy_of(&engine.url, &[]).await;
    let trunk = proxy.chat(&Chat::new(1, 400).ask(10)).await.json["usage"]["prompt_tokens"].as_u64().unwrap() as usize;
    let (skipped, long) = (engine.seen(CHAT).len(), "a".repeat(2000));
    let asks = [format!("{long}1"), "b".into(), format!("{long}2")];
    proxy.post("/keepwarm/v1/nodes/latest/branch", &json!({"ask": asks})).await.ok();

    let [first, second] = primers(&engine, skipped)[..] else { panic!("primed {:?}", primers(&engine, skipped)) };
    assert!(first > trunk && second == first + long.len(), "primed {first} and {second} after {trunk}");
    let sent = engine.seen(CHAT).split_off(skipped);
    let last_primer = sent.iter().rposition(|seen| seen.body["max_tokens"] == 0).unwrap();
    assert!(sent[..last_primer].iter().all(|seen| !seen.body.to_string().contains(&long)), "a long branch went early");
}

#[tokio::test]
async fn a_plain_append_is_sent_at_once() {
    let engine = Fake::start(json!({}));
    let (proxy, mut chat) = (proxy_of(&engine.url, &[]).await, Chat::new(1, 400));
    let answer = proxy.chat(&chat.ask(10)).await;
    chat.hear(&answer);
    let skipped = engine.seen(CHAT).len();
    proxy.chat(&chat.ask(10)).await;
    assert_eq!(engine.seen(CHAT).len(), skipped + 1);
    assert!(engine.seen("/v1/tokenize").is_empty());
}

#[tokio::test]
async fn with_no_cache_nothing_is_primed_or_warmed() {
    let engine = Fake::start(json!({"disable_radix_cache": true}));
    let proxy = proxy_of(&engine.url, &WARMING).await;
    proxy.chat(&Chat::new(1, 400).ask(10)).await;
    proxy.post("/keepwarm/v1/nodes/latest/branch", &json!({"ask": ["One", "Two"]})).await.ok();
    proxy.wait_for_warmings(&[("outcome", "unfit")], 1).await;
    assert_eq!(engine.seen(CHAT).len(), 3);
    assert_mentions(&proxy.log(), &["no prefix cache"]);
}

#[tokio::test]
async fn release_closes_the_one_session_that_pins_a_prefix() {
    let engine = Fake::start(json!({"enable_session_radix_cache": true}));
    let (proxy, head) = (proxy_of(&engine.url, &WARMING).await, Chat::new(1, 50));
    let id = keep(&proxy, &head).await["id"].take();
    proxy.cli(&["warm", &proxy.home.write("again.json", head.body().to_string())]).await;
    keep(&proxy, &head).await;
    proxy.cli(&["warm", "--release", id.as_str().unwrap()]).await;

    let [closed] = &engine.seen("/close_session")[..] else { panic!("{:?}", engine.seen("/close_session")) };
    assert!(closed.body["session_id"].is_string());
    engine.seen(CHAT).iter().for_each(|seen| assert_eq!(seen.body["session_id"], closed.body["session_id"]));

    // A closed session stays dead.
    keep(&proxy, &head).await;
    let session = engine.seen(CHAT).pop().unwrap().body["session_id"].take();
    assert!(session.is_string() && session != closed.body["session_id"]);
}

#[tokio::test]
async fn a_kept_prefix_is_touched_just_before_filler_would_push_it_out() {
    let engine = Fake::start(json!({}));
    let proxy = proxy_with_a_kept_head(&engine).await;
    let (skipped, mut touches) = (engine.seen(CHAT).len(), Vec::new());
    for seed in 10..16 {
        let filler = json!({"messages": [user(&seed.to_string().repeat(LIMIT / 10))], "stream": true});
        proxy.chat(&filler).await;
        touches.push(touches_of_the_head(&engine, skipped));
    }
    assert_eq!(touches, [0, 0, 0, 1, 1, 1]);
}

#[tokio::test]
async fn a_kept_prefix_gives_way_to_a_conversation_that_needs_its_room() {
    let engine = Fake::start(json!({}));
    let proxy = proxy_with_a_kept_head(&engine).await;
    let (skipped, mut chat) = (engine.seen(CHAT).len(), Chat::new(2, 5));
    chat.messages.push(user(&"a".repeat(LIMIT - 1000)));
    for _ in 0..3 {
        let answer = proxy.chat(&chat.ask(5)).await;
        chat.hear(&answer);
    }
    proxy.chat(&hello(false)).await;
    assert_eq!(touches_of_the_head(&engine, skipped), 0, "the two push each other out in turn");
}

/// The head takes an eighth of the pool.
async fn proxy_with_a_kept_head(engine: &Fake) -> Proxy {
    let proxy = proxy_of(&engine.url, &WARMING).await;
    proxy.cli(&["warm", "--keep", &proxy.home.write("system.txt", "k".repeat(LIMIT / 8))]).await;
    proxy
}

fn touches_of_the_head(engine: &Fake, skipped: usize) -> usize {
    let length = primers(engine, 0)[0];
    primers(engine, skipped).into_iter().filter(|primer| *primer == length).count()
}
