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
async fn the_saving_prices_each_turns_cached_tokens_at_the_speed_of_its_time() {
    let engine = Mock::start();
    let (proxy, mut inbox, mut chat) = (Proxy::start(&engine.url, &[]).await, engine.take_over(), Chat::new(1, 9));
    let savings = async || proxy.get("/keepwarm/v1/savings").await.ok().json;
    let mut turn = async |prompt: u32, cached: Option<u32>, milliseconds: u32| {
        let (asking, mut whole) = (proxy.begin(&chat.ask(9)), completion(&[assistant(&chat.text(20))]));
        whole["usage"] = json!({"prompt_tokens": prompt, "prompt_tokens_details": {"cached_tokens": cached}});
        whole["timings"] = json!({"prompt_ms": milliseconds});
        inbox.next().await.answer(200, &whole);
        chat.hear(&asking.await.unwrap());
        savings().await["seconds_saved"].as_f64().unwrap()
    };
    turn(1000, Some(0), 2000).await;
    turn(3000, Some(1000), 4000).await;
    // So short a read says nothing of the speed.
    let slow = turn(3010, Some(3000), 500).await;
    assert!((slow - 4000.0 * 0.002).abs() < 1e-6, "{slow}");
    turn(4000, None, 1).await;
    let more = turn(9000, Some(500), 85).await - slow;
    assert!(0.0 < more && more < 500.0 * 0.002, "{more}");

    let savings = savings().await;
    let figures = ["turns", "unreported_turns", "prompt_tokens", "cached_tokens"].map(|name| savings[name].clone());
    assert_eq!(figures, [4, 1, 16_010, 4500]);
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

#[tokio::test]
async fn only_the_latest_preview_is_accepted_once_and_only_while_nothing_has_changed() {
    let engine = Mock::start();
    let (proxy, mut chat) = (Proxy::start(&engine.url, &["--set", "compaction.keep_tokens=10"]).await, Chat::new(1, 9));
    let history: Value = (0..8).map(|at| [user, assistant][at % 2](&chat.text(1 + at % 2 * 3000))).collect();
    proxy.post("/keepwarm/v1/import", &history).await.ok();
    let order = async |name: &str, body: Value| proxy.post(&format!("{LATEST}/{name}"), &body).await;
    let preview = async || order("compact", json!({"dry_run": true})).await.ok().json["fold"].take();
    let accept = async |fold: &Value| order("accept", json!({"fold": fold["id"]})).await;

    let (replaced, outdated) = (preview().await, preview().await);
    assert_mentions(accept(&replaced).await.error(409), &["no longer held"]);
    order("pin", json!({"text": "Use tabs"})).await.ok();
    assert_mentions(accept(&outdated).await.error(409), &["has changed since"]);
    // After an undo, a `compact` would not use a stored summary.
    for _ in 0..2 {
        let shown = preview().await;
        assert_eq!(accept(&shown).await.ok().json["fold"], shown);
        assert_eq!(proxy.get(&format!("{LATEST}/status")).await.json["folds"][0]["text"], shown["text"]);
        accept(&shown).await.error(409);
        order("undo", json!({})).await.ok();
    }
}

#[tokio::test]
async fn only_a_users_message_is_replaced_and_the_new_one_stands_beside_it() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    let history = [user("One"), assistant("Two"), user("Three")];
    proxy.post("/keepwarm/v1/import", &json!(history)).await.ok();
    let nodes = async || proxy.get(&format!("{LATEST}/tree")).await.ok().json["nodes"].take();
    let old = nodes().await;
    let branch = async |at: usize, body: Value| {
        proxy.post(&format!("/keepwarm/v1/nodes/{}/branch", old[at]["id"].as_str().unwrap()), &body).await
    };
    for at in [0, 2] {
        let words = format!("In place of {at}");
        branch(at, json!({"ask": words, "instead": true})).await.ok();
        let sent = engine.last().json();
        assert_eq!(sent["messages"], json!([&history[..at], &[user(&words)]].concat()));
        assert_eq!(sent.get("instead"), None);
        let new = nodes().await;
        let new = new.as_array().unwrap().iter().find(|node| node["preview"] == words).unwrap();
        assert_eq!(new["parent"], old[at]["parent"]);
    }
    branch(1, json!({"ask": "No", "instead": true})).await.error(400);
    branch(0, json!({"instead": true})).await.error(400);
    branch(0, json!({"ask": "No", "instead": "yes"})).await.error(400);
}

#[tokio::test]
async fn conversations_are_found_by_any_message_or_by_their_id_and_words_are_no_syntax() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    let mut ids = Vec::new();
    for (question, reply) in [("Oldest", "100% SURE of it"), ("Middle", "not sure"), ("Newest", "no")] {
        let imported = proxy.post("/keepwarm/v1/import", &json!([user(question), assistant(reply)])).await;
        ids.push(imported.ok().json["conversation"].as_str().unwrap().to_owned());
    }
    let titles = async |query: &str| {
        let found = proxy.get(&format!("/keepwarm/v1/search?{query}")).await.ok().json;
        found.as_array().unwrap().iter().map(|one| one["conversation"]["title"].clone()).collect::<Value>()
    };
    assert_eq!(titles("words=sure").await, json!(["Middle", "Oldest"]));
    assert_eq!(titles("words=sure&limit=1").await, json!(["Middle"]));
    assert_eq!(titles("words=%25").await, json!(["Oldest"]));
    assert_eq!(titles("words=assistant").await, json!([]));
    assert_eq!(titles(&format!("words={}", &ids[2][..8])).await, json!(["Newest"]));
    proxy.get("/keepwarm/v1/search?words=+").await.error(400);
}
