//! Valid input that uses most of what each parser knows.

use serde_json::{Value, json};

pub const HEAD: &str = "x-anthropic-billing-header: v=1\nYou edit code.\n<env>\nWorking directory: /w\n\
    Today's date: Mon 3 Feb 2031, 9:15 pm\n M src/a.rs\n├─ b.rs\n</env>\n";
pub const COMMAND: &str = "<note a=1>é</note>\n\"::back 2 keep the names\r\nand paths\n\nadded\"";

pub fn chat() -> Value {
    let call = json!({"id": "c1", "type": "function", "function": {"name": "read", "arguments": "{\"path\":\"a\",\"n\":1.0}"}});
    json!({
        "messages": [
            {"role": "system", "content": HEAD},
            {"role": "user", "content": [{"type": "text", "text": "<note>\nPlan only.\n</note>\nFix it."},
                {"type": "image_url", "image_url": {"url": "data:,"}, "cache_control": {}}]},
            {"role": "assistant", "content": "<think>hm</think>Looking.", "reasoning_content": "r", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c1", "content": "fn main() { a[0] }\n".repeat(4)},
            {"role": "assistant", "content": "Done, and the tests pass. ".repeat(12)},
            {"role": "user", "content": COMMAND},
        ],
        "tools": [{"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}],
        "model": "m", "stream": true, "n": 1, "max_tokens": 9,
    })
}

pub fn messages() -> Value {
    let image = json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA"}});
    let document = json!({"type": "document", "title": "t", "source": {"type": "content", "content": [image]}});
    json!({
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "Fix it."}, document]},
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "é"},
                {"type": "tool_use", "id": "c1", "name": "read", "input": {"path": "a"}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "is_error": true, "content": [image]}]},
            {"role": "system", "content": "Be brief."},
        ],
        "system": [{"type": "text", "text": HEAD}],
        "tools": [{"name": "read", "input_schema": {"type": "object"}, "input_examples": [{}], "strict": true}],
        "tool_choice": {"type": "tool", "name": "read"}, "thinking": {"type": "enabled", "budget_tokens": 9},
        "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": {}}},
        "model": "m", "stream": true, "max_tokens": 9, "stop_sequences": ["x"], "chat_template_kwargs": {"a": 1},
    })
}

pub fn responses() -> Value {
    json!({
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "Fix it."}, {"type": "input_image", "image_url": "data:,"}]},
            {"type": "reasoning", "summary": [{"text": "hm"}], "encrypted_content": "x"},
            {"type": "function_call", "call_id": "c1", "namespace": "fs", "name": "read", "arguments": "{}"},
            {"type": "custom_tool_call", "call_id": "c2", "name": "patch", "input": "é"},
            {"type": "function_call_output", "call_id": "c1", "output": "ok"},
            {"role": "assistant", "content": [{"type": "output_text", "text": "Done."}]},
        ],
        "tools": [{"type": "custom", "name": "patch", "format": {"type": "grammar", "syntax": "lark", "definition": "a"}},
            {"type": "namespace", "name": "fs", "tools": [{"type": "function", "name": "read", "parameters": {}}]}],
        "instructions": HEAD, "tool_choice": {"type": "custom", "name": "patch"}, "reasoning": {"effort": "none"},
        "text": {"format": {"type": "json_schema", "name": "n", "schema": {}}, "verbosity": "low"},
        "model": "m", "stream": true, "max_output_tokens": 9, "chat_template_kwargs": {"a": 1},
    })
}

/// The data of a stream's events.
pub fn pages() -> Value {
    let page = |delta: Value| json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}]});
    let call =
        |index: u8, function: Value| page(json!({"tool_calls": [{"index": index, "id": "c", "function": function}]}));
    json!([
        page(json!({"role": "assistant", "reasoning_content": "hm"})),
        page(json!({"content": " é"})),
        call(0, json!({"name": "patch", "arguments": "{\"input\":\"a\\"})),
        call(1, json!({"name": "read", "arguments": "{}"})),
        call(0, json!({"arguments": "u00e9\"}"})),
        {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}], "timings": {"cache_n": 7, "prompt_n": 3}},
        {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 4, "prompt_tokens_details": {"cached_tokens": 7}}},
    ])
}

pub fn overflow() -> Value {
    let message = "The input (9030 tokens) is longer than the model's context length (8192 tokens).";
    json!({"error": {"message": message, "type": "exceed_context_size_error", "code": 400, "n_prompt_tokens": 9, "n_ctx": 8}})
}
