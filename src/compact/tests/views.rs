//! Views under folds, and the requests for their summaries.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};

use crate::compact::{Scale, appended};
use crate::digest::Digest;
use crate::seeded;
use crate::steady::{Before, Edits, Patterns};
use crate::tree::Path;
use crate::view::{Action, Entry, Fold, Kind, Rewrite, Standing, View};
use crate::wire::{ChatRequest, Role};

/// A branch of a conversation, as its client holds it.
#[derive(Clone, Default)]
struct Branch(Vec<Value>);

impl Branch {
    fn request(&self) -> ChatRequest {
        let messages = [&[json!({"role": "system", "content": "head"})][..], &self.0].concat();
        ChatRequest::parse(json!({"messages": messages}).to_string()).unwrap()
    }

    fn standing(&self, log: &[Entry]) -> Standing {
        Standing::of(log, &Path::of("", &self.request()))
    }

    fn shown(&self, log: &[Entry], next: Role) -> Vec<Value> {
        let request = self.request();
        let view = View::new(&request, &self.standing(log), next);
        view.items.iter().map(|item| serde_json::from_slice(view.bytes_of(item)).unwrap()).collect()
    }

    fn say(&mut self, role: &str, text: &str) -> &mut Self {
        self.0.push(json!({"role": role, "content": text}));
        self
    }

    fn step(&mut self, name: &str, calls: usize) -> &mut Self {
        let ids: Vec<_> = (0..calls).map(|call| format!("{name}.{call}")).collect();
        let calls: Vec<_> =
            ids.iter().map(|id| json!({"id": id, "function": {"name": "f", "arguments": "{}"}})).collect();
        self.0.push(json!({"role": "assistant", "content": name, "reasoning_content": "hm", "tool_calls": calls}));
        self.0.extend(ids.iter().map(|id| json!({"role": "tool", "tool_call_id": id, "content": id})));
        self
    }

    fn log(&self, log: &mut Vec<Entry>, action: Action) {
        log.push(Entry::new(&Path::of("", &self.request()), self.0.len() - 1, action));
    }

    /// Types a command, logs what it does, and echoes its answer.
    fn command(&mut self, log: &mut Vec<Entry>, action: Action) -> &mut Self {
        // Numbered, so that it is not taken for a retry.
        self.say("user", &format!("::pin {}", log.len())).log(log, action);
        self.say("assistant", "[keepwarm] done")
    }
}

fn fold(kind: Kind, range: std::ops::Range<usize>, text: &str) -> Action {
    let (id, text, method) = (Digest::of(text), text.into(), String::new());
    Action::Fold(Arc::new(Fold { id, kind, range, text, method, tokens_before: 0, tokens_after: 0 }))
}

fn check(branch: &Branch, log: &[Entry], expected: &str) {
    let line =
        |message: &Value| format!("{:.1}:{}", message["role"].as_str().unwrap(), message["content"].as_str().unwrap());
    assert_eq!(branch.shown(log, Role::Assistant).iter().map(line).collect::<Vec<_>>().join(" "), expected);
}

/// Every call has its result and the reverse, and no two messages of a person's or the model's are in a row.
fn assert_well_formed(messages: &[Value]) {
    let (mut open, mut last) = (Vec::new(), "assistant");
    for message in messages.iter().filter(|message| message["role"] != "system") {
        let role = message["role"].as_str().unwrap();
        if role == "tool" {
            let call = open.iter().position(|id| *id == &message["tool_call_id"]);
            open.remove(call.unwrap_or_else(|| panic!("a result with no call in {messages:#?}")));
        } else {
            assert!(open.is_empty(), "a call with no result in {messages:#?}");
            assert!((role == "user") == (last == "assistant"), "{role} after {last} in {messages:#?}");
            open = message["tool_calls"].as_array().into_iter().flatten().map(|call| &call["id"]).collect();
        }
        last = role;
    }
    assert!(open.is_empty() && last != "assistant", "not ready to be sent: {messages:#?}");
}

#[test]
fn a_fold_takes_the_role_that_keeps_the_turns_alternating() {
    let (mut branch, mut log) = (Branch::default(), Vec::new());
    branch.say("user", "a").step("b", 1).step("c", 1).say("assistant", "d");
    branch.command(&mut log, fold(Kind::Rewind, 3..6, "R")).say("user", "e");
    check(&branch, &log, "u:a a:b t:b.0 a:R u:e");
    branch.log(&mut log, fold(Kind::Compaction, 0..6, "C"));
    check(&branch, &log, "u:C a:Understood. u:e");
    branch.log(&mut log, Action::Undo { fold: Digest::of("C"), tokens: 0 });
    check(&branch, &log, "u:a a:b t:b.0 a:R u:e");
}

#[test]
fn collapsing_a_tangent_takes_a_compaction_made_inside_it_along() {
    let (mut branch, mut log) = (Branch::default(), Vec::new());
    branch
        .say("user", "a")
        .say("assistant", "b")
        .command(&mut log, Action::Tangent)
        .say("user", "c")
        .say("assistant", "d");
    branch.log(&mut log, fold(Kind::Compaction, 0..5, "C"));
    assert_eq!(branch.standing(&log).open_tangents(), [2]);
    branch.command(&mut log, fold(Kind::Tangent, 2..6, "T")).say("user", "e");
    check(&branch, &log, "u:a a:b u:T a:Understood. u:e");
    assert!(branch.standing(&log).open_tangents().is_empty());
}

#[test]
fn a_pin_goes_with_the_next_message_and_stays_there() {
    let (mut branch, mut log) = (Branch::default(), Vec::new());
    branch.command(&mut log, Action::Pin("tabs".into())).say("user", "a").say("assistant", "b").say("user", "c");
    check(&branch, &log, "u:<keepwarm>\nPinned by the person, to hold from now on: tabs\n</keepwarm>\n\na a:b u:c");
}

#[test]
fn a_pin_that_is_made_after_a_fold_at_a_node_under_it_is_told() {
    let (mut branch, mut log) = (Branch::default(), Vec::new());
    branch.say("user", "a").say("assistant", "b").log(&mut log, Action::Pin("old".into()));
    branch.log(&mut log, fold(Kind::Compaction, 0..2, "C"));
    branch.log(&mut log, Action::Pin("new".into()));
    let told = "<keepwarm>\nPinned by the person, to hold from now on: new\n</keepwarm>";
    check(branch.say("user", "c"), &log, &format!("u:C a:Understood. u:{told}\n\nc"));
}

#[test]
fn text_that_the_model_answered_is_no_command() {
    check(
        Branch::default().say("user", "::undo").say("assistant", "what?").say("user", "a"),
        &[],
        "u:::undo a:what? u:a",
    );
}

#[derive(Clone, Debug)]
enum Move {
    /// A prompt and its tool steps, each with its number of calls and perhaps a compaction to a tail of that size.
    Prompt(Vec<(usize, Option<usize>)>),
    Compact(usize),
    Back(Index),
    Rewind(Index),
    Undo,
    Redo,
    Pin,
    Fork(Index),
}

fn moves() -> impl Strategy<Value = Vec<(Index, Move)>> {
    let tail = || prop_oneof![Just(0), 1..150usize];
    let one = prop_oneof![
        4 => prop::collection::vec((1..3usize, prop::option::weighted(0.2, tail())), 0..4).prop_map(Move::Prompt),
        1 => tail().prop_map(Move::Compact),
        1 => any::<Index>().prop_map(Move::Back),
        1 => any::<Index>().prop_map(Move::Rewind),
        1 => any::<Index>().prop_map(Move::Fork),
        2 => prop::sample::select(vec![Move::Undo, Move::Redo, Move::Pin]),
    ];
    prop::collection::vec((any::<Index>(), one), 1..25)
}

fn compaction(branch: &Branch, log: &[Entry], tail: usize, next: Role) -> Option<Action> {
    let request = branch.request();
    let view = View::new(&request, &branch.standing(log), next);
    let start = Scale::new(&view, view.body(view.items.len()).len() / 4, false).tail_start(&view, tail, 100)?;
    Some(fold(Kind::Compaction, 0..view.items[start - 1].range.end, &format!("fold {}", log.len())))
}

/// Folds from an earlier prompt, or for a rewind from a step since the last prompt.
fn taking_back(branch: &Branch, log: &[Entry], kind: Kind, which: Index) -> Option<Action> {
    let request = branch.request();
    let view = View::new(&request, &branch.standing(log).uncondensed(), Role::User);
    let own = view.items.iter().rev().filter(|item| item.original.is_some());
    let starts: Vec<_> = match kind {
        Kind::Rewind => {
            own.take_while(|item| item.role != Role::User).filter(|item| item.role == Role::Assistant).collect()
        }
        _ => own.filter(|item| item.role == Role::User).collect(),
    };
    let start = (!starts.is_empty()).then(|| which.get(&starts).range.start)?;
    Some(fold(kind, start..view.items.last()?.range.end, &format!("fold {}", log.len())))
}

/// Checks a request that is about to be sent, and gives its view.
fn send(branch: &Branch, log: &[Entry]) -> Vec<Value> {
    let (request, shown) = (branch.request(), branch.shown(log, Role::Assistant));
    assert_well_formed(&shown);
    assert!(
        shown
            .iter()
            .all(|message| !message.to_string().contains("::pin") && !message.to_string().contains("[keepwarm] done"))
    );

    // Every original is either shown or inside the range that a fold's handle names.
    let view = View::new(&request, &branch.standing(log), Role::Assistant);
    let covered: Vec<usize> = view.items.iter().flat_map(|item| item.range.clone()).collect();
    assert!(covered.is_sorted_by(|a, b| a < b));
    let is_accounted_for = |(at, message): (usize, &crate::wire::Message)| {
        covered.contains(&at) || message.is_command || message.is_own_answer
    };
    assert!(request.history().iter().enumerate().all(is_accounted_for));

    // So is a request for a summary, wherever the view is cut for it.
    for (length, is_loop_closed) in
        (1..=view.items.len()).flat_map(|length| [(length, false), (length, true)]).rev().take(12)
    {
        let base = ChatRequest::parse(view.body(length)).unwrap();
        let habits = crate::wire::Habits::assumed(&base);
        let asked: Value = serde_json::from_slice(&appended(&base, "sum up", 9, habits, is_loop_closed)).unwrap();
        assert_well_formed(asked["messages"].as_array().unwrap());
    }
    shown
}

proptest! {
    #![proptest_config(seeded::cases(48))]

    #[test]
    fn any_history_of_folds_gives_sound_views(moves in moves()) {
        let (mut branches, mut log) = (vec![Branch::default()], Vec::new());
        branches[0].say("user", "first").say("assistant", "reply");
        for (number, (which, next)) in moves.into_iter().enumerate() {
            let index = which.index(branches.len());
            let mut branch = branches[index].clone();
            let (standing, length) = (branch.standing(&log), branch.0.len());
            let before = branch.shown(&log, Role::User);
            let others: Vec<_> = branches.iter().map(|other| other.shown(&log, Role::User)).collect();
            let action = match next {
                Move::Prompt(steps) => {
                    let mut last = send(branch.say("user", &format!("prompt {number}")), &log);
                    prop_assert!(last.starts_with(&before), "a prompt only appends");
                    for (step, (calls, tail)) in steps.into_iter().enumerate() {
                        prop_assert!(send(branch.step(&format!("step {number}.{step}"), calls), &log).starts_with(&last), "a step only appends");
                        if let Some(action) = tail.and_then(|tail| compaction(&branch, &log, tail, Role::Assistant)) {
                            branch.log(&mut log, action);
                        }
                        last = send(&branch, &log);
                    }
                    branch.say("assistant", &format!("reply {number}"));
                    None
                }
                Move::Compact(tail) => compaction(&branch, &log, tail, Role::User),
                Move::Back(which) => taking_back(&branch, &log, Kind::Tangent, which),
                Move::Rewind(which) => taking_back(&branch, &log, Kind::Rewind, which),
                Move::Undo => standing.folds.last().map(|fold| Action::Undo { fold: fold.id, tokens: 0 }),
                Move::Redo => standing.undone.last().map(|fold| Action::Redo { fold: fold.id }),
                Move::Pin => Some(Action::Pin(format!("rule {number}"))),
                Move::Fork(at) => {
                    let prompts: Vec<_> = (1..length).filter(|at| branch.0[*at]["role"] == "user").chain([length]).collect();
                    branches.push(Branch(branch.0[..*at.get(&prompts)].to_vec()));
                    None
                }
            };
            if let Some(action) = action {
                branch.command(&mut log, action.clone());
                if let Action::Fold(fold) = action {
                    let (mut undone, mut log) = (branch.clone(), log.clone());
                    undone.command(&mut log, Action::Undo { fold: fold.id, tokens: 0 });
                    prop_assert_eq!(undone.shown(&log, Role::User), before, "undo gives back the very view");
                }
            }
            for (other, before) in branches.iter().zip(others) {
                prop_assert_eq!(other.shown(&log, Role::User), before, "nothing leaks to a branch that left earlier");
            }
            branches[index] = branch;
        }
    }
}

/// Carries the log over to a new form of a branch that ends with a reply. Gives whether each fold is stale.
fn rewrite(old: &Branch, new: &Branch, log: &mut Vec<Entry>) -> Vec<bool> {
    let (before, after, patterns) = (old.request(), new.request(), Patterns::new(&Default::default()));
    let (old_path, path) = (Path::of("", &before), Path::of("", &after));
    let earlier = Before {
        request: &before,
        root: path.root,
        nodes: &old_path.nodes[..old.0.len() - 1],
        restless: &Default::default(),
    };
    let edits = Edits::between(&earlier, &after, new.0.len() - 1, &patterns);
    let carried =
        Rewrite { old: &before, old_nodes: &old_path.nodes, new: &after, path: &path, edits: &edits }.carried(log);
    log.extend(carried.iter().map(|one| one.entry.clone()));
    carried.iter().filter(|one| matches!(one.entry.action, Action::Fold(_))).map(|one| one.is_stale).collect()
}

#[test]
fn a_fold_follows_its_messages_and_is_stale_if_its_summary_saw_one_that_has_gone() {
    let (mut old, mut log) = (Branch::default(), Vec::new());
    old.say("user", "a").say("assistant", "b").say("user", "c").say("assistant", "d");
    old.command(&mut log, fold(Kind::Compaction, 0..2, "C")).say("user", "e").say("assistant", "f");
    let mut after = |change: fn(&mut Vec<Value>)| {
        let mut new = old.clone();
        change(&mut new.0);
        let stale = rewrite(&old, &new, &mut log);
        assert!(rewrite(&old, &new, &mut log).is_empty(), "it is carried once");
        (stale, new.standing(&log).folds[0].range.clone())
    };
    assert_eq!(after(|messages| messages[2]["content"] = "C!".into()), (vec![true], 0..2));
    assert_eq!(after(|messages| messages[6]["content"] = "E!".into()), (vec![], 0..2));
    assert_eq!(after(|messages| messages.insert(1, json!({"role": "system", "content": "x"}))), (vec![true], 0..3));
    assert_eq!(after(|messages| messages.insert(3, json!({"role": "system", "content": "x"}))), (vec![false], 0..2));
}

#[test]
fn a_typed_pin_follows_its_command_but_outlasts_a_sliding_history() {
    let (mut old, mut log) = (Branch::default(), Vec::new());
    old.say("user", "a")
        .say("assistant", "b")
        .say("user", "::pin key 4711")
        .log(&mut log, Action::Pin("key 4711".into()));
    old.say("assistant", "[keepwarm] done").say("user", "c").say("assistant", "d");
    let mut pins = |change: fn(&mut Vec<Value>)| {
        let mut new = old.clone();
        change(&mut new.0);
        rewrite(&old, &new, &mut log);
        let told = new.shown(&log, Role::User).iter().any(|message| message.to_string().contains("key"));
        Vec::from_iter(new.standing(&log).pins.into_iter().map(|(_, pin)| pin).filter(|_| told))
    };
    assert_eq!(pins(|messages| drop(messages.drain(..4))), ["key 4711"]);
    assert_eq!(pins(|messages| messages[2]["content"] = "::pin key ****".into()), ["key ****"]);
    assert!(pins(|messages| drop(messages.drain(2..4))).is_empty());
}

#[test]
fn newer_news_replaces_only_what_is_still_untold() {
    let (mut branch, mut log) = (Branch::default(), Vec::new());
    let news = |text: &str| Action::News { of: 0, subject: Digest::default(), text: text.into() };
    branch.say("user", "a").say("assistant", "b").log(&mut log, fold(Kind::Compaction, 0..2, "C"));
    branch.say("user", "c").log(&mut log, news("1"));
    branch.step("d", 1).log(&mut log, news("2"));
    branch.say("assistant", "e").say("user", "f").log(&mut log, news("3"));
    let told = |text: &str| format!("\n\n<keepwarm>\n{text}\n</keepwarm>");
    check(&branch, &log, &format!("u:C a:Understood. u:c{} a:d t:d.0 a:e u:f{}", told("1"), told("3")));
    branch.log(&mut log, Action::Undo { fold: Digest::of("C"), tokens: 0 });
    check(&branch, &log, "u:a a:b u:c a:d t:d.0 a:e u:f");
}
