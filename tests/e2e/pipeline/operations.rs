//! What clients and their people do. A new operation needs a row in [`WEIGHTS`] and an arm in [`Episode::apply`].
//!
//! A change to a history is sent at once, so the branch's newest reply always witnesses the history before a change.

use std::sync::LazyLock;

use serde_json::json;

use super::branch::{Effect, Entry, Kind, TOOLS};
use super::checks::{Checked, Wrong, ensure};
use super::episode::Episode;
use super::marks::{IN_ASIDE, IN_DOCUMENT, IN_GIT_STATUS, IN_MESSAGE, pin_text};
use crate::harness::assistant;

const MOST_BRANCHES_PER_CLIENT: usize = 3;

#[derive(Clone, Copy, Debug)]
enum Operation {
    Say,
    RunTools,
    ChangeGitStatus,
    ChangeDocument,
    ChangeTools,
    Fork,
    Regenerate,
    EditAndDrop,
    EditAndKeep,
    Insert,
    DeleteMiddle,
    DeleteOldest,
    Blank,
    Redact,
    Compact,
    CompactByApi,
    PreviewByApi,
    Undo,
    Redo,
    Pin,
    PinByApi,
    Unpin,
    Tangent,
    Back,
    Rewind,
    Recall,
    RecallByApi,
    AskBeside,
    Restart,
}

const WEIGHTS: &[(Operation, usize)] = &[
    (Operation::Say, 24),
    (Operation::RunTools, 44),
    (Operation::ChangeGitStatus, 8),
    (Operation::ChangeDocument, 4),
    (Operation::ChangeTools, 10),
    (Operation::Fork, 12),
    (Operation::Regenerate, 6),
    (Operation::EditAndDrop, 6),
    (Operation::EditAndKeep, 8),
    (Operation::Insert, 6),
    (Operation::DeleteMiddle, 8),
    (Operation::DeleteOldest, 5),
    (Operation::Blank, 8),
    (Operation::Redact, 10),
    (Operation::Compact, 12),
    (Operation::CompactByApi, 5),
    (Operation::PreviewByApi, 4),
    (Operation::Undo, 8),
    (Operation::Redo, 5),
    (Operation::Pin, 12),
    (Operation::PinByApi, 5),
    (Operation::Unpin, 5),
    (Operation::Tangent, 4),
    (Operation::Back, 6),
    (Operation::Rewind, 6),
    (Operation::Recall, 6),
    (Operation::RecallByApi, 3),
    (Operation::AskBeside, 6),
    (Operation::Restart, 1),
];

/// Each operation, as often as its weight says.
static LOTS: LazyLock<Vec<Operation>> = LazyLock::new(|| {
    let without = std::env::var("PIPELINE_WITHOUT").unwrap_or_default();
    let wanted =
        WEIGHTS.iter().filter(|(operation, _)| without.split(',').all(|name| name != format!("{operation:?}")));
    wanted.flat_map(|(operation, weight)| std::iter::repeat_n(*operation, *weight)).collect()
});

impl Episode<'_> {
    /// Does one thing on the current branch.
    pub async fn operate(&mut self) -> Checked {
        let drawn = *self.random.choice(LOTS.as_slice()).unwrap();
        let is_new = self.branch().entries.last().is_some_and(|last| last.kind == Kind::Prompt);
        let (operation, client) = (if is_new { Operation::RunTools } else { drawn }, self.branch().client);
        self.log.push(format!("client {client}, branch {}: {operation:?}", self.current));
        self.apply(operation).await
    }

    async fn apply(&mut self, operation: Operation) -> Checked {
        match operation {
            Operation::Say => self.say(0).await,
            Operation::RunTools => self.run_tools().await,
            Operation::ChangeGitStatus => {
                self.renew(IN_GIT_STATUS);
                self.go_on().await
            }
            Operation::ChangeDocument => {
                let place = self.random.choice([IN_DOCUMENT, IN_ASIDE]).unwrap();
                self.renew(place);
                self.say(1).await
            }
            Operation::ChangeTools => {
                let mut tools = TOOLS.to_vec();
                tools.retain(|name| *name == TOOLS[0] || self.random.bool());
                self.branch().tools = tools;
                self.go_on().await
            }
            Operation::Fork => {
                let ends = self.branch().positions(|entry| matches!(entry.kind, Kind::Prompt | Kind::Command));
                let all = self.branch().entries.len();
                let ends = ends.into_iter().skip(1).chain([all, all]).collect();
                let length = self.pick(ends).unwrap();
                self.fork(length).await
            }
            Operation::Regenerate => {
                let at = self.branch().newest_reply().unwrap();
                self.branch().truncate(at);
                self.go_on().await
            }
            Operation::EditAndDrop | Operation::EditAndKeep => {
                let prompts = self.branch().positions(|entry| entry.kind == Kind::Prompt);
                let (at, prompt) = (self.pick(prompts).unwrap(), self.prompt());
                self.branch().entries[at].write(prompt);
                if matches!(operation, Operation::EditAndDrop) {
                    self.branch().truncate(at + 1);
                }
                self.go_on().await
            }
            Operation::Insert => {
                let ends = self.branch().old_exchanges().into_iter().map(|exchange| exchange.end).collect();
                if let Some(at) = self.pick(ends) {
                    let (prompt, reply) = (self.prompt(), assistant(&format!("Noted, {}.", self.mark(IN_MESSAGE))));
                    let exchange = [self.entry(Kind::Prompt, prompt), self.entry(Kind::Written, reply)];
                    self.branch().entries.splice(at..at, exchange);
                }
                self.go_on().await
            }
            Operation::DeleteMiddle => {
                let branch = self.branch();
                // Nothing is promised of what an unpin or a rewind comes to once its command has gone.
                let is_plain = |entry: &Entry| !matches!(entry.effect, Some(Effect::Unpin(_) | Effect::TakeOut(_)));
                let exchanges = branch.old_exchanges().into_iter().skip(1);
                let plain = exchanges.filter(|range| branch.entries[range.clone()].iter().all(is_plain)).collect();
                let (range, now) = (self.pick(plain), self.marks.serial());
                range.into_iter().for_each(|range| self.branch().remove(range, now));
                self.go_on().await
            }
            Operation::DeleteOldest => {
                let starts = self.branch().old_exchanges().into_iter().take(4).map(|last| 0..last.end).collect();
                let (range, now) = (self.pick(starts), self.marks.serial());
                range.into_iter().for_each(|range| self.branch().remove(range, now));
                self.go_on().await
            }
            Operation::Blank => {
                let mut results =
                    self.branch().positions(|entry| entry.kind == Kind::Result && !entry.marks.is_empty());
                results.retain(|at| Some(*at) < self.branch().newest_reply());
                let (at, now) = (self.pick(results), self.marks.serial());
                at.into_iter().for_each(|at| self.branch().blank(at, now));
                self.go_on().await
            }
            Operation::Redact => {
                let with_secrets = self.branch().positions(|entry| entry.marks.len() > 1);
                self.pick(with_secrets).into_iter().for_each(|at| self.branch().redact(at));
                self.go_on().await
            }
            Operation::Compact => self.command("::compact").await.map(drop),
            Operation::CompactByApi | Operation::PreviewByApi => {
                self.go_on().await?;
                let route = format!("conversations/{}/compact", self.conversation);
                self.order(&route, json!({"dry_run": matches!(operation, Operation::PreviewByApi)})).await.map(drop)
            }
            Operation::Undo => {
                let text = if self.random.u8(..4) == 0 { "::undo keep more" } else { "::undo" };
                self.command(text).await.map(drop)
            }
            Operation::Redo => {
                if self.random.bool() {
                    self.command("::undo").await?;
                    self.go_on().await?;
                }
                self.command("::redo").await.map(drop)
            }
            Operation::Pin => {
                let pin = self.mark(IN_MESSAGE);
                let answer = self.command(&format!("::pin {}", pin_text(&pin))).await?;
                self.note(Effect::Pin(pin));
                ensure(answer.is_some(), Wrong::LostPin, || "the pin was refused".into())
            }
            Operation::PinByApi => self.pin_by_api().await,
            Operation::Unpin => {
                let pins = self.branch().pins();
                let Some(pin) = self.pick(pins) else { return self.go_on().await };
                let answer = self.command(&format!("::unpin {pin}")).await?;
                self.note(Effect::Unpin(pin));
                ensure(answer.is_some(), Wrong::LostPin, || "the pin is not known".into())
            }
            Operation::Tangent => self.command("::tangent").await.map(drop),
            Operation::Back => {
                let text = self.random.choice(["::back", "::back 1", "::back 2"]).unwrap();
                self.take_out(text).await
            }
            Operation::Rewind => {
                self.run_tools().await?;
                let steps = self.random.u8(1..=2);
                self.take_out(&format!("::rewind {steps}")).await
            }
            Operation::Recall => {
                let query = self.random.choice(["output", "please", "finished", "--ask what was done?"]).unwrap();
                self.command(&format!("::recall {query}")).await.map(drop)
            }
            Operation::RecallByApi => {
                self.go_on().await?;
                let found = self.order("recall", json!({"id": self.conversation, "search": "output"})).await?;
                self.check_recalled(&found.text)
            }
            Operation::AskBeside => {
                self.step(0).await?;
                let is_quoted = self.random.bool();
                self.ask_beside(is_quoted).await
            }
            Operation::Restart => {
                self.tally.restarts += 1;
                self.proxy.terminate().await;
                self.proxy.restart().await;
                self.proxy.wait_for_backend().await;
                Ok(())
            }
        }
    }

    fn pick<T: std::fmt::Debug>(&mut self, among: Vec<T>) -> Option<T> {
        self.random.choice(among).inspect(|picked| self.log.push(format!("    picked {picked:?}")))
    }

    /// Of the command that was just answered.
    fn note(&mut self, effect: Effect) {
        self.branch().entries.last_mut().unwrap().effect = Some(effect);
    }

    /// Gets one more reply, with a new prompt unless the history waits for a reply as it is.
    async fn go_on(&mut self) -> Checked {
        let calls = self.random.usize(..2);
        self.step(calls).await
    }

    async fn step(&mut self, calls: usize) -> Checked {
        match self.branch().entries.last().unwrap().kind {
            Kind::Prompt | Kind::Result => self.send(calls).await,
            _ => self.say(calls).await,
        }
    }

    /// May leave the loop open.
    async fn run_tools(&mut self) -> Checked {
        for _ in 0..self.random.u8(1..=3) {
            let calls = self.random.usize(1..=2);
            self.step(calls).await?;
        }
        if self.random.bool() { self.step(0).await } else { Ok(()) }
    }

    /// Goes on with a copy of the first entries. If the client has enough branches, this one goes on instead.
    async fn fork(&mut self, length: usize) -> Checked {
        let mut fork = self.branch().clone();
        let has_room =
            self.branches.iter().filter(|other| other.client == fork.client).count() < MOST_BRANCHES_PER_CLIENT;
        if has_room {
            fork.truncate(length);
            self.current = self.branches.len();
            self.log.push(format!("    as branch {}", self.current));
            self.branches.push(fork);
        }
        self.say(0).await
    }

    /// At a new reply, from which a fork may have gone on already.
    async fn pin_by_api(&mut self) -> Checked {
        self.go_on().await?;
        let status = self.proxy.get(&format!("/keepwarm/v1/conversations/{}/status", self.conversation)).await.ok();
        let (at, length) = (self.branch().newest_reply().unwrap(), self.branch().entries.len());
        let (pin, serial) = (self.mark(IN_MESSAGE), self.branch().entries[at].serial);
        let goes_further = self.random.bool();
        if goes_further {
            self.fork(length).await?;
            // Messages that were put back may just have been let go, and with them the node that gets the pin.
            let branch = self.branch();
            branch
                .tolerated
                .extend((!branch.slid.is_empty() || branch.passing.contains_key(&IN_ASIDE)).then(|| pin.clone()));
        }
        self.latest().take(1 + usize::from(goes_further)).for_each(|expected| _ = expected.allowed.insert(pin.clone()));
        let route = format!("conversations/{}/pin", status.json["node"].as_str().unwrap());
        let answer = self.order(&route, json!({"text": pin_text(&pin)})).await?;
        let entries = self.branches.iter_mut().flat_map(|branch| &mut branch.entries);
        entries.filter(|entry| entry.serial == serial).for_each(|entry| entry.effect = Some(Effect::Pin(pin.clone())));
        ensure(answer.status.is_success(), Wrong::LostPin, || answer.text.clone())
    }

    /// The answer says which messages the command took out.
    async fn take_out(&mut self, command: &str) -> Checked {
        // Its numbers would count the copies of the aside, wherever they stand.
        if self.branch().passing.contains_key(&IN_ASIDE) {
            return self.go_on().await;
        }
        let Some(answer) = self.command(command).await? else { return Ok(()) };
        let mut numbers = answer.split(' ').filter_map(|word| word.parse::<usize>().ok());
        let (first, last) = numbers.next().zip(numbers.next()).unwrap();
        // They count the oldest messages that are still read, too.
        let outline = self.proxy.get(&format!("/keepwarm/v1/conversations/{}/outline", self.conversation)).await.ok();
        let slid = outline.json["messages"].as_u64().unwrap() as usize - self.branch().entries.len();
        let taken = (first - 1).saturating_sub(slid)..last.saturating_sub(slid);
        let serials = self.branch().entries[taken].iter().map(|entry| entry.serial).collect();
        self.note(Effect::TakeOut(serials));
        Ok(())
    }
}
