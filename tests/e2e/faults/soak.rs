//! Clients fork, compact and hang up side by side on the hybrid model, while keepwarm and the engine are restarted.
//! `KEEPWARM_SOAK_SEED` chooses another run.

use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use serde_json::Value;

use super::*;

const AGENTS: u64 = 4;
const STEPS_A_ROUND: usize = 3;
const SETTINGS: [&str; 5] = [
    "warming.enabled=true",
    "cache.save_after=50ms",
    "server.engine_wait=1m",
    "compaction.keep_tokens=60",
    "compaction.summary_tokens=24",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Upset {
    None,
    /// Somebody uses the engine directly.
    Stranger,
    EngineKilled,
    KeepwarmKilled,
}

const ROUNDS: [Upset; 8] = {
    use Upset::{EngineKilled, KeepwarmKilled, None, Stranger};
    [None, EngineKilled, Stranger, KeepwarmKilled, None, KeepwarmKilled, EngineKilled, None]
};

struct Agent {
    chat: Chat,
    random: Rng,
    /// By the `user` field, with which the request is found again upstream.
    answers: Vec<(String, Answer)>,
    folds: usize,
    hang_ups: usize,
}

impl Agent {
    fn new(seed: u64, number: u64) -> Self {
        // They share a system prompt in pairs.
        let mut chat = Chat::new(seed + number / 2, 300).fork(0);
        let mut random = Rng::with_seed(seed * AGENTS + number);
        chat.ask(random.usize(20..200));
        let reply = format!("Agent {number} {}", chat.text(200));
        chat.messages.push(assistant(&reply));
        Self { chat, random, answers: Vec::new(), folds: 0, hang_ups: 0 }
    }

    /// A request may fail only if something was killed under it.
    async fn step(&mut self, client: &Client, may_fail: bool) {
        let exchanges = self.chat.messages.len() / 2;
        let (choice, words) = (self.random.u8(..10), self.random.usize(10..120));
        let (tag, wait) = (self.random.u64(..).to_string(), Duration::from_millis(self.random.u64(..300)));
        let (kept, streams) = (1 + self.random.u32(..) as usize % exchanges, self.random.bool());
        let mut chat = self.chat.fork(if choice < 2 { kept } else { exchanges });
        let text = match choice {
            2 | 3 => "::compact".into(),
            4 => "::undo".into(),
            _ => chat.text(words),
        };
        chat.messages.push(user(&text));
        let body = with(with(chat.body(), "user", tag.as_str()), "stream", streams);
        if choice == 5 {
            let endless = with(with(body, "max_tokens", 2000), "ignore_eos", true);
            let gave_up = tokio::time::timeout(wait, Answer::if_any(client.posting(CHAT, endless.to_string()))).await;
            self.hang_ups += usize::from(gave_up.is_err());
            return;
        }
        match Answer::if_any(client.posting(CHAT, body.to_string())).await {
            Some(answer) if answer.status.is_success() => {
                assert!(answer.pages().iter().all(|page| page["error"].is_null()), "{answer:?}");
                chat.hear(&answer);
                self.chat = chat;
                self.folds += usize::from(answer.content().contains("Compacted"));
                self.answers.extend((!text.starts_with("::")).then_some((tag, answer)));
            }
            Some(answer) if may_fail => assert_mentions(answer.error(502), &["backend"]),
            failure => assert!(may_fail, "{failure:?}"),
        }
    }
}

async fn upset(rig: &mut Rig, tap: &Tap, upset: Upset, random: &mut Rng) -> Option<Turn> {
    let moment = random.usize(1..16);
    eventually("the moment has come", async || tap.passed().len() >= moment).await;
    assert_eq!(rig.engine.status(), None, "the engine has aborted");
    match upset {
        Upset::None => {}
        Upset::Stranger => return Some(rig.engine.send(Chat::new(random.u64(..), 20).ask(600)).await),
        Upset::EngineKilled => rig.engine.restart().await,
        Upset::KeepwarmKilled => rig.proxy.restart().await,
    }
    None
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn slow_a_soak_leaves_no_slot_leaked_no_request_stuck_and_no_answer_wrong() {
    let seed = std::env::var("KEEPWARM_SOAK_SEED").map_or(1, |seed| seed.parse().unwrap());
    let settings: Vec<_> = SETTINGS.into_iter().flat_map(|setting| ["--set", setting]).collect();
    let (mut rig, tap) = Rig::tap(Engine::start(Model::Hybrid, &["-np", "2"]).await, &settings).await;
    let mut agents: Vec<_> = (0..AGENTS).map(|number| Agent::new(seed, number)).collect();
    let (mut random, mut turns) = (Rng::with_seed(seed), Vec::new());
    for kind in ROUNDS {
        tap.clear();
        let (client, may_fail) =
            (Client::clone(&rig.proxy), matches!(kind, Upset::EngineKilled | Upset::KeepwarmKilled));
        let work = agents.iter_mut().map(async |agent| {
            for _ in 0..STEPS_A_ROUND {
                agent.step(&client, may_fail).await;
            }
        });
        turns.extend(tokio::join!(join_all(work), upset(&mut rig, &tap, kind, &mut random)).1);
        let upstream = tap.passed();
        for (tag, answer) in agents.iter_mut().flat_map(|agent| agent.answers.drain(..)) {
            let sent = upstream.iter().rfind(|passed| passed.route == CHAT && passed.json["user"] == *tag).unwrap();
            let body = with(with(sent.json.clone(), "id_slot", -1), "stream", Value::Bool(false));
            turns.push(Turn { body, answer, read: 0 });
        }
    }

    wait_until_idle(&rig).await;
    rig.proxy.terminate().await;
    assert_eq!(rig.engine.status(), None, "the engine has aborted");
    let (folds, hang_ups) = agents.iter().fold((0, 0), |sum, agent| (sum.0 + agent.folds, sum.1 + agent.hang_ups));
    println!("{} answers, {folds} folds, {hang_ups} hang-ups", turns.len());
    assert!(turns.len() >= 20 && folds > 0 && hang_ups > 0);
    rig.assert_right(&turns.iter().collect::<Vec<_>>()).await;
}
