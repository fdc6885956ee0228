//! The engine is killed, or used by somebody else, in the middle of keepwarm's work.

use super::*;

const PATIENT: &[&str] = &["--set", "server.engine_wait=1m"];

async fn tapped(model: Model) -> (Rig, Tap) {
    Rig::tap(Engine::start(model, ONE_PLACE).await, &[SAVE_AT_ONCE, PATIENT].concat()).await
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_kill_in_mid_stream_breaks_off_the_stream_and_nothing_else() {
    let mut rig = Rig::start(Model::Hybrid, &[], SAVE_AT_ONCE).await;
    let mut chat = Chat::new(1, 20);
    rig.turn(&mut chat, 1200).await;
    rig.wait_for_snapshots(1).await;
    let stream = begin_endless_reply(&rig.proxy).await;
    rig.engine.kill();
    assert!(!read_to_end(stream).await.1, "half a reply must not look whole");
    rig.proxy.wait_for_outcome("cut", 1).await;

    rig.restart_engine().await;
    wait_until_idle(&rig).await;
    let turn = rig.turn(&mut chat, 100).await;
    turn.assert_read_only(100);
    rig.assert_right(&[&turn]).await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn the_half_of_a_snapshot_that_a_kill_in_mid_save_leaves_is_never_restored() {
    for model in Model::BOTH {
        let (mut rig, tap) = tapped(model).await;
        let mut chat = Chat::new(1, 20);
        tap.clear();
        tap.hold(|passed| passed.route.ends_with("action=save"));
        chat.ask(1200);
        chat.hear(&rig.proxy.chat(&chat.body()).await);
        let name = wait_for_request(&tap, "action=save").await["filename"].take();
        rig.engine.slot_action(0, "save", name.as_str().unwrap()).await;
        rig.engine.kill();
        let (file, size) = rig.engine.files().remove(0);
        fs::File::options().write(true).open(file).unwrap().set_len(size / 2).unwrap();
        tap.clear();
        tap.release();

        rig.restart_engine().await;
        let turn = rig.turn(&mut chat, 100).await;
        turn.assert_read_over(1200);
        wait_until_idle(&rig).await;
        rig.assert_right(&[&turn]).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_request_whose_restore_is_ended_by_a_kill_is_answered_by_the_next_engine() {
    for model in Model::BOTH {
        let (mut rig, tap) = tapped(model).await;
        let body = displaced(&rig).await.ask(100);
        tap.clear();
        tap.hold(|passed| passed.route.ends_with("action=restore"));
        let client = rig.proxy.begin(&body);
        wait_for_request(&tap, "action=restore").await;
        rig.engine.kill();
        tap.release();
        rig.engine.restart().await;

        let answer = client.await.unwrap().ok();
        wait_until_idle(&rig).await;
        rig.assert_right(&[&Turn { body, answer, read: 0 }]).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn somebody_who_takes_the_slot_after_a_restore_changes_nobodys_answer() {
    for model in Model::BOTH {
        let (rig, tap) = tapped(model).await;
        let body = displaced(&rig).await.ask(100);
        tap.clear();
        tap.hold(|passed| passed.route == CHAT);
        let client = rig.proxy.begin(&body);
        wait_for_request(&tap, "action=restore").await;
        wait_for_request(&tap, CHAT).await;
        let theirs = rig.engine.turn(&mut Chat::new(3, 20), 1400).await;
        tap.release();

        let ours = Turn { answer: client.await.unwrap().ok(), body, read: 0 };
        assert!(ours.answer.uncached() > 1200);
        wait_until_idle(&rig).await;
        rig.assert_right(&[&theirs, &ours]).await;
    }
}
