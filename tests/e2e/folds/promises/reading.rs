//! Neither a summary, nor the turns after it, nor undoing it reads anything twice.

use super::{Bench, prompt_tokens};
use crate::folds::{Agent, EAGER};
use crate::harness::*;

const HEAD: usize = 600;
const SMALL: usize = 20;
/// Tokens that a turn may read beyond its message: a call, its reasoning and the template's markers.
const SLACK: usize = 120;

/// One conversation of `tokens` serves every case, as reading it is what takes the time. Its last quarter is a tool
/// loop, whose reasoning a template may drop.
pub async fn summaries_and_undo_read_only_what_is_new(engine: &Client, tokens: usize) {
    let bench = Bench::before(engine, &[&format!("compaction.at={tokens}"), "compaction.keep_tokens=300"]).await;
    let (proxy, mut agent, mut so_far) = (&bench.proxy, Agent::new(1, HEAD), (0.0, 0.0));
    let mut assert_summary_was_cached = async |case: &str| {
        let count = async |name| proxy.metric(name, &[("purpose", "compact")]).await;
        let now = (count("keepwarm_prompt_tokens_total").await, count("keepwarm_cached_tokens_total").await);
        let (prompt, cached) = (now.0 - so_far.0, now.1 - so_far.1);
        so_far = now;
        println!("{case}: {cached} of the summary request's {prompt} tokens were cached");
        assert!(prompt > tokens as f64 * 0.8 && cached >= prompt * 0.95, "{case}: {cached} of {prompt} were cached");
        prompt as usize
    };
    let assert_read = |what: &str, read: usize, most: usize| {
        println!("{what} read {read} tokens");
        assert!(read <= most, "{what} read {read} tokens, not at most {most}");
    };

    while prompt_tokens(&agent.chatter(proxy, tokens / 16).await) < tokens * 2 / 3 {}
    agent.say(proxy, "Now fix the build.").await;
    agent.chat.messages.pop();
    let (mut answer, mut read) = bench.measure(agent.step(proxy, 200)).await;
    while bench.compactions().await == 0 {
        assert!(prompt_tokens(&answer) < tokens + SLACK, "no compaction at {}", prompt_tokens(&answer));
        (answer, read) = bench.measure(agent.step(proxy, 200)).await;
    }
    let asked = assert_summary_was_cached("in a tool loop").await;
    assert_read("the step with the summary", read, asked / 20 + prompt_tokens(&answer) - HEAD);
    assert_read("a later step", bench.measure(agent.step(proxy, SMALL)).await.1, SMALL + SLACK);

    // The agent's calls are made up, so its history does not pass through the engine's last reply.
    proxy.cli(&["undo", answer.header("x-keepwarm-node")]).await;
    let (_, read) = bench.measure(agent.step(proxy, SMALL)).await;
    assert_eq!(bench.last_prompt()["messages"], agent.body()["messages"]);
    // Three steps are new to that prompt. A hybrid model goes over one more, to save the folded one at a boundary.
    assert_read("the step after undo", read, 2 * (200 + SMALL) + 4 * SLACK);

    agent.finish(proxy).await;
    let mut plain = agent.chat.messages.clone();
    let (_, read) = bench.measure(agent.command(proxy, "::compact", "Compacted")).await;
    assert_read("::compact", read, assert_summary_was_cached("after a loop's final reply").await / 20);
    agent.command(proxy, "::undo", "Undid").await;
    agent.chatter(proxy, SMALL).await;
    plain.push(agent.chat.messages[agent.chat.messages.len() - 2].clone());
    assert_eq!(bench.last_prompt()["messages"].as_array(), Some(&plain));

    let (_, read) = bench.measure(agent.command(proxy, "::compact keep the build", "Compacted")).await;
    assert_read("::compact", read, assert_summary_was_cached("after a prompt's reply").await / 20);
    let (answer, read) = bench.measure(agent.chatter(proxy, SMALL)).await;
    assert_read(&format!("the next turn, of {},", prompt_tokens(&answer)), read, prompt_tokens(&answer) - HEAD);
    assert_read("a later turn", bench.measure(agent.chatter(proxy, SMALL)).await.1, SMALL + SLACK);
    agent.command(proxy, "::undo", "Undid").await;
    assert_read("the turn after ::undo", bench.measure(agent.chatter(proxy, SMALL)).await.1, tokens / 10);
}

/// The summary's request and answer lie in the engine's cache where the next turn is to go.
pub async fn a_summary_made_while_idle_costs_later_turns_nothing(engine: &Client) {
    let (bench, mut agent) = (Bench::before(engine, &["compaction.at=4000", EAGER]).await, Agent::new(6, HEAD));
    let proxy = &bench.proxy;
    let mut tokens = prompt_tokens(&agent.chatter(proxy, 1000).await);
    tokens = prompt_tokens(&agent.chatter(proxy, 3400 - tokens - SLACK).await);
    tokens = prompt_tokens(&agent.chatter(proxy, 3700 - tokens).await);
    proxy.wait_for_log("a summary is ready").await;

    let (_, read) = bench.measure(agent.chatter(proxy, SMALL)).await;
    println!("the turn after an idle summary read {read} tokens");
    assert!(read <= SMALL + SLACK && bench.compactions().await == 0, "{read} tokens were read");
    agent.chatter(proxy, 4000 - tokens).await;
    assert_eq!((bench.requests().0.len(), bench.compactions().await), (1, 1));
}
