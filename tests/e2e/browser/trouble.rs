//! The overview when something is wrong.

use serde_json::json;

use super::{Site, counted};
use crate::harness::*;

#[tokio::test]
#[ignore = "needs Chromium"]
async fn failures_a_cold_cache_and_backends_that_are_down_are_never_green() {
    let (engine, other) = (Mock::start(), Mock::with_model("other"));
    let args = ["--backend", &other.url, "--set", "server.engine_wait=10m"];
    let (proxy, mut inbox) = (Proxy::start(&engine.url, &args).await, engine.take_over());
    let mut browser = Browser::open(&proxy.url).await;
    for _ in 0..2 {
        let asking = proxy.begin(&hello(false));
        inbox
            .next()
            .await
            .answer(500, &json!({"error": {"message": "CUDA error: <b>out of memory</b>", "type": "server_error"}}));
        asking.await.unwrap().error(500);
    }
    browser.sees("h1.bad", "Requests are failing").await;
    assert_mentions(&browser.text(".failures").await, &["2 requests refused", "CUDA error: <b>out of memory</b>"]);
    assert_eq!(browser.text(".engine h2.bad").await, engine.name());
    browser.click(".failures", "refused").await;
    browser.sees(".tree .bad", "CUDA error").await;
    browser.click("main", "Overview").await;

    for number in 0..22 {
        counted(&proxy, &mut inbox, &[user(&format!("Task {number}"))], (0, 100)).await;
    }
    browser.sees(".verdict", "The hit rate is 0.0% over 22 turns").await;
    assert_eq!([browser.text("h1.warn").await, browser.text(".engine h2.bad").await], ["Little is reused", ""]);

    other.set_loading(true);
    let _waiting = proxy.begin(&with(hello(false), "model", "other"));
    browser.sees("h1.warn", "1 of 2 backends is down").await;
    browser.sees(".activity", "waiting for the engine").await;
    browser.sees(".activity .bad", "loading").await;

    engine.set_loading(true);
    let _waiting = proxy.begin(&hello(false));
    browser.sees("h1.bad", "No engine is answering").await;
    assert_mentions(&browser.text(".connect").await, &[&format!("{}/v1", proxy.url)]);
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_costliest_miss_leads_all_can_be_listed_and_figures_are_rounded_as_by_stats() {
    let site = Site::start_with(&["--set", "prefix.mode=exact"]).await;
    let (mut inbox, mut history) = (site.engine.take_over(), vec![json!(null)]);
    // The sums are 18.25k of 40k, and 18.25 is an exact half, which JavaScript by itself would round the other way.
    for (name, counts) in
        [("Alder", (0, 8000)), ("Birch", (0, 9000)), ("Cedar", (8700, 9250)), ("Cedar", (9550, 13_750))]
    {
        history[0] = json!({"role": "system", "content": format!("You are a tree.\nYour name is {name}.")});
        history.push(user(&format!("Question {}", history.len())));
        let reply = counted(&site.proxy, &mut inbox, &history, counts).await;
        history.push(reply);
    }
    let mut browser = Browser::open(&site.url).await;
    browser.sees(".verdict", "Chief cause: system prompt changed").await;
    assert_eq!([browser.text(".misses del").await, browser.text(".misses ins").await], ["Alder.", "Birch."]);
    let costliest = site.proxy.get("/keepwarm/v1/misses?reason=head_changed").await.ok().json["misses"][0].take();
    let advice = costliest["advice"].as_str().unwrap().replace('`', "");
    assert_mentions(
        &browser.text(".misses").await,
        &[&format!("The costliest: {} tokens", costliest["tokens"]), &advice],
    );

    let stats = site.proxy.cli(&["stats"]).await;
    let figures = browser.text(".figures > :last-child dd").await;
    let [rate, counts] = figures.lines().collect::<Vec<_>>()[..] else { panic!("{figures}") };
    let (counts, _) = counts.split_once(" tokens").unwrap();
    assert_mentions(&stats, &[&format!("{rate}, {counts} prompt tokens"), "18.2k"]);

    browser.click(".misses", "All 2 misses").await;
    browser.sees("h1", "System prompt changed").await;
    assert_eq!(browser.text(".misses ins").await, "Birch.\nCedar.");
    browser.click(".misses", "tokens").await;
    browser.sees(".turn[open] ins", "Cedar").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn keepwarms_own_refusals_and_an_error_in_a_stream_are_shown() {
    let site = Site::start_with(&[]).await;
    let (mut browser, mut inbox) = (Browser::open(&site.proxy.url).await, site.engine.take_over());
    for _ in 0..2 {
        site.proxy.post(CHAT, &with(hello(false), "messages", "none")).await.error(400);
    }
    browser.sees("h1.bad", "Requests are failing").await;
    assert_mentions(&browser.text(".failures").await, &["2 requests refused by keepwarm", "messages"]);

    let asking = site.proxy.begin(&hello(true));
    let reply = inbox.next().await.stream();
    reply.send(delta("So") + &event(&json!({"error": {"message": "KV cache exploded"}})));
    drop(reply);
    asking.await.unwrap();
    browser.sees(".failures", "KV cache exploded").await;
}
