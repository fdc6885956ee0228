//! Clients, the planner and the simulated engine on one fake clock.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::engine::{ChatFacts, Engine};
use super::profiles::GIB;
use crate::clock::Seconds;
use crate::plan::*;
use crate::wire::{ChatRequest, Counts};

const OPENER: [Token; 3] = [1, 2, 3];

/// Messages as a role and a text. The text `"7 500"` stands for the 500 tokens of passage 7.
#[derive(Clone, Debug)]
pub struct Chat {
    pub messages: Vec<(&'static str, String)>,
    pub reply_tokens: usize,
    pub has_adapter: bool,
}

pub struct World {
    pub engine: Engine,
    /// `None` for the bare engine.
    pub planner: Option<Planner>,
    pub now: Seconds,
    pub most_at_once: usize,
    pub most_on_disk: u64,
    pub longest_prefill: usize,
    limits: Limits,
    passages: usize,
    past: Past,
}

struct Client {
    chat: Chat,
    job: Option<Job>,
    /// When it ends, and what the engine will report.
    running: Option<(Seconds, Counts)>,
}

pub fn limits() -> Limits {
    Limits { disk: 64 * GIB, daily_writes: 256 * GIB, save_after: 120.0 }
}

impl Chat {
    pub fn request(&self) -> Arc<ChatRequest> {
        // The padding gives the body a size in proportion to its tokens.
        let message = |(role, text): &(&str, String)| json!({"role": role, "content": text, "pad": " ".repeat(passage(text).len() / 16)});
        let messages: Vec<Value> = self.messages.iter().map(message).collect();
        let mut body = json!({"messages": messages, "max_tokens": self.reply_tokens});
        self.has_adapter.then(|| body["lora"] = json!([{"id": 0, "scale": 1}]));
        Arc::new(ChatRequest::parse(body.to_string()).unwrap())
    }

    pub fn up_to(&self, messages: usize) -> Self {
        Self { messages: self.messages[..messages].to_vec(), ..self.clone() }
    }

    pub fn tokens(&self) -> Vec<Token> {
        render(self.messages.iter().map(|(_, text)| text.as_str()))
    }
}

fn passage(text: &str) -> std::ops::Range<Token> {
    let (number, count) = text.split_once(' ').unwrap();
    let start = 200_000 * (1 + number.parse::<Token>().unwrap());
    start..start + count.parse::<Token>().unwrap()
}

fn render<'a>(texts: impl Iterator<Item = &'a str>) -> Vec<Token> {
    // Counting out tokens again for each request would be most of these tests' time.
    thread_local!(static PASSAGES: RefCell<HashMap<String, Vec<Token>>> = RefCell::default());
    let mut tokens = OPENER.to_vec();
    for text in texts {
        PASSAGES.with_borrow_mut(|known| {
            tokens.extend_from_slice(known.entry(text.into()).or_insert_with(|| passage(text).collect()));
        });
        tokens.extend(OPENER);
    }
    tokens
}

fn measure(prompt: &Prompt, mark: Mark) {
    let request = prompt.request.as_ref().unwrap();
    let text = |json: &[u8]| serde_json::from_slice::<Value>(json).unwrap()["content"].as_str().unwrap().to_owned();
    let mut texts: Vec<String> = request.messages().iter().map(|message| text(request.bytes_of(message))).collect();
    let up_to = |count: usize| render(texts[..count].iter().map(String::as_str)).len() - 1;
    match mark {
        Mark::Head => prompt.set_mark(mark, up_to(request.head().len())),
        Mark::Resume => prompt.set_mark(mark, up_to(texts.len())),
        Mark::Tokens => {
            texts.extend(
                prompt.expected.iter().flat_map(|expected| expected.first()).map(|reply| text(reply.as_bytes())),
            );
            let tokens = render(texts.iter().map(String::as_str));
            prompt.set_tokens(tokens[..tokens.len() - usize::from(prompt.expected.is_some())].to_vec());
        }
    }
}

impl World {
    pub fn bare(profile: EngineProfile) -> Self {
        let engine = Engine::new(profile);
        Self {
            engine,
            planner: None,
            now: 1e9,
            most_at_once: 0,
            most_on_disk: 0,
            longest_prefill: 0,
            limits: limits(),
            passages: 0,
            past: Past::Used,
        }
    }

    pub fn new(profile: EngineProfile, limits: Limits) -> Self {
        let mut world = Self { limits, ..Self::bare(profile) };
        world.planner = Some(Planner::new(SnapshotFiles::new(limits, Vec::new(), Default::default()), 1));
        world.meet(Past::Unused);
        world
    }

    pub fn restart_engine(&mut self) {
        self.engine.restart();
        self.past = Past::Used;
        self.meet(Past::Unused);
    }

    pub fn restart_proxy(&mut self) {
        if let Some(planner) = &mut self.planner {
            let (files, writes) = planner.snapshot_files.stored();
            *planner = Planner::new(SnapshotFiles::new(self.limits, files, writes), self.now as u64);
        }
        self.meet(self.past);
    }

    pub fn add(&mut self, chat: &Chat, role: &'static str, tokens: usize) -> Chat {
        self.passages += 1;
        let mut chat = chat.clone();
        chat.messages.push((role, format!("{} {tokens}", self.passages)));
        chat
    }

    pub fn head(&mut self, tokens: usize) -> Chat {
        self.add(&Chat { messages: Vec::new(), reply_tokens: 200, has_adapter: false }, "system", tokens)
    }

    /// Adds `count` exchanges, each with a message of this many tokens.
    pub fn turns(&mut self, chat: &Chat, count: usize, tokens: usize) -> Chat {
        (0..count).fold(chat.clone(), |chat, _| {
            let asked = self.add(&chat, "user", tokens);
            self.send(&[asked]).remove(0)
        })
    }

    /// The tokens that the engine reads during `act`.
    pub fn reads(&mut self, act: impl FnOnce(&mut Self)) -> usize {
        let before = self.engine.read;
        act(self);
        self.engine.read - before
    }

    /// Sends the requests at the same moment, and gives each with its reply.
    pub fn send(&mut self, chats: &[Chat]) -> Vec<Chat> {
        let answered: Vec<Chat> = chats.iter().map(|chat| self.add(chat, "assistant", chat.reply_tokens)).collect();
        let open = |(chat, answered): (&Chat, &Chat)| {
            let request = chat.request();
            let ask = Ask {
                bytes: 48 * request.body().len(),
                max_tokens: request.max_tokens(),
                prompt: Prompt::of(request),
                width: 1,
                pin: None,
            };
            Client {
                chat: answered.clone(),
                job: self.planner.as_mut().map(|planner| planner.open(Goal::Answer(ask))),
                running: None,
            }
        };
        let mut clients: Vec<Client> = chats.iter().zip(&answered).map(open).collect();
        for _ in 0..1000 {
            let mut wake = f64::INFINITY;
            for client in clients.iter_mut().filter(|client| client.running.is_none()) {
                let op = match &mut client.job {
                    Some(job) => self.drive(job),
                    None if self.engine.has_idle_slot() => Op::Send { slot: None, afresh: false },
                    None => Op::Wait { until: None },
                };
                match op {
                    Op::Send { slot, afresh } => client.running = Some(self.run(&client.chat, slot, afresh)),
                    Op::Wait { until } => wake = wake.min(until.unwrap_or(f64::INFINITY)),
                    _ => panic!("a request was neither sent nor held"),
                }
            }
            let ends: Vec<Seconds> = clients.iter().filter_map(|client| Some(client.running?.0)).collect();
            self.most_at_once = self.most_at_once.max(ends.len());
            self.now = self.now.max(ends.into_iter().fold(wake, f64::min));
            assert!(self.now.is_finite(), "a request waits for nothing");
            self.engine.advance(self.now);
            clients.retain_mut(|client| {
                let Some((_, counts)) = client.running.filter(|(end, ..)| *end <= self.now) else { return true };
                if let Some((planner, job)) = self.planner.as_mut().zip(client.job.as_mut()) {
                    planner.close(job, Ending::Answered { counts, with_tool_call: false }, self.now);
                }
                false
            });
            if clients.is_empty() {
                return answered;
            }
        }
        panic!("the requests never ended");
    }

    pub fn pause(&mut self, seconds: Seconds) {
        let end = self.now + seconds;
        while let Some(due) = self.planner.as_ref().and_then(Planner::next_save).filter(|due| *due <= end) {
            self.now = self.now.max(due);
            self.chore(Goal::Save { closing: false });
        }
        self.now = self.now.max(end);
    }

    /// Warms what follows an answered chat, sparing what follows the others.
    pub fn warm(&mut self, chat: &Chat, spare: &[&Chat]) -> WarmOutcome {
        let ahead = |chat: &Chat| {
            let reply = json!({"content": chat.messages.last().unwrap().1}).to_string();
            let prompt = Prompt::ahead(chat.up_to(chat.messages.len() - 1).request(), vec![reply]);
            prompt.set_answered(self.now, false);
            prompt
        };
        self.chore(Goal::Warm(Warm {
            prompt: ahead(chat),
            spare: spare.iter().copied().map(ahead).collect(),
            ping: Vec::new(),
        }))
    }

    pub fn chore(&mut self, goal: Goal) -> WarmOutcome {
        let Some(mut job) = self.planner.as_mut().map(|planner| planner.open(goal)) else { return WarmOutcome::Unfit };
        while let Op::Wait { until } = self.drive(&mut job) {
            self.now = until.expect("a chore waits for nothing");
        }
        self.planner.as_mut().unwrap().close(&mut job, Ending::Refused, self.now);
        job.warm_outcome
    }

    fn meet(&mut self, past: Past) {
        let (profile, statuses) = (self.engine.profile.clone(), self.engine.statuses());
        self.planner.iter_mut().for_each(|planner| planner.meet(profile.clone(), Some(&statuses), past));
    }

    fn run(&mut self, answered: &Chat, slot: Option<usize>, afresh: bool) -> (Seconds, Counts) {
        let prompt = answered.up_to(answered.messages.len() - 1).tokens();
        let reply: Vec<Token> = passage(&answered.messages.last().unwrap().1).collect();
        let last_user = prompt[..prompt.len() - OPENER.len()].iter().rposition(|token| *token == OPENER[0]);
        let task = Prefill { slot, tokens: prompt.clone(), afresh, ..Prefill::default() };
        let reading = self.engine.start(&task, ChatFacts { last_user, has_adapter: answered.has_adapter });
        if answered.has_adapter {
            self.past = Past::UsedWithAdapters;
        }
        let writing = self.engine.generate(reading.slot, &reply);
        let counts = Counts {
            prompt: Some(prompt.len()),
            cached: Some(reading.cached),
            generated: Some(reply.len()),
            reading_seconds: Some(reading.seconds),
            writing_seconds: Some(writing),
        };
        let end = self.now + reading.seconds + writing;
        self.engine.finish_at(reading.slot, end);
        (end, counts)
    }

    /// Carries out ops up to the first that is for the caller.
    pub fn drive(&mut self, job: &mut Job) -> Op {
        let (planner, engine) = (self.planner.as_mut().unwrap(), &mut self.engine);
        for _ in 0..1000 {
            engine.advance(self.now);
            let outcome = match planner.next(job, self.now) {
                Op::Look => Outcome::Seen(Some(engine.statuses())),
                Op::Measure(prompt, mark) => {
                    measure(&prompt, mark);
                    continue;
                }
                Op::Prefill(prefill) => {
                    let reading = engine.start(&prefill, ChatFacts::default());
                    engine.finish(reading.slot);
                    self.longest_prefill = self.longest_prefill.max(prefill.tokens.len() - reading.cached);
                    self.now += reading.seconds;
                    let progress = Progress { cached: reading.cached, reached: reading.cached };
                    if reading.cached < prefill.at_least {
                        Outcome::Stopped(Some(progress))
                    } else {
                        Outcome::Read(reading)
                    }
                }
                Op::Offer { slot, tokens } => {
                    engine.offer(slot, &tokens);
                    Outcome::Refused
                }
                Op::Sweep => {
                    engine.overfill();
                    Outcome::Refused
                }
                Op::Save { slot, file } => Outcome::Moved(engine.save(slot, file)),
                Op::Restore { slot, file, .. } => engine.restore(slot, file).map_or(Outcome::Failed, Outcome::Moved),
                Op::Erase { slot } => {
                    engine.erase(slot);
                    Outcome::Moved(Transfer::default())
                }
                op => return op,
            };
            if let Outcome::Moved(moved) = &outcome {
                self.now += moved.seconds;
                self.most_on_disk = self.most_on_disk.max(engine.disk());
            }
            planner.report(job, outcome, self.now);
        }
        panic!("a job never ended");
    }
}
