//! A client that hangs up frees the engine.

use serde_json::Value;

use crate::harness::*;

/// One slot, with room for requests that would outlast any test's patience.
const ROOMY: &[&str] = &["-np", "1", "-c", "262144", "-b", "512"];

fn endless_reply(stream: bool) -> Value {
    with(with(with(Chat::new(2, 20).ask(50), "max_tokens", 250_000), "ignore_eos", true), "stream", stream)
}

async fn wait_until_busy(engine: &Engine) {
    eventually("the engine is at work", async || engine.busy_slots().await == 1).await;
}

/// The engine looks for a hang-up only after a second with no results, and an answer to `/metrics` counts as one. So
/// this watches its log first.
async fn wait_until_freed(engine: &Engine, cancellations: usize) {
    eventually("the engine cancels the task", async || engine.cancellations() >= cancellations).await;
    eventually("the engine is idle", async || engine.busy_slots().await == 0).await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_hang_up_during_a_prefill_frees_the_engine() {
    for (model, stream) in [(Model::Dense, false), (Model::Hybrid, true)] {
        let rig = Rig::start(model, ROOMY, &[]).await;
        let client = rig.proxy.begin(&with(Chat::new(1, 20).ask(100_000), "stream", stream));
        wait_until_busy(&rig.engine).await;
        client.abort();
        wait_until_freed(&rig.engine, 1).await;
        rig.proxy.wait_for_outcome("cancelled", 1).await;
        let next = rig.turn(&mut Chat::new(2, 20), 100).await;
        rig.assert_right(&[&next]).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_hang_up_during_keepwarms_own_prefill_frees_the_engine() {
    // On a hybrid model keepwarm reads a new system prompt itself, so as to save there.
    let rig = Rig::start(Model::Hybrid, ROOMY, &[]).await;
    let client = rig.proxy.begin(&Chat::new(1, 100_000).ask(10));
    wait_until_busy(&rig.engine).await;
    client.abort();
    wait_until_freed(&rig.engine, 1).await;
    let next = rig.turn(&mut Chat::new(2, 20), 100).await;
    rig.assert_right(&[&next]).await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_hang_up_during_a_reply_frees_the_engine() {
    let rig = Rig::start(Model::Hybrid, ROOMY, &[]).await;
    for (count, stream) in [(1, true), (2, false)] {
        let client = rig.proxy.begin(&endless_reply(stream));
        // Before a retry, the slot is first busy with a short task of keepwarm's own.
        eventually("the engine is at work on the reply", async || {
            let slot = rig.engine.get("/slots").await.json[0].take();
            slot["is_processing"] == true && slot["params"]["n_predict"] == 250_000
        })
        .await;
        client.abort();
        wait_until_freed(&rig.engine, count).await;
    }
    let retry = rig.send(Chat::new(2, 20).ask(50)).await;
    rig.assert_right(&[&retry]).await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_request_whose_client_left_the_queue_is_never_read() {
    let rig = Rig::start(Model::Dense, ROOMY, &[]).await;
    let occupant = rig.proxy.open(&endless_reply(true)).await;
    let before = rig.engine.computed().await;

    // Sent by hand, as only then is it sure that the whole request went out before the hang-up.
    let body = Chat::new(1, 20).ask(2000).to_string();
    let head = format!("POST {CHAT} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n", body.len());
    let mut queued = std::net::TcpStream::connect(rig.proxy.url.trim_start_matches("http://")).unwrap();
    std::io::Write::write_all(&mut queued, (head + &body).as_bytes()).unwrap();
    let behind = rig.proxy.begin(&Chat::new(3, 20).ask(100));
    // Listing the models takes a round trip to the engine, during which both requests join the queue.
    rig.proxy.get("/v1/models").await.ok();
    drop(queued);
    rig.proxy.wait_for_outcome("cancelled", 1).await;

    drop(occupant);
    behind.await.unwrap().ok();
    let read = rig.engine.computed().await - before;
    assert!(read < 2000, "the engine read {read} tokens");
}
