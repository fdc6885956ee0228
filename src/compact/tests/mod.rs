mod desk;
mod views;

use serde_json::{Value, json};

use super::*;
use crate::config::Compaction;
use crate::tree::Path;
use crate::view::{Action, Kind, Standing};
use crate::wire::{ChatRequest, Reply};

fn request(fields: Value) -> ChatRequest {
    ChatRequest::parse(fields.to_string()).unwrap()
}

fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

fn call(name: &str, arguments: Value, result: &str) -> [Value; 2] {
    let call = json!({"id": "c", "function": {"name": name, "arguments": arguments.to_string()}});
    [
        json!({"role": "assistant", "reasoning_content": "hm", "tool_calls": [call]}),
        json!({"role": "tool", "tool_call_id": "c", "content": result}),
    ]
}

fn text(messages: Vec<Value>, pins: &[&str], budget: usize) -> String {
    fold_text(messages, pins, Room { verbatim: budget, spare: budget, ..Room::default() })
}

fn fold_text(messages: Vec<Value>, pins: &[&str], room: Room) -> String {
    let (request, mut standing) = (request(json!({"messages": messages})), Standing::default());
    pins.iter().for_each(|pin| standing.apply(0, &Action::Pin(pin.to_string())));
    let (range, node) = (0..request.history().len(), Path::of("", &request).tip());
    Draft {
        request: &request,
        standing: &standing,
        kind: Kind::Compaction,
        range,
        anchor: crate::tree::Address { conversation: crate::tree::ConversationId(node.0), node },
        summary: None,
        plan: None,
        room,
    }
    .write()
}

fn section<'a>(text: &'a str, heading: &str) -> Vec<&'a str> {
    let body = text.split("\n\n## ").find_map(|section| section.strip_prefix(heading)).unwrap_or_default();
    body.lines().filter_map(|line| line.strip_prefix("- ")).collect()
}

#[test]
fn the_ledger_reads_different_agents_tools() {
    let output = "compiling zlib 1.3.1\n    let error = f();\nerror[E0432]: unresolved import\n3 passed; 0 failed\nsh: cc: not found";
    let steps = [
        call("read", json!({"filePath": "a.rs"}), "use std::error::Error;"),
        call("file_editor", json!({"command": "view", "path": "b.rs"}), ""),
        call("file_editor", json!({"command": "str_replace", "path": "c.rs"}), ""),
        call("apply_patch", json!({"input": "*** Update File: d.rs\n+x"}), ""),
        call("shell", json!({"command": ["cargo", "build"]}), output),
        call("read", json!({"filePath": "a.rs"}), ""),
    ];
    let text = text(steps.concat(), &[], 10_000);
    assert_eq!(section(&text, "Files read"), ["b.rs", "a.rs"]);
    assert_eq!(section(&text, "Files changed"), ["c.rs", "d.rs"]);
    assert_eq!(section(&text, "Commands run"), ["cargo build"]);
    assert_eq!(section(&text, "Error lines"), ["error[E0432]: unresolved import", "sh: cc: not found"]);
    assert_eq!(section(&text, "Versions seen"), ["compiling zlib 1.3.1"]);
}

#[test]
fn with_room_a_message_is_kept_to_the_letter() {
    let message = "<file>\nlinux\n</file>\nFix  it, señor. Like so:\n\n```\nfn a() {}\n\n```\nThanks!";
    assert!(text(vec![user(message)], &[], 10_000).contains(message));
}

#[test]
fn pasted_bulk_goes_before_a_persons_own_sentences() {
    let log = "12:00:01 worker=3 GET /api/items 200\n".repeat(200);
    let endless = "value of the line ".repeat(200);
    let messages = [
        format!("Why is it slow? Here is the log:\n{log}Never restart the database."),
        format!("Look at this.\n```\n{log}```\nIt began on Tuesday."),
        format!("{endless}Keep the port at 8443. {endless}"),
    ];
    let text = text(messages.iter().map(|message| user(message)).collect(), &[], 1000);
    for own in ["Why is it slow?", "Never restart the database.", "It began on Tuesday.", "Keep the port at 8443."] {
        assert!(text.contains(own), "{own} is missing from {text}");
    }
    assert!(!text.contains("worker=3") && text.len() < 1600 && text.contains("Message #N is at"), "{text}");
}

#[test]
fn sentences_with_no_spaces_between_them_are_no_paste() {
    let message = format!("不要改动数据库。{}", "这个函数读取配置文件。".repeat(200));
    assert!(text(vec![user(&message)], &[], 1000).contains("不要改动数据库。"));
}

#[test]
fn past_the_budget_the_first_task_the_pins_and_the_newest_win_and_the_rest_is_named() {
    let messages = (1..=200).map(|number| user(&format!("Rule {number} must hold."))).collect();
    let text = text(messages, &["Tabs only"], 500);
    assert!(
        ["#1: Rule 1 must", "#200: Rule 200 must", "Rule 190 must", "- Tabs only"]
            .iter()
            .all(|kept| text.contains(kept)),
        "{text}"
    );
    assert!(
        !text.contains("Rule 100 ") && text.contains("messages left out, within ") && text.contains(":2-18"),
        "{text}"
    );
}

#[test]
fn many_reads_do_not_crowd_out_an_old_error() {
    let reads = (0..500).flat_map(|number| call("read", json!({"path": format!("src/{number}.rs")}), ""));
    let text = text(
        call("bash", json!({"command": "make"}), "fatal: bad object").into_iter().chain(reads).collect(),
        &[],
        600,
    );
    assert!(
        text.contains("fatal: bad object") && text.contains("src/499.rs") && text.contains("more left out"),
        "{text}"
    );
}

#[test]
fn a_summary_request_changes_nothing_that_reaches_the_start_of_the_prompt() {
    let messages = [&[user("go")][..], &call("read", json!({}), "text"), &call("read", json!({}), "")[..1]].concat();
    let options = json!({"enable_thinking": true});
    let base = request(
        json!({"messages": messages, "tools": [1], "tool_choice": "auto", "chat_template_kwargs": options, "max_completion_tokens": 1, "grammar": "root ::= \"y\""}),
    );
    let habits = crate::wire::Habits::assumed(&base);
    let ask = |is_loop_closed| ChatRequest::parse(appended(&base, "sum up", 99, habits, is_loop_closed)).unwrap();
    assert!(ask(false).extends(&base) && ask(true).extends(&base) && ask(false).raw("grammar").is_none());
    assert_eq!(
        (habits.rewrites(&ask(false), 4), habits.rewrites(&ask(true), 4), ask(false).max_tokens()),
        (false, true, Some(99))
    );
}

#[test]
fn only_text_is_a_summary() {
    let judge = |message: Value| {
        let mut reply = Reply::default();
        reply.absorb(json!({"choices": [{"message": message}]}).to_string().as_bytes());
        usable_summary(&reply).ok()
    };
    assert_eq!(judge(json!({"content": "<think>hm</think> notes"})).unwrap(), "notes");
    for useless in [
        json!({"content": " "}),
        json!({"content": "<think>hm"}),
        json!({"content": "<tool_call>{}"}),
        json!({"content": "x", "tool_calls": [{}]}),
    ] {
        assert_eq!(judge(useless), None);
    }
}

#[test]
fn defaults_shrink_with_the_context_and_with_a_low_threshold() {
    let figures = |settings: &str, context| {
        let budget = Budget::new(&toml::from_str::<Compaction>(settings).unwrap(), Some(context));
        (budget.threshold, budget.tail(1 << 20), budget.summary)
    };
    assert_eq!(figures("", 131_072), (111_072, 15_000, 4000));
    assert_eq!(figures("", 16_384), (12_288, 2048, 1024));
    assert_eq!(figures("at = '50%'", 131_072), (65_536, 10_922, 4000));
    assert_eq!(figures("at = 6000", 131_072), (6000, 1000, 500));
    assert_eq!(figures("at = 200000\nbuffer = 1000", 131_072).0, 130_072);
}
