//! An agent gets its answers whatever the length of its work, and however long a summary takes.

use super::{Bench, generates, prompt_tokens};
use crate::folds::{Agent, is_consultation};
use crate::harness::*;

/// Each result has `words`, and all together must be more than the engine's context.
pub async fn a_tool_loop_outlasts_the_context(engine: &Client, steps: usize, words: usize) {
    let (bench, mut agent) = (Bench::before(engine, &[]).await, Agent::new(2, 100));
    agent.chat.messages.push(user("Fix the build."));
    let (mut longest, mut sent) = (0, 0);
    for _ in 0..steps {
        longest = longest.max(prompt_tokens(&agent.step(&bench.proxy, words).await));
        sent += bench.requests().1.len();
        bench.tap.clear();
    }
    assert_eq!(sent, steps, "a request was refused and sent again");
    let compactions = bench.compactions().await;
    println!("{steps} steps took {compactions} compactions, and the longest prompt had {longest} tokens");
    assert!((1..=5).contains(&compactions), "{compactions} compactions");
    assert_eq!(bench.proxy.metric("keepwarm_fold_failures_total", &[]).await, 0.0);
    assert_mentions(&engine.post(CHAT, &agent.body()).await.text, &["context"]);
}

pub async fn a_retry_joins_the_summary_of_a_client_that_gave_up(engine: &Client) {
    let (bench, mut agent) = (Bench::before(engine, &["compaction.at=1000"]).await, Agent::new(3, 50));
    agent.chatter(&bench.proxy, 600).await;
    agent.chat.ask(300);
    bench.tap.hold(|passed| generates(passed) && is_consultation(&passed.json));
    let first = bench.proxy.begin(&agent.body());
    eventually("a summary is asked for", async || !bench.requests().0.is_empty()).await;
    first.abort();
    bench.proxy.wait_for_outcome("cancelled", 1).await;

    // A request is counted before it waits for its conversation's turn.
    let counts = || bench.tap.passed().iter().filter(|passed| passed.route.ends_with("/tokenize")).count();
    let (before, retry) = (counts(), bench.proxy.begin(&agent.body()));
    eventually("the retry has arrived", async || counts() > before).await;
    bench.tap.release();
    assert!(prompt_tokens(&retry.await.unwrap().ok()) < 1000);
    assert_eq!((bench.requests().0.len(), bench.compactions().await), (1, 1));
}
