//! The front page, and how it keeps up.

use rustix::process::Signal;
use serde_json::json;

use super::Site;
use crate::harness::*;

#[tokio::test]
#[ignore = "needs Chromium"]
async fn it_updates_live_rests_while_hidden_and_says_when_contact_is_lost() {
    let (mut site, mut history) = (Site::start().await, Vec::new());
    let mut browser = Browser::open(&site.url).await;
    browser.sees(".connect", &format!("{}/v1", site.url)).await;

    site.say(&mut history, "Sort the recipes").await;
    browser.sees(".verdict", "The cache is working").await;
    assert_mentions(&browser.text(".figures").await, &["75.0%", "75 of 100 tokens · 1 turn", "spared by keepwarm"]);
    browser.sees(".conversations", "Sort the recipes").await;

    let count = "globalThis.polls = 0; const plain = fetch; \
                 globalThis.fetch = (url, how) => (polls += document.hidden && url.endsWith('revision'), plain(url, how))";
    browser.eval(count).await;
    browser.hide().await;
    site.say(&mut history, "By name").await;
    // Timers fire in order, so any that the page had set has gone off by the end of this one.
    assert_eq!(browser.eval("new Promise(done => setTimeout(() => done(polls), 1500))").await, 0);
    browser.show().await;
    browser.sees(".figures", "2 turns").await;

    let mut inbox = site.engine.take_over();
    let (_running, feed) = (site.proxy.begin(&hello(true)), inbox.next().await.stream());
    feed.send(delta("Good"));
    browser.sees(".activity", "writing").await;

    // On a phone, with a finger.
    browser.resize(360, 640).await;
    assert_eq!(browser.eval("document.querySelector('.activity').getBoundingClientRect().bottom < 640").await, true);
    let link = "getComputedStyle(document.querySelector('.conversations a')).textDecorationLine";
    assert_eq!(browser.eval(link).await, "underline");
    // The second turn came more than a span after the first.
    let first = "(e => (e.scrollIntoView({block: 'center'}), e.getBoundingClientRect().toJSON()))\
                 (document.querySelector('.chart li:not(.chosen, .empty)'))";
    let (first, before) = (browser.eval(first).await, browser.text(".reading").await);
    for (kind, points) in [
        ("touchStart", json!([{"x": first["x"].as_f64().unwrap() + 1.0, "y": first["y"].as_f64().unwrap() + 9.0}])),
        ("touchEnd", json!([])),
    ] {
        browser.call("Input.dispatchTouchEvent", json!({"type": kind, "touchPoints": points})).await;
    }
    browser.until("document.querySelector('.chart li').matches('.chosen')").await;
    let after = browser.text(".reading").await;
    assert!(after != before && after.contains("75.0% of 100 tokens cached"), "{before}, and then {after}");

    site.proxy.signal(Signal::STOP);
    browser.sees(".stale #contact", "keepwarm is not answering").await;
    let late = "performance.now() - performance.getEntriesByType('resource').at(-1).responseEnd";
    assert!(browser.eval(late).await.as_f64() < Some(9000.0), "it was noticed only when the request was given up");
    site.proxy.signal(Signal::CONT);
    browser.sees("body:not(.stale) #contact", "Live").await;
    site.proxy.kill();
    browser.sees("#contact", "keepwarm cannot be reached").await;
    browser.sees(".figures", "2 turns").await;
}

#[tokio::test]
#[ignore = "needs Chromium and llama-server"]
async fn on_a_real_engine_it_shows_slots_snapshots_and_what_a_miss_changed() {
    let flags = ["-np", "1", "--cache-ram", "0"];
    let mut rig = Rig::start(Model::Dense, &flags, &["--set", "cache.save_after=0s"]).await;
    let mut chat = Chat::new(1, 1500);
    let rules = chat.text(900);
    for name in ["Alder", "Alder", "Birch"] {
        chat.messages[0] = json!({"role": "system", "content": format!("Your name is {name}. {rules}")});
        // Only replies of some length tell a conversation under another system prompt.
        let answer = rig.proxy.chat(&with(chat.ask(20), "max_tokens", 24)).await;
        chat.hear(&answer);
    }
    rig.wait_for_snapshots(1).await;
    let mut browser = Browser::open(&rig.proxy.url).await;
    browser.sees(".verdict", "Chief cause: system prompt changed").await;
    browser.sees(".figures", "an estimate").await;
    assert_mentions(&browser.text(".holdings").await, &["Slot 0", "Disk"]);
    browser.until("document.querySelector('.holdings a')").await;

    browser.click(".misses li:first-child", "tokens").await;
    browser.sees(".turn[open] del", "Alder").await;
    assert_eq!([browser.text(".turn[open] del").await, browser.text(".turn[open] ins").await], ["Alder.", "Birch."]);
    browser.until("document.querySelector('.message .dot.resident')").await;

    browser.click(".toolbar", "Keep warm").await;
    browser.sees("#notice .good", "tokens are warm").await;
    browser.click("main", "Overview").await;
    browser.sees(".kept .state.good", "warm").await;

    // The bare engine would read it all again while the client waits.
    rig.restart_engine().await;
    rig.proxy.cli(&["warm"]).await;
    rig.turn(&mut chat, 20).await;
    browser.sees(".figures", "4 turns").await;
    let (figures, stats) = (browser.text(".figures dt + dd").await, rig.proxy.cli(&["stats"]).await);
    let [tokens, time, rate] = figures.lines().collect::<Vec<_>>()[..] else { panic!("{figures}") };
    assert!(tokens.parse::<i64>().unwrap() > 500, "{figures}");
    assert_mentions(&stats, &[&format!("{tokens} tokens and {time} of waiting"), rate]);
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn with_api_keys_it_asks_for_one_and_shows_that_keys_conversations() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &["--set", "keys.laptop.key=key-1"]).await;
    Answer::to(proxy.posting(CHAT, hello(false).to_string()).bearer_auth("key-1")).await.ok();
    let mut browser = Browser::open(&proxy.url).await;
    browser.sees(".connect", "Needed").await;
    browser.submit("key-").await;
    browser.sees("[role=alert]", "not one of its keys").await;
    browser.submit("1").await;
    browser.sees(".conversations", "Hello").await;
    assert_mentions(&browser.text(".connect").await, &["API key", "Needed"]);
}
