//! `keepwarm forget` and the retention period.

use serde_json::{Value, json};

use crate::harness::*;

const CANARY: &str = "canarybird";
const SMALL_TAIL: &[&str] = &["--set", "compaction.keep_tokens=10"];

async fn say(proxy: &Proxy, chat: &mut Chat, text: &str) -> String {
    let filler = chat.text(if text.starts_with("::") { 0 } else { 1500 });
    chat.messages.push(user(format!("{text} {filler}").trim()));
    let answer = proxy.chat(&chat.body()).await;
    chat.hear(&answer);
    answer.header("x-keepwarm-conversation").into()
}

/// Four exchanges, compacted.
async fn folded(proxy: &Proxy, chat: &mut Chat, word: &str) -> String {
    let mut id = String::new();
    for _ in 0..4 {
        id = say(proxy, chat, word).await;
    }
    proxy.cli(&["compact", &id]).await;
    id
}

async fn listed(proxy: &Proxy) -> Vec<String> {
    let all = proxy.cli_json(&["ls"]).await;
    all.as_array().unwrap().iter().map(|row| row["id"].as_str().unwrap().into()).collect()
}

#[tokio::test]
async fn no_file_keeps_a_forgotten_text_and_the_other_conversation_is_whole() {
    let engine = Mock::start();
    let mut proxy = Proxy::start(&engine.url, SMALL_TAIL).await;
    let (mut secret, mut other) = (Chat::new(1, 9), Chat::new(2, 9));
    let head = |day: u8| json!({"role": "system", "content": format!("{CANARY}\nToday's date: 2031-01-0{day}")});
    secret.messages[0] = head(1);
    let id = folded(&proxy, &mut secret, CANARY).await;
    let other_id = folded(&proxy, &mut other, "sparrow").await;
    secret.messages[0] = head(2);
    say(&proxy, &mut secret, &format!("::pin {CANARY}")).await;
    say(&proxy, &mut secret, "On.").await;
    proxy.cli(&["branch", &id, "--no-stream", "--ask", CANARY]).await;
    proxy.post("/keepwarm/v1/warm", &json!({"id": id, "keep": true})).await.ok();
    let asked =
        json!({"model": "local", "input": CANARY, "user": CANARY, "tools": [{"type": "function", "name": CANARY}]});
    let response = proxy.post("/v1/responses", &asked).await.ok();
    assert_mentions(&proxy.cli(&["recall", CANARY, "--in", &id]).await, &[CANARY]);
    assert!(!files_with(&proxy.home.data_dir(), CANARY).is_empty());
    let before = proxy.cli(&["show", &other_id, "--json"]).await;

    let said = proxy.cli(&["forget", &id[..6], response.header("x-keepwarm-node")]).await;
    assert_mentions(&said, &["Forgot 2 conversations", &id[..8], "Removed the kept prefix", "own memory"]);
    assert_gone(&proxy.home.data_dir(), CANARY);
    assert_eq!(listed(&proxy).await, [other_id.as_str()]);
    assert_eq!(proxy.cli(&["show", &other_id, "--json"]).await, before);
    assert_mentions(&proxy.cli(&["recall", "sparrow", "--in", &other_id]).await, &["sparrow"]);
    assert_eq!(say(&proxy, &mut other, "On.").await, other_id);
    let follow_up = json!({"model": "local", "input": "On.", "previous_response_id": response.json["id"]});
    proxy.post("/v1/responses", &follow_up).await.error(404);
    proxy.terminate().await;
    assert_gone(&proxy.home.data_dir(), CANARY);
}

#[tokio::test]
async fn a_history_that_is_sent_again_starts_afresh() {
    let engine = Mock::start();
    let (proxy, mut chat) = (Proxy::start(&engine.url, SMALL_TAIL).await, Chat::new(1, 9));
    let id = folded(&proxy, &mut chat, CANARY).await;
    proxy.cli(&["forget", "--yes"]).await;
    let request = chat.ask(5);
    let answer = proxy.chat(&request).await;
    assert_ne!(answer.header("x-keepwarm-conversation"), id);
    assert_eq!(engine.chats().pop().unwrap().json(), request);
    assert_eq!(proxy.cli_json(&["export"]).await.as_array().unwrap()[..chat.messages.len()], chat.messages);
}

#[tokio::test]
async fn shared_messages_stay_in_the_spelling_of_the_conversation_that_stays() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    let history = |head: &str, reasoning: &str, last: &str| {
        let reply = with(assistant("OK."), "reasoning_content", reasoning);
        json!([{"role": "system", "content": head}, user("Run the tests."), reply, user(last)])
    };
    let import =
        async |messages: &Value| proxy.post("/keepwarm/v1/import", messages).await.ok().json["conversation"].take();
    let stays = history("Work in b.", "Plainly.", "Again.");
    let (first, second) = (import(&history("Work in a.", CANARY, CANARY)).await, import(&stays).await);
    assert_ne!(first, second);
    let said = proxy.cli(&["forget", first.as_str().unwrap()]).await;
    assert_mentions(&said, &["Messages removed: 1.", "another conversation has too: 2."]);
    assert_gone(&proxy.home.data_dir(), CANARY);
    let opening = proxy.cli_json(&["tree"]).await["nodes"][1]["id"].take();
    let exported = proxy.cli_json(&["export", opening.as_str().unwrap()]).await;
    assert_eq!(exported.as_array().unwrap()[..], stays.as_array().unwrap()[..3]);
    assert_eq!(proxy.cli_json(&["export"]).await, stays);
}

#[tokio::test]
async fn another_conversations_miss_no_longer_quotes_it() {
    let engine = Mock::start();
    let (proxy, mut inbox) = (Proxy::start(&engine.url, &[]).await, engine.take_over());
    let (common, mut ids) = (Chat::new(1, 0).text(300), Vec::new());
    for word in [CANARY, "sparrow"] {
        let client =
            proxy.begin(&json!({"messages": [{"role": "system", "content": format!("{common}\n{word}")}, user("Hi")]}));
        let usage = json!({"prompt_tokens": 5000, "prompt_tokens_details": {"cached_tokens": 0}});
        inbox.next().await.answer(200, &with(completion(&[assistant("Hi")]), "usage", usage));
        ids.push(client.await.unwrap().header("x-keepwarm-conversation").to_owned());
    }
    assert_mentions(&proxy.cli(&["why", &ids[1]]).await, &[CANARY]);
    proxy.cli(&["forget", &ids[0]]).await;
    assert_gone(&proxy.home.data_dir(), CANARY);
}

#[tokio::test]
async fn its_titles_summaries_and_sub_agents_go_with_it_and_others_are_named() {
    let engine = Mock::start();
    let (proxy, mut chat) = (Proxy::start(&engine.url, &[]).await, Chat::new(1, 9));
    let title = |of: &Value| json!({"messages": [{"role": "system", "content": "Write a title."}, of]});
    let brief = format!("Find every place in the code that uses {CANARY}.");
    say(&proxy, &mut chat, CANARY).await;
    let id = say(&proxy, &mut chat, "On.").await;
    proxy.chat(&title(&chat.messages[1])).await;
    let bystander = proxy.chat(&title(&user("Something else"))).await;
    proxy.chat(&Compactor::Opencode.request(&chat.messages, 0)).await;
    let (mut inbox, client) = (engine.take_over(), proxy.begin(&chat.ask(5)));
    let mut call = calling(&["c1"]);
    call["tool_calls"][0]["function"]["arguments"] = json!({"prompt": brief}).to_string().into();
    inbox.next().await.answer(200, &completion(&[call]));
    client.await.unwrap();
    let client = proxy.begin(&json!({"messages": [user(&brief)]}));
    inbox.next().await.answer(200, &completion(&[assistant("Nowhere.")]));
    client.await.unwrap();

    let bystander = bystander.header("x-keepwarm-conversation");
    assert_mentions(
        &proxy.cli(&["forget", &id]).await,
        &["Forgot 4 conversations", &format!("(1): {}", &bystander[..8])],
    );
    assert_eq!(listed(&proxy).await, [bystander]);
    assert_gone(&proxy.home.data_dir(), CANARY);
}

#[tokio::test]
async fn nothing_goes_unless_it_is_named_and_idle() {
    let engine = Mock::start();
    let (proxy, mut chat) = (Proxy::start(&engine.url, &[]).await, Chat::new(1, 9));
    let id = say(&proxy, &mut chat, CANARY).await;
    for unnamed in [&["forget"][..], &["forget", "--all"]] {
        assert_mentions(&proxy.try_cli(unnamed).await.unwrap_err(), &["--yes"]);
    }
    assert_mentions(&proxy.try_cli(&["forget", &id, "not-an-id"]).await.unwrap_err(), &["not an id"]);
    assert_mentions(&proxy.cli(&["forget", "--all", "--dry-run"]).await, &["Would forget 1 conversation", &id[..8]]);
    proxy.post("/keepwarm/v1/forget", &json!({})).await.error(400);
    for answer in ["n\n", "\n"] {
        assert_mentions(&proxy.try_cli_on_terminal(&["forget"], answer).await.unwrap_err(), &[&id[..8], "nothing was"]);
    }
    let (mut inbox, client) = (engine.take_over(), proxy.begin(&chat.ask(5)));
    let exchange = inbox.next().await;
    assert_mentions(&proxy.try_cli(&["forget", "--all", "--yes"]).await.unwrap_err(), &["a request is running"]);
    exchange.answer(200, &completion(&[assistant(CANARY)]));
    client.await.unwrap().ok();
    assert_eq!(listed(&proxy).await, [id]);

    proxy.post("/keepwarm/v1/warm", &json!({"head": true, "keep": true})).await.ok();
    proxy.try_cli_on_terminal(&["forget", "--all"], "y\n").await.unwrap();
    assert_eq!(proxy.cli_json(&["stats"]).await["nodes"], 0);
    assert_gone(&proxy.home.data_dir(), CANARY);
    assert_gone(&proxy.home.data_dir(), chat.messages[0]["content"].as_str().unwrap());
}

#[tokio::test]
async fn a_forgotten_conversation_is_warmed_no_more() {
    let engine = Mock::start();
    let settings = ["warming.enabled=true", "warming.interval=100ms", "warming.prompt=Ping"];
    let proxy = Proxy::start(&engine.url, &settings.map(|setting| ["--set", setting]).concat()).await;
    let id = say(&proxy, &mut Chat::new(1, 9), CANARY).await;
    say(&proxy, &mut Chat::new(2, 9), "sparrow").await;
    let count = |word: &str| engine.chats().iter().filter(|seen| seen.json().to_string().contains(word)).count();
    eventually("it has been warmed", async || count(CANARY) > 1).await;
    proxy.cli(&["forget", &id]).await;
    proxy.wait_for_timer(1).await;
    let before = count(CANARY);
    proxy.wait_for_timer(4).await;
    assert_eq!(count(CANARY), before);
}

#[tokio::test]
async fn slow_what_a_reader_held_up_is_named_and_removed_at_the_next_start() {
    let engine = Mock::start();
    let mut proxy = Proxy::start(&engine.url, &[]).await;
    let id = say(&proxy, &mut Chat::new(1, 9), CANARY).await;
    listed(&proxy).await;
    let reader = rusqlite::Connection::open(proxy.home.data_dir().join("keepwarm.db")).unwrap();
    reader.execute_batch("BEGIN; CREATE TEMP TABLE copy AS SELECT id FROM turns").unwrap();
    assert_mentions(&proxy.cli(&["forget", &id]).await, &["free space", "another program"]);
    drop(reader);
    assert!(!files_with(&proxy.home.data_dir(), CANARY).is_empty());
    proxy.restart().await;
    eventually("the text is gone", async || files_with(&proxy.home.data_dir(), CANARY).is_empty()).await;
}

#[tokio::test]
async fn a_forgetting_that_was_cut_short_is_finished_at_the_next_start() {
    let engine = Mock::start();
    let mut proxy = Proxy::start(&engine.url, &[]).await;
    say(&proxy, &mut Chat::new(1, 9), CANARY).await;
    let stays = say(&proxy, &mut Chat::new(2, 9), "sparrow").await;
    listed(&proxy).await;
    proxy.kill();
    let hide = "PRAGMA secure_delete = true;
                INSERT INTO forgetting SELECT NULL, id, 'order', began FROM conversations WHERE last_turn = 1;
                DELETE FROM conversations WHERE last_turn = 1";
    rusqlite::Connection::open(proxy.home.data_dir().join("keepwarm.db")).unwrap().execute_batch(hide).unwrap();
    assert!(!files_with(&proxy.home.data_dir(), CANARY).is_empty());
    proxy.restart().await;
    eventually("the text is gone", async || files_with(&proxy.home.data_dir(), CANARY).is_empty()).await;
    assert_mentions(&proxy.log(), &["cut short"]);
    assert_eq!(listed(&proxy).await, [stays]);
}

#[tokio::test]
async fn retention_forgets_by_the_last_use() {
    let engine = Mock::start();
    let (mut proxy, mut long) = (Proxy::start(&engine.url, &[]).await, Chat::new(1, 9));
    say(&proxy, &mut Chat::new(2, 9), CANARY).await;
    say(&proxy, &mut long, "sparrow").await;
    let id = say(&proxy, &mut long, "On.").await;
    proxy.terminate().await;
    let db = rusqlite::Connection::open(proxy.home.data_dir().join("keepwarm.db")).unwrap();
    assert_eq!(db.execute("UPDATE turns SET started = started - 31 * 86400 WHERE id < 3", []), Ok(2));
    drop(db);
    proxy.args.extend(["--set".into(), "server.retention=30 days".into()]);
    proxy.restart().await;
    proxy.wait_for_log("older than server.retention: 1").await;
    assert_gone(&proxy.home.data_dir(), CANARY);
    assert_eq!(listed(&proxy).await, [id]);

    proxy.args.extend(["--set".into(), "server.retention=1s".into()]);
    proxy.restart().await;
    say(&proxy, &mut Chat::new(3, 9), CANARY).await;
    eventually("a running keepwarm forgets too", async || listed(&proxy).await.is_empty()).await;
}

#[tokio::test]
async fn a_key_forgets_only_its_own() {
    let (engine, [one, other]) = (Mock::start(), ["the-first-long-key", "the-second-long-key"]);
    let keys = [format!("keys.default.key={one}"), format!("keys.laptop.key={other}")];
    let proxy = Proxy::start(&engine.url, &["--set", &keys[0], "--set", &keys[1]]).await;
    let ask =
        |key, word| Answer::to(proxy.posting(CHAT, json!({"messages": [user(word)]}).to_string()).bearer_auth(key));
    let stays = ask(one, "sparrow").await.header("x-keepwarm-conversation").to_owned();
    ask(other, CANARY).await.ok();
    assert_mentions(&proxy.try_cli(&["forget", &stays, "--key", other]).await.unwrap_err(), &["no conversation"]);
    assert_mentions(&proxy.cli(&["forget", "--all", "--yes", "--key", other]).await, &["Forgot 1 conversation"]);
    assert_gone(&proxy.home.data_dir(), CANARY);
    assert_mentions(&proxy.cli(&["show", &stays, "--key", one]).await, &["sparrow"]);
}

#[tokio::test]
async fn a_kept_prefix_that_quotes_it_only_in_a_fold_goes_too() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    let id = say(&proxy, &mut Chat::new(1, 9), CANARY).await;
    proxy.cli(&["handoff"]).await;
    proxy.post("/keepwarm/v1/warm", &json!({"keep": true})).await.ok();
    assert_mentions(&proxy.cli(&["forget", &id]).await, &["Removed the kept prefix"]);
    assert_gone(&proxy.home.data_dir(), CANARY);
}

#[tokio::test]
async fn retention_reaches_keys_that_are_no_longer_configured() {
    let (engine, key) = (Mock::start(), "the-first-long-key");
    let mut proxy = Proxy::start(&engine.url, &[]).await;
    let plain = proxy.args.clone();
    say(&proxy, &mut Chat::new(1, 9), CANARY).await;
    let restart_with = async |proxy: &mut Proxy, settings: &[&str]| {
        proxy.terminate().await;
        proxy.args.truncate(plain.len());
        proxy.args.extend(settings.iter().flat_map(|setting| ["--set", setting]).map(String::from));
        proxy.restart().await;
    };
    restart_with(&mut proxy, &[&format!("keys.old.key={key}")]).await;
    Answer::to(proxy.posting(CHAT, json!({"messages": [user(CANARY)]}).to_string()).bearer_auth(key)).await.ok();
    restart_with(&mut proxy, &[&format!("keys.new.key={key}")]).await;
    assert_mentions(&proxy.cli(&["forget", "--all", "--yes", "--key", key]).await, &["other API key"]);
    assert_eq!(files_with(&proxy.home.data_dir(), CANARY).len(), 2);
    restart_with(&mut proxy, &[&format!("keys.new.key={key}"), "server.retention=1s"]).await;
    eventually("the text is gone", async || files_with(&proxy.home.data_dir(), CANARY).is_empty()).await;
}
