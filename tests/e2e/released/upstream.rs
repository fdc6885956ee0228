//! The exact bytes that the engine gets. A change in them costs every user's cached prompts, so it must be meant.
//!
//! They hold keepwarm's own wording, which may improve. So `tests/fixtures/upstream` has one copy, and recording
//! `released::upstream` replaces it.

use std::fs;

use regex::Regex;
use serde_json::json;

use super::script::{CAPS, PIN, SETTINGS, Script};
use crate::harness::*;

const PLAIN: &str = "{ \"temperature\":1.0e0,\n\t\"messages\" : [ {\"content\":\"caf\\u00e9 \\/ é\" , \"role\":\"user\"} ],\
    \"unknown\":{\"b\":1,\"a\":[ ]}, \"model\":\"local\" }";
const TOOLS: &str = r#"{"tools": [
    {"function": {"parameters": {"type": "object", "properties": {"z": {}, "a": {}}}, "name": "write"}, "type": "function"},
    {"type": "function", "function": {"name": "read"}}
  ], "tool_choice": "auto", "model": "local", "messages": [{"role": "user", "content": "Copy a to z."},
    {"role": "assistant", "content": null, "reasoning_content": "Read first.", "tool_calls": [
      {"id": "call-1", "type": "function", "function": {"name": "read", "arguments": "{ \"path\":  \"a\" }"}}]},
    {"tool_call_id": "call-1", "role": "tool", "content": [{"type": "text", "text": "one"}]}]}"#;

async fn start(engine: &Mock) -> Proxy {
    let home = Home::new();
    home.configure(SETTINGS);
    let proxy = Proxy::start_in(home, &[&["--backend", &engine.url], &CAPS[..]].concat()).await;
    proxy.wait_for_backend().await;
    proxy
}

/// Compares the last chat request that the engine got.
#[track_caller]
fn assert_sent(engine: &Mock, name: &str) {
    let (file, sent) = (in_repository(&format!("tests/fixtures/upstream/{name}.json")), engine.chats().pop().unwrap());
    // A conversation's id is random, and to a model a node's is only a name.
    let address = Regex::new(r"(--in|--read|within|is at) [0-9a-f]{8}\.[0-9a-f]{8}").unwrap();
    let sent = address.replace_all(str::from_utf8(&sent.body).unwrap(), "$1 CONVERSATION.NODE");
    if std::env::var_os("KEEPWARM_RECORD").is_some() {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, &*sent).unwrap();
    }
    assert_eq!(sent, fs::read_to_string(file).unwrap(), "{name}");
}

#[tokio::test]
async fn requests_that_need_no_change() {
    let engine = Mock::start();
    let proxy = start(&engine).await;
    for body in [PLAIN, TOOLS] {
        Answer::to(proxy.posting(CHAT, body)).await.ok();
        assert_eq!(engine.chats().pop().unwrap().body, body);
    }
}

#[tokio::test]
async fn a_note_a_pin_a_cap_and_a_fold() {
    let engine = Mock::start();
    let proxy = start(&engine).await;
    let mut script = Script::with_history(&proxy, "shop");
    script.say("Find the cause.").await;
    script.set_time("09:01");
    script.say("Now mend it.").await;
    assert_sent(&engine, "note");
    script.say(&format!("::pin {PIN}")).await;
    script.say("Build it.").await;
    assert_sent(&engine, "pin");
    script.read_log().await;
    assert_sent(&engine, "cap");
    script.say("::compact keep the error codes").await;
    assert_sent(&engine, "summary-request");
    script.say("Go on.").await;
    assert_sent(&engine, "fold");
}

#[tokio::test]
async fn an_agents_own_compaction() {
    let engine = Mock::start();
    let proxy = start(&engine).await;
    let mut script = Script::with_history(&proxy, "shop");
    script.say("Find the cause.").await;
    script.compact_itself().await;
    assert_sent(&engine, "agents-summary-request");
    script.say("Go on.").await;
    assert_sent(&engine, "agents-fold");
}

#[tokio::test]
async fn translations() {
    let engine = Mock::start();
    let proxy = start(&engine).await;
    let (schema, picture) = (json!({"type": "object", "properties": {"z": {}, "a": {}}}), "AAAA");
    let text = |text: &str| json!({"type": "text", "text": text});
    let messages = json!({
        "model": "local", "max_tokens": 64, "temperature": 0.5, "stop_sequences": ["END"], "stream": true,
        "system": [text("Be brief."), with(text("Use tabs."), "cache_control", json!({"type": "ephemeral"}))],
        "tools": [{"name": "read", "description": "Reads a file", "input_schema": schema}],
        "tool_choice": {"type": "auto"},
        "messages": [
            {"role": "user", "content": [
                text("What is this?"),
                {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": picture}},
            ]},
            {"role": "assistant", "content": [
                {"type": "thinking", "thinking": "Read first.", "signature": ""},
                text("I will look."),
                {"type": "tool_use", "id": "call-1", "name": "read", "input": {"z": 1, "a": "é"}},
            ]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "call-1", "content": "one"}, text("So?")]},
        ],
    });
    proxy.post("/v1/messages", &messages).await.ok();
    assert_sent(&engine, "messages");

    let responses = json!({
        "model": "local", "max_output_tokens": 64, "instructions": "Be brief.", "reasoning": {"effort": "low"},
        "tools": [{"type": "function", "name": "read", "description": "Reads a file", "parameters": schema}],
        "input": [
            {"role": "developer", "content": "Use tabs."},
            {"role": "user", "content": [
                {"type": "input_text", "text": "What is that?"},
                {"type": "input_image", "image_url": format!("data:image/png;base64,{picture}")},
            ]},
            {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "Read first."}]},
            {"type": "function_call", "call_id": "call-2", "name": "read", "arguments": "{\"z\": 1}"},
            {"type": "function_call_output", "call_id": "call-2", "output": "two"},
        ],
    });
    let id = proxy.post("/v1/responses", &responses).await.ok().json["id"].take();
    assert_sent(&engine, "responses");
    proxy
        .post("/v1/responses", &json!({"model": "local", "input": "And then?", "previous_response_id": id}))
        .await
        .ok();
    assert_sent(&engine, "previous-response");
}
