//! Conversations and their branches, as `ls`, `tree`, `show` and `stats` tell them.

use serde_json::{Value, json};

use crate::harness::*;

const CONVERSATION: &str = "x-keepwarm-conversation";
const NODE: &str = "x-keepwarm-node";

/// Sends the history with a new message, and adds both that and the reply to it.
async fn say(proxy: &Proxy, chat: &mut Chat, text: &str) -> Answer {
    chat.messages.push(user(text));
    let answer = proxy.chat(&chat.body()).await;
    chat.hear(&answer);
    answer
}

/// Three turns; then the third again, the second edited, and a fork from the second. Gives the main line's last answer.
async fn grow_branches(proxy: &Proxy) -> Answer {
    let mut main = Chat::new(1, 10);
    say(proxy, &mut main, "First").await;
    say(proxy, &mut main, "Second").await;
    let third = say(proxy, &mut main, "Third").await;
    say(proxy, &mut main.fork(2), "Third").await;
    say(proxy, &mut main.fork(1), "Second, edited").await;
    say(proxy, &mut main.fork(2), "Aside").await;
    third
}

/// Each node as "parent > child", with the mock's replies cut down to their numbers.
fn edges(tree: &Value) -> Vec<String> {
    let nodes = tree["nodes"].as_array().unwrap();
    let name = |id: &Value| {
        let node = nodes.iter().find(|node| node["id"] == *id);
        node.map_or("", |node| node["preview"].as_str().unwrap().split(", which").next().unwrap())
    };
    let mut edges: Vec<_> =
        nodes.iter().map(|node| format!("{} > {}", name(&node["parent"]), name(&node["id"]))).collect();
    edges.sort();
    edges
}

#[tokio::test]
async fn forks_edits_and_regenerations_are_branches_of_one_conversation() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    let third = grow_branches(&proxy).await;

    let list = proxy.cli_json(&["ls"]).await;
    assert_eq!(list.as_array().unwrap().len(), 1, "{list}");
    assert_eq!((&list[0]["id"], &list[0]["turns"]), (&json!(third.header(CONVERSATION)), &json!(6)));
    let expected = [
        " > First",
        "Aside > Reply 6",
        "First > Reply 1",
        "Reply 1 > Second",
        "Reply 1 > Second, edited",
        "Reply 2 > Aside",
        "Reply 2 > Third",
        "Second > Reply 2",
        "Second, edited > Reply 5",
        "Third > Reply 3",
        "Third > Reply 4",
    ];
    assert_eq!(edges(&proxy.cli_json(&["tree"]).await), expected);
    let stats = proxy.cli_json(&["stats"]).await;
    assert_eq!((&stats["conversations"], &stats["nodes"]), (&json!(1), &json!(expected.len())));
    assert_eq!(
        (&stats["models"][0]["prompt_tokens"], &stats["models"][0]["cached_tokens"]),
        (&json!(600), &json!(450))
    );
}

#[tokio::test]
async fn the_commands_put_branches_into_words() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    let third = grow_branches(&proxy).await;

    assert_mentions(&proxy.cli(&["ls"]).await, &[&third.header(CONVERSATION)[..6], "75.0%", "local", "First"]);
    assert_mentions(&proxy.cli(&["stats"]).await, &["Conversations: 1", "Messages: 11", "75.0%", "6 complete"]);
    let tree = proxy.cli(&["tree"]).await;
    assert_eq!((tree.matches("├─").count(), tree.matches("└─").count()), (3, 3), "{tree}");
    assert_mentions(tree.lines().find(|line| line.contains("← latest")).unwrap(), &["Reply 6", "75 of 100 cached"]);

    let latest = proxy.cli(&["show"]).await;
    assert_mentions(&latest, &["First", "Reply 2", "Aside", "Reply 6"]);
    assert!(!latest.contains("Third") && !latest.contains("edited"), "{latest}");
    let other = proxy.cli(&["show", &third.header(NODE)[..8]]).await;
    assert!(other.contains("Third") && !other.contains("Aside"), "{other}");
}

#[tokio::test]
async fn history_survives_a_restart_and_is_carried_on() {
    let engine = Mock::start();
    let mut proxy = Proxy::start(&engine.url, &[]).await;
    grow_branches(&proxy).await;
    let mut chat = Chat::new(2, 10);
    let first = say(&proxy, &mut chat, "Another matter").await;
    let everything = async |proxy: &Proxy| {
        let list = proxy.cli_json(&["ls"]).await;
        let id = list[1]["id"].as_str().unwrap();
        [proxy.cli_json(&["tree", id]).await, proxy.cli_json(&["show", id]).await, list.clone()]
    };
    let before = everything(&proxy).await;
    proxy.restart().await;
    assert_eq!(everything(&proxy).await, before);
    assert_eq!(say(&proxy, &mut chat, "Go on").await.header(CONVERSATION), first.header(CONVERSATION));
}

#[tokio::test]
async fn the_same_opening_under_another_system_prompt_is_another_conversation() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    let (mut one, mut other) = (Chat::new(1, 10), Chat::new(2, 10));
    let firsts = [say(&proxy, &mut one, "Run the tests").await, say(&proxy, &mut other, "Run the tests").await];
    assert_ne!(firsts[0].header(CONVERSATION), firsts[1].header(CONVERSATION));
    assert_eq!(say(&proxy, &mut one, "Again").await.header(CONVERSATION), firsts[0].header(CONVERSATION));
    let shown = proxy.cli_json(&["show", firsts[1].header(CONVERSATION)]).await;
    assert_eq!(shown["head"], json!([other.messages[0]]));
}

#[tokio::test]
async fn a_changed_system_prompt_does_not_orphan_a_conversation() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    let mut chat = Chat::new(1, 10);
    let first = say(&proxy, &mut chat, "First").await;
    chat.messages[0]["content"] = "Today is Tuesday.".into();
    assert_eq!(say(&proxy, &mut chat, "Second").await.header(CONVERSATION), first.header(CONVERSATION));
    assert_mentions(&proxy.cli(&["show", "--head"]).await, &["Today is Tuesday."]);
}

#[tokio::test]
async fn a_streamed_tool_call_is_the_same_node_as_its_echo() {
    let engine = Mock::start();
    let (proxy, mut inbox) = (Proxy::start(&engine.url, &[]).await, engine.take_over());
    let client = proxy.begin(&hello(true));
    let deltas = [
        json!({"role": "assistant", "reasoning_content": "Look first."}),
        json!({"tool_calls": [{"index": 0, "id": "c", "type": "function", "function": {"name": "read"}}]}),
        json!({"tool_calls": [{"index": 0, "function": {"arguments": "{\"path\": "}}]}),
        json!({"tool_calls": [{"index": 0, "function": {"arguments": "\"a.rs\"}"}}]}),
    ];
    let events = deltas.map(|delta| event(&json!({"choices": [{"index": 0, "delta": delta}]})));
    inbox.next().await.stream().send(events.concat() + "data: [DONE]\n\n");
    let first = client.await.unwrap().ok();
    assert_mentions(&proxy.cli(&["show"]).await, &["(reasoning) Look first.", r#"→ read({"path": "a.rs"})"#]);

    let call = json!({"id": "c", "type": "function", "function": {"name": "read", "arguments": "{\"path\":\"a.rs\"}"}});
    let echo = json!({"role": "assistant", "content": "", "tool_calls": [call]});
    let result = json!({"role": "tool", "tool_call_id": "c", "content": "fn main() {}"});
    let client = proxy.begin(&json!({"model": "local", "messages": [user("Hello"), echo, result]}));
    inbox.next().await.answer(200, &completion(&[assistant("It is empty")]));
    let second = client.await.unwrap().ok();
    let tree = proxy.cli_json(&["tree", first.header(CONVERSATION)]).await;
    let ids: Vec<_> = tree["nodes"].as_array().unwrap().iter().map(|node| &node["id"]).collect();
    assert_eq!(ids.len(), 4, "{tree}");
    assert_eq!([ids[0], ids[2]], [first.header(NODE), second.header(NODE)]);
}

#[tokio::test]
async fn each_choice_is_a_branch() {
    let engine = Mock::start();
    let (proxy, mut inbox) = (Proxy::start(&engine.url, &[]).await, engine.take_over());
    let client = proxy.begin(&json!({"messages": [user("Toss")], "n": 2}));
    inbox.next().await.answer(200, &completion(&[assistant("Heads"), assistant("Tails")]));
    client.await.unwrap().ok();
    assert_eq!(edges(&proxy.cli_json(&["tree"]).await), [" > Toss", "Toss > Heads", "Toss > Tails"]);
}

#[tokio::test]
async fn the_latest_conversation_is_not_a_title_request_or_a_sub_agent() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    let real = say(&proxy, &mut Chat::new(1, 10), "Fix the build").await;
    proxy.chat(&json!({"messages": [user("Write a title for this: Fix the build")]})).await;
    Answer::to(proxy.posting(CHAT, hello(false).to_string()).header("x-parent-session-id", "1")).await.ok();
    assert_eq!(proxy.cli_json(&["tree"]).await["conversation"], real.header(CONVERSATION));
    assert_mentions(&proxy.cli(&["ls"]).await, &["(title)", "(sub-agent)"]);
}

#[tokio::test]
async fn a_message_cannot_steer_the_terminal() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    say(&proxy, &mut Chat::new(1, 10), "Wipe \u{1b}[2J it").await;
    for command in ["ls", "tree", "show"] {
        let text = proxy.cli(&[command]).await;
        assert!(text.contains("Wipe") && !text.contains('\u{1b}'), "{text:?}");
    }
}

#[tokio::test]
async fn the_commands_say_when_there_is_nothing_to_show() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    assert_mentions(&proxy.cli(&["ls"]).await, &["No conversations yet"]);
    assert_eq!(proxy.cli_json(&["ls"]).await, json!([]));
    assert_mentions(&proxy.try_cli(&["tree"]).await.unwrap_err(), &["no conversation yet"]);
    assert_mentions(&proxy.try_cli(&["show", "abc123"]).await.unwrap_err(), &["abc123"]);
    let nobody = Port::reserve();
    let refusal = proxy.home.run(&["ls", "--url", &nobody.url()]).await.unwrap_err();
    assert_mentions(&refusal, &[&nobody.url(), "keepwarm serve"]);
}
