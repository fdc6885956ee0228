//! What keepwarm says that the engine holds and is doing.

use serde_json::{Value, json};

use crate::harness::*;

const ONE_PLACE: &[&str] = &["-np", "1", "--cache-ram", "0"];

/// Of the head and of each message.
async fn residences(proxy: &Proxy, conversation: &str) -> Value {
    let outline = proxy.get(&format!("/keepwarm/v1/conversations/{conversation}/outline")).await.ok().json;
    outline["rows"].as_array().unwrap().iter().map(|row| row["residence"].clone()).collect()
}

#[tokio::test]
#[ignore = "needs llama-server"]
async fn a_displaced_conversation_is_shown_on_disk_and_the_engine_agrees() {
    for model in Model::BOTH {
        let rig = Rig::start(model, ONE_PLACE, &[]).await;
        let (mut chat, mut rival) = (Chat::new(1, 800), Chat::new(2, 50));
        let id = rig.turn(&mut chat, 800).await.answer.header("x-keepwarm-conversation").to_owned();
        assert_eq!(residences(&rig.proxy, &id).await, json!(["resident", "resident", "resident"]));
        rig.turn(&mut rival, 50).await;
        let displaced = residences(&rig.proxy, &id).await;
        assert_eq!((&displaced[0], &displaced[1]), (&json!("disk"), &json!("disk")));
        rig.turn(&mut chat, 20).await.assert_read_only(20);
        assert_eq!(residences(&rig.proxy, &id).await, json!(vec!["resident"; 5]));
        let caches = rig.proxy.get("/keepwarm/v1/caches").await.ok().json;
        assert_eq!(caches[0]["models"][0]["slots"][0]["conversation"], id);
    }
}

#[tokio::test]
#[ignore = "needs llama-server"]
async fn warming_shows_its_progress_and_turns_a_cold_conversation_resident() {
    let (rig, tap) = Rig::tapped(Model::Dense, ONE_PLACE, &[]).await;
    rig.proxy.post("/keepwarm/v1/import", &Chat::new(1, 1500).ask(1500)).await.ok();
    assert_eq!(residences(&rig.proxy, "latest").await, json!(["cold", "cold"]));

    tap.hold(|passed| passed.tokens() > 2500);
    let watch = async {
        eventually("the last piece is held", async || tap.passed().iter().any(|passed| passed.tokens() > 2500)).await;
        let work = rig.proxy.get("/keepwarm/v1/activity").await.ok().json[0].take();
        tap.release();
        work
    };
    let order = json!({});
    let (warmed, work) = tokio::join!(rig.proxy.post("/keepwarm/v1/warm", &order), watch);
    assert_eq!(json!([work["purpose"], work["stage"], work["estimated"]]), json!(["warm", "reading", false]));
    assert_eq!(work["total"], warmed.ok().json["backends"][0]["tokens"]);
    assert!((1000..=2500).contains(&work["done"].as_u64().unwrap()), "{work}");
    assert_eq!(residences(&rig.proxy, "latest").await, json!(["resident", "resident"]));
}
