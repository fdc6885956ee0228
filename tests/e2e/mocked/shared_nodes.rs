//! Two chats that open with the same message share its node, and whatever acts on it takes the conversation too.

use serde_json::{Value, json};

use crate::harness::*;

struct Scene {
    mock: Mock,
    proxy: Proxy,
    node: String,
    older: String,
    newer: String,
}

impl Scene {
    async fn start() -> Self {
        let mock = Mock::start();
        let proxy = Proxy::start(&mock.url, &[]).await;
        let older = proxy.chat(&chat_of("older", &[user("Hello")])).await;
        let parts = json!({"role": "user", "content": [{"type": "text", "text": "Hello"}]});
        let newer = proxy.chat(&chat_of("newer", &[parts])).await;
        let node = older.header("x-keepwarm-node").to_owned();
        assert_eq!(node, newer.header("x-keepwarm-node"));
        let [older, newer] = [older, newer].map(|answer| answer.header("x-keepwarm-conversation").to_owned());
        assert_ne!(older, newer);
        Self { mock, proxy, node, older, newer }
    }

    #[track_caller]
    fn assert_sent_as(&self, name: &str) {
        let (sent, own) = (self.mock.chats().pop().unwrap().json(), chat_of(name, &[]));
        assert_eq!((&sent["messages"][0], &sent["user"]), (&own["messages"][0], &own["user"]));
    }
}

fn chat_of(name: &str, history: &[Value]) -> Value {
    let head = json!({"role": "system", "content": format!("You are the {name} chat.")});
    json!({"model": "local", "user": name, "messages": ([&[head], history].concat())})
}

#[tokio::test]
async fn a_branch_is_made_in_the_conversation_that_is_named() {
    let scene = Scene::start().await;
    let (proxy, node) = (&scene.proxy, &scene.node);
    for (name, id) in [("newer", &scene.newer), ("older", &scene.older)] {
        for (route, body) in [
            (format!("{id}.{node}/branch"), json!({})),
            (format!("{node}/branch?conversation={id}"), json!({})),
            (format!("{node}/branch"), json!({"conversation": id})),
        ] {
            let answer = proxy.post(&format!("/keepwarm/v1/nodes/{route}"), &body).await.ok();
            assert_eq!(answer.json["conversation"], **id);
            scene.assert_sent_as(name);
            assert_eq!(scene.mock.chats().pop().unwrap().json()["conversation"], Value::Null);
            let reply = answer.json["choices"][0]["node"].as_str().unwrap();
            proxy.get(&format!("/keepwarm/v1/conversations/{id}/outline?through={reply}")).await.ok();
        }
        for flags in [&["--in", &id[..8]][..], &["--conversation", id, "--no-stream"]] {
            scene.mock.reply_next(&assistant(&format!("Here is what {flags:?} gets.")));
            let printed = proxy.cli(&[&["branch", &node[..8]], flags].concat()).await;
            assert_mentions(&printed, &[&format!("[node {id:.8}.")]);
            scene.assert_sent_as(name);
        }
    }
}

#[tokio::test]
async fn a_node_alone_is_taken_in_the_conversation_that_was_used_last() {
    let scene = Scene::start().await;
    let conversation = async || scene.proxy.cli_json(&["branch", &scene.node]).await["conversation"].take();
    assert_eq!(conversation().await, scene.newer);
    scene.assert_sent_as("newer");

    let mut history: Vec<Value> =
        serde_json::from_value(scene.proxy.cli_json(&["export", &scene.older]).await).unwrap();
    history.push(user("Go on"));
    scene.proxy.chat(&chat_of("older", &history[1..])).await;
    assert_eq!(conversation().await, scene.older);
    scene.assert_sent_as("older");
}

#[tokio::test]
async fn the_head_the_spelling_and_the_log_are_those_of_the_conversation() {
    let Scene { proxy, node, older, newer, mock: _mock } = Scene::start().await;
    let order = json!({"text": "Never push", "conversation": older});
    proxy.post(&format!("/keepwarm/v1/conversations/{node}/pin"), &order).await.ok();
    for (name, id, pins) in [("older", &older, json!(["Never push"])), ("newer", &newer, json!([]))] {
        let (address, head) = (format!("{id:.6}.{node:.6}"), &chat_of(name, &[])["messages"][0]);
        let shown = proxy.cli_json(&["show", &address]).await;
        assert_eq!(&shown["head"][0], head);
        assert_eq!(shown["messages"][0]["message"]["content"].is_array(), name == "newer");
        assert_eq!(&proxy.cli_json(&["export", &node, "--in", id]).await[0], head);
        assert_eq!(proxy.get(&format!("/keepwarm/v1/conversations/{address}/status")).await.ok().json["pins"], pins);
        let warmed = proxy.post("/keepwarm/v1/warm", &json!({"id": node, "conversation": id})).await.ok();
        assert_eq!(warmed.json["id"], **id);
        assert_mentions(&proxy.home.ending(&["warm", &address, "--url", &proxy.url]).await.out, &[&id[..8]]);
    }
}

#[tokio::test]
async fn a_node_that_is_not_in_the_conversation_is_refused() {
    let scene = Scene::start().await;
    let reply = scene.proxy.cli_json(&["tree", &scene.older]).await["leaf"].take();
    let (reply, sent) = (reply.as_str().unwrap(), scene.mock.chats().len());
    for command in ["branch", "compact", "undo", "warm", "export", "show"] {
        let refusal = scene.proxy.try_cli(&[command, reply, "--in", &scene.newer]).await.unwrap_err();
        assert_mentions(&refusal, &["is not in this conversation", &scene.newer[..8]]);
    }
    scene.proxy.get(&format!("/keepwarm/v1/nodes/{}.{reply}", scene.newer)).await.error(404);
    scene.proxy.get(&format!("/keepwarm/v1/nodes/{}.", scene.newer)).await.error(400);
    assert_eq!(scene.mock.chats().len(), sent);
}

#[tokio::test]
async fn recall_stays_in_the_session_whose_fold_it_follows() {
    let Scene { proxy, node, older, newer, mock } = Scene::start().await;
    for (id, answer) in [(&older, "It is a walrus."), (&newer, "It is a heron.")] {
        let address = format!("{id:.8}.{node:.8}");
        mock.reply_next(&assistant("They said hello."));
        let handoff = json!({"plan": "Greet back."});
        let made = proxy.post(&format!("/keepwarm/v1/conversations/{address}/handoff"), &handoff).await.ok();
        let hints = [format!("--in {address} "), format!("--read {address}:1-1`")];
        assert_mentions(made.json["fold"]["text"].as_str().unwrap(), &[&hints[0], &hints[1]]);
        mock.reply_next(&assistant(answer));
        proxy.cli(&["recall", "--in", &address, "--ask", "What is it?"]).await;
    }
    let address = format!("{older:.8}.{node:.8}");
    assert_eq!(
        proxy.cli(&["recall", "--in", &address, "--answers"]).await.trim(),
        "Q: What is it?\nA: It is a walrus."
    );
    assert_mentions(&proxy.cli(&["recall", "--in", &address, "hello"]).await, &[&format!("{address}:1 (user)")]);
    let handle = format!("{node:.8}:1");
    assert_mentions(&proxy.cli(&["recall", "--read", &handle, "--conversation", &older]).await, &[&address]);
    for bare in [&["recall", "--in", &node, "--answers"][..], &["recall", "--read", &handle]] {
        assert_mentions(&proxy.try_cli(bare).await.unwrap_err(), &["is in several conversations"]);
    }
}
