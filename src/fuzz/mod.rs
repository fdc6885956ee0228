//! Feeds every parser of ours damaged input. None may panic, and what one accepts must hold together.
//!
//! `PROPTEST_CASES=100000 PROPTEST_RNG_SEED=2 cargo test fuzz` explores further.

mod mutate;
mod samples;

use std::sync::{Arc, LazyLock};

use proptest::prelude::*;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use self::mutate::Mutator;
use crate::config::Prefix;
use crate::digest::Digest;
use crate::seeded;
use crate::steady::{Difference, Patterns, PreviousRequest, SteadyRequest};
use crate::tree::{Kind, Path};
use crate::view::{Standing, View};
use crate::warm::Line;
use crate::wire::foreign::tests::{from_messages, from_responses};
use crate::wire::foreign::{Retelling, Teller};
use crate::wire::{self, BadRequest, Bounds, ChatRequest, Command, EventReader, Recents, Reply, Role, UsageFilter};

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| Patterns::new(&Prefix::default()));

fn mutator(seed: u64) -> Mutator {
    Mutator(fastrand::Rng::with_seed(seed))
}

/// Does with a request what the server would before it reaches an engine.
fn handle(request: ChatRequest) {
    let (request, shown) = (Arc::new(request.clone()), String::from_utf8_lossy(request.body()));
    assert!(serde_json::from_slice::<IgnoredAny>(request.body()).is_ok(), "{shown}");
    let spliced = ChatRequest::parse(request.with_fields(&[("id_slot", "1")])).unwrap();
    let exported = request.rebuilt(request.messages().len(), &request.missing_results(), &[]);
    assert!(spliced.starts_with(&request) && ChatRequest::parse(exported).unwrap().starts_with(&request), "{shown}");
    Kind::of(&request, Kind::briefs_in(&Path::of("", &request), &request).is_empty());
    crate::agent::Table::new(&[]).recognise(&request);
    PATTERNS.outline(&request);
    view(&request, &Standing::default());
    Line::of(request, 0.0);
}

fn view(request: &ChatRequest, standing: &Standing) {
    let view = View::new(request, standing, Role::Assistant);
    assert!(serde_json::from_slice::<IgnoredAny>(&view.body(view.items.len())).is_ok());
}

/// A translation may be refused as a Chat request, but never for its syntax.
fn handle_translated(chat: bytes::Bytes) {
    match ChatRequest::parse(chat) {
        Ok(request) => handle(request),
        Err(error) => assert!(matches!(error, BadRequest::Field(..)), "{error}"),
    }
}

fn events_in<'a>(chunks: impl Iterator<Item = &'a [u8]>) -> Vec<Vec<u8>> {
    let (mut reader, mut events) = (EventReader::default(), Vec::new());
    chunks.for_each(|chunk| reader.feed(chunk, |data| events.push(data.to_vec())));
    events
}

fn retell(teller: impl Teller, events: &[Vec<u8>]) {
    let mut retelling = Retelling::new(teller, " é".into());
    events.iter().for_each(|data| retelling.absorb(data));
    retelling.close();
    let told = events_in([retelling.take_events().as_bytes()].into_iter());
    let last =
        told.iter().map(|data| serde_json::from_slice::<Value>(data).unwrap()).collect::<Vec<_>>().pop().unwrap();
    let endings = ["message_stop", "error", "response.completed", "response.incomplete", "response.failed"];
    assert!(endings.contains(&last["type"].as_str().unwrap()), "{last}");
}

proptest! {
    #![proptest_config(seeded::cases(128))]

    #[test]
    fn chat_bodies(seed: u64) {
        let (recents, bounds) = (Recents::default(), Bounds { depth: 6, messages: 6, values: 120, message_values: 60 });
        recents.admit(format!("{:#}", samples::chat()).into(), bounds).unwrap();
        let body = mutator(seed).body(&samples::chat());
        let cold = Recents::default().admit(body.clone().into(), bounds);
        let found = |read: &Result<std::sync::Arc<ChatRequest>, BadRequest>| {
            format!("{:?}", read.as_ref().map(|request| (Vec::from_iter(request.fields()), request.messages())))
        };
        prop_assert_eq!(found(&recents.admit(body.clone().into(), bounds)), found(&cold));
        let foreign = wire::foreign::Source::read(&body, &["messages"], bounds).map(drop);
        prop_assert!(cold.is_err() || !matches!(foreign, Err(BadRequest::TooDeep(_))));
        prop_assert!(!matches!(cold, Err(BadRequest::TooDeep(_))) || foreign.is_err());
        ChatRequest::parse(body).into_iter().for_each(handle);
    }

    #[test]
    fn imported_files(seed: u64) {
        let file = mutator(seed).body(&samples::chat()["messages"]);
        ChatRequest::from_document(&String::from_utf8_lossy(&file)).into_iter().for_each(handle);
    }

    #[test]
    fn messages_requests(seed: u64) {
        from_messages(&samples::messages()).unwrap();
        let body = mutator(seed).value(&samples::messages());
        if let Ok(chat) = from_messages(&body) {
            retell(wire::messages::Telling::new(&body), &[]);
            handle_translated(chat);
        }
    }

    #[test]
    fn responses_requests(seed: u64) {
        from_responses(&samples::responses(), None).unwrap();
        let mut mutator = mutator(seed);
        let messages = samples::chat()["messages"].as_array().cloned().unwrap();
        let (reply, instructions) = (mutator.value(&messages[2]), mutator.0.usize(..2 * samples::HEAD.len()));
        let messages = messages.iter().map(ToString::to_string).collect();
        let earlier = (mutator.0.bool() && reply.is_object()).then_some(wire::responses::Earlier { messages, reply, instructions });
        let body = mutator.value(&samples::responses());
        if let Ok((chat, tools)) = from_responses(&body, earlier) {
            retell(wire::responses::Telling::new(Digest::default(), &body, tools, 0.0), &[]);
            handle_translated(chat);
        }
    }

    #[test]
    fn streams(seed: u64, size in 1..40usize) {
        let mut mutator = mutator(seed);
        let pages = mutator.value(&samples::pages());
        let stream: String = pages.as_array().into_iter().flatten().map(|page| format!("data: {page}\n\n")).collect();
        let stream = if mutator.0.bool() { mutator.bytes(stream.as_bytes()) } else { stream.into() };
        let events = events_in(stream.chunks(size));
        prop_assert_eq!(&events, &events_in([&stream[..]].into_iter()));
        let filtered = |size: usize| {
            let mut filter = UsageFilter::default();
            [stream.chunks(size).flat_map(|chunk| filter.feed(&chunk.to_vec().into())).collect::<Vec<_>>(), filter.rest().into()].concat()
        };
        prop_assert_eq!(filtered(size * 8), filtered(usize::MAX));

        let (mut reply, request) = (Reply::default(), Arc::new(ChatRequest::parse(samples::chat().to_string()).unwrap()));
        events.iter().for_each(|data| reply.absorb(data));
        reply.messages().iter().for_each(|message| _ = Line::after(Digest::default(), request.clone(), message, 0.0));
        retell(wire::messages::Telling::new(&samples::messages()), &events);
        let (_, tools) = from_responses(&samples::responses(), None).unwrap();
        retell(wire::responses::Telling::new(Digest::default(), &samples::responses(), tools, 0.0), &events);
    }

    #[test]
    fn engines_errors(seed: u64) {
        let body = mutator(seed).body(&samples::overflow());
        _ = (wire::overflow(400, &body), wire::reworded(&body), wire::nested(&body), wire::as_events(400, &body));
        wire::reworded_event(&[b"data: ", &body[..], b"\n\n"].concat());
        prop_assert!(wire::messages::error(400, &wire::as_error(&body))["error"]["message"].is_string());
    }

    #[test]
    fn chat_commands(seed: u64) {
        let typed = mutator(seed).text(samples::COMMAND);
        if let Some(Command { name, argument }) = Command::in_message(&json!({"content": typed})) {
            prop_assume!(name != Command::MISSPELT);
            prop_assert!(typed.to_ascii_lowercase().contains(&["::", name].concat()));
            prop_assert!(argument.lines().all(|line| typed.contains(line)));
        }
    }

    #[test]
    fn steady_lines(seed: u64) {
        let (mut mutator, mut body) = (mutator(seed), samples::chat());
        let mut steady = SteadyRequest::as_it_came(Arc::new(ChatRequest::parse(body.to_string()).unwrap()));
        for _ in 0..3 {
            if mutator.0.bool() {
                body = mutator.value(&body);
            } else if let Some(Value::String(head)) = body.pointer_mut("/messages/0/content") {
                *head = mutator.text(head);
            }
            let more = [json!({"role": "assistant", "content": "Yes."}), json!({"role": "user", "content": mutator.text(samples::HEAD)})];
            body.get_mut("messages").and_then(Value::as_array_mut).into_iter().for_each(|all| all.extend(more.clone()));
            let Ok(client) = ChatRequest::parse(body.to_string()).map(Arc::new) else { break };
            Difference::between(&steady.request, &client);
            steady = PreviousRequest { steady: Arc::new(steady), reply: None }.steady(client.clone(), &PATTERNS, &Default::default());
            prop_assert_eq!(steady.request.history().len(), client.history().len());
            let mut standing = Standing::default();
            standing.updates.clone_from(&steady.updates);
            view(&steady.request, &standing);
        }
    }
}
