//! What clients and operators are told: counts, limits and errors.

use serde_json::json;

use super::fake::{Fake, LIMIT};
use super::{keep, proxy_of};
use crate::harness::*;

#[tokio::test]
async fn without_the_cache_report_the_hit_rate_is_unknown_and_not_zero() {
    let engine = Fake::start(json!({"enable_cache_report": false}));
    let (proxy, mut chat) = (proxy_of(&engine.url, &[]).await, Chat::new(1, 400));
    keep(&proxy, &chat).await;
    for stream in [false, true] {
        let answer = proxy.chat(&with(chat.ask(10), "stream", stream)).await;
        chat.hear(&answer);
    }
    assert!(proxy.metric("keepwarm_unreported_prompt_tokens_total", &[]).await > 0.0);
    assert_eq!(proxy.metric("keepwarm_prompt_tokens_total", &[]).await, 0.0);
    assert_eq!(proxy.metric("keepwarm_cache_misses_total", &[]).await, 0.0);
    let (stats, log) = (proxy.cli(&["stats"]).await, proxy.log());
    assert!(stats.contains("unknown") && !stats.contains('%'), "{stats}");
    assert_eq!((log.matches("--enable-cache-report").count(), log.matches("unknown of").count()), (1, 2), "{log}");
}

#[tokio::test]
async fn a_streams_usage_is_counted_and_shown_only_to_a_client_that_asked() {
    let engine = Fake::start(json!({}));
    let proxy = proxy_of(&engine.url, &[]).await;
    let (bare, mut counted) = (Client::new(engine.url.clone()), 0.0);
    bare.chat(&hello(true)).await;
    for options in [json!(null), json!({}), json!({"include_usage": false}), json!({"include_usage": true})] {
        let body = with(hello(true), "stream_options", options);
        assert_eq!(proxy.chat(&body).await.text, bare.chat(&body).await.text);
        let before = std::mem::replace(&mut counted, proxy.metric("keepwarm_cached_tokens_total", &[]).await);
        assert!(counted > before, "nothing was counted for {body}");
    }
}

#[tokio::test]
async fn what_a_primer_reads_is_not_counted_as_a_hit() {
    let engine = Fake::start(json!({}));
    let proxy = proxy_of(&engine.url, &[]).await;
    let answer = proxy.chat(&Chat::new(1, 400).ask(10)).await;
    assert!(answer.json["usage"]["prompt_tokens_details"]["cached_tokens"].as_u64() > Some(1000));
    assert_eq!(proxy.metric("keepwarm_cached_tokens_total", &[]).await, 0.0);
}

#[tokio::test]
async fn the_listed_limit_is_the_real_one() {
    let engine = Fake::start(json!({}));
    let proxy = proxy_of(&engine.url, &[]).await;
    assert_eq!(proxy.get("/v1/models").await.ok().json["data"][0]["max_model_len"], LIMIT);
}

#[tokio::test]
async fn flat_errors_are_nested_on_every_route() {
    let engine = Fake::start(json!({}));
    let proxy = proxy_of(&engine.url, &[]).await;
    for stream in [false, true] {
        let overflow = proxy.post(CHAT, &with(Chat::new(1, LIMIT).ask(1), "stream", stream)).await;
        assert_mentions(overflow.error(400), &["maximum allowed length"]);
        assert_eq!(overflow.json["error"]["code"], "context_length_exceeded");
    }
    let other = proxy.post("/v1/completions", &json!({"prompt": ""})).await;
    assert_eq!(other.error(400), "The prompt is empty.");
    assert_eq!(other.json["error"]["code"], 400);
}

#[tokio::test]
async fn doctor_proves_the_cache_or_names_the_flag_that_would_let_it() {
    for (reports, expected) in [(true, "repeated prompt were reused"), (false, "Use --enable-cache-report")] {
        let engine = Fake::start(json!({"enable_cache_report": reports}));
        let printed = Home::new().run(&["doctor", "--backend", &engine.url]).await.unwrap();
        assert_mentions(&printed, &["SGLang", &format!("{LIMIT} tokens"), expected]);
    }
}

#[tokio::test]
async fn the_cost_of_warming_is_in_the_stats_of_the_key_that_asked_for_it() {
    let (engine, [owner, laptop]) = (Fake::start(json!({})), ["the-owners-long-key", "the-laptops-long-key"]);
    let keys = [format!("keys.default.key={owner}"), format!("keys.laptop.key={laptop}")];
    let proxy = Proxy::start(&engine.url, &["--set", &keys[0], "--set", &keys[1]]).await;
    let prompt = proxy.home.write("prompt.txt", Chat::new(1, 0).text(400));
    let warmed = proxy.cli_json(&["warm", &prompt, "--keep", "--key", laptop]).await;
    let read = async |key| proxy.cli_json(&["stats", "--key", key]).await["total"]["warming"]["read_tokens"].as_u64();
    assert!(read(laptop).await >= warmed["backends"][0]["read"].as_u64().max(Some(400)), "{warmed}");
    assert_eq!(read(owner).await, Some(0));
}

#[tokio::test]
async fn a_restart_shows_in_the_startup_time_of_a_version_with_no_start_time() {
    let engine = Fake::start(json!({"random_seed": 1, "startup_time": {"load_weight": 3.25}}));
    let proxy = proxy_of(&engine.url, &[]).await;
    engine.set("startup_time", json!({"load_weight": 3.5}));
    proxy.wait_for_log("restarted, and its cache is gone").await;
}
