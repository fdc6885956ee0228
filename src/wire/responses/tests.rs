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
        (saying(json!({"type": "input_text"})), "`input[0].content[0].text` must be"),
        (json!({"input": "Hi", "tools": [{"type": "web_search"}], "tool_choice": "required"}), "forces a tool"),
        (json!({"input": "Hi", "tool_choice": {"type": "web_search_preview"}}), "forces a tool"),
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

#[test]
fn the_apis_own_tools_that_the_client_runs_go_there_and_back() {
    let kinds = ["apply_patch", "shell", "local_shell", "web_search"].map(|kind| json!({"type": kind}));
    let search = json!({"type": "tool_search", "execution": "client"});
    let request = json!({"input": "Hi", "tools": ([&kinds[..], &[search]].concat())});
    assert_eq!(chat(request.clone())["tools"].as_array().unwrap().len(), 4);

    let calls = [
        ("apply_patch", r#"{"path":"a","diff":"+b","type":"create_file"}"#),
        ("shell", r#"{"commands":["ls"]}"#),
        ("local_shell", r#"{"command":["ls","-l"]}"#),
        ("tool_search", r#"{"query":"mail"}"#),
    ];
    let deltas = Vec::from_iter(calls.iter().enumerate().map(|(at, (name, arguments))| call(at, name, arguments)));
    let (events, whole, recorded) = retold(telling(&request), &deltas, "tool_calls");
    assert!(!names(&events).contains("arguments"));
    let mut input = whole["output"].as_array().unwrap().clone();
    assert_eq!(input[0]["operation"], json!({"type": "create_file", "path": "a", "diff": "+b"}));
    assert_eq!((&input[1]["type"], &input[1]["action"]["commands"]), (&json!("shell_call"), &json!(["ls"])));
    assert_eq!(input[2]["action"], json!({"type": "exec", "command": ["ls", "-l"], "env": {}}));
    assert_eq!((&input[3]["execution"], &input[3]["arguments"]["query"]), (&json!("client"), &json!("mail")));

    let run = json!({"stdout": "a", "stderr": "", "outcome": {"type": "exit", "exit_code": 2}});
    input.extend([
        json!({"type": "apply_patch_call_output", "call_id": "c0", "status": "failed", "output": "It exists."}),
        json!({"type": "shell_call_output", "call_id": "c1", "output": [run]}),
        json!({"type": "local_shell_call_output", "id": "c2", "output": "total 0"}),
        json!({"type": "tool_search_output", "call_id": "c3", "tools": [{"type": "function", "name": "mail"}]}),
        json!({"type": "configuration_update", "reasoning": {"effort": "low"}}),
    ]);
    let echo = chat(json!({"input": input}));
    let [reply, results @ ..] = &echo["messages"].as_array().unwrap()[..] else { panic!() };
    (0..4).for_each(|at| assert_eq!(reply["tool_calls"][at]["function"], recorded["tool_calls"][at]["function"]));
    let told = ["The call failed.\nIt exists.", "a\nExit code 2.", "total 0", "You can call mail."];
    assert_eq!(Vec::from_iter(results.iter().map(|result| &result["content"])), told);
    assert_eq!(echo["tools"][0]["function"]["name"], "mail");
}

#[test]
fn a_call_that_was_cut_short_is_not_streamed_as_completed() {
    let deltas = [call(0, "f", "{}"), call(1, "f", r#"{"a":"#)];
    let (events, whole, _) = retold(telling(&json!({"input": "Hi"})), &deltas, "length");
    let done = Vec::from_iter(events.iter().filter(|event| event["type"] == "response.output_item.done"));
    assert_eq!([&done[0]["item"]["status"], &done[1]["item"]["status"]], ["completed", "incomplete"]);
    assert_eq!(whole["output"][1], done[1]["item"]);
}
