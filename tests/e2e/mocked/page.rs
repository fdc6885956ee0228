//! The page's files, and the admin routes that are there for it.

use serde_json::{Value, json};

use crate::harness::*;

const LATEST: &str = "/keepwarm/v1/conversations/latest";

#[tokio::test]
async fn every_file_that_the_page_names_is_served_under_a_strict_policy() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    let front = proxy.get("/").await.ok();
    assert_mentions(front.header("content-security-policy"), &["default-src 'none'", "trusted-types 'none'"]);
    let (mut texts, mut names) = (vec![front.text], Vec::new());
    while let Some(text) = texts.pop() {
        for name in text.split('"').filter_map(|quoted| quoted.strip_prefix("page/").or(quoted.strip_prefix("./"))) {
            if !names.iter().any(|known| known == name) {
                names.push(name.to_owned());
                texts.push(proxy.get(&format!("/page/{name}")).await.ok().text);
            }
        }
    }
    assert!(names.iter().any(|name| name == "turn.js"), "the imports were not followed: {names:?}");
    proxy.get("/page/mod.rs").await.error(404);
}

#[tokio::test]
async fn the_saving_is_the_cached_tokens_at_the_median_pace_of_long_reads() {
    let engine = Mock::start();
    let (proxy, mut inbox, mut chat) = (Proxy::start(&engine.url, &[]).await, engine.take_over(), Chat::new(1, 9));
    let counts = [(1000, Some(0)), (3000, Some(1000)), (3010, Some(3000)), (4000, None), (9000, Some(500))];
    for (prompt, cached) in counts {
        let (asking, mut whole) = (proxy.begin(&chat.ask(9)), completion(&[assistant(&chat.text(20))]));
        whole["usage"] = json!({"prompt_tokens": prompt, "prompt_tokens_details": {"cached_tokens": cached}});
        inbox.next().await.answer(200, &whole);
        chat.hear(&asking.await.unwrap());
    }
    let turns = proxy.get(&format!("{LATEST}/tree")).await.ok().json["turns"].take();
    let pace = |(turn, read): (usize, f64)| turns[turn]["first_token_seconds"].as_f64().unwrap() / read;
    let mut paces = [(0, 1000.0), (1, 2000.0), (4, 8500.0)].map(pace);
    paces.sort_by(f64::total_cmp);

    let savings = proxy.get("/keepwarm/v1/savings").await.ok().json;
    let figures = ["turns", "unreported_turns", "prompt_tokens", "cached_tokens"].map(|name| savings[name].clone());
    assert_eq!(figures, [4, 1, 16_010, 4500]);
    assert!((savings["seconds_saved"].as_f64().unwrap() - 4500.0 * paces[1]).abs() < 1e-6, "{savings}");
    let misses = savings["misses"].as_array().unwrap().iter().map(|each| json!([each["reason"], each["tokens"]]));
    assert_eq!(misses.collect::<Value>(), json!([["evicted", 2510], ["first_sight", 1000]]));
    assert_eq!(proxy.get("/keepwarm/v1/savings?seconds=0").await.ok().json["spans"], json!([]));
}

#[tokio::test]
async fn an_outline_accounts_for_every_message_once_and_refuses_what_it_cannot_do() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    let other = proxy.post("/keepwarm/v1/import", &json!([user("Another")])).await.ok().json["node"].take();
    let history: Value = (0..1000).map(|at| [user, assistant][at % 2](&format!("Größe {at}"))).collect();
    proxy.post("/keepwarm/v1/import", &history).await.ok();

    let outline = proxy.get(&format!("{LATEST}/outline?open=500-502,993-2000")).await;
    assert_mentions(outline.error(400), &["up to 500 messages"]);
    let outline = proxy.get(&format!("{LATEST}/outline?open=500-502,3-4,990-1100")).await.ok().json;
    let end = |row: &Value| row["range"]["end"].as_u64().unwrap_or_else(|| row["at"].as_u64().unwrap() + 1);
    let ends: Vec<u64> = outline["rows"].as_array().unwrap().iter().map(end).collect();
    assert_eq!(ends, [1, 2, 3, 4, 500, 501, 502].into_iter().chain(990..=1000).collect::<Vec<_>>());

    let found = proxy.get(&format!("{LATEST}/search?words=99+GRÖßE")).await.ok().json;
    assert_eq!((&found["total"], &found["hits"][0]["excerpt"]), (&json!(19), &json!("Größe 999")));
    for query in ["outline?open=ten", "outline?seen=maybe", "outline?through=xyz", "search?words=+", "search"] {
        proxy.get(&format!("{LATEST}/{query}")).await.error(400);
    }
    let astray = proxy.get(&format!("{LATEST}/outline?through={}", other.as_str().unwrap())).await;
    assert_mentions(astray.error(404), &["not in this conversation"]);
}
