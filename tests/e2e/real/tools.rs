//! A client that changes its tools in mid-conversation.

use serde_json::{Value, json};

use crate::harness::*;

fn tools(names: &[&str]) -> Value {
    let parameters = json!({"type": "object", "properties": {"path": {"type": "string"}}});
    let tool = |name| json!({"type": "function", "function": {"name": name, "parameters": parameters}});
    names.iter().map(tool).collect()
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn other_tools_cost_only_their_note_and_are_the_ones_that_can_be_called() {
    let (rig, tap) = Rig::tapped(Model::Hybrid, &[], &[]).await;
    let mut chat = Chat::new(1, 800);
    // Only a reply of some length tells a conversation under another head.
    chat.ask(300);
    let reply = chat.text(40);
    chat.messages.push(assistant(&reply));
    let turn = rig.send(with(chat.ask(300), "tools", tools(&["read", "plan"]))).await;
    chat.hear(&turn.answer);
    rig.send(with(chat.ask(10), "tools", tools(&["read", "write"]))).await.assert_read_only(150);

    let sent = tap.passed().into_iter().rfind(|passed| passed.route == CHAT).unwrap().json;
    assert_eq!(sent["tools"], tools(&["read", "write"]));
    let prompt = rig.engine.post("/apply-template", &sent).await.json["prompt"].take();
    let (before, note) = prompt.as_str().unwrap().split_once("<keepwarm>").unwrap();
    assert!(before.contains("\"plan\"") && !before.contains("\"write\""), "{prompt}");
    assert_mentions(note, &["The tool plan can no longer be called.", "\"write\""]);
}
