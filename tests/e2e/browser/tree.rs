//! A conversation drawn as a tree.

use serde_json::{Value, json};

use super::Site;
use crate::harness::*;

const FOCUSED: &str = "[data-row]:focus-within";

/// Three branches after the first exchange. The client is on the last.
async fn forked(site: &Site, question: &str) {
    let mut trunk = Vec::new();
    site.say(&mut trunk, question).await;
    for choice in ["Try a mutex", "Try a channel", "Try an atomic"] {
        site.say(&mut trunk.clone(), choice).await;
    }
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_keyboard_alone_reaches_a_conversation_its_branches_and_its_dialogs() {
    let site = Site::start().await;
    forked(&site, "Share a counter").await;
    let mut browser = Browser::open(&site.url).await;
    browser.sees(".conversations", "Share a counter").await;
    eventually("Tab reaches the conversation", async || {
        browser.press("Tab").await;
        browser.text(".conversations :focus").await == "Share a counter"
    })
    .await;
    browser.press("Enter").await;
    browser.sees(".switcher", "3 of 3").await;
    assert_mentions(&browser.text(".sibling").await, &["Try a mutex", "1 of 3 · 2 messages", "Try a channel"]);
    assert_mentions(&browser.text(".turn").await, &["75 cached · 25 read"]);

    for key in ["j", "ArrowDown", "j", "j", "k", "ArrowLeft"] {
        browser.press(key).await;
    }
    browser.sees(FOCUSED, "Try a channel").await;
    assert_mentions(&browser.text(".tree").await, &["2 of 3", "Reply 3"]);

    site.say(&mut vec![user("Share a counter"), site.engine.chats()[1].json()["messages"][1].take()], "Try none").await;
    browser.sees(FOCUSED, "2 of 4").await;

    browser.press("b").await;
    browser.sees("dialog", "Branch from message 3").await;
    browser.press("Escape").await;
    browser.sees(FOCUSED, "Try a channel").await;
    browser.press("v").await;
    browser.sees("[aria-pressed=true]", "Model saw").await;
    browser.press("/").await;
    browser.submit("MUTEX try").await;
    browser.sees("dialog", "1 message").await;
    browser.press("Tab").await;
    browser.press("Enter").await;
    browser.sees(FOCUSED, "Try a mutex").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn markup_stays_text_and_nothing_overflows_a_phone_in_light_or_dark() {
    const MARKUP: &str = "<img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script><i>x</i>";
    const FITS: &str =
        "document.documentElement.scrollWidth <= 360 && !document.querySelector('main i, main img, dialog i')";

    let site = Site::start().await;
    forked(&site, &format!("{MARKUP} {}", "unbroken".repeat(100))).await;
    let mut browser = Browser::open(&site.url).await;
    browser.resize(360, 740).await;
    browser.sees(".conversations", &MARKUP[..60]).await;
    assert_eq!(browser.eval(FITS).await, true);
    browser.click(".conversations", "<img").await;
    browser.click(".tree", "Show all").await;
    browser.sees(".tree", &format!("{MARKUP} {}", "unbroken".repeat(100))).await;
    assert_eq!(browser.eval(FITS).await, true);
    browser.click(".toolbar", "Search").await;
    browser.submit("<img").await;
    browser.sees(".hits", MARKUP).await;
    assert_eq!(browser.eval(&format!("{FITS} && document.querySelector('dialog').scrollWidth <= 360")).await, true);
    assert_ne!(browser.eval("document.title").await, "ran");

    let mut reds = Vec::new();
    for scheme in ["light", "dark"] {
        let media = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        browser.call("Emulation.setEmulatedMedia", media).await;
        reds.push(browser.eval(r"Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0])").await);
    }
    assert!(reds[0].as_u64() > Some(200) && reds[1].as_u64() < Some(50), "{reds:?}");
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn slow_five_thousand_messages_stay_a_small_document_however_much_is_opened() {
    let site = Site::start().await;
    let message = |number: usize| [assistant, user][number % 2](&format!("Note number{number}."));
    let mut history: Vec<Value> = (1..=4998).map(message).collect();
    site.say(&mut history, "The last question").await;
    let mut browser = site.browse_latest().await;
    assert_mentions(&browser.text("main").await, &["5,000 messages", "4,992 messages", "The last question"]);

    for opened in 1..=6 {
        browser.click(".tree > :nth-child(3)", "Show last 30").await;
        browser.sees(".tree", &format!("number{}.", 4995 - 30 * opened)).await;
    }
    assert_mentions(&browser.text(".run").await, &["#4965 to #4994"]);
    browser.click(".toolbar", "Search").await;
    browser.submit("number2500.").await;
    browser.click(".hits", "#2500").await;
    browser.sees(FOCUSED, "Note number2500.").await;
    let elements = browser.eval("document.querySelectorAll('*').length").await;
    assert!(elements.as_u64().unwrap() < 2000, "{elements} elements");
}
