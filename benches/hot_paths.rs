//! What every chat request goes through, at 400 and at 4,000 messages of a kilobyte for each exchange.
//!
//! The library makes none of this public, so the modules are compiled in.

#![allow(dead_code, unused_imports, reason = "only parts of the modules are measured")]
#![allow(clippy::unwrap_used, reason = "the input is the benchmark's own")]

#[path = "../src/compact/mod.rs"]
mod compact;
#[path = "../src/config/mod.rs"]
mod config;
#[path = "../src/digest.rs"]
mod digest;
#[path = "../src/seeded.rs"]
mod seeded;
#[path = "../src/steady/mod.rs"]
mod steady;
#[path = "../src/tree/mod.rs"]
mod tree;
#[path = "../src/view/mod.rs"]
mod view;
#[path = "../src/wire/mod.rs"]
mod wire;

use std::sync::Arc;

use bytes::Bytes;
use divan::Bencher;
use serde_json::json;

use crate::steady::{Patterns, PreviousRequest, SteadyRequest};
use crate::tree::{Path, Trail};
use crate::view::{Standing, View};
use crate::wire::{ChatRequest, EventReader, Reply, Role};

const MESSAGES: [usize; 2] = [400, 4000];

fn main() {
    divan::main();
}

fn body(messages: usize, time: &str) -> Bytes {
    let head =
        json!({"role": "system", "content": format!("Current time: {time}\n{}", "Follow this rule.\n".repeat(400))});
    let history = (0..=messages).map(|number| match number % 2 {
        0 => json!({"role": "user", "content": format!("{number} {}", "let état = read(\"path\");\n".repeat(70))}),
        _ => json!({"role": "assistant", "content": format!("Reply {number}")}),
    });
    let messages: Vec<_> = [head].into_iter().chain(history).collect();
    json!({"model": "local", "messages": messages}).to_string().into()
}

fn request(messages: usize, time: &str) -> Arc<ChatRequest> {
    Arc::new(ChatRequest::parse(body(messages, time)).unwrap())
}

#[divan::bench(args = MESSAGES)]
fn parse_unknown(bencher: Bencher<'_, '_>, messages: usize) {
    let body = body(messages, "09:00");
    bencher.bench(|| ChatRequest::parse(body.clone()).unwrap());
}

#[divan::bench(args = MESSAGES)]
fn parse_next_turn(bencher: Bencher<'_, '_>, messages: usize) {
    let (known, body) = (request(messages - 2, "09:00"), body(messages, "09:00"));
    bencher.bench(|| ChatRequest::parse_like(body.clone(), &known).unwrap());
}

#[divan::bench(args = MESSAGES)]
fn find_path(bencher: Bencher<'_, '_>, messages: usize) {
    let (known, request) = (Arc::new(Path::of("", &request(messages - 2, "09:00"))), request(messages, "09:00"));
    bencher.bench(|| {
        let path = Path::like("", &request, |_| Some(known.clone()));
        Trail { path: &path, request: &request, outline: path.head }.last_steps().collect::<Vec<_>>()
    });
}

#[divan::bench(args = MESSAGES)]
fn align_without_the_first_exchange(bencher: Bencher<'_, '_>, messages: usize) {
    let request = request(messages, "09:00");
    let history = request.history();
    bencher.bench(|| tree::Alignment::of(&history[..messages - 1], &history[2..], messages - 3));
}

#[divan::bench(args = MESSAGES)]
fn hold_back_a_new_time(bencher: Bencher<'_, '_>, messages: usize) {
    let previous =
        PreviousRequest { steady: Arc::new(SteadyRequest::as_it_came(request(messages - 2, "09:00"))), reply: None };
    let (request, patterns) = (request(messages, "09:01"), Patterns::new(&Default::default()));
    assert_eq!(previous.steady(request.clone(), &patterns, &Default::default()).updates.len(), 1);
    bencher.bench(|| previous.steady(request.clone(), &patterns, &Default::default()));
}

#[divan::bench(args = MESSAGES)]
fn splice_view(bencher: Bencher<'_, '_>, messages: usize) {
    let (request, mut standing) = (request(messages, "09:00"), Standing::default());
    standing.apply(1, &view::Action::Note("A note.".into()));
    bencher.bench(|| {
        let view = View::new(&request, &standing, Role::Assistant);
        view.body(view.items.len())
    });
}

#[divan::bench]
fn read_chunk(bencher: Bencher<'_, '_>) {
    let chunk =
        json!({"id": "c", "object": "chat.completion.chunk", "choices": [{"index": 0, "delta": {"content": " word"}}]});
    let (chunk, mut events, mut reply) = (format!("data: {chunk}\n\n"), EventReader::default(), Reply::default());
    bencher.bench_local(|| events.feed(chunk.as_bytes(), |data| reply.absorb(data)));
}
