//! What the page can do to a conversation.

use serde_json::{Value, json};

use super::Site;
use crate::harness::*;

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_branch_is_read_as_it_streams_and_a_refusal_is_explained() {
    let site = Site::start().await;
    site.say(&mut Vec::new(), "Share a counter").await;
    let (mut browser, mut inbox) = (site.browse_latest().await, site.engine.take_over());
    browser.click(".tree", "Branch").await;
    browser.submit("Try a mutex").await;
    inbox.next().await.answer(500, &json!({"error": {"message": "out of memory", "type": "server_error"}}));
    browser.sees("dialog [role=alert]", "Out of memory").await;

    browser.click("dialog", "Send").await;
    let feed = inbox.next().await.stream();
    feed.send(delta("Wrap it"));
    browser.sees("output", "Wrap it").await;
    feed.send(delta(" in a lock."));
    feed.send(event(&json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})) + "data: [DONE]\n\n");
    drop(feed);
    browser.click("dialog", "Show in the tree").await;
    browser.sees(".tree", "Wrap it in a lock.").await;
    assert_mentions(&browser.text("main").await, &["Try a mutex", "4 messages", "not the client’s latest branch"]);

    browser.click(".tree", "Branch").await;
    browser.submit("").await;
    let exchange = inbox.next().await;
    browser.click("dialog", "Close").await;
    exchange.wait_for_hang_up().await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_branch_from_a_first_message_that_another_chat_shares_stays_in_this_one() {
    let site = Site::start().await;
    let head = |name: &str| json!({"role": "system", "content": name});
    let mut older = vec![head("The older chat")];
    site.say(&mut older, "Hello").await;
    site.say(&mut vec![head("The newer chat")], "Hello").await;
    let newer = site.proxy.cli_json(&["tree"]).await["conversation"].take();
    let mut browser = Browser::open(&format!("{}/#/c/{}", site.url, newer.as_str().unwrap())).await;
    // The chat that is shown is then neither the first to have the message nor the last.
    site.say(&mut older, "Go on").await;

    site.engine.reply_next(&assistant("Hello once more."));
    browser.click(".tree", "Branch").await;
    browser.submit("").await;
    browser.click("dialog", "Show in the tree").await;
    browser.sees(".tree", "Hello once more.").await;
    assert_eq!(site.engine.chats().pop().unwrap().json()["messages"], json!([head("The newer chat"), user("Hello")]));
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn compact_with_a_preview_then_unfold_undo_redo_keep_warm_and_export() {
    let (site, mut history, mut words) = (Site::start().await, Vec::new(), Chat::new(1, 1));
    for step in 1..=4 {
        history.extend([user(&format!("Step {step}.")), assistant(&format!("Did {step}. {}", words.text(3000)))]);
    }
    site.proxy.post("/keepwarm/v1/import", &json!(history)).await.ok();
    let folds = async || site.proxy.get("/keepwarm/v1/conversations/latest/status").await.ok().json["folds"].take();
    let mut browser = site.browse_latest().await;
    browser.click(".toolbar", "Compact").await;
    browser.submit("keep the steps").await;
    browser.sees("output", "Reply 1").await;
    assert_mentions(&site.engine.chats()[0].json().to_string(), &["keep the steps"]);
    assert_eq!(folds().await, json!([]));

    browser.click("dialog", "Use this summary").await;
    browser.sees("#notice", "Compacted").await;
    assert_mentions(folds().await[0]["text"].as_str().unwrap(), &["Reply 1"]);
    assert_eq!(site.engine.chats().len(), 1, "the preview's summary was written again");
    assert_mentions(&browser.text(".message.folded").await, &["Did 1.", "not seen by the model"]);

    browser.click(".toolbar", "Model saw").await;
    browser.sees(".fold", "Reply 1").await;
    assert_eq!(browser.text(".folded").await, "");
    browser.click(".fold", "Show originals").await;
    browser.sees(".message.folded", "Did 2.").await;

    browser.click(".toolbar", "Undo").await;
    browser.sees("#notice", "Undid the compaction").await;
    assert_eq!((browser.text(".fold").await.as_str(), folds().await), ("", json!([])));
    browser.click(".toolbar", "Redo").await;
    browser.sees(".fold", "Reply 1").await;

    browser.click(".toolbar", "Export").await;
    let exported = || {
        let mut files = std::fs::read_dir(browser.downloads()).ok()?.flatten().map(|file| file.path());
        serde_json::from_slice::<Value>(
            &std::fs::read(files.find(|file| file.extension() == Some("json".as_ref()))?).ok()?,
        )
        .ok()
    };
    eventually("the export has been saved", async || exported().is_some()).await;
    assert_eq!(exported().unwrap()["messages"], json!(history));

    browser.click(".toolbar", "Keep warm").await;
    browser.sees("#notice", "Kept until you release it").await;
    assert_mentions(&site.proxy.get("/keepwarm/v1/kept").await.text, &["Step 1."]);
    browser.click("main", "Overview").await;
    browser.click("main", "Release").await;
    browser.sees("#notice", "no longer kept warm").await;
    assert_eq!(site.proxy.get("/keepwarm/v1/kept").await.json, json!([]));
}
