//! The Messages and Responses routes.

use serde_json::{Value, json};

use super::sdks::reading_reply;
use crate::harness::*;

const RESPONSES: &str = "/v1/responses";

fn tool_result(api: Api) -> Value {
    match api {
        Api::Messages => {
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "call_Xq71", "content": "x"}]})
        }
        _ => json!({"type": "function_call_output", "call_id": "call_Xq71", "output": "x"}),
    }
}

#[tokio::test]
async fn an_echoed_reply_continues_the_recorded_conversation() {
    for api in Api::TRANSLATED {
        let engine = Mock::start();
        let (proxy, mut inbox) = (Proxy::start(&engine.url, &[]).await, engine.take_over());
        let mut history = vec![user("Read a.txt")];
        let (first, ()) = tokio::join!(api.ask(&proxy, &history, false), async {
            inbox.next().await.reply(&reading_reply(), false);
        });
        history.extend(api.echo(&first).into_iter().chain([tool_result(api)]));
        let (second, ()) = tokio::join!(api.ask(&proxy, &history, true), async {
            inbox.next().await.reply(&assistant("Done."), true);
        });
        assert_mentions(&second.text, &["Done.", api.last_word()]);
        let conversation = first.header("x-keepwarm-conversation");
        assert_eq!(second.header("x-keepwarm-conversation"), conversation);
        let tree = proxy.get(&format!("/keepwarm/v1/conversations/{conversation}/tree")).await.ok().json;
        let roles: Vec<_> = tree["nodes"].as_array().unwrap().iter().map(|node| &node["role"]).collect();
        assert_eq!(roles, ["user", "assistant", "tool", "assistant"], "the echo is no sibling of the reply");
        assert_eq!(tree["nodes"][2]["id"], second.header("x-keepwarm-node"));
    }
}

#[tokio::test]
async fn a_previous_response_is_served_after_a_restart_with_the_new_instructions() {
    let engine = Mock::start();
    let mut proxy = Proxy::start(&engine.url, &[]).await;
    let opening =
        json!({"instructions": "Old.", "input": [{"role": "developer", "content": "Be brief."}, user("One")]});
    let first = proxy.post(RESPONSES, &opening).await.ok();
    // Another answer to the same request must not take the first one's place.
    proxy.post(RESPONSES, &opening).await.ok();
    proxy.terminate().await;
    proxy.restart().await;

    let next =
        json!({"instructions": "New.", "input": "Two", "previous_response_id": first.json["id"], "stream": true});
    let second = proxy.post(RESPONSES, &next).await.ok();
    assert_eq!(second.header("x-keepwarm-conversation"), first.header("x-keepwarm-conversation"));
    let id = second.pages()[0]["response"]["id"].take();
    proxy.post(RESPONSES, &json!({"input": "Three", "previous_response_id": id})).await.ok();

    let sent: Vec<_> = engine.chats().iter().map(|chat| chat.json()["messages"].take()).collect();
    assert_eq!(sent[2][0]["content"], "New.\n\nBe brief.");
    let texts = sent[3].as_array().unwrap().iter().map(|message| message["content"].as_str().unwrap());
    let texts: Vec<_> = texts.map(|text| text.split(',').next().unwrap()).collect();
    assert_eq!(texts, ["Be brief.", "One", "Reply 1", "Two", "Reply 3", "Three"]);

    for unknown in ["resp_0123", "other"] {
        let refusal = proxy.post(RESPONSES, &json!({"input": "Two", "previous_response_id": unknown})).await;
        assert_mentions(refusal.error(404), &[unknown]);
    }
}

#[tokio::test]
async fn a_command_is_answered_though_a_system_message_follows_it() {
    for api in Api::TRANSLATED {
        let engine = Mock::start();
        let proxy = Proxy::start(&engine.url, &[]).await;
        let mut history = vec![user("Hello")];
        for next in
            [vec![user("::pin use tabs"), json!({"role": "system", "content": "It is Friday."})], vec![user("Go on")]]
        {
            history.extend(api.echo(&api.ask(&proxy, &history, false).await.ok()).into_iter().chain(next));
        }
        api.ask(&proxy, &history, false).await.ok();
        let [_, last] = &engine.chats()[..] else { panic!("the command reached the engine") };
        let sent = last.json().to_string();
        assert_mentions(&sent, &["use tabs", "It is Friday.", "Go on"]);
        assert!(!sent.contains("::pin"), "{sent}");
    }
}

#[tokio::test]
async fn a_system_message_in_mid_conversation_is_neither_the_title_nor_a_prompt() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    let mut history = vec![user("Hello"), json!({"role": "system", "content": "It is Friday."})];
    history.extend(Api::Messages.echo(&Api::Messages.ask(&proxy, &history, false).await.ok()));
    history.push(user("::back 2"));
    assert_mentions(&Api::Messages.ask(&proxy, &history, false).await.text, &["the number of prompts is 1"]);
    assert_eq!(proxy.cli_json(&["ls"]).await[0]["title"], "Hello");
}

#[tokio::test]
async fn a_stream_that_breaks_off_ends_in_an_error_and_a_hang_up_reaches_the_engine() {
    let engine = Mock::start();
    let (proxy, mut inbox) = (Proxy::start(&engine.url, &[]).await, engine.take_over());
    for api in Api::TRANSLATED {
        for ending in ["cut", "closed", "hang-up"] {
            let listener = Listener::to(api.posting(&proxy, &[user("Hello")], true));
            let (mut listener, feed) = tokio::join!(listener, async { inbox.next().await.stream() });
            feed.send(delta("Half a"));
            listener.hear("Half a", 1).await;
            match ending {
                "cut" => feed.cut().await,
                "closed" => drop(feed),
                _ => {
                    drop(listener);
                    feed.wait_for_hang_up().await;
                    continue;
                }
            }
            let heard = listener.finish().await;
            assert_mentions(&heard, &["event: error", "broke off"]);
            assert!(!heard.contains(api.last_word()), "{heard}");
        }
    }
}

#[tokio::test]
async fn every_refusal_under_messages_has_that_apis_shape() {
    let engine = Mock::start();
    let (proxy, mut inbox) = (Proxy::start(&engine.url, &["--set", "server.max_body=1000"]).await, engine.take_over());
    let hello = || Api::Messages.posting(&proxy, &[user("Hello")], true);
    let check = |answer: Answer, status, kind: &str, words: &str| {
        assert_mentions(answer.error(status), &[words]);
        assert_eq!((&answer.json["type"], &answer.json["error"]["type"]), (&json!("error"), &json!(kind)));
    };
    for (request, status, kind, words) in [
        (proxy.posting("/v1/messages", "{"), 400, "invalid_request_error", "not valid JSON"),
        (proxy.posting("/v1/messages/count_tokens", "{}"), 400, "invalid_request_error", "`messages` must be"),
        (proxy.posting("/v1/messages", " ".repeat(1001)), 413, "request_too_large", "max_body"),
        (proxy.posting("/v1/messages/batches", "{}"), 404, "not_found_error", "no route"),
        (hello().header("origin", "http://pages.example"), 403, "permission_error", "allowed_origins"),
    ] {
        check(Answer::to(request).await, status, kind, words);
    }
    let refuse = async { inbox.next().await.answer(401, &json!({"error": "Wrong key"})) };
    let (answer, ()) = tokio::join!(Answer::to(hello().header("x-api-key", "secret")), refuse);
    check(answer, 401, "authentication_error", "Wrong key");
    assert_eq!(engine.chats()[0].headers["authorization"], "Bearer secret");
}
