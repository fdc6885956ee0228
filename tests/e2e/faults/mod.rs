//! Whatever breaks, a client gets its answer or a clear error, and nothing acknowledged is lost.

mod damage;
#[cfg(target_os = "linux")]
mod disk;
mod drain;
mod engine_deaths;
mod garbage;
mod hangs;
mod kills;
mod migration;
mod soak;

use std::fs;
use std::path::PathBuf;

use crate::harness::*;

const SHORT_TAIL: &[&str] = &["--set", "compaction.keep_tokens=100"];
const SAVE_AT_ONCE: &[&str] = &["--set", "cache.save_after=1ms"];
/// With these flags, a conversation that another displaces can come back only from a file.
const ONE_PLACE: &[&str] = &["-np", "1", "--cache-ram", "0"];
/// Only in the part of a long conversation that a compaction folds.
const DETAIL: &str = "The migration failed with E4711";
const PIN: &str = "Never rename a column";

/// Three exchanges that keepwarm has not seen.
fn long_conversation(seed: u64) -> Chat {
    let mut chat = Chat::new(seed, 20);
    for opening in [DETAIL, "Next", "Last"] {
        chat.ask(10);
        let text = format!("{opening}: {}", chat.text(300));
        chat.messages.push(assistant(&text));
    }
    chat
}

async fn say(proxy: &Proxy, chat: &mut Chat, text: &str) -> String {
    chat.messages.push(user(text));
    let answer = proxy.chat(&chat.body()).await;
    chat.hear(&answer);
    answer.content()
}

/// A keepwarm that has acknowledged a pin and a fold.
async fn pinned_and_folded(engine: &Mock) -> (Proxy, Chat) {
    let (proxy, mut chat) = (Proxy::start(&engine.url, SHORT_TAIL).await, long_conversation(1));
    assert_mentions(&say(&proxy, &mut chat, &format!("::pin {PIN}")).await, &["Pinned"]);
    assert_mentions(&say(&proxy, &mut chat, "::compact").await, &["Compacted"]);
    (proxy, chat)
}

/// Takes a turn, and gives the messages that the engine got, as JSON text.
async fn prompt_for(proxy: &Proxy, engine: &Mock, chat: &mut Chat, text: &str) -> String {
    say(proxy, chat, text).await;
    engine.chats().pop().unwrap().json()["messages"].to_string()
}

async fn assert_pinned_and_folded(proxy: &Proxy, engine: &Mock, chat: &mut Chat) {
    let prompt = prompt_for(proxy, engine, chat, "Go on").await;
    assert!(prompt.contains(PIN) && !prompt.contains(DETAIL), "{prompt}");
}

fn database(home: &Home) -> PathBuf {
    home.data_dir().join("keepwarm.db")
}

/// Has a database of version 1, as the first release wrote it.
fn home_of_version_1() -> Home {
    let home = Home::new();
    home.write(
        "data/keepwarm.db",
        fs::read(in_repository("tests/fixtures/released/448d3d4/store/data/keepwarm.db")).unwrap(),
    );
    home
}

/// The damaged databases, without their side files.
fn set_aside(home: &Home) -> Vec<PathBuf> {
    let files = fs::read_dir(home.data_dir()).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|file| file.to_str().is_some_and(|name| name.contains(".damaged-") && name.ends_with('Z'))).collect()
}

/// A stream of which the first piece has arrived.
async fn begin_endless_reply(proxy: &Proxy) -> reqwest::Response {
    let body = with(with(Chat::new(99, 20).ask(20), "max_tokens", 30_000), "ignore_eos", true);
    let mut response = proxy.open(&with(body, "stream", true)).await;
    soon("the reply begins", response.chunk()).await.unwrap().unwrap();
    response
}

/// Gives the body of the first request whose route ends like this.
async fn wait_for_request(tap: &Tap, ending: &str) -> serde_json::Value {
    let find = || tap.passed().into_iter().find(|passed| passed.route.ends_with(ending));
    eventually(&format!("keepwarm asks for {ending}"), async || find().is_some()).await;
    find().unwrap().json
}

/// Until keepwarm has no request open and takes no slot for busy, and the engine agrees.
async fn wait_until_idle(rig: &Rig) {
    let get = async |name: &str| rig.proxy.get(&format!("/keepwarm/v1/{name}")).await.ok();
    eventually("no request is open", async || get("backends").await.json[0]["requests"] == 0).await;
    eventually("no work is listed", async || get("activity").await.text == "[]").await;
    eventually("no slot counts as busy", async || !get("caches").await.text.contains("\"busy\":true")).await;
    eventually("the engine is idle", async || rig.engine.busy_slots().await == 0).await;
}

/// A conversation that is in a snapshot, and no longer in the engine.
async fn displaced(rig: &Rig) -> Chat {
    let mut chat = Chat::new(1, 20);
    rig.turn(&mut chat, 1200).await;
    rig.wait_for_snapshots(1).await;
    rig.turn(&mut Chat::new(2, 20), 20).await;
    chat
}
