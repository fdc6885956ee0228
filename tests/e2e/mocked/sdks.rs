//! The official SDKs accept what keepwarm says. Their side of each test is in `scripts/sdks`.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::process::Command;

use super::overflow::too_long;
use crate::harness::*;

const PERIOD: Duration = Duration::from_millis(20);

#[tokio::test]
#[ignore = "needs the SDKs; run scripts/test"]
async fn the_anthropic_sdk_streams_calls_tools_and_raises_errors() {
    run("use_anthropic.py").await;
}

#[tokio::test]
#[ignore = "needs the SDKs; run scripts/test"]
async fn the_openai_sdk_streams_calls_tools_and_raises_errors() {
    run("use_openai.py").await;
}

#[tokio::test]
#[ignore = "needs the SDKs; run scripts/test"]
async fn the_forms_of_history_are_those_of_the_installed_sdks() {
    let mut python = Command::new(testbed().join("sdks/bin/python"));
    let output =
        python.arg(format!("{}/scripts/sdks/histories.py", env!("CARGO_MANIFEST_DIR"))).output().await.unwrap();
    assert!(output.stdout == FORMS.as_bytes(), "write scripts/sdks/histories.py's output to the fixture");
}

async fn run(script: &str) {
    let engine = Mock::start();
    let patient = Proxy::start(&engine.url, &["--set", "compaction.auto=false"]).await;
    let impatient = Proxy::start(&engine.url, &["--set", &format!("server.keep_alive={}ms", PERIOD.as_millis())]).await;
    let mut python = Command::new(testbed().join("sdks/bin/python"));
    python.arg(format!("{}/scripts/sdks/{script}", env!("CARGO_MANIFEST_DIR"))).args([&patient.url, &impatient.url]);
    let output = tokio::select! {
        output = python.env_clear().kill_on_drop(true).output() => output.expect("scripts/test installs the SDKs"),
        never = play(&engine) => never,
    };
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// Calls a tool, then repeats its result.
async fn play(engine: &Mock) -> ! {
    let mut inbox = engine.take_over();
    loop {
        let (exchange, request) = (inbox.next().await, engine.chats().pop().unwrap().json());
        let messages = request["messages"].as_array().unwrap();
        let last = messages.last().unwrap();
        let said = last["content"].as_str().unwrap();
        if said == "overflow" {
            exchange.answer(400, &too_long());
            continue;
        } else if said.ends_with("slowly") {
            tokio::time::sleep(10 * PERIOD).await;
        }
        let reply = match last["role"].as_str() {
            Some("tool") => assistant(&format!("After {} messages: {said}", messages.len())),
            _ => reading_reply(),
        };
        exchange.reply(&reply, request["stream"] == true);
    }
}

pub fn reading_reply() -> Value {
    let function = json!({"name": "read", "arguments": r#"{"path": "a.txt"}"#});
    let call = json!({"index": 0, "id": "call_Xq71", "type": "function", "function": function});
    json!({"role": "assistant", "reasoning_content": "I should read it.", "content": "One moment.", "tool_calls": [call]})
}
