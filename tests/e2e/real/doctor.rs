//! `keepwarm doctor`, and what is left of a cached conversation after it.

use serde_json::{Value, json};

use super::ONE_PLACE;
use crate::harness::*;

async fn alone(engine: &Engine, args: &[&str]) -> Value {
    let printed = Home::new().run(&[&["doctor", "--json", "--backend", &engine.url], args].concat()).await.unwrap();
    serde_json::from_str::<Value>(&printed).unwrap()[0].take()
}

/// Of the cache, and of restores.
fn verdicts(exam: &Value) -> [&str; 2] {
    [0, 1].map(|check| exam["checks"][check]["verdict"].as_str().unwrap())
}

#[track_caller]
fn assert_describes(exam: &Value, model: Model, has_files: bool) {
    let kind = match model {
        Model::Dense => "full attention",
        Model::Hybrid => "hybrid",
        Model::Window => "sliding window",
    };
    let found = json!([exam["engine"], exam["kind"], exam["model"], exam["context"]]);
    assert_eq!(found, json!(["llama.cpp", kind, "local", 32768]), "{exam}");
    assert_eq!(exam["advice"].to_string().contains("--slot-save-path"), !has_files, "{exam}");
}

#[tokio::test]
#[ignore = "needs llama-server"]
async fn on_a_bare_engine_it_proves_what_it_safely_can_and_the_conversation_survives() {
    let cases: [(_, &[&str], _, _); 10] = [
        // A slot that was never used.
        (Model::Hybrid, &[], true, ["works", "works"]),
        (Model::Dense, &[], false, ["works", "off"]),
        (Model::Window, &[], true, ["works", "works"]),
        (Model::Window, &[], false, ["works", "off"]),
        (Model::Window, &["--swa-full"], true, ["works", "works"]),
        // The only slot, whose content goes to the RAM cache.
        (Model::Hybrid, &["-np", "1"], true, ["works", "works"]),
        (Model::Hybrid, &["-np", "1"], false, ["works", "off"]),
        // Put aside in a file, where that loses nothing.
        (Model::Dense, ONE_PLACE, true, ["works", "works"]),
        (Model::Hybrid, ONE_PLACE, true, ["untried", "untried"]),
        (Model::Dense, ONE_PLACE, false, ["untried", "off"]),
    ];
    for (model, flags, has_files, expected) in cases {
        let (engine, mut chat) = (Engine::start_with(model, flags, has_files).await, Chat::new(1, 800));
        engine.turn(&mut chat, 100).await;
        let exam = alone(&engine, &[]).await;
        assert_eq!(verdicts(&exam), expected, "{exam}");
        assert_describes(&exam, model, has_files);
        assert_eq!(exam["slots"], if flags.contains(&"-np") { 1 } else { 4 });
        let after = engine.turn(&mut chat, 50).await;
        after.assert_read_only(50);
        assert!(!engine.is_wrong(&after).await);
        assert!(engine.files().iter().all(|(file, _)| file.ends_with("keepwarm-doctor.bin")), "{:?}", engine.files());
    }
}

#[tokio::test]
#[ignore = "needs llama-server"]
async fn force_runs_the_experiment_that_was_held_back_at_the_conversations_cost() {
    let (engine, mut chat) = (Engine::start(Model::Hybrid, ONE_PLACE).await, Chat::new(1, 800));
    engine.turn(&mut chat, 100).await;
    assert_eq!(verdicts(&alone(&engine, &["--force"]).await), ["works", "works"]);
    engine.turn(&mut chat, 50).await.assert_read_over(900);
}

#[tokio::test]
#[ignore = "needs llama-server"]
async fn slow_through_keepwarm_both_conversations_survive() {
    let cases = [
        (Model::Hybrid, &[][..], true),
        (Model::Hybrid, &[], false),
        (Model::Dense, &[], false),
        (Model::Window, &[], true),
        (Model::Hybrid, ONE_PLACE, true),
        (Model::Dense, ONE_PLACE, true),
    ];
    for (model, flags, has_files) in cases {
        let rig = Rig::around(Engine::start_with(model, flags, has_files).await, &[]).await;
        let mut chats = [Chat::new(1, 800), Chat::new(2, 700)];
        for chat in &mut chats {
            rig.turn(chat, 20).await;
        }
        let exam = &rig.proxy.cli_json(&["doctor"]).await[0];
        assert_eq!(verdicts(exam), ["works", if has_files { "works" } else { "off" }], "{exam}");
        assert_describes(exam, model, has_files);
        let [older, newer] = &mut chats;
        let turns = [rig.turn(newer, 50).await, rig.turn(older, 50).await];
        turns.iter().for_each(|turn| turn.assert_read_only(50));
        assert_eq!(rig.proxy.cli_json(&["stats"]).await["conversations"], 2);
        rig.assert_right(&[&turns[0], &turns[1]]).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server"]
async fn a_cache_that_is_off_and_a_folder_that_is_gone_fail_with_the_flags_to_change() {
    let engine = Engine::start(Model::Dense, &["--no-cache-prompt", "-c", "4096"]).await;
    let home = Home::new();
    home.configure(&format!("[[backends]]\nurl = \"{}\"", engine.url));
    std::fs::remove_dir(engine.flags.last().unwrap()).unwrap();
    let nobody = Port::reserve();
    let ended = home.ending(&["doctor", "--url", &nobody.url()]).await;
    assert_eq!(ended.code, 6);
    assert_eq!(home.ending(&["doctor", "--url", &engine.url]).await.out, ended.out.split_once("\n\n").unwrap().1);
    assert_eq!(ended.out.matches("FAILED").count(), 2, "{}", ended.out);
    assert_mentions(&ended.out, &["No keepwarm answers", "--cache-prompt", "is writable", "--ctx-size", "4096 tokens"]);
}
