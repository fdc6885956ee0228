//! Every database in `tests/fixtures` opens whole. Beside each is what its clients remember.
//!
//! `KEEPWARM_WRITE_FIXTURE=1 cargo test --test e2e todays_database` writes the pair for the current schema version.

use std::path::Path;

use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
const KEPT: &str = "You review pull requests.";

#[derive(Serialize, Deserialize)]
struct Clients {
    conversation: String,
    /// Pinned, folded, and with a change of the time held back.
    main: Vec<Value>,
    /// A fork of it on which the fold is undone.
    undone: Vec<Value>,
    /// Ends another conversation, held through the Responses API.
    response: Value,
}

fn head(time: &str) -> Value {
    format!("You work in /shop.\nCurrent time: {time}").into()
}

async fn fill(proxy: &Proxy) -> Clients {
    let kept = json!({"request": [{"role": "system", "content": KEPT}], "keep": true, "name": "reviewer"});
    proxy.post("/keepwarm/v1/warm", &kept).await.ok();

    let mut main = long_conversation(1);
    main.messages[0]["content"] = head("09:00");
    // A change is held back only if much text follows it.
    let task = format!("Find the cause: {}", main.text(600));
    for text in [&format!("::pin {PIN}"), "::compact", &task] {
        say(proxy, &mut main, text).await;
    }
    let mut undone = main.fork(main.messages.len() / 2);
    say(proxy, &mut undone, "::undo").await;
    main.messages[0]["content"] = head("09:01");
    say(proxy, &mut main, "Now mend it").await;
    let conversation = proxy.cli_json(&["tree"]).await["conversation"].as_str().unwrap().into();
    let response = proxy.post("/v1/responses", &json!({"model": "local", "input": "Name a river"})).await.ok();
    Clients { conversation, main: main.messages, undone: undone.messages, response: response.json["id"].clone() }
}

async fn check(file: &Path, clients: &Clients) {
    let (engine, home) = (Mock::start(), Home::new());
    home.write("data/keepwarm.db", fs::read(file).unwrap());
    let proxy = Proxy::start_in(home, &["--backend", &engine.url]).await;
    let id = clients.conversation.as_str();
    assert_eq!(proxy.cli_json(&["ls"]).await.as_array().unwrap().len(), 2);
    assert_mentions(&proxy.cli(&["tree", id]).await, &["Now mend it", "Undid"]);
    assert_mentions(&proxy.cli(&["export", id]).await, &[DETAIL, "Find the cause", "Now mend it"]);
    let found = proxy.post("/keepwarm/v1/recall", &json!({"id": id, "search": "E4711"})).await.ok();
    assert_mentions(&found.text, &[DETAIL]);
    assert_eq!(proxy.get("/keepwarm/v1/kept").await.ok().json[0]["name"], "reviewer");

    let mut chat = Chat::new(0, 0);
    chat.messages.clone_from(&clients.main);
    assert_pinned_and_folded(&proxy, &engine, &mut chat).await;
    let sent = engine.chats().pop().unwrap().json()["messages"].take();
    assert_eq!(sent[0]["content"], head("09:00"));
    let noted = sent.as_array().unwrap().iter().find(|message| message.to_string().contains("09:01"));
    assert_mentions(&noted.unwrap().to_string(), &["Now mend it"]);

    chat.messages.clone_from(&clients.undone);
    assert_mentions(&prompt_for(&proxy, &engine, &mut chat, "Go on").await, &[DETAIL, PIN]);
    let next = json!({"model": "local", "input": "And another", "previous_response_id": clients.response});
    proxy.post("/v1/responses", &next).await.ok();
    assert_mentions(&engine.chats().pop().unwrap().json().to_string(), &["Name a river", "Reply 4"]);

    assert_eq!(proxy.cli_json(&["ls"]).await.as_array().unwrap().len(), 2, "a conversation was not recognised");
    assert_eq!(proxy.metric("keepwarm_store_errors_total", &[]).await, 0.0);
}

#[tokio::test]
async fn every_earlier_database_opens_whole() {
    let files = fs::read_dir(FIXTURES).unwrap().map(|entry| entry.unwrap().path());
    let databases: Vec<_> = files.filter(|file| file.extension().is_some_and(|kind| kind == "db")).collect();
    assert!(!databases.is_empty());
    for file in databases {
        println!("{}", file.display());
        check(&file, &serde_json::from_slice(&fs::read(file.with_extension("json")).unwrap()).unwrap()).await;
    }
}

#[tokio::test]
async fn todays_database_opens_whole_and_has_a_fixture() {
    let engine = Mock::start();
    let mut proxy = Proxy::start(&engine.url, SHORT_TAIL).await;
    let clients = fill(&proxy).await;
    proxy.terminate().await;
    let file = database(&proxy.home);
    check(&file, &clients).await;

    let version: u32 =
        Connection::open(&file).unwrap().pragma_query_value(None, "user_version", |row| row.get(0)).unwrap();
    let fixture = Path::new(FIXTURES).join(format!("store-{version}.db"));
    if std::env::var_os("KEEPWARM_WRITE_FIXTURE").is_some() {
        fs::create_dir_all(FIXTURES).unwrap();
        fs::write(&fixture, fs::read(file).unwrap()).unwrap();
        fs::write(fixture.with_extension("json"), serde_json::to_string_pretty(&clients).unwrap() + "\n").unwrap();
    }
    assert!(fixture.exists(), "run this test with KEEPWARM_WRITE_FIXTURE=1, and commit {}", fixture.display());
}
