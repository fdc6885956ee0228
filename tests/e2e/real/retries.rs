//! A client that times out and tries again goes on from what the engine had read.

use crate::harness::*;

/// Slots to spare, and room for a prompt that would outlast any test's patience.
const ROOMY: &[&str] = &["-c", "131072", "-b", "256"];
const RELEASE: &str = "stop processing: n_tokens = ";

/// Hangs up when the engine's log shows the sign once more. Gives the tokens that the slot then holds.
async fn attempt(rig: &Rig, chat: &Chat, sign: &str) -> usize {
    let count = |words: &str| rig.engine.log().matches(words).count();
    let (signs, releases) = (count(sign), count(RELEASE));
    let client = rig.proxy.begin(&with(chat.body(), "stream", true));
    eventually("the engine is reading", async || count(sign) > signs).await;
    client.abort();
    eventually("the engine has let go", async || count(RELEASE) > releases).await;
    rig.engine.log().rsplit(RELEASE).next().unwrap().split(',').next().unwrap().parse().unwrap()
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn slow_a_retry_continues_the_prefill() {
    // On a hybrid model keepwarm reads a long system prompt itself.
    for (model, system, message) in
        [(Model::Dense, 20, 120_000), (Model::Hybrid, 20, 120_000), (Model::Hybrid, 120_000, 20)]
    {
        let (rig, mut chat) = (Rig::start(model, ROOMY, &[]).await, Chat::new(1, system));
        chat.ask(message);
        // The engine reports progress only after some seconds, so a retry that began afresh would not get as far.
        let first = attempt(&rig, &chat, "prompt processing, n_tokens").await;
        let retry = attempt(&rig, &chat, "processing task").await;
        assert!(retry >= first, "the slot held {first} tokens, and after the retry {retry}");
    }
}
