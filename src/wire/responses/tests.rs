use serde_json::{Value, json};

use super::Telling;
use crate::wire::foreign::tests::{call, from_responses, names, retold};

fn chat(body: Value) -> Value {
    serde_json::from_slice(&from_responses(&body, None).unwrap().0).unwrap()
}

fn with_tools() -> Value {
    let grammar = json!({"type": "grammar", "syntax": "lark", "definition": "start: PATCH"});
    let member = |name| json!({"type": "function", "name": name, "description": "Does."});
    json!({"input": "Hi", "tools": [
        {"type": "namespace", "name": "team", "description": "Sub-agents.", "tools": [member("spawn"), member("wait")]},
        {"type": "custom", "name": "patch", "format": grammar},
    ]})
}

fn telling(request: &Value) -> Telling {
    Telling::new(Default::default(), request, from_responses(request, None).unwrap().1, 0.0)
}

#[test]
fn items_become_messages_that_any_template_takes() {
    let input = json!([
        {"role": "developer", "content": [{"type": "input_text", "text": "B"}, {"type": "input_text", "text": "C"}]},
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Look"}]},
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}], "encrypted_content": "x"},
        {"type": "function_call", "call_id": "a", "name": "look", "arguments": ""},
        {"role": "developer", "content": "Approved."},
        {"type": "function_call_output", "call_id": "a", "output": [{"type": "input_image", "image_url": "data:1"}]},
    ]);
    let called = json!({"id": "a", "type": "function", "function": {"name": "look", "arguments": "{}"}});
    let images = json!([
        {"type": "text", "text": "<tool-images>From the call a:</tool-images>"},
        {"type": "image_url", "image_url": {"url": "data:1"}},
    ]);
    let expected = json!([
        {"role": "system", "content": "A\n\nB\n\nC"},
        {"role": "user", "content": "Look"},
        {"role": "assistant", "content": "", "reasoning_content": "Hm", "tool_calls": [called]},
        {"role": "tool", "tool_call_id": "a", "content": "(The images of this result follow.)"},
        {"role": "user", "content": "<system-reminder>\nApproved.\n</system-reminder>"},
        {"role": "user", "content": images},
    ]);
    assert_eq!(chat(json!({"instructions": "A", "input": input}))["messages"], expected);
}

#[test]
fn options_get_their_chat_names() {
    let mut translated = chat(json!({
        "input": "Hi", "max_output_tokens": 9, "reasoning": {"effort": "none", "summary": "auto"}, "store": false,
        "text": {"format": {"type": "json_schema", "name": "n", "schema": {}}}, "include": ["reasoning.encrypted_content"],
        "client_metadata": {"turn": "1"}, "background": false, "tools": [], "tool_choice": "auto", "seed": 4,
    }));
    translated["messages"].take();
    let expected = json!({
        "max_tokens": 9, "chat_template_kwargs": {"enable_thinking": false}, "seed": 4, "messages": null,
        "response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": {}}},
    });
    assert_eq!(translated, expected);
}

#[test]
fn namespaces_and_custom_tools_go_there_and_back() {
    let tools = chat(with_tools())["tools"].take();
    let functions: Vec<_> = tools.as_array().unwrap().iter().map(|tool| &tool["function"]).collect();
    assert_eq!(functions.iter().map(|tool| &tool["name"]).collect::<Vec<_>>(), ["team__spawn", "team__wait", "patch"]);
    assert_eq!(tools.to_string().matches("Sub-agents.").count(), 1);
    assert!(functions[2]["parameters"].to_string().contains("start: PATCH"));

    let deltas = [call(0, "team__spawn", "{}"), call(1, "patch", r#"{"input":"a\nb"}"#), call(2, "wait", "{}")];
    let (events, mut whole, recorded) = retold(telling(&with_tools()), &deltas, "tool_calls");
    let output = whole["output"].take();
    let fields = |at: usize, names: [&str; 3]| names.map(|name| output[at][name].as_str().unwrap());
    assert_eq!(fields(0, ["type", "namespace", "name"]), ["function_call", "team", "spawn"]);
    assert_eq!(fields(1, ["type", "name", "input"]), ["custom_tool_call", "patch", "a\nb"]);
    assert_eq!(fields(2, ["type", "namespace", "name"]), ["function_call", "team", "wait"]);
    let streamed = events.iter().filter(|event| event["type"] == "response.custom_tool_call_input.delta");
    assert_eq!(streamed.map(|event| event["delta"].as_str().unwrap()).collect::<String>(), "a\nb");

    // With no tools, as in Codex's request for a summary.
    let echo = chat(json!({"input": output}))["messages"][0].take();
    for at in 0..2 {
        assert_eq!(echo["tool_calls"][at]["function"], recorded["tool_calls"][at]["function"]);
    }
}

#[test]
fn what_cannot_be_translated_is_named() {
    let saying = |part: Value| json!({"input": [{"role": "user", "content": [part]}]});
    let twice = json!({"type": "function", "name": "f"});
    for (body, words) in [
        (json!({"model": "m"}), "`input` must be"),
        (json!({"input": [{"type": "item_reference", "id": "x"}]}), "`input[0]` cannot"),
        (json!({"input": [{"type": "web_search_call"}]}), "web_search_call"),
        (saying(json!({"type": "input_file", "file_id": "x"})), "`input[0].content[0]` cannot"),
        (saying(json!({"type": "input_image", "file_id": "x"})), "as `image_url`"),
        (json!({"input": "Hi", "tools": [{"type": "web_search"}]}), "web_search = \"disabled\""),
        (json!({"input": "Hi", "tools": [twice, twice]}), "another tool has the name f"),
        (json!({"input": "Hi", "background": true}), "`background` cannot"),
        (json!({"input": "Hi", "conversation": "c"}), "`conversation` cannot"),
        (json!({"input": "Hi", "n": 2}), "`n` cannot"),
    ] {
        let error = from_responses(&body, None).map(drop).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_stream_is_numbered_and_ends_with_the_whole_response() {
    let deltas = [json!({"content": "Ye"}), json!({"content": "s"})];
    let (events, whole, _) = retold(telling(&json!({"input": "Hi"})), &deltas, "length");
    let expected = "created in_progress output_item.added content_part.added output_text.delta output_text.delta \
                    output_text.done content_part.done output_item.done incomplete";
    assert_eq!(names(&events).replace("response.", ""), expected);
    assert!(events.iter().enumerate().all(|(number, event)| event["sequence_number"] == number));
    assert_eq!(events[9]["response"], whole);
    assert_eq!(whole["output"][0]["content"][0]["text"], "Yes");
    assert_eq!(whole["incomplete_details"]["reason"], "max_output_tokens");
    assert_eq!(whole["usage"]["input_tokens_details"]["cached_tokens"], 75);
    assert_eq!(whole["usage"]["total_tokens"], 107);
}
