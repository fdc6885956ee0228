//! What the model sees of a request in its steady form.

mod shapes;

use std::sync::Arc;

use proptest::prelude::*;

use super::*;
use crate::config::Prefix;
use crate::digest::Digest;
use crate::seeded;
use crate::steady::{Churn, Circumstances, Difference, Patterns, PreviousRequest, SteadyRequest};
use crate::tree::MissReason;
use crate::wire::text_of;

const PLAN: &str = "<reminder>\nPlan only. Change no file.\n</reminder>";

/// A client and what the model saw of its last request.
struct Talk {
    body: Value,
    steady: SteadyRequest,
    patterns: Patterns,
    standing: Standing,
    churn: Arc<Churn>,
    parts_tools: bool,
}

fn said(role: &str, text: &str) -> Value {
    json!({"role": role, "content": text})
}

fn parse(body: &Value) -> Arc<ChatRequest> {
    Arc::new(ChatRequest::parse(body.to_string()).unwrap())
}

fn tool(name: &str) -> Value {
    json!({"type": "function", "function": {"name": name, "description": "Does it.", "parameters": {"type": "object"}}})
}

impl Talk {
    /// Has had two turns, with a long reply between them.
    fn new(head: &str, opening: &str) -> Self {
        let messages = [
            said("system", head),
            said("user", opening),
            said("assistant", &"Done. ".repeat(900)),
            said("user", "On."),
        ];
        let body = json!({"model": "m", "tools": [tool("read"), tool("write")], "messages": messages});
        let (steady, patterns) = (SteadyRequest::as_it_came(parse(&body)), Patterns::new(&Prefix::default()));
        Self { body, steady, patterns, standing: Standing::default(), churn: Arc::default(), parts_tools: false }
    }

    fn set(&mut self, message: usize, text: &str) -> &mut Self {
        self.body["messages"][message]["content"] = text.into();
        self
    }

    fn seen(&self) -> Vec<Value> {
        let mut standing = self.standing.clone();
        standing.updates.clone_from(&self.steady.updates);
        let view = View::new(&self.steady.request, &standing, Role::Assistant);
        let mut body: Value = serde_json::from_slice(&view.body(view.items.len())).unwrap();
        let messages = body["messages"].take();
        [body["tools"].take()].into_iter().chain(messages.as_array().unwrap().clone()).collect()
    }

    /// Gives the text of the last message if the prompt has only grown; else checks that the client was obeyed.
    fn send(&mut self, more: &[Value]) -> Option<String> {
        let before = self.seen();
        self.body["messages"].as_array_mut().unwrap().extend_from_slice(more);
        let folded: Vec<_> = self.standing.folds.iter().map(|fold| fold.range.clone()).collect();
        let previous = PreviousRequest { steady: Arc::new(self.steady.clone()), reply: None };
        self.churn = self.churn.after(&self.steady, &parse(&self.body), &self.patterns);
        let circumstances = Circumstances {
            folded: &folded,
            churn: self.churn.clone(),
            has_withdrawn: false,
            parts_tools: self.parts_tools,
        };
        self.steady = previous.steady(parse(&self.body), &self.patterns, &circumstances);
        let after = self.seen();
        // As text, because the order of keys counts.
        let has_grown = format!("{before:?}") == format!("{:?}", &after[..before.len()]);
        has_grown.then(|| text_of(after.last().unwrap()))
    }

    fn ask(&mut self, text: &str) -> Option<String> {
        self.send(&[said("assistant", "Yes."), said("user", text)])
    }

    #[track_caller]
    fn assert_obeyed(&mut self) {
        assert_eq!(self.ask("Next."), None);
        assert!(self.steady.is_as_it_came(), "{:?}", self.steady.changes());
    }
}

fn noted(note: &str) -> Option<String> {
    Some(format!("Next.\n\n<keepwarm>\n{note}\n</keepwarm>"))
}

#[test]
fn volatile_lines_are_told_and_stamps_are_not() {
    let check = |old: &str, new: &str, topic: &str| {
        let mut talk = Talk::new(&format!("You code.\n{old}\nBe brief."), "Hi.");
        let told = talk.set(0, &format!("You code.\n{new}\nBe brief.")).ask("Next.");
        assert_eq!(told, noted(&format!("The {topic} in the system prompt now reads:\n{new}")), "{old}");
        assert_eq!(talk.ask("Next.").unwrap(), "Next.");
    };
    check("  Today's date: Mon Mar 03 2031", "  Today's date: Tue Mar 04 2031", "date or time");
    check("Today is Monday, 3rd March.", "Today is Tuesday, 4th March.", "date or time");
    check(
        "The current date and time is: 2031-03-03T23:59",
        "The current date and time is: 2031-03-04T00:01",
        "date or time",
    );
    check("Be kind. Time: 9:59 AM (UTC). Be quick.", "Be kind. Time: 12:01 PM (UTC). Be quick.", "date or time");
    check("<date>2031-03-03</date>", "<date>2031-03-04</date>", "date or time");
    check("(clean)", " M src/a.rs\n?? notes", "git status");
    check("├── a.rs\n└── b.rs", "├── a.rs\n├── ab.rs\n└── b.rs", "directory listing");

    check("**Date**: Monday, the 3rd of March", "**Date**: Tuesday, the 4th of March", "date or time");
    check("## main...origin/main", "## main...origin/main [ahead 2]", "git status");
    let told = Talk::new("Project structure:\n- a.rs\nMakefile\nEnd.", "Hi.")
        .set(0, "Project structure:\n- b.rs\nEnd.")
        .ask("Next.");
    assert_eq!(told, noted("The directory listing in the system prompt now reads:\n- b.rs"));

    let stamped = |stamp: &str| format!("x-anthropic-billing-header: v={stamp};\nYou code.");
    assert_eq!(Talk::new(&stamped("1a"), "Hi.").set(0, &stamped("2b")).ask("Next.").unwrap(), "Next.");
}

#[test]
fn a_change_of_instruction_or_of_place_is_obeyed() {
    let head = "You code.\nNever push.\nShip by 2031-03-03.\nDate: 2031-03-03, in /home/shop\n- secrets.env\nDelete:\nbuild/\nKeep:";
    for (old, new) in [
        ("Never push.\n", ""),
        ("Never push.", "Never push, unless asked."),
        ("by 2031-03-03", "by 2031-04-01"),
        ("/home/shop", "/home/bank"),
        ("\n- secrets.env", ""),
        ("build/\nKeep:", "Keep:\nbuild/"),
        ("You code.", "You code.\nWorking directory: /home/bank"),
        ("You code.\nNever push.", "Never push.\nYou code."),
    ] {
        Talk::new(head, "Hi.").set(0, &head.replace(old, new)).assert_obeyed();
    }
    let mut talk = Talk::new(head, "Hi.");
    talk.body["tools"][1] = tool("delete");
    talk.assert_obeyed();
}

#[test]
fn an_added_rule_is_told_once_and_obeyed_when_it_is_taken_back() {
    let mut talk = Talk::new("Rules:\n- Test.\nEnd.", "Hi.");
    let told = talk.set(0, "Rules:\n- Test.\n- Use tabs.\nEnd.").ask("Next.");
    assert_eq!(told, noted("Added to the system prompt, after \"- Test.\":\n- Use tabs."));
    let told = talk.set(0, "First.\nRules:\n- Test.\n- Use tabs.\nEnd.").ask("Next.");
    assert_eq!(told, noted("Added to the system prompt, near its start:\nFirst."));
    talk.set(0, "Rules:\n- Test.\nEnd.").assert_obeyed();
}

#[test]
fn an_added_rule_that_moves_under_another_heading_is_obeyed() {
    let mut talk = Talk::new("Do:\nNever:", "Hi.");
    talk.set(0, "Do:\n- Push.\nNever:").ask("Next.").unwrap();
    talk.set(0, "Do:\nNever:\n- Push.").assert_obeyed();
}

#[test]
fn a_listed_name_that_moves_under_another_heading_is_told_with_it() {
    let head =
        |edit: &str, keep: &str| format!("Files in scope:\na.py\n{edit}Files in review, never edit:\n{keep}c.py");
    let told = Talk::new(&head("b.py\n", ""), "Hi.").set(0, &head("", "b.py\n")).ask("Next.").unwrap();
    assert!(told.contains("a.py\n(after \"Files in review, never edit:\")\nb.py\nc.py"), "{told}");
}

#[test]
fn a_masked_volatile_line_is_obeyed() {
    Talk::new("3fa91c07 Add key sk-4711", "Hi.").set(0, "3fa91c07 Add key [redacted]").assert_obeyed();
}

#[test]
fn a_value_that_returns_is_told_like_any_other() {
    let mut talk = Talk::new("(clean)", "Hi.");
    talk.set(0, " M a.rs").ask("Next.").unwrap();
    talk.ask(&"Go on. ".repeat(300));
    assert_eq!(talk.set(0, "(clean)").ask("Next."), noted("The git status in the system prompt now reads:\n(clean)"));
}

#[test]
fn the_opening_context_may_change_but_not_what_the_person_typed() {
    let opening = |context: &str, typed: &str| format!("<context>\nYou are in a shop.\n{context}</context>\n{typed}");
    let talk = || Talk::new("You code.", &opening("", "Fix it."));
    let told = talk().set(1, &opening("Mind the cat.\n", "Fix it.")).ask("Next.");
    assert_eq!(told, noted("Added to the opening context, after \"You are in a shop.\":\nMind the cat."));
    talk().set(1, &opening("", "Fix it.\nAnd test it.")).assert_obeyed();
    talk().set(3, "On!\nDate: 2031-03-03").assert_obeyed();
}

#[test]
fn a_change_that_spares_little_is_obeyed() {
    let mut talk = Talk::new("Date: 2031-03-03", "Hi.");
    talk.set(2, "Done.").assert_obeyed();
    talk.set(0, "Date: 2031-03-04").assert_obeyed();
}

#[test]
fn spelling_alone_changes_nothing_but_other_reasoning_does() {
    let call = |arguments: &str| json!([{"id": "c1", "function": {"name": "read", "arguments": arguments}}]);
    let mut talk = Talk::new("You code.", "Hi.");
    let caller = json!({"role": "assistant", "reasoning_content": "Hm.", "tool_calls": call(r#"{"a": 1, "b": 2}"#)});
    talk.send(&[caller, json!({"role": "tool", "tool_call_id": "c1", "content": "Read."})]);
    talk.body["tools"] = json!([tool("write"), {"function": tool("read")["function"], "type": "function"}]);
    talk.body["messages"][0]["content"] = json!([{"type": "text", "text": "You code.", "cache_control": {}}]);
    talk.body["messages"][1] = json!({"content": [{"type": "text", "text": "Hi."}], "role": "user"});
    talk.body["messages"][4]["tool_calls"] = call(r#"{"b":2,"a":1}"#);
    assert_eq!(talk.ask("Next.").unwrap(), "Next.");
    assert_eq!(talk.steady.changes().len(), 3);

    talk.body["messages"][4]["reasoning_content"] = "Ha.".into();
    assert_eq!(talk.ask("Next."), None);
    assert_eq!(talk.seen()[5], talk.body["messages"][4]);
}

#[test]
fn a_reminder_stays_while_the_newest_message_has_it() {
    let with = |text: &str, reminder: &str| format!("{text}\n{reminder}");
    for (reminder, later) in [
        (PLAN, PLAN),
        ("Answer in\nthis format.", "Answer in\nthis format."),
        ("<now>\nToday is Monday.\n</now>", "<now>\nToday is Tuesday.\n</now>"),
    ] {
        let mut talk = Talk::new("You code.", "Hi.");
        talk.ask(&with("One.", reminder));
        let newest = with("Two.", later);
        assert_eq!(talk.set(5, "One.").ask(&newest), Some(newest));
        assert_eq!(talk.set(7, "Two.").ask("Three."), None);
        assert!(talk.steady.is_as_it_came());
    }
}

#[test]
fn a_note_ends_a_tool_result_and_outlasts_a_fold() {
    let mut talk = Talk::new("Time: 09:00\nEnd.", "Hi.");
    let step = |id: &str| {
        let calls = json!([{"id": id, "function": {"name": "read", "arguments": "{}"}}]);
        [json!({"role": "assistant", "tool_calls": calls}), json!({"role": "tool", "tool_call_id": id, "content": "R"})]
    };
    assert!(talk.set(0, "Time: 09:01\nUse tabs.\nEnd.").send(&step("a")).unwrap().contains("09:01"));
    assert!(talk.set(0, "Time: 09:02\nUse tabs.\nEnd.").send(&step("b")).unwrap().contains("09:02"));
    let seen = talk.seen();
    assert_eq!((&seen[seen.len() - 2], &seen[seen.len() - 1]["role"]), (&step("b")[0], &json!("tool")));
    assert_eq!(talk.send(&step("c")).unwrap(), "R");

    let (id, text, method) = (Digest::default(), "Summary.".into(), String::new());
    let fold = Fold { id, kind: Kind::Compaction, range: 0..7, text, method, tokens_before: 0, tokens_after: 0 };
    talk.standing.folds.push(Arc::new(fold));
    let folded = text_of(&talk.seen()[2]);
    assert!(folded.contains("Use tabs.") && folded.contains("09:02") && !folded.contains("09:01"), "{folded}");
    assert_eq!(talk.set(5, "(cleared)").send(&step("d")).unwrap(), "R");
}

#[test]
fn the_table_can_be_extended_and_its_rows_turned_off() {
    let settings: Prefix =
        toml::from_str("[volatile]\nbuild = ['^Build (?<value>\\d+)']\n'date or time' = []").unwrap();
    let talk = || Talk { patterns: Patterns::new(&settings), ..Talk::new("Build 1 passed\nTime: 09:00", "Hi.") };
    let told = talk().set(0, "Build 2 passed\nTime: 09:00").ask("Next.");
    assert_eq!(told, noted("The build in the system prompt now reads:\nBuild 2 passed"));
    talk().set(0, "Build 2 failed\nTime: 09:00").assert_obeyed();
    talk().set(0, "Build 1 passed\nTime: 09:01").assert_obeyed();
}

#[test]
fn a_difference_is_the_first_few_lines_that_differ() {
    let check = |change: fn(&mut Talk), expected: Option<(MissReason, &str, &str, &str)>| {
        let mut talk = Talk::new("One.\nTwo.\nThree.", "Hi.");
        change(&mut talk);
        let found = Difference::between(&talk.steady.request, &parse(&talk.body));
        let found = found.as_ref().map(|(reason, d)| (*reason, d.place.as_str(), d.before.as_str(), d.after.as_str()));
        assert_eq!(found, expected);
    };
    let (head, tools, edit) = (MissReason::HeadChanged, MissReason::ToolsChanged, MissReason::HistoryEdited);
    check(|talk| _ = talk.set(0, "One.\n2\nThree."), Some((head, "the system prompt, line 2", "Two.", "2")));
    check(|talk| _ = talk.set(0, "One.\nTwo."), Some((head, "the system prompt, line 3", "Three.", "")));
    check(|talk| talk.body["model"] = "n".into(), Some((head, "the options, line 1", "model: \"m\"", "model: \"n\"")));
    check(|talk| talk.body["tools"] = json!([tool("write")]), Some((tools, "the list of tools, line 1", "read", "")));
    check(|talk| _ = talk.set(1, "Ho."), Some((edit, "message 1, line 1", "Hi.", "Ho.")));
    check(|talk| _ = talk.set(3, "Another question."), None);
}

proptest! {
    #![proptest_config(seeded::cases(48))]

    /// Each step sets the time and the rules, and may first go back to an earlier message.
    #[test]
    fn the_model_always_knows_the_current_text_and_no_other(
        steps in prop::collection::vec((0..3u8, 0..8u8, prop::option::weighted(0.3, 0..6usize)), 1..10),
    ) {
        let mut talk = Talk::new("Time: 09:00\nEnd.", "Hi.");
        for (minute, rules, back) in steps {
            let has = |rule: u8| rules & (1 << rule) != 0;
            let lines: String = (0..3).filter(|rule| has(*rule)).map(|rule| format!("Rule {rule}.\n")).collect();
            talk.set(0, &format!("Time: 09:0{minute}\n{lines}End."));
            let messages = talk.body["messages"].as_array_mut().unwrap();
            messages.truncate(back.map_or(usize::MAX, |turns| 4 + 2 * turns));
            messages.extend([said("assistant", &format!("At {minute}.")), said("user", "Next.")]);
            let previous = PreviousRequest { steady: Arc::new(talk.steady.clone()), reply: None };
            talk.steady = previous.steady(parse(&talk.body), &talk.patterns, &Default::default());

            let seen = json!(talk.seen()).to_string();
            prop_assert!(seen.rsplit("Time: 09:0").next().unwrap().starts_with(&minute.to_string()), "{seen}");
            for rule in 0..3 {
                prop_assert_eq!(seen.contains(&format!("Rule {rule}.")), has(rule), "{}", seen);
            }
        }
    }
}
