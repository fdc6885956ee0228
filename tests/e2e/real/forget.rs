//! Forgetting reaches the engine's slots and snapshot files, and the log of an engine that keepwarm runs has no text.

use std::path::PathBuf;

use serde_json::json;

use super::SAVE_AT_ONCE;
use crate::harness::*;

const CANARY: &str = "the yellow canary sang seven notes";

/// Two saved conversations, the second with the canary.
struct Saved {
    rig: Rig,
    other: Chat,
    id: String,
    slots: PathBuf,
    /// The canary as a snapshot file has it, and as the list of snapshots has it.
    traces: [Vec<u8>; 2],
}

impl Saved {
    /// With `is_unseen`, keepwarm is told of another folder, as if the engine were on another machine.
    async fn start(model: Model, flags: &[&str], is_unseen: bool) -> Self {
        let (engine, home) = (Engine::start(model, flags).await, Home::new());
        if is_unseen {
            home.configure(&format!("[[backends]]\nurl = '{}'\nslot_dir = {:?}", engine.url, home.path("elsewhere")));
        }
        let rig =
            Rig { proxy: Proxy::start_in(home, &[&["--backend", &engine.url], SAVE_AT_ONCE].concat()).await, engine };
        rig.wait_for_probes(1).await;
        let (mut other, mut secret) = (Chat::new(1, 20), Chat::new(2, 20));
        rig.turn(&mut other, 800).await;
        rig.wait_for_snapshots(1).await;
        secret.messages.push(user(&format!("Note {CANARY}")));
        secret.messages.push(assistant("Noted."));
        let id = rig.turn(&mut secret, 800).await.answer.header("x-keepwarm-conversation").into();
        rig.wait_for_snapshots(2).await;

        let tokens =
            rig.engine.post("/tokenize", &json!({"content": format!(" {CANARY}")})).await.json["tokens"].take();
        let in_file =
            serde_json::from_value::<Vec<u32>>(tokens.clone()).unwrap().into_iter().flat_map(u32::to_le_bytes);
        let traces = [in_file.collect(), tokens.to_string().trim_matches(['[', ']']).into()];
        let slots = rig.engine.files()[0].0.parent().unwrap().to_owned();
        rig.proxy.cli(&["ls"]).await;
        assert_eq!(files_with(&slots, &traces[0]).len(), 1);
        assert!(!files_with(&rig.proxy.home.data_dir(), &traces[1]).is_empty());
        Self { rig, other, id, slots, traces }
    }

    fn assert_not_stored(&self) {
        assert_gone(&self.rig.proxy.home.data_dir(), CANARY);
        assert_gone(&self.rig.proxy.home.data_dir(), &self.traces[1]);
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn its_snapshot_and_its_slot_are_emptied_and_another_conversations_snapshot_still_serves() {
    for (model, is_unseen) in [(Model::Dense, false), (Model::Hybrid, true)] {
        let mut saved = Saved::start(model, &["-np", "2"], is_unseen).await;
        let said = saved.rig.proxy.cli(&["forget", &saved.id]).await;
        assert!(!said.contains("snapshot"), "{said}");
        saved.assert_not_stored();
        for slot in 0..2 {
            saved.rig.engine.slot_action(slot, "save", &format!("slot-{slot}.bin")).await;
        }
        assert_gone(&saved.slots, &saved.traces[0]);

        saved.rig.restart_engine().await;
        let turn = saved.rig.turn(&mut saved.other, 30).await;
        turn.assert_read_only(30);
        saved.rig.assert_right(&[&turn]).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_snapshot_that_cannot_be_reached_is_named_and_emptied_when_the_engine_is_back() {
    let mut saved = Saved::start(Model::Hybrid, &[], true).await;
    saved.rig.engine.kill();
    saved.rig.proxy.restart().await;
    let file = files_with(&saved.slots, &saved.traces[0]).remove(0);
    assert_mentions(&saved.rig.proxy.cli(&["forget", &saved.id]).await, &[file.file_name().unwrap().to_str().unwrap()]);
    saved.assert_not_stored();
    saved.rig.restart_engine().await;
    eventually("the file is emptied", async || files_with(&saved.slots, &saved.traces[0]).is_empty()).await;
    let turn = saved.rig.turn(&mut saved.other, 30).await;
    saved.rig.assert_right(&[&turn]).await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_managed_engines_errors_leave_no_text_in_any_log_or_after_forgetting_in_any_file() {
    let model = Model::Dense.file();
    let args = [&["--set", "server.engine_wait=1m", "--model", model.to_str().unwrap(), "--"], STEADY_FLAGS];
    let mut proxy = Proxy::start_in(Home::new(), &args.concat()).await;
    let mut chat = Chat::new(1, 600);
    chat.messages.push(user(CANARY));
    proxy.chat(&chat.body()).await;
    let refused = proxy.post(CHAT, &with(chat.body(), "tools", json!([{"name": CANARY}]))).await;
    assert_mentions(refused.error(500), &[CANARY]);
    proxy.post(CHAT, &with(chat.body(), "grammar", format!("root ::= (((\n{CANARY}"))).await;
    proxy.cli(&["forget", "--all", "--yes"]).await;
    proxy.terminate().await;
    assert_gone(&proxy.home.path(""), CANARY);
    let log = std::fs::read_to_string(proxy.home.data_dir().join("llama-server.log")).unwrap();
    assert_mentions(&log, &["loading model", "total time", "got exception", "[left out]"]);
    let files = std::fs::read_dir(proxy.home.data_dir().join("slots")).unwrap().map(|file| file.unwrap().file_name());
    assert_eq!(files.filter(|name| !name.to_string_lossy().contains("probe")).count(), 0, "it was saved at the end");
}
