use serde_json::{Value, json};

use super::Telling;
use crate::wire::ChatRequest;
use crate::wire::foreign::tests::{call, from_messages, names, retold};

fn chat(body: Value) -> Value {
    serde_json::from_slice(&from_messages(&body).unwrap()).unwrap()
}

fn hello_with(mut fields: Value) -> Value {
    fields["messages"] = json!([{"role": "user", "content": "Hi"}]);
    fields
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text, "cache_control": {"type": "ephemeral"}})
}

fn history() -> Vec<Value> {
    let image = json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}});
    let using = |id| json!({"type": "tool_use", "id": id, "name": "look", "input": {"z": 1, "a": 2}});
    let results = json!([
        {"type": "tool_result", "tool_use_id": "a", "content": [text("A cat"), image]},
        {"type": "tool_result", "tool_use_id": "b", "content": "No such file", "is_error": true},
        text("Hurry"),
    ]);
    let addition = json!({"type": "tool_addition", "tool": {"type": "tool_reference", "name": "fetch"}});
    vec![
        json!({"role": "user", "content": [text("Look")]}),
        json!({"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm"}, text("Yes"), using("a"), using("b")]}),
        json!({"role": "user", "content": results}),
        json!({"role": "system", "content": [text("It is Friday."), addition]}),
    ]
}

#[test]
fn a_history_becomes_messages_that_any_template_takes() {
    let called =
        |id| json!({"id": id, "type": "function", "function": {"name": "look", "arguments": r#"{"z":1,"a":2}"#}});
    let images = json!([
        {"type": "text", "text": "<tool-images>From the call a:</tool-images>"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
    ]);
    let expected = json!([
        {"role": "system", "content": "stamp: 1\n\nBe brief."},
        {"role": "user", "content": "Look"},
        {"role": "assistant", "content": "Yes", "reasoning_content": "Hm", "tool_calls": [called("a"), called("b")]},
        {"role": "tool", "tool_call_id": "a", "content": "A cat\n(The images of this result follow.)"},
        {"role": "tool", "tool_call_id": "b", "content": "The call failed.\nNo such file"},
        {"role": "user", "content": images},
        {"role": "user", "content": "Hurry"},
        {"role": "user", "content": "<system-reminder>\nIt is Friday.\n\nYou can call fetch.\n</system-reminder>"},
    ]);
    assert_eq!(
        chat(json!({"system": [text("stamp: 1"), text("Be brief.")], "messages": history()}))["messages"],
        expected
    );
}

#[test]
fn a_growing_history_only_adds_bytes_wherever_its_cache_marks_are() {
    let request =
        |messages: &[Value]| ChatRequest::parse(from_messages(&json!({"messages": messages})).unwrap()).unwrap();
    let mut later = history();
    later[0]["content"] = "Look".into();
    for count in 1..=later.len() {
        assert!(request(&later).extends(&request(&history()[..count])), "{count}");
    }
}

#[test]
fn options_get_their_chat_names() {
    let mut translated = chat(hello_with(json!({
        "model": "m", "max_tokens": 9, "stop_sequences": ["x"], "top_k": 3, "stream": true, "metadata": {"user_id": "u"},
        "tools": [{"name": "f", "description": "d", "input_schema": {"type": "object"}}],
        "tool_choice": {"type": "any", "disable_parallel_tool_use": true},
        "thinking": {"type": "enabled", "budget_tokens": 5}, "chat_template_kwargs": {"preserve_thinking": true},
        "output_config": {"effort": "max", "format": {"type": "json_schema", "schema": {}}},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
    })));
    translated["messages"].take();
    let expected = json!({
        "model": "m", "max_tokens": 9, "stop": ["x"], "top_k": 3, "stream": true, "stream_options": {"include_usage": true},
        "tools": [{"type": "function", "function": {"name": "f", "description": "d", "parameters": {"type": "object"}}}],
        "tool_choice": "required", "parallel_tool_calls": false, "thinking_budget_tokens": 5, "reasoning_effort": "high",
        "chat_template_kwargs": {"enable_thinking": true, "preserve_thinking": true}, "messages": null,
        "response_format": {"type": "json_schema", "json_schema": {"name": "reply", "schema": {}}},
    });
    assert_eq!(translated, expected);
}

#[test]
fn what_cannot_be_translated_is_named() {
    let saying = |block: Value| json!({"messages": [{"role": "user", "content": [text("Hi"), block]}]});
    let search = json!({"type": "web_search_20250305", "name": "web_search"});
    for (body, words) in [
        (json!([]), "must be a JSON object"),
        (json!({"messages": [{"role": "robot", "content": ""}]}), "`messages[0].role` must be"),
        (json!({"messages": [{"role": "user", "content": 3}]}), "`messages[0].content` must be"),
        (saying(json!({"type": "tool_result"})), "tool_use_id` must be a string"),
        (hello_with(json!({"tools": [search], "tool_choice": {"type": "any"}})), "forces a tool that is built"),
        (hello_with(json!({"tools": [search], "tool_choice": {"type": "tool", "name": "web_search"}})), "forces"),
        (hello_with(json!({"thread": {"type": "continue"}})), "`thread` cannot"),
        (hello_with(json!({"max_tokens": -1})), "`max_tokens` must be"),
    ] {
        let error = from_messages(&body).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_stream_has_a_block_for_each_part_and_counts_cached_tokens_apart() {
    let deltas =
        [json!({"reasoning_content": "Hm"}), json!({"content": "Yes"}), call(0, "f", r#"{"a":"#), call(0, "f", "1}")];
    let (events, whole, _) = retold(Telling::new(&json!({})), &deltas, "tool_calls");
    let expected =
        "message_start start delta delta stop start delta stop start delta delta stop message_delta message_stop";
    assert_eq!(names(&events).replace("content_block_", ""), expected);
    assert_eq!(whole["content"][2], json!({"type": "tool_use", "id": "c0", "name": "f", "input": {"a": 1}}));
    assert_eq!(whole["stop_reason"], "tool_use");
    let usage = json!({"input_tokens": 25, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 75, "output_tokens": 7});
    assert_eq!([&whole["usage"], &events[12]["usage"]], [&usage; 2]);
}

#[test]
fn a_call_that_was_cut_short_is_not_passed_off_as_whole() {
    let (_, whole, _) = retold(Telling::new(&json!({})), &[call(0, "f", r#"{"a":"#)], "length");
    assert_eq!(whole["stop_reason"], "max_tokens");
    assert_eq!(whole["content"][0]["input"], json!({"INVALID_JSON": r#"{"a":"#}));
}

#[test]
fn the_clients_own_tools_get_a_schema_and_hosted_ones_are_left_out() {
    let tools = [("bash_20250124", "bash"), ("web_fetch_20250910", "web_fetch"), ("text_editor_20250728", "edit")];
    let tools = tools
        .into_iter()
        .chain([("memory_20250818", "memory")])
        .map(|(kind, name)| json!({"type": kind, "name": name}));
    let budget = json!({"task_budget": {"type": "tokens", "total": 9}});
    let mut sent =
        chat(hello_with(json!({"tools": Vec::from_iter(tools), "output_config": budget, "fallbacks": "default"})));
    let tools = sent["tools"].take();
    let functions = Vec::from_iter(tools.as_array().unwrap().iter().map(|tool| &tool["function"]));
    assert_eq!(Vec::from_iter(functions.iter().map(|tool| &tool["name"])), ["bash", "edit", "memory"]);
    assert!(functions.iter().all(|tool| tool["parameters"]["properties"]["command"].is_object()));
    assert_eq!(sent.as_object().unwrap().len(), 2, "{sent}");
}

#[test]
fn a_pdf_becomes_a_sentence_and_a_failure_is_told() {
    let pdf = json!({"type": "document", "title": "a.pdf", "source": {"type": "base64", "data": "JVBERi0"}});
    let result = json!({"type": "tool_result", "tool_use_id": "a", "status": "failed", "content": [pdf]});
    assert_eq!(
        chat(json!({"messages": [{"role": "user", "content": [result]}]}))["messages"][0]["content"],
        "The call failed.\n[keepwarm] There was a PDF here (a.pdf), which this engine cannot read."
    );
}
