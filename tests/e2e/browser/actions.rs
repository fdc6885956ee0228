//! What the page can do to a conversation.

use serde_json::{Value, json};

use super::{Site, counted};
use crate::harness::*;

/// Four long exchanges.
async fn import_steps(site: &Site) -> Vec<Value> {
    let mut words = Chat::new(1, 1);
    let step = |step| [user(&format!("Step {step}.")), assistant(&format!("Did {step}. {}", words.text(3000)))];
    let history: Vec<Value> = (1..=4).flat_map(step).collect();
    site.proxy.post("/keepwarm/v1/import", &json!(history)).await.ok();
    history
}

/// On the client's branch.
async fn folds(site: &Site) -> Vec<Value> {
    let status = site.proxy.get("/keepwarm/v1/conversations/latest/status").await.ok().json;
    status["folds"].as_array().unwrap().clone()
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_preview_is_used_as_shown_or_asked_for_again_and_closing_it_calls_it_off() {
    let site = Site::start().await;
    let mut history = import_steps(&site).await;
    let mut browser = site.browse_latest().await;
    browser.click(".toolbar", "Compact").await;
    browser.submit("keep the steps").await;
    browser.sees("output", "Reply 1").await;
    assert_mentions(&site.engine.chats()[0].json().to_string(), &["keep the steps"]);

    let mut inbox = site.engine.take_over();
    history.push(user(&format!("Step 5. {}", "And then some. ".repeat(50))));
    counted(&site.proxy, &mut inbox, &history, (0, 16_000)).await;
    browser.click("dialog", "Use this summary").await;
    browser.sees("dialog [role=alert]", "has changed since that preview").await;
    assert_eq!((folds(&site).await.len(), browser.text("output").await.as_str()), (0, ""));
    browser.click("dialog", "Preview").await;
    inbox.next().await.reply(&assistant("Five steps were taken."), false);
    browser.sees("output", "Five steps").await;
    let shown = browser.eval("document.querySelector('output').textContent").await;
    browser.click("dialog", "Use this summary").await;
    browser.sees("#notice", "Compacted").await;
    assert_eq!((&folds(&site).await[0]["text"], site.engine.chats().len()), (&shown, 3));
    assert_mentions(&browser.text(".message.folded").await, &["Did 1.", "not seen by the model"]);

    browser.click(".toolbar", "Model saw").await;
    browser.sees(".fold", "Five steps").await;
    assert_eq!(browser.text(".folded").await, "");
    browser.click(".fold", "Show originals").await;
    browser.sees(".message.folded", "Did 2.").await;
    browser.click(".toolbar", "Undo").await;
    browser.sees("#notice", "Undid the compaction").await;
    assert_eq!((browser.text(".fold").await.as_str(), folds(&site).await.len()), ("", 0));

    browser.click(".toolbar", "Compact").await;
    browser.submit("").await;
    let exchange = inbox.next().await;
    browser.click("dialog", "Close").await;
    exchange.wait_for_hang_up().await;
    browser.click(".toolbar", "Redo").await;
    browser.sees(".fold", "Five steps").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn an_action_happens_once_says_on_which_branch_and_does_not_call_a_failure_done() {
    let site = Site::start().await;
    let mut history = import_steps(&site).await;
    for (order, body) in [("back", json!({"prompts": 1})), ("compact", json!({"summary": "All went well."}))] {
        site.proxy.post(&format!("/keepwarm/v1/conversations/latest/{order}"), &body).await.ok();
    }
    let mut browser = site.browse_latest().await;
    browser.sees(".whereabouts", "The client’s branch").await;

    // A second press while the first runs, and then the second half of a double click once that has ended.
    let undo = "[...document.querySelectorAll('.toolbar button')].find(button => button.innerText === 'Undo')";
    assert_eq!(browser.eval(&format!("(b => (b.click(), b.click(), b.ariaDisabled))({undo})")).await, "true");
    browser.sees("#notice", "Undid the compaction").await;
    browser.click_for_the(2, ".toolbar", "Undo").await;
    browser.click(".toolbar", "Export").await;
    let exported = || {
        let mut files = std::fs::read_dir(browser.downloads()).ok()?.flatten().map(|file| file.path());
        let file = files.find(|file| file.extension() == Some("json".as_ref()))?;
        serde_json::from_slice::<Value>(&std::fs::read(file).ok()?).ok()
    };
    eventually("the export has been saved", async || exported().is_some()).await;
    assert_eq!(exported().unwrap()["messages"], json!(history));
    assert_eq!(Vec::from_iter(folds(&site).await.iter().map(|fold| &fold["kind"])), ["tangent"]);

    site.engine.reply_next(&assistant("Done aside."));
    browser.click(".tree", "Branch").await;
    browser.submit("One more step").await;
    browser.click(".answer", "Show in the tree").await;
    browser.sees(".whereabouts", "A side branch, which leaves the client’s after #8").await;
    browser.click(".toolbar", "Undo").await;
    browser.sees("#notice", "On this side branch only: Undid the tangent").await;
    assert_eq!(folds(&site).await.len(), 1);
    let goto = browser.text(".whereabouts code").await;
    browser.click(".whereabouts", "Back to the client’s branch").await;
    browser.sees(".whereabouts", "The client’s branch").await;
    browser.sees(".fold", "Tangent").await;

    browser.click(".toolbar", "Keep warm").await;
    browser.sees("#notice .bad", "it cannot be warmed here").await;
    assert_eq!(site.proxy.get("/keepwarm/v1/kept").await.json, json!([]));

    for typed in [&goto, "Carry on"] {
        site.say(&mut history, typed).await;
    }
    assert_mentions(&site.engine.last().json().to_string(), &["One more step", "Done aside.", "Carry on"]);
}
