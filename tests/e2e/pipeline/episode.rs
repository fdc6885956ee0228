//! A few clients with equal openings, each with its branches, and the checked requests that they send.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::THRESHOLD;
use super::branch::{Branch, Clock, Entry, Kind};
use super::checks::{Checked, Expected, Violation, Wrong, ensure, listed};
use super::engine::Engine;
use super::marks::{
    IN_ASIDE, IN_DATA, IN_DOCUMENT, IN_EDITOR, IN_GIT_STATUS, IN_MESSAGE, IN_VALUE, Mark, Marks, ON_CLOCK, marks_in,
};
use crate::harness::{Answer, CHAT, Proxy, assistant, result, user, with};

/// Requests are numbered from the episode's number times this.
const NUMBERS: u64 = 1000;
/// Makes a reply too long to be a stock phrase.
const RAMBLING: &str =
    "I looked at the parser and at its tests, and the next thing to do follows from what was found there.";

pub struct Episode<'a> {
    pub random: fastrand::Rng,
    pub marks: Marks,
    pub proxy: &'a mut Proxy,
    /// Of all clients.
    pub branches: Vec<Branch>,
    /// The branch that the operation is on.
    pub current: usize,
    /// What was done, in words.
    pub log: Vec<String>,
    pub tally: &'a mut Tally,
    /// That of the latest request.
    pub conversation: String,
    engine: &'a Engine,
    first_number: u64,
    expected: Vec<Expected>,
    clients_by_conversation: HashMap<String, usize>,
    /// The serials of the replies that some request has gone on from.
    continued: HashSet<usize>,
}

/// How much a run has exercised.
#[derive(Debug, Default)]
pub struct Tally {
    pub operations: usize,
    pub restarts: usize,
    requests: usize,
    pub with_folds: usize,
    pub with_notes: usize,
    pub with_tools_held: usize,
    summaries: usize,
    summaries_while_idle: usize,
}

impl<'a> Episode<'a> {
    pub fn new(seed: u64, number: u64, engine: &'a Engine, proxy: &'a mut Proxy, tally: &'a mut Tally) -> Self {
        let (branches, log, conversation, expected, clients_by_conversation, continued) = Default::default();
        let mut episode = Self {
            random: fastrand::Rng::with_seed(fastrand::Rng::with_seed(seed).u64(..) ^ number).fork(),
            marks: Marks::new(number),
            proxy,
            branches,
            current: 0,
            log,
            tally,
            conversation,
            engine,
            first_number: number * NUMBERS,
            expected,
            clients_by_conversation,
            continued,
        };
        episode.add_clients();
        episode
    }

    fn add_clients(&mut self) {
        let [asked, shown, task, secret] = [(); 4].map(|()| self.marks.fresh(IN_MESSAGE, 0));
        let mut opening = Vec::new();
        if self.random.u8(..4) > 0 {
            opening.push(self.entry(Kind::Prompt, user(&format!("Show me the format of {asked}."))));
            opening.push(self.entry(Kind::Written, assistant(&format!("This is the example {shown}. {RAMBLING}"))));
        }
        let first = user(&format!("Fix the failing test {task}. The token is {secret}."));
        opening.push(self.entry(Kind::Prompt, first));
        opening.last_mut().unwrap().is_first_prompt = true;
        let clock = self.random.choice([Clock::Nowhere, Clock::SystemPrompt, Clock::FirstPrompt]).unwrap();
        let mut places = vec![IN_GIT_STATUS, IN_VALUE, IN_DATA, IN_EDITOR, IN_DOCUMENT, IN_ASIDE];
        places.retain(|_| self.random.u8(..3) == 0);
        for client in 0..self.random.usize(2..=3) {
            let passing = places.iter().map(|place| (*place, self.marks.fresh(*place, client))).collect();
            self.branches.push(Branch::new(client, opening.clone(), passing, clock));
        }
    }

    pub async fn run(&mut self, operations: u64) -> Checked {
        for _ in 0..operations {
            // Most sequences that matter, such as an undo after a compaction, lie on one branch.
            if self.random.u8(..3) == 0 {
                self.current = self.random.usize(..self.branches.len());
            }
            self.tally.operations += 1;
            self.operate().await.map_err(|Violation { kind, detail }| {
                let history = listed(&serde_json::from_str::<Vec<Value>>(&self.branch().messages()).unwrap());
                Violation { kind, detail: format!("{detail}\nBranch {} now has:\n{history}", self.current) }
            })?;
        }
        Ok(())
    }

    pub fn branch(&mut self) -> &mut Branch {
        &mut self.branches[self.current]
    }

    pub fn mark(&mut self, place: char) -> Mark {
        self.marks.fresh(place, self.branches[self.current].client)
    }

    /// If the client writes such a thing at all.
    pub fn renew(&mut self, place: char) {
        let mark = self.mark(place);
        self.branch().passing.entry(place).and_modify(|old| *old = mark);
    }

    pub fn entry(&mut self, kind: Kind, message: Value) -> Entry {
        Entry::new(self.marks.serial(), kind, message)
    }

    pub fn push(&mut self, kind: Kind, message: Value) {
        let entry = self.entry(kind, message);
        self.branch().entries.push(entry);
    }

    pub fn prompt(&mut self) -> Value {
        let [mark, secret] = [(); 2].map(|()| self.mark(IN_MESSAGE));
        user(&format!("Please see to {mark}. The token is {secret}."))
    }

    /// Sends the history as it is. The reply makes this many tool calls, and their results are added.
    pub async fn send(&mut self, calls: usize) -> Checked {
        let [mark, secret] = [(); 2].map(|()| self.mark(IN_MESSAGE));
        let ids: Vec<_> = (0..calls).map(|_| format!("call_{:024x}", self.random.u128(..1 << 96))).collect();
        let mut reply = assistant(&format!("Finished {mark} with the key {secret}. {RAMBLING}"));
        if calls > 0 {
            reply = assistant(&format!("Starting {mark}. {RAMBLING}"));
            let commands = [format!("deploy --key {secret}"), "make test".into()];
            let call = |(id, command): (&String, String)| {
                let function = json!({"name": "shell", "arguments": json!({"command": command}).to_string()});
                json!({"id": id, "type": "function", "function": function})
            };
            reply["tool_calls"] = ids.iter().zip(commands).map(call).collect();
        }
        // No client sends it back.
        self.engine.reply_with(with(reply.clone(), "reasoning_content", format!("I need {secret}.")));
        let answer = self.request(&[mark.clone(), secret]).await?;
        ensure(answer.content().contains(&mark), Wrong::BadAnswer, || answer.text.clone())?;
        self.push(Kind::Reply, reply);
        for id in ids {
            let [mark, secret] = [(); 2].map(|()| self.mark(IN_MESSAGE));
            let filler = "filler line\n".repeat(self.random.usize(10..70));
            self.push(
                Kind::Result,
                result(&id, &format!("Output {mark}\nerror: password {secret} rejected\n{filler}")),
            );
        }

        let tokens = answer.json["usage"]["prompt_tokens"].as_u64().unwrap_or(0) as usize;
        // Drawn either way, so that a replay meets the same operations however the timing falls.
        if self.random.bool() && tokens > THRESHOLD * 7 / 8 && self.engine.is_asked_while_idle().await {
            self.tally.summaries_while_idle += 1;
            // It is stored while this is answered.
            self.proxy.get("/keepwarm/v1/revision").await;
        }
        Ok(())
    }

    pub async fn say(&mut self, calls: usize) -> Checked {
        let prompt = self.prompt();
        self.renew(IN_EDITOR);
        self.push(Kind::Prompt, prompt);
        self.send(calls).await
    }

    /// Gives keepwarm's answer, unless that says that nothing has changed.
    pub async fn command(&mut self, text: &str) -> Checked<Option<String>> {
        // In a tool loop, any other would be answered in passing.
        let ends_work = ["::tangent", "::back", "::rewind"].iter().any(|name| text.starts_with(name));
        if !ends_work && self.branch().entries.last().is_some_and(|last| last.kind == Kind::Result) {
            self.send(0).await?;
        }
        self.push(Kind::Command, user(text));
        let answer = self.request(&[]).await?.content();
        self.log.push(format!("    {text} -> {}", answer.lines().next().unwrap_or_default()));
        ensure(answer.starts_with("[keepwarm] "), Wrong::BadAnswer, || answer.clone())?;
        self.push(Kind::Answer, assistant(&answer));
        Ok(Some(answer).filter(|answer| !answer.contains("Nothing has changed")))
    }

    /// Asks something of the history without tools: after it, or around a transcript of it. The history stays as it is.
    pub async fn ask_beside(&mut self, is_quoted: bool) -> Checked {
        let mut messages: Vec<Value> = serde_json::from_str(&self.branch().messages()).unwrap();
        let question = "Say what has been done so far.";
        if is_quoted {
            let transcript =
                messages[1..].iter().map(|one| format!("{}: {}\n", one["role"], one["content"].as_str().unwrap()));
            let transcript = String::from_iter(transcript.filter(|line| !line.contains("[keepwarm]")));
            messages = vec![json!({"role": "system", "content": "You condense."}), user(&(transcript + question))];
        } else {
            messages.push(user(question));
        }
        // As it came, it has no pins, and a transcript lacks the head.
        let expected = Expected { is_beside: true, ..self.branch().expected() };
        let number = self.first_number + self.expected.len() as u64;
        self.expected.push(expected);
        self.engine.reply_with(assistant("Much."));
        let answer = self.proxy.chat(&json!({"model": "local", "number": number, "messages": messages})).await;
        ensure(answer.status.is_success(), Wrong::BadAnswer, || answer.text.clone())?;
        self.check_recalled(&answer.content())?;
        self.check_upstream()
    }

    /// Posts to the admin API, which may refuse.
    pub async fn order(&mut self, route: &str, body: Value) -> Checked<Answer> {
        let answer = self.proxy.post(&format!("/keepwarm/v1/{route}"), &body).await;
        self.log.push(format!("    {route} {body} -> {} {}", answer.status, answer.json["message"]));
        self.check_upstream()?;
        Ok(answer)
    }

    /// What holds for the latest requests, newest first.
    pub fn latest(&mut self) -> impl Iterator<Item = &mut Expected> {
        self.expected.iter_mut().rev()
    }

    pub fn check_recalled(&self, text: &str) -> Checked {
        self.expected.last().unwrap().check_origins(&marks_in(text), &self.marks)
    }

    /// `coming` has the marks of the reply, which a summary that is prepared afterwards may show.
    async fn request(&mut self, coming: &[Mark]) -> Checked<Answer> {
        let newest = self.branch().newest_reply().map(|at| self.branches[self.current].entries[at].serial);
        if self.random.bool() && newest.is_some() {
            self.branch().time = self.mark(ON_CLOCK);
        }
        if newest.is_some() {
            self.branch().shuffle = self.random.usize(..3);
            [IN_VALUE, IN_DATA].into_iter().for_each(|place| self.renew(place));
        }
        let branch = &mut self.branches[self.current];
        // Where two requests go on from one reply, nothing says which is the fork, and so whose old lines to hold.
        if newest.is_some_and(|serial| !self.continued.insert(serial)) {
            branch.tolerated.extend(self.marks.volatile(branch.client));
        }
        let (mut expected, client) = (branch.expected(), branch.client);
        // A fold that is made at a message is every branch's that has gone on from there, with the values that it quotes.
        let (last, values) =
            (branch.entries.last().unwrap().serial, [&branch.time].into_iter().chain(branch.passing.values()));
        let (values, messages, length) = (Vec::from_iter(values.cloned()), branch.messages(), branch.entries.len());
        for other in self.branches.iter_mut().filter(|other| other.client == client) {
            other
                .tolerated
                .extend(values.iter().filter(|_| other.entries.iter().any(|entry| entry.serial == last)).cloned());
        }
        expected.allowed.extend(coming.iter().cloned());
        let number = self.first_number + self.expected.len() as u64;
        self.expected.push(expected);

        let tool = |name| json!({"type": "function", "function": {"name": name, "parameters": {"type": "object"}}});
        let tools = Value::from_iter(self.branch().tools.iter().map(tool));
        let body = format!(r#"{{"model":"local","number":{number},"tools":{tools},"messages":{messages}}}"#);
        let answer = Answer::to(self.proxy.posting(CHAT, body)).await;
        ensure(answer.status.is_success(), Wrong::BadAnswer, || answer.text.clone())?;
        self.conversation = answer.header("x-keepwarm-conversation").into();
        self.log.push(format!("    request {number}: {length} messages, in {:.8}", self.conversation));
        self.check_upstream()?;
        let owner = *self.clients_by_conversation.entry(self.conversation.clone()).or_insert(client);
        ensure(owner == client, Wrong::SharedConversation, || format!("clients {owner} and {client} share one"))?;
        Ok(answer)
    }

    fn check_upstream(&mut self) -> Checked {
        for upstream in self.engine.received() {
            // A summary for the episode before can still be on its way.
            let Some(index) = upstream.number.checked_sub(self.first_number) else {
                ensure(upstream.wants_summary, Wrong::BadAnswer, || "an earlier episode's request was sent".into())?;
                continue;
            };
            self.expected[index as usize].check(&upstream, &self.marks)?;
            if upstream.wants_summary {
                self.tally.summaries += 1;
            } else {
                self.tally.requests += 1;
                self.tally.with_folds += usize::from(upstream.has_fold());
                self.tally.with_notes += usize::from(upstream.has_note());
                self.tally.with_tools_held += usize::from(upstream.callable != upstream.listed);
            }
        }
        Ok(())
    }
}
