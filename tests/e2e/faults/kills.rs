//! SIGKILL at random moments, while clients chat, pin, compact and undo.

use std::cell::Cell;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::*;

const KILLS: u64 = 100;
const CLIENTS: u64 = 2;

#[derive(Clone, Copy)]
enum Step {
    Turn,
    Pin,
    PinByApi,
    Compact,
    Undo,
}

const STEPS: [Step; 7] = [Step::Pin, Step::Compact, Step::Turn, Step::Undo, Step::PinByApi, Step::Turn, Step::Turn];

/// A conversation, and what keepwarm has acknowledged of it.
struct Witness {
    chat: Chat,
    id: Option<String>,
    pins: Vec<String>,
    folds: usize,
    undos: usize,
    /// Each turn's node, and when its answer arrived.
    turns: Vec<(String, Instant)>,
}

/// `None` if keepwarm has gone.
async fn post(client: &Client, route: &str, body: &Value) -> Option<Answer> {
    Some(Answer::if_any(client.posting(route, body.to_string())).await?.ok())
}

impl Witness {
    fn new(seed: u64) -> Self {
        Self { chat: long_conversation(seed), id: None, pins: Vec::new(), folds: 0, undos: 0, turns: Vec::new() }
    }

    async fn take(&mut self, step: Step, client: &Client) -> Option<()> {
        let rule = format!("Rule {}-{}.", self.chat.messages.len(), self.pins.len());
        let text = match (step, &self.id) {
            (Step::PinByApi, Some(id)) => {
                post(client, &format!("/keepwarm/v1/conversations/{id}/pin"), &json!({"text": rule})).await?;
                self.pins.push(rule);
                return Some(());
            }
            (Step::Pin | Step::PinByApi, _) => format!("::pin {rule}"),
            (Step::Compact, _) => "::compact".into(),
            (Step::Undo, _) => "::undo".into(),
            (Step::Turn, _) => self.chat.text(50),
        };
        let mut body = self.chat.body();
        body["messages"].as_array_mut().unwrap().push(user(&text));
        let answer = post(client, CHAT, &body).await?;
        self.chat.messages.push(user(&text));
        self.chat.hear(&answer);
        self.id = Some(answer.header("x-keepwarm-conversation").into());
        match answer.content() {
            text if text.contains("Pinned") => self.pins.push(rule),
            text if text.contains("Compacted") => self.folds += 1,
            text if text.contains("Undid") => self.undos += 1,
            text if text.starts_with("Reply") => {
                self.turns.push((answer.header("x-keepwarm-node").into(), Instant::now()))
            }
            text => assert!(text.contains("Nothing has changed") && !text.contains("store"), "{text}"),
        }
        Some(())
    }

    /// When the answers arrived whose turns were not stored.
    async fn missing_turns(&self, proxy: &Proxy) -> Vec<Instant> {
        let Some(id) = &self.id else { return Vec::new() };
        let tree = proxy.get(&format!("/keepwarm/v1/conversations/{id}/tree")).await.json;
        let is_stored = |node: &str| tree["turns"].as_array().into_iter().flatten().any(|turn| turn["node"] == node);
        self.turns.iter().filter(|(node, _)| !is_stored(node)).map(|(_, answered)| *answered).collect()
    }

    /// A command that the kill left unanswered is not in the client's history, so it has no effect there.
    async fn check(&mut self, proxy: &Proxy) {
        let status = say(proxy, &mut self.chat, "::status").await;
        assert_mentions(&status, &self.pins.iter().map(String::as_str).collect::<Vec<_>>());
        assert_eq!(status.matches("Folded:").count(), self.folds - self.undos, "{status}");
        let stored = proxy.get("/keepwarm/v1/nodes/latest").await.ok().json["messages"].take();
        let stored: Vec<_> = stored.as_array().unwrap().iter().map(|entry| &entry["message"]["content"]).collect();
        assert_eq!(stored, self.chat.messages[1..].iter().map(|message| &message["content"]).collect::<Vec<_>>());
    }
}

#[tokio::test]
async fn slow_a_hundred_kills_lose_no_fold_undo_or_pin() {
    let (engine, mut random) = (Mock::start(), fastrand::Rng::with_seed(7));
    let (mut proxy, mut rounds) = (Proxy::start(&engine.url, SHORT_TAIL).await, Vec::new());
    let mut inbox = engine.take_over();
    // With no usage: the mock's own fixed count would make every conversation look too short to compact.
    let replies = tokio::task::JoinSet::from_iter([async move {
        for number in 0..u32::MAX {
            let reply = assistant(&format!("Reply {number}, which says enough to be told from a stock phrase."));
            inbox.next().await.answer(200, &with(completion(&[reply]), "usage", Value::Null));
        }
    }]);
    for round in 0..KILLS {
        let mut witnesses: Vec<_> = (0..CLIENTS).map(|client| Witness::new(round * CLIENTS + client)).collect();
        let (client, steps_left, enough) = (Client::clone(&proxy), Cell::new(random.i32(1..12)), Notify::new());
        let (first, delay) = (random.usize(..STEPS.len()), Duration::from_millis(random.u64(..6)));
        let work = witnesses.iter_mut().map(async |witness| {
            for step in STEPS.into_iter().cycle().skip(first) {
                witness.take(step, &client).await?;
                (steps_left.replace(steps_left.get() - 1) == 1).then(|| enough.notify_one());
            }
            Some(())
        });
        let kill = async {
            soon("the clients have taken their steps", enough.notified()).await;
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            let moment = Instant::now();
            proxy.kill();
            moment
        };
        let (_, killed) = tokio::join!(join_all(work), kill);
        rounds.extend(witnesses.into_iter().map(|witness| (witness, killed)));
        proxy.restart().await;
    }

    drop(replies);
    let mut ages = Vec::new();
    for (witness, killed) in &mut rounds {
        ages.extend(witness.missing_turns(&proxy).await.iter().map(|at| killed.saturating_duration_since(*at)));
        witness.check(&proxy).await;
    }
    let total = |count: fn(&Witness) -> usize| rounds.iter().map(|(witness, _)| count(witness)).sum::<usize>();
    let totals = [total(|w| w.folds), total(|w| w.undos), total(|w| w.pins.len()), total(|w| w.turns.len())];
    assert!(totals.iter().all(|total| *total >= 10), "too little was acknowledged: {totals:?}");
    let oldest = ages.iter().max().copied().unwrap_or_default();
    println!("folds, undos, pins and turns: {totals:?}; {} turns missing, the oldest by {oldest:?}", ages.len());

    proxy.terminate().await;
    assert_eq!(set_aside(&proxy.home), [] as [PathBuf; 0]);
    let db = rusqlite::Connection::open(database(&proxy.home)).unwrap();
    assert_eq!(db.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(), "ok");
}
