//! Branches made on request share their prefix, and leave the original line warm.

use serde_json::{Value, json};

use super::{ONE_PLACE, WARMING};
use crate::harness::*;

const ASKS: [&str; 4] = ["Try a mutex", "Use a channel", "What about atomics", "Leave it alone"];

/// Two turns, and the id of the first reply: some 1,200 tokens lead up to it, and 600 follow.
async fn conversation(rig: &Rig) -> (Chat, String) {
    let mut chat = Chat::new(1, 20);
    rig.turn(&mut chat, 1200).await;
    rig.turn(&mut chat, 600).await;
    (chat, rig.proxy.cli_json(&["tree"]).await["nodes"][1]["id"].as_str().unwrap().into())
}

/// A branch as the turn that a client would have made.
fn as_turn(chat: &mut Chat, ask: &str, choice: &Value) -> Turn {
    let (mut fork, json) = (chat.fork(1), json!({"choices": [choice]}));
    fork.messages.push(user(ask));
    let answer = Answer { status: Default::default(), headers: Default::default(), text: json.to_string(), json };
    Turn { body: fork.body(), answer, read: 0 }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn branches_on_a_cold_prefix_read_it_once() {
    for (model, has_files) in
        [(Model::Dense, true), (Model::Dense, false), (Model::Hybrid, true), (Model::Hybrid, false)]
    {
        let engine =
            if has_files { Engine::start(model, &[]).await } else { Engine::start_without_files(model, &[]).await };
        let (rig, mut chat) = (Rig::around(engine, &[]).await, Chat::new(1, 20));
        chat.ask(1500);
        chat.messages.push(assistant("A reply that came from another client."));
        let node = rig.proxy.post("/keepwarm/v1/import", &chat.body()).await.ok().json["node"].take();
        let (route, before) =
            (format!("/keepwarm/v1/nodes/{}/branch", node.as_str().unwrap()), rig.engine.computed().await);
        let answer = rig.proxy.post(&route, &json!({"ask": ASKS, "logprobs": true, "top_logprobs": 8})).await.ok();
        let read = rig.engine.computed().await - before;
        assert!((1500..1800).contains(&read), "four branches on 1,500 tokens read {read}");
        let turns = [0, 3].map(|index| as_turn(&mut chat, ASKS[index], &answer.json["choices"][index]));
        rig.assert_right(&turns.each_ref()).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_branch_from_the_middle_leaves_the_original_line_warm() {
    for (model, flags) in [(Model::Dense, ONE_PLACE), (Model::Hybrid, &[])] {
        let rig = Rig::start(model, flags, &[]).await;
        let (mut chat, node) = conversation(&rig).await;
        let before = rig.engine.computed().await;
        let printed = rig.proxy.cli(&[&["branch", &node[..8], "--ask"], &ASKS[..]].concat()).await;
        assert_eq!(printed.matches("[node ").count(), 4, "{printed}");
        let read = rig.engine.computed().await - before;
        assert!(read < 300, "four branches on a warm prefix read {read}");
        let turn = rig.turn(&mut chat, 50).await;
        turn.assert_read_only(50);
        rig.assert_right(&[&turn]).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn with_no_slot_files_the_original_line_is_warmed_again_after_a_branch() {
    for model in Model::BOTH {
        let rig = Rig::around(Engine::start_without_files(model, ONE_PLACE).await, WARMING).await;
        let (mut chat, node) = conversation(&rig).await;
        rig.proxy.cli(&["branch", &node, "--ask", ASKS[0]]).await;
        rig.proxy.wait_for_warmed(600).await;
        let turn = rig.turn(&mut chat, 50).await;
        turn.assert_read_only(50);
        rig.assert_right(&[&turn]).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn the_engine_takes_a_branch_and_an_export_from_inside_a_tool_exchange() {
    let (rig, mut chat) = (Rig::start(Model::Hybrid, &[], &[]).await, Chat::new(1, 20));
    chat.ask(800);
    chat.messages.extend([calling(&["a", "b"]), result("a", "first"), result("b", "second")]);
    let tools = json!([{"type": "function", "function": {"name": "read"}}]);
    rig.send(json!({"messages": chat.messages, "tools": tools, "max_tokens": 4, "temperature": 0, "stream": true}))
        .await;
    let (tree, before) = (rig.proxy.cli_json(&["tree"]).await, rig.engine.computed().await);
    for node in &tree["nodes"].as_array().unwrap()[1..] {
        let id = node["id"].as_str().unwrap();
        rig.proxy.cli(&["branch", id, "--ask", ASKS[0]]).await;
        let mut request: Value = serde_json::from_str(&rig.proxy.cli(&["export", id, "--request"]).await).unwrap();
        request["messages"].as_array_mut().unwrap().push(user(ASKS[1]));
        rig.proxy.chat(&with(request, "max_tokens", 2)).await;
    }
    let read = rig.engine.computed().await - before;
    assert!(read < 1800, "eight forks read {read} tokens");
}
