//! `keepwarm branch` and its route: what goes upstream, what comes back, and what the tree then holds.

use serde_json::{Value, json};

use crate::harness::*;

struct Scene {
    mock: Mock,
    proxy: Proxy,
    /// The system prompt, and then a message for each node.
    messages: Vec<Value>,
    nodes: Vec<String>,
}

impl Scene {
    /// A question, a reply with two calls, their results and a final reply.
    async fn start() -> Self {
        let mock = Mock::start();
        let (proxy, mut chat) = (Proxy::start(&mock.url, &[]).await, Chat::new(1, 5));
        chat.messages.extend([user("Read both"), calling(&["a", "b"]), result("a", "first"), result("b", "second")]);
        let answer = proxy.chat(&with(chat.body(), "max_completion_tokens", 50)).await;
        chat.hear(&answer);
        let tree = proxy.cli_json(&["tree"]).await;
        let nodes = tree["nodes"].as_array().unwrap().iter().map(|node| node["id"].as_str().unwrap().into()).collect();
        Self { mock, proxy, messages: chat.messages, nodes }
    }

    fn route(&self, node: usize) -> String {
        format!("/keepwarm/v1/nodes/{}/branch", self.nodes[node])
    }

    fn begin(&self, body: Value) -> tokio::task::JoinHandle<Answer> {
        tokio::spawn(Answer::to(self.proxy.posting(&self.route(4), body.to_string())))
    }

    fn last_sent(&self) -> Value {
        self.mock.chats().last().unwrap().json()
    }

    /// The text of a node, and that of its parent.
    async fn exchange(&self, node: &Value) -> [String; 2] {
        let tree = self.proxy.cli_json(&["tree"]).await;
        let find = |id: &Value| tree["nodes"].as_array().unwrap().iter().find(|node| node["id"] == *id).unwrap();
        [find(&find(node)["parent"]), find(node)].map(|node| node["preview"].as_str().unwrap().into())
    }
}

fn finish() -> String {
    event(&json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})) + "data: [DONE]\n\n"
}

#[tokio::test]
async fn each_answer_is_a_branch_and_the_conversation_stays_where_it_was() {
    let scene = Scene::start().await;
    let asks = ["Try a mutex", "Try a channel", "Try neither"];
    let answer = scene.proxy.post(&scene.route(4), &json!({"ask": asks, "temperature": 1})).await.ok();
    for (index, ask) in asks.into_iter().enumerate() {
        let choice = &answer.json["choices"][index];
        assert_eq!(choice["index"], index);
        assert_eq!(scene.exchange(&choice["node"]).await, [ask, choice["message"]["content"].as_str().unwrap()]);
    }
    let sent = scene.last_sent();
    assert_eq!((&sent["temperature"], &sent["max_tokens"], &sent["ask"]), (&json!(1), &json!(4), &Value::Null));
    assert_eq!(scene.proxy.cli_json(&["tree"]).await["leaf"], scene.nodes[4]);
    assert_eq!(scene.proxy.cli_json(&["stats"]).await["conversations"], 1);
    assert_mentions(&scene.proxy.cli(&["tree"]).await, &["├─ ", "└─ ", "Try neither"]);

    // A branch can itself be branched from.
    let node = answer.json["choices"][1]["node"].as_str().unwrap();
    scene.proxy.cli(&["branch", node, "--no-stream", "--max-tokens", "9", "--ask", "Go on"]).await;
    let sent = scene.last_sent();
    assert_eq!(sent["messages"][6], user("Try a channel"));
    assert_eq!(sent["messages"][8], user("Go on"));
    assert_eq!((&sent["max_tokens"], &sent["max_completion_tokens"]), (&json!(9), &json!(9)));
}

#[tokio::test]
async fn any_node_can_be_branched_from_and_no_call_is_left_without_its_result() {
    let scene = Scene::start().await;
    // The node, whether something is asked, how many messages are kept, and the calls that need a result.
    let cases: [(usize, bool, usize, &[&str]); 10] = [
        (0, true, 2, &[]),
        (0, false, 2, &[]),
        (1, true, 3, &["a", "b"]),
        (1, false, 2, &[]),
        (2, true, 4, &["b"]),
        (2, false, 4, &["b"]),
        (3, true, 5, &[]),
        (3, false, 5, &[]),
        (4, true, 6, &[]),
        (4, false, 5, &[]),
    ];
    for (node, asks, kept, open) in cases {
        let ask: &[&str] = if asks { &["--ask", "Why?"] } else { &[] };
        let printed = scene.proxy.cli(&[&["branch", &scene.nodes[node][..8], "--no-stream"], ask].concat()).await;
        assert_mentions(&printed, &["Reply ", "[node "]);
        let mut sent = scene.last_sent()["messages"].as_array().unwrap().clone();
        assert_eq!(sent.pop_if(|last| *last == user("Why?")).is_some(), asks);
        assert_eq!(sent[..kept], scene.messages[..kept], "from node {node}");
        assert_eq!(
            sent[kept..].iter().map(|result| result["tool_call_id"].as_str().unwrap()).collect::<Vec<_>>(),
            open
        );
    }
    assert_eq!(scene.proxy.cli_json(&["tree"]).await["leaf"], scene.nodes[4]);
}

#[tokio::test]
async fn streamed_branches_run_side_by_side_and_are_printed_in_order() {
    let scene = Scene::start().await;
    let mut inbox = scene.mock.take_over();
    let engine = async {
        let feeds = [inbox.next().await.stream(), inbox.next().await.stream()];
        let asks = scene.mock.chats()[1..].iter().map(|seen| seen.json()["messages"][6].take()).collect::<Vec<_>>();
        feeds.iter().for_each(|feed| feed.send(delta("On ")));
        for (feed, ask) in feeds.into_iter().zip(asks).rev() {
            feed.send(delta(ask["content"].as_str().unwrap()) + &finish());
        }
    };
    let (printed, ()) = tokio::join!(scene.proxy.cli(&["branch", "--ask", "locks", "--ask", "queues"]), engine);
    let lines: Vec<_> = printed.lines().filter(|line| !line.is_empty()).collect();
    assert_eq!([lines[0], lines[1], lines[3], lines[4]], ["── locks", "On locks", "── queues", "On queues"]);
    let tree = scene.proxy.cli(&["tree"]).await;
    for (node, text) in [(lines[2], "On locks"), (lines[5], "On queues")] {
        assert_mentions(&tree, &[&format!("{} assistant {text}", &node["[node 12345678.".len()..node.len() - 1])]);
    }
}

#[tokio::test]
async fn a_branch_that_fails_does_not_take_the_others_with_it() {
    for stream in [false, true] {
        let scene = Scene::start().await;
        let mut inbox = scene.mock.take_over();
        let client = scene.begin(json!({"ask": ["one", "two", "three"], "stream": stream}));
        inbox.next().await.answer(400, &json!({"error": {"message": "too long", "type": "invalid_request_error"}}));
        let cut = inbox.next().await.begin(if stream { "text/event-stream" } else { "application/json" });
        cut.send(delta("Half"));
        cut.cut().await;
        match stream {
            true => inbox.next().await.stream().send(delta("Whole") + &finish()),
            false => inbox.next().await.answer(200, &completion(&[assistant("Whole")])),
        }
        let answer = client.await.unwrap().ok();
        let choices: Vec<Value> =
            answer.pages().iter().flat_map(|page| page["choices"].as_array().unwrap().clone()).collect();
        let having = |field| choices.iter().filter_map(|choice| choice.get(field)).collect::<Vec<_>>();
        assert_eq!((having("error").len(), having("node").len()), (2, 1), "{}", answer.text);
        assert_mentions(&answer.text, &["too long"]);
        assert_eq!(scene.exchange(having("node")[0]).await[1], "Whole");
        assert_eq!(answer.text.ends_with("data: [DONE]\n\n"), stream);
    }
}

#[tokio::test]
async fn when_every_branch_fails_so_does_the_command() {
    let scene = Scene::start().await;
    let mut inbox = scene.mock.take_over();
    for (args, said) in [(&["branch"][..], "1 of 1 branches failed"), (&["branch", "--no-stream"], "too long")] {
        let engine = async { inbox.next().await.answer(400, &json!({"error": {"message": "too long"}})) };
        assert_mentions(&tokio::join!(scene.proxy.try_cli(args), engine).0.unwrap_err(), &[said]);
    }
}

#[tokio::test]
async fn a_hang_up_stops_every_branch() {
    for stream in [false, true] {
        let scene = Scene::start().await;
        let mut inbox = scene.mock.take_over();
        let client = scene.begin(json!({"ask": ["one", "two"], "stream": stream}));
        let waiting = [inbox.next().await, inbox.next().await];
        client.abort();
        for exchange in waiting {
            exchange.wait_for_hang_up().await;
        }
    }
}

#[tokio::test]
async fn bad_branch_requests_never_reach_the_engine() {
    let scene = Scene::start().await;
    let cases = [
        (json!({"ask": 7}), "`ask`"),
        (json!({"ask": ["fine", " "]}), "empty"),
        (json!({"ask": vec!["again"; 65]}), "up to 64"),
        (json!({"n": 2}), "`n`"),
        (json!({"messages": []}), "`messages`"),
        (json!({"stream": "yes"}), "`stream`"),
        (json!([]), "not as expected"),
    ];
    for (body, reason) in cases {
        assert_mentions(scene.proxy.post(&scene.route(4), &body).await.error(400), &[reason]);
    }
    scene.proxy.post("/keepwarm/v1/nodes/0123456789/branch", &json!({})).await.error(404);
    assert_mentions(&scene.proxy.try_cli(&["branch", "nonsense"]).await.unwrap_err(), &["is not an id"]);
    assert_eq!(scene.mock.chats().len(), 1);
}

#[tokio::test]
async fn a_branch_goes_with_the_callers_key_or_else_the_last_that_worked() {
    let scene = Scene::start().await;
    Answer::to(scene.proxy.posting(&scene.route(4), "{}").bearer_auth("secret")).await.ok();
    scene.proxy.cli(&["branch", "--no-stream"]).await;
    let keys: Vec<_> = scene.mock.chats()[1..].iter().map(|seen| seen.headers["authorization"].clone()).collect();
    assert_eq!(keys, ["Bearer secret"; 2]);
}
