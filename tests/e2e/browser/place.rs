//! Finding things, and keeping one's place.

use serde_json::{Value, json};

use super::Site;
use crate::harness::*;

const FOCUSED: &str = "main :focus";

fn is_in_view(selector: &str) -> String {
    format!(
        "(box => box?.top >= 0 && box.bottom <= innerHeight)(document.querySelector('{selector}')?.getBoundingClientRect())"
    )
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn back_and_reload_keep_the_place_and_the_focus_is_never_dropped() {
    let site = Site::start().await;
    let import = async |messages: Value| site.proxy.post("/keepwarm/v1/import", &messages).await.ok().json;
    let note =
        |at: usize| [user, assistant][at % 2](&format!("Note {at}. {}The end of {at}.", "And so on. ".repeat(50)));
    let long = import((0..40).map(note).collect()).await;
    for node in [&long["node"], &site.proxy.cli_json(&["tree"]).await["nodes"][1]["id"]] {
        site.proxy.post("/keepwarm/v1/warm", &json!({"id": node, "keep": true, "name": "Notes"})).await.ok();
    }
    for number in 1..=21 {
        import(json!([user(&format!("Chat {number}."))])).await;
    }

    let mut browser = Browser::open(&site.url).await;
    browser.click(".verdict", "Week").await;
    browser.click(".figures", "an estimate").await;
    browser.click("main", "Show more").await;
    browser.sees(FOCUSED, "Chat 1.").await;
    browser.click(".conversations", "Note 0.").await;
    browser.click(".tree", "Show first 30").await;
    browser.click("[data-row='at 20']", "Show all").await;
    browser.sees(".tree", "The end of 20.").await;
    let scrolled = browser.eval("scrollY").await;
    assert!(scrolled.as_f64() > Some(1000.0), "{scrolled}");
    browser.reload().await;
    browser.sees(".tree", "The end of 20.").await;
    assert_eq!(browser.eval("scrollY").await, scrolled);

    browser.eval("history.back()").await;
    browser.sees(FOCUSED, "Note 0.").await;
    assert_eq!(browser.eval(&format!("scrollY > 0 && {}", is_in_view(FOCUSED))).await, true);
    browser.reload().await;
    browser.sees("[aria-pressed=true]", "Week").await;
    assert_mentions(&browser.text(".figures details[open]").await, &["bare engine"]);

    assert_mentions(&browser.text(".kept li:first-child").await, &["Notes", "Up to: Note 39.", "40 messages"]);
    assert_mentions(&browser.text(".kept li:last-child").await, &["Notes", "Up to: Note 1.", "not known to be warm"]);
    browser.click(".kept li:first-child", "Release").await;
    browser.sees("#notice", "no longer kept warm").await;
    assert_eq!(browser.text(".kept li:focus-within").await, browser.text(".kept li").await);
    assert_eq!(site.proxy.get("/keepwarm/v1/kept").await.json[0]["messages"], 2);
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn calls_reasoning_and_results_are_told_apart_and_a_hit_deep_in_one_is_marked() {
    let site = Site::start().await;
    let mut reply = calling(&["first", "second"]);
    reply["reasoning_content"] = "I should look first. ".repeat(40).into();
    reply["tool_calls"][1]["function"] = json!({"name": "bash", "arguments": r#"{"command": "cargo test"}"#});
    let output = format!("{}panicked at (a+b)\n{0}", "test passed\n".repeat(200));
    let history = json!([user("Run the tests"), reply, result("first", "Nothing"), result("second", &output)]);
    for messages in [history, json!([user("Something else")])] {
        site.proxy.post("/keepwarm/v1/import", &messages).await.ok();
    }

    let mut browser = Browser::open(&site.url).await;
    browser.sees(".conversations", "Something else").await;
    browser.eval("document.querySelector('[type=search]').focus()").await;
    browser.call("Input.insertText", json!({"text": "(A+B)"})).await;
    browser.sees(".conversations mark", "(a+b)").await;
    assert_eq!(browser.text(".conversations a").await, "Run the tests");
    browser.click(".conversations", "Run the tests").await;
    browser.until(&is_in_view(".tree mark")).await;
    assert_eq!(browser.text(".tree mark").await, "(a+b)");

    assert_mentions(&browser.text("[data-kind=reasoning]").await, &["Reasoning", "Show all 839 characters"]);
    assert_mentions(&browser.text("[data-kind=call]").await, &["Calls read", "Calls bash", "command: cargo test"]);
    assert_mentions(&browser.text("[data-row='at 3']").await, &["Result", "of a call in #2", "bash command: cargo"]);

    browser.click("[data-row='at 3']", "Show less").await;
    browser.until("!document.querySelector('.tree mark')").await;
    browser.click(".toolbar", "Search").await;
    browser.submit("PANICKED").await;
    browser.click(".hits", "panicked").await;
    browser.sees(".tree mark", "panicked").await;
    assert_eq!(browser.eval(&is_in_view(".tree mark")).await, true);
}
