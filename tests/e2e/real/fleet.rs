//! Two llama-servers with the same model behind one keepwarm.

use super::{ONE_PLACE, WARMING};
use crate::harness::*;

async fn pair(flags: &[&str], args: &[&str]) -> (Proxy, [Engine; 2]) {
    let start = async || Engine::start_without_files(Model::Dense, flags).await;
    let engines: [Engine; 2] = tokio::join!(start(), start()).into();
    let proxy = Proxy::start(&engines[0].url, &[&["--backend", &engines[1].url], args].concat()).await;
    eventually("both are probed", async || proxy.log().matches("llama.cpp serving").count() == 2).await;
    (proxy, engines)
}

/// A request that holds its slot until the client hangs up.
fn endless(seed: u64) -> serde_json::Value {
    with(with(with(Chat::new(seed, 20).ask(20), "max_tokens", 30_000), "ignore_eos", true), "stream", true)
}

async fn wait_for_requests(proxy: &Proxy, counts: [usize; 2]) {
    eventually(&format!("the backends have {counts:?} requests"), async || {
        let backends = proxy.get("/keepwarm/v1/backends").await.json;
        (0..2).all(|index| backends[index]["requests"] == counts[index])
    })
    .await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn conversations_stay_where_their_cache_is() {
    let (mut proxy, engines) = pair(ONE_PLACE, &[]).await;
    let turn = async |proxy: &Proxy, chat: &mut Chat, words| {
        let answer = proxy.chat(&chat.ask(words)).await;
        chat.hear(&answer);
        answer.uncached()
    };
    let mut chats = [Chat::new(1, 20), Chat::new(2, 20)];
    for chat in &mut chats {
        turn(&proxy, chat, 1000).await;
    }
    assert!(engines[1].computed().await > 1000, "the second conversation has pushed out the first");

    for restarts in [false, true] {
        if restarts {
            proxy.terminate().await;
            proxy.restart().await;
        }
        for index in [1, 0, 0, 1] {
            let read = turn(&proxy, &mut chats[index], 50).await;
            assert!(read < 170, "conversation {index} read {read} tokens for a message of 50");
        }
    }
    assert_eq!(proxy.get("/v1/models").await.ok().json["data"].as_array().unwrap().len(), 1);
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn killing_an_engine_loses_no_request_that_had_not_started() {
    let (proxy, mut engines) = pair(&["-np", "1"], &[]).await;
    let (started, other) = (proxy.open(&endless(1)).await, proxy.open(&endless(2)).await);
    wait_for_requests(&proxy, [1, 1]).await;
    let queued: Vec<_> = (3..7).map(|seed| proxy.begin(&Chat::new(seed, 20).ask(20))).collect();
    eventually("both engines have a queue", async || {
        let backends = proxy.get("/keepwarm/v1/backends").await.json;
        let counts = [0, 1].map(|index| backends[index]["requests"].as_u64().unwrap());
        counts[0] > 1 && counts[0] + counts[1] == 6
    })
    .await;
    engines[0].kill();
    let late = proxy.begin(&Chat::new(7, 20).ask(20));
    assert!(!read_to_end(started).await.1, "a reply that was cut off must not look whole");
    drop(other);
    for client in queued.into_iter().chain([late]) {
        client.await.unwrap().ok();
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_conversation_whose_engine_has_died_goes_on_at_the_other_and_stays_there() {
    let (proxy, mut engines) = pair(&[], WARMING).await;
    let mut chat = Chat::new(1, 20);
    for step in 0..3 {
        let answer = proxy.chat(&chat.ask(if step == 0 { 1000 } else { 50 })).await;
        chat.hear(&answer);
        assert_eq!(answer.uncached() > 1000, step < 2);
        match step {
            0 => engines[0].kill(),
            1 => {
                engines[0].restart().await;
                eventually("it is probed again", async || proxy.log().matches("llama.cpp serving").count() == 3).await;
            }
            _ => assert!(engines[0].computed().await < 500, "the old home has read the conversation"),
        }
    }
}
