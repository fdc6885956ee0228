//! A client that changes its own prefix, and what that costs.

use serde_json::json;

use crate::harness::*;

fn replace(chat: &mut Chat, message: usize, old: &str, new: &str) {
    let content = &mut chat.messages[message]["content"];
    *content = content.as_str().unwrap().replacen(old, new, 1).into();
}

fn chat() -> Chat {
    let mut chat = Chat::new(1, 800);
    replace(&mut chat, 0, "", "Current time: 09:00\nNever push.\n");
    chat
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_new_time_or_rule_costs_only_its_note_and_reaches_the_model() {
    for model in Model::BOTH {
        let (rig, tap) = Rig::tapped(model, &[], &[]).await;
        let mut chat = chat();
        rig.turn(&mut chat, 300).await;
        for (old, new) in [("09:00", "09:01"), ("Never push.", "Never push.\nUse tabs."), ("09:01", "09:02")] {
            replace(&mut chat, 0, old, new);
            rig.turn(&mut chat, 100).await.assert_read_only(100);
        }
        let sent = tap.passed().into_iter().rfind(|passed| passed.route == CHAT).unwrap().json;
        let prompt = rig.engine.post("/apply-template", &sent).await.json["prompt"].take();
        assert!(prompt.as_str().unwrap().rsplit("Current time: ").next().unwrap().starts_with("09:02"), "{prompt}");
        assert_mentions(prompt.as_str().unwrap(), &["Use tabs."]);
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_side_question_under_other_tools_leaves_the_conversation_cached() {
    let tools = |last: &str| {
        let tool = |name: &str| json!({"type": "function", "function": {"name": name, "description": "line ".repeat(400), "parameters": {}}});
        json!([tool("read"), tool(last)])
    };
    let (rig, mut chat) = (Rig::start(Model::Dense, &[], &[]).await, chat());
    let turn = rig.send(with(chat.ask(1000), "tools", tools("write"))).await;
    chat.hear(&turn.answer);
    rig.send(with(chat.fork(1).ask(10), "tools", tools("answer"))).await.assert_read_over(1800);
    rig.send(with(chat.ask(10), "tools", tools("write"))).await.assert_read_only(10);
}

/// The head of the newest chat request that the engine got.
fn head_sent(tap: &Tap) -> String {
    tap.passed().into_iter().rfind(|passed| passed.route == CHAT).unwrap().json["messages"][0].to_string()
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn piled_up_notes_give_way_to_the_clients_text_while_nobody_waits() {
    let settings = ["--set", "warming.enabled=true", "--set", "compaction.prepare_after=1ms"];
    let (rig, tap) = Rig::tapped(Model::Hybrid, &[], &settings).await;
    let mut chat = chat();
    rig.turn(&mut chat, 300).await;
    let mut ask_at = async |minute: usize| {
        replace(&mut chat, 0, &format!("09:{:02}", minute - 1), &format!("09:{minute:02}"));
        rig.turn(&mut chat, 10).await
    };
    for minute in 1..=16 {
        ask_at(minute).await;
    }
    assert_mentions(&head_sent(&tap), &["09:00"]);
    rig.proxy.wait_for_log("the client's own text is read").await;
    let turn = ask_at(17).await;
    turn.assert_read_only(10);
    assert_mentions(&head_sent(&tap), &["09:16"]);
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn text_that_the_engine_has_lost_is_not_held_back() {
    for warms in [false, true] {
        let (mut rig, tap) = Rig::tapped(Model::Dense, &[], &["--set", &format!("warming.enabled={warms}")]).await;
        let mut chat = chat();
        rig.turn(&mut chat, 300).await;
        replace(&mut chat, 0, "09:00", "09:01");
        rig.turn(&mut chat, 10).await.assert_read_only(10);
        rig.restart_engine().await;
        if warms {
            rig.proxy.wait_for_warmed(1000).await;
        }
        let turn = rig.turn(&mut chat, 10).await;
        assert_mentions(&head_sent(&tap), &["09:01"]);
        assert_eq!(turn.read < 200, warms, "{}", turn.read);
    }
}
