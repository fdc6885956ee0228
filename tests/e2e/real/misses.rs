//! Each reason for a miss, with its cost and its advice; and what keepwarm says that it has spared.

use serde_json::{Value, json};

use crate::harness::*;

const CRAMPED: [&str; 4] = ["-np", "1", "--cache-ram", "0"];

fn replace(chat: &mut Chat, message: usize, old: &str, new: &str) {
    let content = &mut chat.messages[message]["content"];
    *content = content.as_str().unwrap().replacen(old, new, 1).into();
}

/// Only a reply of some length tells a conversation whose messages have been rewritten.
fn chat(seed: u64) -> Chat {
    let mut chat = Chat::new(seed, 800);
    replace(&mut chat, 0, "", "Be brief.\nNever push.\n");
    chat.ask(300);
    let reply = chat.text(40);
    chat.messages.push(assistant(&reply));
    chat
}

/// The turn must have missed for this reason, at the cost of all that it read but for `new` tokens.
async fn missed(rig: &Rig, turn: &Turn, (reason, new): (&str, usize), advice: &str) -> Value {
    let miss = rig.proxy.cli_json(&["why", turn.answer.header("x-keepwarm-conversation")]).await["misses"][0].take();
    assert_eq!(
        (&miss["reason"], &miss["node"]),
        (&json!(reason), &json!(turn.answer.header("x-keepwarm-node"))),
        "{miss}"
    );
    let tokens = miss["tokens"].as_u64().unwrap() as usize;
    assert!((turn.read.saturating_sub(new + 120)..=turn.read).contains(&tokens), "{} were read: {miss}", turn.read);
    assert!(miss["seconds"].as_f64().unwrap() > 0.0, "{miss}");
    assert_mentions(miss["advice"].as_str().unwrap(), &[advice]);
    miss
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn each_change_of_the_clients_is_named() {
    let (rig, _tap) = Rig::tapped(Model::Dense, &[], &["--set", "compaction.summary_tokens=12"]).await;
    let mut chat = chat(1);
    let turn = rig.turn(&mut chat, 300).await;
    assert_eq!(missed(&rig, &turn, ("first_sight", 0), "warm --head --keep").await["is_avoidable"], false);

    let mut other = chat.fork(0);
    replace(&mut other, 0, "Never push.", "Session 2.");
    let turn = rig.turn(&mut other, 10).await;
    let miss = missed(&rig, &turn, ("first_sight", 10), "the same in every session").await;
    assert_eq!((&miss["difference"]["after"], &miss["is_avoidable"]), (&json!("Session 2."), &json!(true)));

    replace(&mut chat, 0, "Never push.", "Always push.");
    missed(&rig, &rig.turn(&mut chat, 10).await, ("head_changed", 10), "prefix.volatile").await;
    let told = rig.proxy.cli(&["why"]).await;
    assert_mentions(&told, &["the system prompt, line 2", "- Never push.", "+ Always push.", "What to do: "]);

    replace(&mut chat, 3, "", "Rewritten.\n");
    let miss = missed(&rig, &rig.turn(&mut chat, 10).await, ("history_edited", 10), "let keepwarm compact").await;
    assert_eq!(miss["difference"]["after"], "Rewritten.");
    let told = rig.proxy.cli(&["why"]).await;
    assert!(told.find("head changed") < told.find("history edited"), "{told}");

    let long = with(with(chat.ask(10), "max_tokens", 300), "ignore_eos", true);
    chat.hear(&rig.send(long).await.answer);
    let reply = chat.messages.len() - 1;
    replace(&mut chat, reply, "", "Changed.\n");
    let turn = rig.turn(&mut chat, 10).await;
    // A random model's text may take more tokens when it is read than when it was written.
    let miss = missed(&rig, &turn, ("reply_reread", turn.read - 250), "as it got them").await;
    assert_mentions(miss["difference"]["after"].as_str().unwrap(), &["Changed."]);

    let thinker = with(calling(&["a"]), "reasoning_content", "I should read it.");
    chat.ask(10);
    let output = chat.text(300);
    chat.messages.extend([thinker, result("a", &output)]);
    chat.hear(&rig.send(chat.body()).await.answer);
    let miss = missed(&rig, &rig.turn(&mut chat, 10).await, ("template_rewrote", 10), "warming.enabled").await;
    assert_mentions(&miss["difference"].to_string(), &["I should read it."]);

    let tools = json!([{"type": "function", "function": {"name": "read", "parameters": {}}}]);
    let turn = rig.send(with(chat.ask(10), "tools", tools.clone())).await;
    assert_eq!(missed(&rig, &turn, ("tools_changed", 100), "MCP").await["difference"]["after"], "read");
    chat.hear(&turn.answer);

    rig.proxy.cli(&["compact", "--strategy", "window"]).await;
    missed(&rig, &rig.send(with(chat.ask(10), "tools", tools)).await, ("folded", 10), "warming.enabled").await;
    assert_mentions(&rig.proxy.cli(&["doctor"]).await, &["costliest miss", "tools changed"]);
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn an_engine_without_snapshots_is_advised_to_have_them() {
    let flags = [&CRAMPED[..], &["--ctx-checkpoints", "2"]].concat();
    let ((mut rig, _tap), mut main) = (Rig::tapped(Model::Hybrid, &flags, &[]).await, chat(1));
    for _ in 0..4 {
        rig.turn(&mut main, 300).await;
    }
    missed(&rig, &rig.turn(&mut main.fork(2), 10).await, ("no_checkpoint", 10), "--slot-save-path").await;
    rig.turn(&mut main, 10).await;
    rig.turn(&mut chat(2), 10).await;
    missed(&rig, &rig.turn(&mut main, 10).await, ("evicted", 10), "--slot-save-path").await;
    rig.restart_engine().await;
    missed(&rig, &rig.turn(&mut main, 10).await, ("engine_restarted", 10), "--slot-save-path").await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn an_engine_with_snapshots_is_not_and_a_queue_is_no_reading() {
    let (mut rig, mut main) = (Rig::start(Model::Dense, &CRAMPED, &["--set", "cache.save_after=1h"]).await, chat(1));
    rig.turn(&mut main, 300).await;
    rig.restart_engine().await;
    let miss = missed(&rig, &rig.turn(&mut main, 10).await, ("engine_restarted", 10), "cache.save_after").await;
    assert!(!miss.to_string().contains("--slot-save-path"), "{miss}");

    rig.engine.post("/slots/0?action=erase", &json!({})).await.ok();
    missed(&rig, &rig.turn(&mut main, 10).await, ("unexplained", 10), "another program").await;

    let long = rig.proxy.begin(&with(with(main.ask(10), "max_tokens", 1500), "ignore_eos", true));
    eventually("it is running", async || rig.proxy.get("/keepwarm/v1/activity").await.json[0].is_object()).await;
    let turn = rig.turn(&mut Chat::new(3, 50), 10).await;
    long.await.unwrap();
    assert_mentions(&rig.proxy.cli(&["why", turn.answer.header("x-keepwarm-conversation")]).await, &["queueing"]);
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn what_is_said_to_be_spared_is_what_the_bare_engine_reads_more() {
    /// A conversation, two tangents from it, a new one under its head, and a new time there.
    async fn play(mut turn: impl AsyncFnMut(&mut Chat) -> Turn, mut check: impl AsyncFnMut()) -> usize {
        let (mut main, mut read) = (chat(1), 0);
        replace(&mut main, 0, "", "Current time: 09:00\n");
        for _ in 0..6 {
            read += turn(&mut main).await.read;
        }
        check().await;
        for exchanges in [4, 5, 0] {
            read += turn(&mut main.fork(exchanges)).await.read + turn(&mut main).await.read;
        }
        replace(&mut main, 0, "09:00", "09:01");
        read + turn(&mut main).await.read
    }
    let engine = Engine::start(Model::Hybrid, &[]).await;
    let bare = play(async |chat| engine.turn(chat, 400).await, async || {}).await;
    let rig = Rig::start(Model::Hybrid, &[], &[]).await;
    let spared = async || rig.proxy.cli_json(&["stats"]).await["spared"].take();
    let own = play(async |chat| rig.turn(chat, 400).await, async || assert_eq!(spared().await["tokens"], 0)).await;

    let (said, measured) = (spared().await, (bare - own) as f64);
    assert!((0.85..1.15).contains(&(said["tokens"].as_f64().unwrap() / measured)), "{measured} were spared: {said}");
    let own = said["causes"].as_array().unwrap().iter().find(|one| one["cause"] == "held_back").unwrap();
    assert_eq!(rig.proxy.get("/keepwarm/v1/savings").await.json["spared"], said);
    let held = rig.proxy.metric("keepwarm_spared_tokens_total", &[("cause", "held_back")]).await;
    assert_eq!(own["tokens"].as_f64(), Some(held));
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_reply_that_any_engine_would_read_again_is_no_cost_and_reading_it_ahead_is_a_gain() {
    /// Gives each request, and the tokens that it read.
    async fn play(client: &Client, mut pause: impl AsyncFnMut(usize)) -> Vec<(Value, usize)> {
        let (mut chat, mut turns) = (Chat::new(1, 600), Vec::new());
        for turn in 1..=4 {
            let body = with(with(chat.ask(100), "max_tokens", 150), "ignore_eos", true);
            let answer = client.chat(&body).await;
            turns.push((body, answer.uncached()));
            chat.hear(&answer);
            pause(turn).await;
        }
        turns
    }
    let rig = Rig::start(Model::Hybrid, &[], &[]).await;
    play(&rig.proxy, async |_| {}).await;
    assert_eq!(rig.proxy.cli_json(&["stats"]).await["spared"]["tokens"], 0);

    let rig = Rig::start(Model::Hybrid, &[], &["--set", "warming.enabled=true"]).await;
    let turns = play(&rig.proxy, async |turn| rig.proxy.wait_for_warmings(super::READ_AHEAD, turn).await).await;
    let (engine, mut bare, mut own) = (Engine::start(Model::Hybrid, &[]).await, 0, 0);
    // Most of the first is read before it is sent, and the engine then calls that cached.
    engine.chat(&turns[0].0).await;
    for (body, read) in &turns[1..] {
        (bare, own) = (bare + engine.chat(body).await.uncached(), own + read);
    }
    let (said, measured) = (rig.proxy.cli_json(&["stats"]).await["spared"].take(), (bare - own) as f64);
    assert!((0.85..1.15).contains(&(said["tokens"].as_f64().unwrap() / measured)), "{measured} were spared: {said}");
    assert_eq!(said["causes"][0]["cause"], "read_ahead");
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_kept_head_a_first_reply_and_a_restart_of_both_are_named() {
    let ((mut rig, _tap), mut main) = (Rig::tapped(Model::Dense, &[], &[]).await, chat(1));
    rig.turn(&mut main, 10).await;
    rig.proxy.cli(&["warm", "--head", "--keep"]).await;
    let mut other = main.fork(0);
    replace(&mut other, 0, "Never push.", "Session 2.");
    let miss = missed(&rig, &rig.turn(&mut other, 10).await, ("first_sight", 10), "the same in every session").await;
    let line = json!({"place": "the system prompt, line 2", "before": "Never push.", "after": "Session 2."});
    assert_eq!(miss["difference"], line);

    let mut short = Chat::new(2, 100);
    let long = with(with(short.ask(10), "max_tokens", 300), "ignore_eos", true);
    short.hear(&rig.send(long).await.answer);
    replace(&mut short, 2, "", "Changed.\n");
    let turn = rig.turn(&mut short, 10).await;
    missed(&rig, &turn, ("reply_reread", turn.read - 250), "as it got them").await;

    rig.proxy.terminate().await;
    rig.engine.restart().await;
    rig.proxy.restart().await;
    rig.wait_for_probes(1).await;
    missed(&rig, &rig.turn(&mut main, 10).await, ("engine_restarted", 10), "--slot-save-path").await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_spent_budget_for_writes_is_named() {
    let (rig, mut main) = (Rig::start(Model::Dense, &CRAMPED, &["--set", "cache.daily_writes=1kB"]).await, chat(1));
    rig.turn(&mut main, 2000).await;
    rig.turn(&mut chat(2), 10).await;
    missed(&rig, &rig.turn(&mut main, 10).await, ("evicted", 10), "`cache.daily_writes` is used up").await;
}
