//! Whatever is in a history comes back in every later request, so none of it may be refused for good.

use serde_json::{Value, json};

use crate::harness::*;

const PNG: &str = "data:image/png;base64,iVBORw0KGgoAAAA";

/// What llama-server says, with no projector and under the strictest of templates.
fn complaint(body: &Value, has_eyes: bool) -> Option<&'static str> {
    let messages = body["messages"].as_array().unwrap();
    let items = |value: &Value| value.as_array().cloned().unwrap_or_default();
    for part in messages.iter().flat_map(|message| items(&message["content"])) {
        match part["type"].as_str().unwrap() {
            "text" => {}
            "image_url" if has_eyes && part["image_url"]["url"] == PNG => {}
            "image_url" if has_eyes => return Some("Failed to load image or audio file"),
            "image_url" | "input_audio" => return Some("image input is not supported"),
            _ => return Some("unsupported content[].type"),
        }
    }
    let (mut is_called, mut is_users_turn) = (false, true);
    for (at, message) in messages.iter().enumerate() {
        let calls = items(&message["tool_calls"]);
        let is_whole = |call: &Value| {
            serde_json::from_str::<Value>(call["function"]["arguments"].as_str().unwrap_or_default())
                .is_ok_and(|arguments| arguments.is_object())
        };
        match message["role"].as_str().unwrap() {
            _ if calls.is_empty() && message["content"].is_null() => return Some("Failed to parse messages"),
            _ if !calls.iter().all(is_whole) => return Some("Failed to parse tool call arguments as JSON"),
            "system" | "developer" if at == 0 => {}
            "system" | "developer" => return Some("Jinja Exception: System message must be at the beginning."),
            "tool" if is_called => {}
            "assistant" if !calls.is_empty() => is_called = true,
            role @ ("user" | "assistant") if (role == "user") == is_users_turn => {
                (is_users_turn, is_called) = (!is_users_turn, is_called && role == "user");
            }
            "user" | "assistant" => return Some("Jinja Exception: roles must alternate"),
            _ => return Some("Jinja Exception: Unexpected message role."),
        }
    }
    None
}

async fn before_a_strict_engine(engine: &Mock, has_eyes: bool, client: impl Future<Output = ()>) {
    let mut inbox = engine.take_over();
    let play = async {
        for number in 0.. {
            let exchange = inbox.next().await;
            match complaint(&engine.last().json(), has_eyes) {
                Some(words) => {
                    let status = if words.starts_with("unsupported") { 400 } else { 500 };
                    exchange.answer(status, &json!({"error": {"message": words}}));
                }
                None => exchange.reply(&assistant(&format!("Reply {number}, which is no stock phrase.")), false),
            }
        }
    };
    tokio::select! { () = client => {}, () = play => {} }
}

fn showing(url: &str) -> Value {
    json!({"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]})
}

#[tokio::test]
async fn no_history_that_the_sdks_allow_makes_later_requests_fail() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    before_a_strict_engine(&engine, false, assert_no_session_gets_stuck(&proxy, 1)).await;
}

#[tokio::test]
async fn only_what_was_refused_is_replaced_and_it_stays_so_after_a_restart() {
    let engine = Mock::start();
    let mut proxy = Proxy::start(&engine.url, &[]).await;
    let mut history = vec![showing(PNG)];
    let talk = async {
        for next in [showing("data:image/webp;base64,UklGR"), user("Go on")] {
            history.extend(Api::Chat.echo(&Api::Chat.ask(&proxy, &history, false).await.ok()));
            history.push(next);
        }
        proxy.terminate().await;
        proxy.restart().await;
        Api::Chat.ask(&proxy, &history, false).await.ok();
    };
    before_a_strict_engine(&engine, true, talk).await;
    let [_, refused, mended, last] = &engine.chats()[..] else { panic!("there was not exactly one refusal") };
    assert_mentions(&refused.json().to_string(), &["UklGR"]);
    assert_mentions(&last.json().to_string(), &[PNG, "There was an image here"]);
    assert_eq!(last.json()["messages"][2], mended.json()["messages"][2]);
    assert_mentions(&proxy.cli(&["show"]).await, &["an image left out, as the engine refused it"]);
    assert_mentions(&proxy.cli(&["export"]).await, &["UklGR"]);
}

#[tokio::test]
async fn a_failure_of_the_engines_own_costs_no_image() {
    let engine = Mock::start();
    let (proxy, mut inbox) = (Proxy::start(&engine.url, &[]).await, engine.take_over());
    let (history, failure) = ([showing(PNG)], json!({"error": {"message": "Compute error."}}));
    let (answer, ()) =
        tokio::join!(Api::Chat.ask(&proxy, &history, false), async { inbox.next().await.answer(500, &failure) });
    assert_eq!((answer.status.as_u16(), engine.chats().len()), (500, 1));
}

#[tokio::test]
async fn what_a_translation_leaves_out_is_listed_on_the_turn() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    let file = json!({"role": "user", "content": [{"type": "input_file", "filename": "a.pdf", "file_data": "x"}]});
    proxy.post("/v1/responses", &json!({"input": [file], "tools": [{"type": "web_search"}]})).await.ok();
    assert_mentions(&proxy.cli(&["show"]).await, &["a file left out", "the hosted tool web_search left out"]);
    assert!(engine.last().json()["tools"].is_null());
}

#[tokio::test]
async fn an_item_can_be_named_in_place_of_being_sent() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    engine.reply_next(&super::sdks::reading_reply());
    let first = Api::Responses.ask(&proxy, &[user("Read it")], false).await.ok();
    let result = json!({"type": "function_call_output", "call_id": "call_Xq71", "output": "x"});
    let items = Api::Responses.echo(&first);
    let named = Vec::from_iter(items.iter().map(|item| json!({"type": "item_reference", "id": item["id"]})));
    for echo in [named, items] {
        Api::Responses.ask(&proxy, &[vec![user("Read it")], echo, vec![result.clone()]].concat(), false).await.ok();
    }
    assert_eq!(engine.chats()[1].body, engine.chats()[2].body);
}

#[tokio::test]
async fn a_prewarm_generates_nothing() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    let body = json!({"input": "Hi", "prompt_cache_options": {"prewarm": true}});
    let answer = proxy.post("/v1/responses", &body).await.ok().json;
    assert_eq!((&answer["status"], &answer["output"]), (&json!("completed"), &json!([])));
    assert!(engine.chats().is_empty());
}
