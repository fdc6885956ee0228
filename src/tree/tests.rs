use std::collections::HashMap;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::digest::Digest;
use crate::seeded;
use crate::wire::{ChatRequest, Message};

const LONG: &str = "The failure comes from a stale lock file in the build folder, so I removed it and ran the suite \
                    again; all forty tests pass now.";

fn said(index: usize, text: &str) -> Value {
    json!({"role": if index.is_multiple_of(2) { "user" } else { "assistant" }, "content": text})
}

fn request(head: &str, texts: &[impl AsRef<str>]) -> ChatRequest {
    let history = texts.iter().enumerate().map(|(index, text)| said(index, text.as_ref()));
    let messages: Vec<_> = [json!({"role": "system", "content": head})].into_iter().chain(history).collect();
    ChatRequest::parse(json!({"messages": messages}).to_string()).unwrap()
}

#[derive(Default)]
struct Memory {
    written: HashMap<Clue, Vec<Written>>,
    unanswered: HashMap<Clue, ConversationId>,
    leaves: HashMap<ConversationId, NodeId>,
}

impl Past for Memory {
    fn written(&mut self, clue: Clue) -> Vec<Written> {
        self.written.get(&clue).cloned().unwrap_or_default()
    }

    fn follow(&mut self, clue: Clue) -> Option<ConversationId> {
        self.unanswered.remove(&clue)
    }

    fn claim(&mut self, twins: &[Written]) -> Option<Written> {
        twins.iter().copied().find(|twin| self.leaves[&twin.conversation] == twin.node)
    }
}

impl Memory {
    /// A head's first line is its outline. An empty reply is none.
    fn turn(&mut self, head: &str, texts: &[impl AsRef<str>], reply: &str) -> ConversationId {
        let request = request(head, texts);
        let (path, outline) = (Path::of("", &request), Digest::of(head.lines().next().unwrap()));
        let trail = Trail { path: &path, request: &request, outline };
        let conversation = trail.recognise(self).map_or(ConversationId(Digest::random()), |seen| seen.conversation);
        if reply.is_empty() {
            self.unanswered.insert(trail.unanswered(), conversation);
            return conversation;
        }
        let reply = Message::read(&said(1, reply).to_string(), 0).unwrap();
        let node = path.tip().child(&reply);
        for clue in trail.lessons_of(&reply, conversation) {
            let writers = self.written.entry(clue).or_default();
            writers.retain(|writer| writer.conversation != conversation);
            writers.insert(0, Written { conversation, node });
        }
        self.leaves.insert(conversation, node);
        conversation
    }
}

#[test]
fn one_opening_in_two_repositories_is_two_conversations() {
    let mut memory = Memory::default();
    let (a, b) = (memory.turn("in /a", &["run the tests"], LONG), memory.turn("in /b", &["run the tests"], LONG));
    assert_ne!(a, b);
    assert_eq!(memory.turn("in /a", &["run the tests", LONG, "thanks"], "ok"), a);
    assert_eq!(memory.turn("in /b", &["run the tests", LONG, "thanks"], "ok"), b);
}

#[test]
fn a_repeated_opening_is_another_conversation_unless_it_had_no_reply() {
    let mut memory = Memory::default();
    let first = memory.turn("head", &["hi"], "");
    assert_eq!(memory.turn("head", &["hi"], "one"), first);
    assert_ne!(memory.turn("head", &["hi"], "two"), first);
    assert_eq!(memory.turn("head", &["hi", "one", "more"], "three"), first);
}

#[test]
fn a_reply_that_no_engine_wrote_is_no_evidence() {
    let mut memory = Memory::default();
    let a = memory.turn("head\non a", &["show me", LONG, "task"], "Done.");
    assert_ne!(memory.turn("head\non b", &["show me", LONG, "task"], "Fine."), a);
    assert_ne!(memory.turn("head\non a", &["show me", LONG, "other task"], "Done."), a);
}

#[test]
fn a_reply_that_two_conversations_got_tells_neither_under_a_third_head() {
    let mut memory = Memory::default();
    let (a, b) = (memory.turn("head\non a", &["hi"], LONG), memory.turn("head\non b", &["hi"], LONG));
    assert!(![a, b].contains(&memory.turn("head\non c", &["hi", LONG, "more"], "ok")));
}

#[test]
fn twins_go_on_in_a_conversation_each() {
    let mut memory = Memory::default();
    let twins = [memory.turn("head", &["hi"], LONG), memory.turn("head", &["hi"], LONG)];
    let went_on = ["b", "a"].map(|task| memory.turn("head", &["hi", LONG, task], task));
    assert_eq!(went_on, [twins[1], twins[0]]);
    assert!(!twins.contains(&memory.turn("head", &["hi", LONG, "c"], "c")));
}

#[test]
fn a_reply_is_known_when_the_messages_before_it_have_gone() {
    let mut memory = Memory::default();
    let (first, later) = (memory.turn("head", &["one"], LONG), LONG.to_uppercase());
    memory.turn("head", &["one", LONG, "two"], &later);
    assert_eq!(memory.turn("head", &["two", &later, "three"], "ok"), first);
}

#[test]
fn known_replies_outlast_a_new_head_and_a_rewritten_message() {
    let mut memory = Memory::default();
    let first = memory.turn("Monday", &["fix it"], LONG);
    assert_eq!(memory.turn("Tuesday", &["fix it", LONG, "next"], "ok"), first);
    assert_eq!(memory.turn("Friday", &["fix it today", LONG, "next", "ok", "and"], "ok"), first);
}

#[test]
fn stock_replies_are_no_evidence() {
    let mut memory = Memory::default();
    let history: Vec<_> = ["go", "Done."].repeat(40).into_iter().chain(["go"]).collect();
    assert_ne!(memory.turn("in /a", &history, "Done."), memory.turn("in /b", &history, "Done."));
}

#[test]
fn side_requests_are_told_apart() {
    let kind = |head: &str, text: &str, known: &[Clue]| {
        let request = request(head, &[text]);
        Kind::of(&request, Kind::briefs_in(&Path::of("", &request), &request).iter().any(|clue| known.contains(clue)))
    };
    let call = json!({"tool_calls": [{"function": {"arguments": json!({"prompt": LONG}).to_string()}}]});
    let briefs = Kind::briefs(&Path::of("", &request("", &["hi"])), &call);
    assert_eq!(kind("Write a title.", "hi", &briefs), Kind::Title);
    assert_eq!(kind("You code.", LONG, &briefs), Kind::SubAgent);
    assert_eq!(kind("Fix the page title.", "hi", &briefs), Kind::Chat);
    assert_eq!(kind("You code.", "Fix the page title", &briefs), Kind::Chat);
}

#[test]
fn a_miss_is_put_down_to_what_changed() {
    let earlier =
        Footprint { messages: 2, prompt_tokens: 1000, generated: 200, epoch: Digest::default(), work: 1, fold: None };
    let now = Footprint { prompt_tokens: 1300, work: 2, ..earlier };
    let reason = |change, vary: fn(&mut Evidence)| {
        let (earlier, is_known, was_rewritten) = (Some(earlier), true, false);
        let mut evidence = Evidence {
            now,
            earlier,
            is_known,
            is_from_before: false,
            is_engine_fresh: false,
            cached: 0,
            held: 0,
            echoed: 200,
            near_head: 0,
            was_rewritten,
        };
        vary(&mut evidence);
        evidence.loss().map(|_| evidence.reason(change))
    };
    let new_head = Some(MissReason::HeadChanged);
    assert_eq!(reason(new_head, |it| it.cached = 1196), None);
    assert_eq!(reason(new_head, |_| {}), new_head);
    assert_eq!(reason(None, |it| it.now.epoch = Digest::of("2")), Some(MissReason::EngineRestarted));
    assert_eq!(reason(None, |it| it.held = 900), Some(MissReason::NoCheckpoint));
    assert_eq!(reason(None, |it| (it.held, it.was_rewritten) = (900, true)), Some(MissReason::TemplateRewrote));
    assert_eq!(reason(None, |it| it.cached = 996), Some(MissReason::ReplyReread));
    assert_eq!(reason(None, |it| it.now.work = 3), Some(MissReason::Evicted));
    assert_eq!(reason(None, |_| {}), Some(MissReason::Unexplained));
    assert_eq!(reason(None, |it| it.earlier = None), Some(MissReason::FirstSight));
    assert_eq!(reason(None, |it| (it.earlier, it.is_from_before) = (None, true)), Some(MissReason::Unexplained));
    let after_a_boot = |it: &mut Evidence| (it.earlier, it.is_from_before, it.is_engine_fresh) = (None, true, true);
    assert_eq!(reason(None, after_a_boot), Some(MissReason::EngineRestarted));
}

proptest! {
    #![proptest_config(seeded::cases(128))]

    #[test]
    fn two_paths_share_exactly_their_common_prefix(
        a in prop::collection::vec("[ab]", 1..8),
        b in prop::collection::vec("[ab] ?", 1..8),
    ) {
        let (one, other) = (Path::of("", &request("x", &a)), Path::of("", &request("y", &b)));
        let common = a.iter().zip(&b).take_while(|(a, b)| a.trim() == b.trim()).count();
        prop_assert_eq!(&Path::like("", &request("y", &b), |_| Some(one.clone().into())).nodes, &other.nodes);
        prop_assert_eq!(&one.nodes[..common], &other.nodes[..common]);
        prop_assert!(one.nodes[common..].iter().all(|node| !other.nodes.contains(node)));
        prop_assert!(Path::of("someone else", &request("x", &a)).nodes.iter().all(|node| !one.nodes.contains(node)));
    }

    #[test]
    fn forks_and_regenerations_stay_in_their_conversation(
        moves in prop::collection::vec((any::<prop::sample::Index>(), 1..5usize, any::<bool>()), 1..30),
    ) {
        let mut memory = Memory::default();
        let mut lines: Vec<(ConversationId, Vec<String>)> = Vec::new();
        for name in ["a", "b", "c"] {
            let reply = format!("{name}: {LONG}");
            lines.push((memory.turn(name, &["start"], &reply), vec!["start".into(), reply]));
        }
        for (step, (line, turns, fresh_words)) in moves.into_iter().enumerate() {
            let (conversation, mut texts) = line.get(&lines).clone();
            texts.truncate(2 * turns);
            texts.push(if fresh_words { step.to_string() } else { "go on".into() });
            let reply = format!("reply {step}");
            prop_assert_eq!(memory.turn(&format!("clock {step}"), &texts, &reply), conversation);
            texts.push(reply);
            lines.push((conversation, texts));
        }
    }
}
