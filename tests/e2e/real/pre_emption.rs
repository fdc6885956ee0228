//! A client comes before warming, and what warming has read by then is kept.

use super::{ONE_PLACE, WARMING_OFTEN};
use crate::harness::*;

/// The most that warming reads in one go.
const PIECE: usize = 2048;

/// Sends `body` while the tap holds a warming of more than this many tokens, and then lets that through.
async fn interrupt(rig: &Rig, tap: &Tap, tokens: usize, body: serde_json::Value) -> Answer {
    eventually("warming is under way", async || tap.passed().iter().any(|request| request.tokens() > tokens)).await;
    let client = rig.proxy.begin(&body);
    let has_arrived = async || rig.proxy.get("/keepwarm/v1/backends").await.json[0]["requests"] == 1;
    eventually("the client has arrived", has_arrived).await;
    tap.release();
    client.await.unwrap().ok()
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_client_waits_for_one_piece_of_a_long_warming_and_no_progress_is_lost() {
    const WORDS: usize = 3 * PIECE;

    for model in Model::BOTH {
        let (rig, tap) = Rig::tapped(model, &[], &[]).await;
        let (mut chat, before) = (Chat::new(1, 20), rig.engine.computed().await);
        let file = rig.proxy.home.write("long.json", chat.ask(WORDS).to_string());
        tap.hold(|request| request.tokens() > PIECE + 100);
        let args = ["warm", &file];
        tokio::join!(rig.proxy.cli(&args), interrupt(&rig, &tap, PIECE + 100, Chat::new(2, 20).ask(50)));

        let passed = tap.passed();
        let longest = passed.iter().take_while(|request| request.route != CHAT).map(|request| request.tokens()).max();
        assert!(longest < Some(2 * PIECE + 100), "the client waited until {longest:?} tokens were read");
        let turn = rig.send(chat.body()).await;
        turn.assert_read_only(0);
        let read = rig.engine.computed().await - before;
        assert!(read < WORDS + 300, "{read} tokens were read in all");
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_conversation_takes_over_from_its_own_warming() {
    const WORDS: usize = 3 * PIECE;

    for model in Model::BOTH {
        let (rig, tap) = Rig::tapped(model, ONE_PLACE, WARMING_OFTEN).await;
        let mut chat = Chat::new(1, 20);
        rig.turn(&mut chat, WORDS).await;
        rig.proxy.wait_for_timer(1).await;
        tap.clear();
        tap.hold(|request| request.tokens() > 0);
        rig.engine.turn(&mut Chat::new(2, 20), 100).await;
        let before = rig.engine.computed().await;
        let body = chat.ask(50);
        let answer = interrupt(&rig, &tap, 0, body.clone()).await;
        let read = rig.engine.computed().await - before;
        assert!(read < WORDS + 300, "{read} tokens were read in all");
        rig.assert_right(&[&Turn { body, answer, read }]).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_warming_that_has_to_be_broken_off_goes_on_from_where_the_engine_got_to() {
    const WORDS: usize = 4 * PIECE;

    for model in Model::BOTH {
        let (rig, tap) = Rig::tapped(model, &[], &[]).await;
        // Once somebody else has used the engine it may hold any conversation, so one is offered whole.
        rig.engine.turn(&mut Chat::new(3, 20), 20).await;
        let mut chat = Chat::new(1, 20);
        chat.ask(WORDS);
        chat.messages.push(assistant("A reply."));
        let file = rig.proxy.home.write("long.json", chat.body().to_string());
        tap.hold(|request| request.tokens() > WORDS);
        let args = ["warm", &file];
        tokio::join!(rig.proxy.cli(&args), interrupt(&rig, &tap, WORDS, Chat::new(2, 20).ask(50)));

        let turn = rig.turn(&mut chat, 50).await;
        turn.assert_read_only(50);
        // Builds differ on whether they count a cancelled task, so this is keepwarm's count.
        let log = rig.proxy.log();
        let read: usize = log.rsplit_once("(asked): read ").unwrap().1.split(' ').next().unwrap().parse().unwrap();
        assert!(read < WORDS - PIECE + 400, "{read} tokens were read after the interruption");
        rig.assert_right(&[&turn]).await;
    }
}
