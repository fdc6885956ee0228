//! What the tests of both APIs share, and what holds for both.

use bytes::Bytes;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{Retelling, Source, Teller};
use crate::wire::responses::{Earlier, Tools};
use crate::wire::{BadRequest, Bounds, ChatRequest, Message, messages, responses};

pub fn from_messages(body: &Value) -> Result<Bytes, BadRequest> {
    Ok(messages::to_chat(&Source::read(body.to_string().as_bytes(), &[messages::LIST], Bounds::NONE)?)?.chat)
}

pub fn from_responses(body: &Value, earlier: Option<Earlier>) -> Result<(Bytes, Tools), BadRequest> {
    let body = body.to_string();
    let source = Source::read(body.as_bytes(), &[responses::LIST], Bounds::NONE)?;
    let (translation, tools) = responses::to_chat(&source, earlier, Default::default())?;
    Ok((translation.chat, tools))
}

pub fn call(index: usize, name: &str, arguments: &str) -> Value {
    let function = json!({"name": name, "arguments": arguments});
    json!({"tool_calls": [{"index": index, "id": format!("c{index}"), "function": function}]})
}

/// The events for a stream of these deltas, the whole reply, and the Chat message that would be recorded.
pub fn retold(teller: impl Teller, deltas: &[Value], reason: &str) -> (Vec<Value>, Value, Value) {
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 75}});
    let ending = [json!({"choices": [{"delta": {}, "finish_reason": reason}]}), json!({"choices": [], "usage": usage})];
    let mut retelling = Retelling::new(teller, String::new());
    for page in deltas.iter().map(|delta| json!({"choices": [{"delta": delta}]})).chain(ending) {
        retelling.absorb(page.to_string().as_bytes());
    }
    retelling.absorb(b"[DONE]");
    let (text, message) = (retelling.take_events(), retelling.message().unwrap());
    let events = text.lines().filter_map(|line| line.strip_prefix("data: "));
    (events.map(|data| serde_json::from_str(data).unwrap()).collect(), retelling.outcome.unwrap().unwrap(), message)
}

pub fn names(events: &[Value]) -> String {
    events.iter().map(|event| event["type"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

/// Text, reasoning and up to three calls, each call's arguments in three pieces, in any order.
fn deltas() -> impl Strategy<Value = Vec<Value>> {
    prop::collection::vec((0..5_usize, "[a é\n\"]{0,4}"), 0..14).prop_map(|moves| {
        let mut sent = [0; 3];
        let endings = (0..9).map(|at| (at % 3, None));
        let delta = |(kind, text): (usize, Option<String>)| match kind {
            3 => Some(json!({"content": text})),
            4 => Some(json!({"reasoning_content": text})),
            _ if text.is_none() && sent[kind] == 0 => None,
            _ => {
                sent[kind] += 1;
                Some(call(kind, "f", [r#"{"b": 1.0,"#, r#" "a": "\u20ac"#, r#""}"#].get(sent[kind] - 1)?))
            }
        };
        // An engine numbers its calls in the order in which they begin.
        let mut begun = 0;
        let moves = moves.into_iter().map(|(kind, text)| {
            let kind = if kind < 3 { kind.min(begun) } else { kind };
            begun += usize::from(kind == begun && kind < 3);
            (kind, Some(text))
        });
        moves.chain(endings).filter_map(delta).collect()
    })
}

fn assert_told_in_order(events: &[Value], index: &str, field: impl Fn(&Value) -> Option<&str>, texts: usize) {
    let positions: Vec<_> = events.iter().filter_map(|event| event[index].as_u64()).collect();
    assert!(positions.is_sorted(), "{positions:?}");
    assert_eq!(events.iter().filter_map(field).map(str::len).sum::<usize>(), texts);
}

#[test]
fn a_prefill_that_the_engine_repeats_is_told_once() {
    let told = |pieces: &[&str]| {
        let mut retelling = Retelling::new(messages::Telling::new(&json!({})), "It is (".into());
        for piece in pieces {
            retelling.absorb(json!({"choices": [{"delta": {"content": piece}}]}).to_string().as_bytes());
        }
        retelling.absorb(b"[DONE]");
        retelling.outcome.unwrap().unwrap()["content"][0]["text"].take()
    };
    assert_eq!([told(&["It is (B)"]), told(&["It", " is ", "(B", ")"]), told(&["B", ")"])], ["B)"; 3]);
    assert_eq!([told(&["It", " was"]), told(&["It"])], ["It was", "It"]);
}

proptest! {
    #![proptest_config(crate::seeded::cases(128))]

    #[test]
    fn a_reply_is_told_in_order_and_its_echo_is_the_recorded_node(deltas in deltas()) {
        let (asked, next) = (json!({"role": "user", "content": "Hi"}), json!({"role": "user", "content": "Go on"}));
        let pieces = |delta: &Value| {
            let places = [&delta["content"], &delta["reasoning_content"], &delta["tool_calls"][0]["function"]["arguments"]];
            places.into_iter().filter_map(Value::as_str).map(str::len).sum::<usize>()
        };
        let size = deltas.iter().map(pieces).sum();

        let (events, whole, recorded) = retold(messages::Telling::new(&json!({})), &deltas, "stop");
        let fields = ["text", "thinking", "partial_json"];
        assert_told_in_order(&events, "index", |event| fields.iter().find_map(|name| event["delta"][name].as_str()), size);
        let as_blocks = from_messages(&json!({"messages": [asked, whole, next]})).unwrap();

        let telling = responses::Telling::new(Default::default(), &json!({}), Default::default(), 0.0);
        let (events, whole, _) = retold(telling, &deltas, "stop");
        assert_told_in_order(&events, "output_index", |event| event["delta"].as_str(), size);
        let input = [std::slice::from_ref(&asked), &whole["output"].as_array().unwrap()[..], std::slice::from_ref(&next)].concat();
        let (as_items, _) = from_responses(&json!({"input": input}), None).unwrap();

        let meaning = Message::read(&recorded.to_string(), 0).unwrap().meaning;
        for body in [as_blocks, as_items.clone()] {
            prop_assert_eq!(ChatRequest::parse(body).unwrap().messages()[1].meaning, meaning);
        }
        let earlier = Earlier { messages: vec![asked.to_string()], reply: recorded, instructions: 0 };
        let (resumed, _) = from_responses(&json!({"input": [next]}), Some(earlier)).unwrap();
        prop_assert_eq!(resumed, as_items, "a previous response gives the bytes that its echo would");
    }
}
