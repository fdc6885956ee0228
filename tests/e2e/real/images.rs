//! Conversations with images in them. Not every build can save a slot while a projector is loaded.

use base64::Engine as _;
use serde_json::{Value, json};

use super::{SAVE_AT_ONCE, WARMING};
use crate::harness::*;

async fn start(model: Model, args: &[&str]) -> Rig {
    Rig::start(model, &["--mmproj", testbed().join("models/vision.gguf").to_str().unwrap()], args).await
}

/// It takes about 260 tokens.
fn picture(seed: u64) -> Value {
    let mut random = fastrand::Rng::with_seed(seed);
    let file: Vec<u8> = b"P6 16 16 255\n".iter().copied().chain((0..16 * 16 * 3).map(|_| random.u8(..))).collect();
    let url = format!("data:image/x-portable-pixmap;base64,{}", base64::engine::general_purpose::STANDARD.encode(file));
    json!({"role": "user", "content": [{"type": "text", "text": "Look"}, {"type": "image_url", "image_url": {"url": url}}]})
}

/// Two images and a long message after each.
async fn illustrated(rig: &Rig) -> Chat {
    let mut chat = Chat::new(1, 300);
    for seed in [1, 2] {
        chat.messages.push(picture(seed));
        chat.hear(&rig.proxy.chat(&chat.body()).await);
        rig.turn(&mut chat, 600).await;
    }
    chat
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_branch_after_an_image_does_not_cost_the_main_line() {
    for model in Model::ALL {
        let rig = start(model, &[]).await;
        let mut main = illustrated(&rig).await;
        let (fork, back) = (rig.turn(&mut main.fork(2), 50).await, rig.turn(&mut main, 50).await);
        fork.assert_read_only(50);
        back.assert_read_only(50);
        rig.assert_right(&[&fork, &back]).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_snapshot_goes_past_the_same_images_and_is_not_used_for_others() {
    for model in Model::ALL {
        let mut rig = start(model, SAVE_AT_ONCE).await;
        let can_save = !rig.proxy.log().contains("vision projector");
        let mut chat = illustrated(&rig).await;
        if can_save {
            rig.wait_until_saved(2000).await;
        }
        rig.restart_engine().await;
        let mut other = chat.fork(4);
        other.messages[1] = picture(3);
        let (changed, same) = (rig.turn(&mut other, 30).await, rig.turn(&mut chat, 30).await);
        changed.assert_read_over(1600);
        if can_save {
            same.assert_read_only(30)
        } else {
            same.assert_read_over(1600)
        }
        rig.assert_right(&[&changed, &same]).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn after_a_restart_warming_reads_a_conversation_again_with_its_images() {
    let mut rig = start(Model::Hybrid, WARMING).await;
    let mut chat = illustrated(&rig).await;
    rig.turn(&mut chat, 600).await;
    rig.restart_engine().await;
    rig.proxy.wait_for_warmed(2600).await;
    let turn = rig.turn(&mut chat, 30).await;
    turn.assert_read_only(30);
    rig.assert_right(&[&turn]).await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn images_count_as_the_engine_counts_them_and_their_summary_comes_from_the_cache() {
    // By the usual guess, these two images alone would be over the threshold.
    let rig = start(Model::Hybrid, &["--set", "compaction.auto=true", "--set", "compaction.at=4500"]).await;
    let mut chat = illustrated(&rig).await;
    rig.turn(&mut chat, 600).await.assert_read_only(600);
    assert_eq!(rig.proxy.metric("keepwarm_prompt_tokens_total", &[("purpose", "compact")]).await, 0.0);
    rig.turn(&mut chat, 1900).await;
    let cached = rig.proxy.metric("keepwarm_cached_tokens_total", &[("purpose", "compact")]).await;
    assert!(cached > 2000.0, "{cached} tokens of the summary request were cached");
}
