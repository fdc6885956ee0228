//! Branches that are made on the page.

use serde_json::json;

use super::Site;
use crate::harness::*;

#[tokio::test]
#[ignore = "needs Chromium"]
async fn an_answer_streams_scrolls_stops_and_outlasts_a_visit_to_the_overview() {
    const AT_ITS_END: &str = "(box => box.scrollHeight > box.clientHeight && \
        box.firstChild.getBoundingClientRect().bottom <= box.getBoundingClientRect().bottom + 1)\
        (document.querySelector('.written'))";

    let site = Site::start().await;
    site.say(&mut Vec::new(), "Share a counter").await;
    let (mut browser, mut inbox) = (site.browse_latest().await, site.engine.take_over());
    browser.click(".tree", "Branch").await;
    browser.submit("Try a mutex").await;
    inbox.next().await.answer(500, &json!({"error": {"message": "out of memory", "type": "server_error"}}));
    browser.sees(".answer [role=alert]", "Out of memory").await;

    browser.click(".answer", "Try again").await;
    let feed = inbox.next().await.stream();
    feed.send(delta(&"Wrap it\n".repeat(60)));
    browser.sees(".written", "Wrap it").await;
    browser.click("main", "Overview").await;
    browser.click(".conversations", "Share a counter").await;
    feed.send(delta("in a lock."));
    browser.sees(".written", "Wrap it\nin a lock.").await;
    assert_eq!(browser.eval(AT_ITS_END).await, true);
    feed.send(event(&json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})) + "data: [DONE]\n\n");
    drop(feed);
    browser.click(".answer", "Show in the tree").await;
    browser.sees(".tree", "Wrap it\nin a lock.").await;
    assert_mentions(&browser.text("main").await, &["Try a mutex", "4 messages", "A side branch"]);

    browser.click(".tree", "Branch").await;
    browser.submit("").await;
    let feed = inbox.next().await.stream();
    feed.send(delta("Half an ans"));
    browser.sees(".written", "Half an ans").await;
    browser.click(".answer", "Stop").await;
    feed.wait_for_hang_up().await;
    browser.click(".answer", "Close").await;
    browser.sees(".tree .unfinished", "Half an ans").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_first_message_that_another_chat_shares_is_answered_again_or_replaced_in_this_one() {
    let site = Site::start().await;
    let head = |name: &str| json!({"role": "system", "content": name});
    let mut older = vec![head("The older chat")];
    site.say(&mut older, "Hello").await;
    site.say(&mut vec![head("The newer chat")], "Hello").await;
    let newer = site.proxy.cli_json(&["tree"]).await["conversation"].take();
    let mut browser = Browser::open(&format!("{}/#/c/{}", site.url, newer.as_str().unwrap())).await;
    // The chat that is shown is then neither the first to have the message nor the last.
    site.say(&mut older, "Go on").await;

    for (typed, sent, reply) in [("", "Hello", "Hello once more."), ("Good day", "Good day", "And to you.")] {
        site.engine.reply_next(&assistant(reply));
        browser.click("[data-row='at 0']", "Branch").await;
        browser.submit(typed).await;
        browser.click(".answer", "Show in the tree").await;
        browser.sees(".tree", reply).await;
        assert_eq!(site.engine.last().json()["messages"], json!([head("The newer chat"), user(sent)]));
    }
    assert_mentions(&browser.text("main").await, &["2 messages", "shares no message with the client’s"]);
    assert_mentions(&browser.text(".sibling").await, &["Hello", "the client’s"]);
}
