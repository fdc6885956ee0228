//! keepwarm in front of a real engine, with the engine's own count of what each turn cost.

use serde_json::Value;

use super::{Answer, Chat, Client, Engine, Model, Proxy, Tap, eventually};

/// Tokens that a warm turn may read beyond its new message: the template's markers, the last reply, and checks.
const SLACK: usize = 120;
/// The most that a first token's probability may differ from a cold engine's. Rounding stays far below it.
const MOST_DRIFT: f64 = 0.15;

pub struct Rig {
    pub proxy: Proxy,
    pub engine: Engine,
}

/// One request and its answer.
pub struct Turn {
    pub body: Value,
    pub answer: Answer,
    /// Tokens that the engine computed while the client waited.
    pub read: usize,
}

impl Rig {
    /// `flags` are llama-server's, and `args` are for `keepwarm serve`.
    pub async fn start(model: Model, flags: &[&str], args: &[&str]) -> Self {
        Self::around(Engine::start(model, flags).await, args).await
    }

    pub async fn around(engine: Engine, args: &[&str]) -> Self {
        let rig = Self { proxy: Proxy::start(&engine.url, args).await, engine };
        rig.wait_for_probes(1).await;
        rig
    }

    /// With no slot files, and with a tap between keepwarm and the engine.
    pub async fn tapped(model: Model, flags: &[&str], args: &[&str]) -> (Self, Tap) {
        Self::tap(Engine::start_without_files(model, flags).await, args).await
    }

    pub async fn tap(engine: Engine, args: &[&str]) -> (Self, Tap) {
        let tap = Tap::before(&engine.url);
        let rig = Self { proxy: Proxy::start(&tap.url, args).await, engine };
        rig.wait_for_probes(1).await;
        (rig, tap)
    }

    /// Returns once keepwarm has probed the new process, so that the probe is not counted against a turn.
    pub async fn restart_engine(&mut self) {
        let probes = self.probes();
        self.engine.restart().await;
        self.wait_for_probes(probes + 1).await;
    }

    /// Kills keepwarm, once its store has caught up.
    pub async fn restart_proxy(&mut self) {
        self.proxy.get("/keepwarm/v1/stats").await.ok();
        self.proxy.restart().await;
        self.wait_for_probes(1).await;
    }

    /// Sends a new message of this many words through keepwarm, and adds the reply to the history.
    pub async fn turn(&self, chat: &mut Chat, words: usize) -> Turn {
        let turn = self.send(chat.ask(words)).await;
        chat.hear(&turn.answer);
        turn
    }

    pub async fn send(&self, body: Value) -> Turn {
        Turn::take(&self.proxy, &self.engine, body).await
    }

    /// Compares each answer with a cold one. It disturbs the engine's cache, so call it last.
    pub async fn assert_right(&self, turns: &[&Turn]) {
        for (number, turn) in turns.iter().enumerate() {
            let drift = self.engine.drift(turn).await;
            assert!(drift <= MOST_DRIFT, "answer {number} is {drift:.3} away from a cold engine's");
        }
    }

    /// Waits until this many snapshots have been written and checked.
    pub async fn wait_for_snapshots(&self, count: usize) {
        let saved = || self.proxy.log().lines().flat_map(|line| line.matches("tokens to a snapshot")).count();
        eventually(&format!("{count} snapshots are saved"), async || saved() >= count).await;
    }

    /// Waits until at least this many tokens have been saved since the last turn.
    pub async fn wait_until_saved(&self, tokens: usize) {
        let saved = async || {
            let log = self.proxy.log();
            let (before, after) = log.rsplit_once(" tokens to a snapshot")?;
            before.rsplit(' ').next()?.parse::<usize>().ok().filter(|_| !after.contains("tokens cached"))
        };
        eventually(&format!("{tokens} tokens are saved"), async || saved().await >= Some(tokens)).await;
    }

    pub async fn wait_for_probes(&self, count: usize) {
        eventually("keepwarm has probed the engine", async || self.probes() >= count).await;
    }

    fn probes(&self) -> usize {
        self.proxy.log().matches("llama.cpp serving").count()
    }
}

impl Engine {
    /// As [`Rig::turn`], with no proxy.
    pub async fn turn(&self, chat: &mut Chat, words: usize) -> Turn {
        let turn = self.send(chat.ask(words)).await;
        chat.hear(&turn.answer);
        turn
    }

    pub async fn send(&self, body: Value) -> Turn {
        Turn::take(self, self, body).await
    }

    pub async fn is_wrong(&self, turn: &Turn) -> bool {
        self.drift(turn).await > MOST_DRIFT
    }

    async fn drift(&self, turn: &Turn) -> f64 {
        let (cold, warm) = (self.cold(&turn.body).await.odds(), turn.answer.odds());
        let gap = |token| (cold.get(token).unwrap_or(&0.0) - warm.get(token).unwrap_or(&0.0)).abs();
        cold.keys().chain(warm.keys()).map(gap).fold(0.0, f64::max)
    }
}

impl Turn {
    async fn take(client: &Client, engine: &Engine, body: Value) -> Self {
        let before = engine.computed().await;
        let answer = client.chat(&body).await;
        Self { body, answer, read: engine.computed().await - before }
    }

    /// Asserts that the engine read little more than a new message of this many words.
    #[track_caller]
    pub fn assert_read_only(&self, words: usize) {
        assert!(self.read <= words + SLACK, "the engine read {} tokens for a message of {words}", self.read);
    }

    #[track_caller]
    pub fn assert_read_over(&self, tokens: usize) {
        assert!(self.read > tokens, "the engine read only {} tokens, not over {tokens}", self.read);
    }
}
