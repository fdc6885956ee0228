//! A data directory that a release wrote opens whole: later requests have the effects that they had on that release.

mod fill;
mod relocate;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use regex::Regex;
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::relocate::{copy, files_in, relocate};
use super::contained::losses;
use super::script::SETTINGS;
use super::{recorded, recording};
use crate::harness::*;

const KEYS: &str = "keys = { default = { key = 'the-owners-key', owner = true }, guest = { key = 'the-guests-key' } }";
/// These come from the running version, not from what was stored.
const NOT_STORED: [&str; 3] = ["store_bytes", "explanation", "advice"];

/// What goes with a data directory.
#[derive(Serialize, Deserialize)]
struct Sequel {
    /// Where the watched folder was, and what it held.
    folder: String,
    files: BTreeMap<String, String>,
    on_conversations: Vec<Step>,
    /// These need git.
    on_files: Vec<Step>,
}

#[derive(Serialize, Deserialize)]
struct Step {
    key: String,
    route: String,
    /// Null for a GET.
    body: Value,
    /// The bodies sent upstream, the folder's files, and an admin route's answer or else the conversation's id.
    effects: Value,
}

/// A keepwarm on a copy of a recorded data directory.
struct Opened {
    engine: Mock,
    proxy: Proxy,
    folder: String,
    recorded_folder: String,
}

#[tokio::test]
async fn conversations_are_shown_and_continued_as_they_were() {
    for store in recorded("store") {
        check(&store, |sequel| &sequel.on_conversations).await;
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn files_are_shown_and_restored_as_they_were() {
    for store in recorded("store") {
        check(&store, |sequel| &sequel.on_files).await;
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_folder_that_the_first_release_guessed_is_not_used_against_what_the_agent_says() {
    let store = in_repository("tests/fixtures/released/448d3d4/store");
    let sequel: Sequel = serde_json::from_slice(&fs::read(store.join("sequel.json")).unwrap()).unwrap();
    let (opened, [_, files, _, chat, _]) = (Opened::at(&store, &sequel).await, &sequel.on_files[..]) else { panic!() };
    let mut body = chat.body.clone();
    body["messages"][0]["content"] = "Working directory: /somewhere/else".into();
    opened.send(&chat.key, &chat.route, &body).await;
    let listed = opened.send(&files.key, &files.route, &files.body).await.json;
    let restore = ["restore", listed["steps"][0]["snapshot"].as_str().unwrap(), "--yes"];
    for args in [&restore[..], &["rewind", "2", "--files", "--yes"]] {
        assert_mentions(&opened.proxy.try_cli(args).await.unwrap_err(), &["/somewhere/else", "--link"]);
    }
    assert_eq!(files_in(&opened.folder), sequel.files);
    opened.proxy.cli(&["watch", &opened.folder, "--link"]).await;
    opened.proxy.cli(&restore).await;
    assert_eq!(files_in(&opened.folder)["a"], "0\n");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_directory_of_todays_schema_opens_whole_and_has_been_recorded() {
    let scratch = Home::new();
    let store = recording().unwrap_or(scratch.path("")).join("store");
    assert!(!store.exists(), "{} has been recorded already", store.display());
    let mut sequel = fill::fill(&store.join("data")).await;
    for part in [|sequel| &mut sequel.on_conversations, |sequel| &mut sequel.on_files] as [fn(&mut Sequel) -> &mut _; 2]
    {
        let opened = Opened::at(&store, &sequel).await;
        for step in part(&mut sequel) {
            step.effects = opened.take(step).await;
        }
    }
    fs::write(store.join("sequel.json"), serde_json::to_string_pretty(&sequel).unwrap() + "\n").unwrap();
    fill::assert_whole(&sequel);

    let version = schema_version(&store);
    let is_recorded = recorded("store").iter().any(|store| schema_version(store) == version);
    assert!(is_recorded, "record schema version {version}, as tests/e2e/released/mod.rs says");
}

async fn check(store: &Path, part: fn(&Sequel) -> &[Step]) {
    let sequel = serde_json::from_slice(&fs::read(store.join("sequel.json")).unwrap()).unwrap();
    let opened = Opened::at(store, &sequel).await;
    assert!(!part(&sequel).is_empty());
    for (index, step) in part(&sequel).iter().enumerate() {
        let lost = losses(&step.effects, &opened.take(step).await);
        assert!(lost.is_empty(), "{}, step {index}, {}:\n{}", store.display(), step.route, lost.join("\n"));
    }
    let metrics = opened.send("the-owners-key", "/metrics", &Value::Null).await.text;
    assert_mentions(&metrics, &["keepwarm_store_errors_total 0\n"]);
}

/// From the file's header, since opening it would leave a journal beside it.
fn schema_version(store: &Path) -> u32 {
    u32::from_be_bytes(fs::read(store.join("data/keepwarm.db")).unwrap()[60..64].try_into().unwrap())
}

async fn start(mut home: Home, engine: &Mock, args: &[&str]) -> Proxy {
    home.configure(&format!("{SETTINGS}{KEYS}"));
    home.variables.extend([("TZ", "UTC".into()), ("KEEPWARM_KEY", "the-owners-key".into())]);
    let proxy = Proxy::start_in(home, &[&["--backend", &engine.url], args].concat()).await;
    let backends = || proxy.request(Method::GET, "/keepwarm/v1/backends").bearer_auth("the-owners-key");
    eventually("the backend is known", async || Answer::to(backends()).await.json[0]["kind"].is_string()).await;
    proxy
}

impl Opened {
    /// With no caps set, so any that takes effect was stored.
    async fn at(store: &Path, sequel: &Sequel) -> Self {
        let (engine, home) = (Mock::start(), Home::new());
        copy(&store.join("data"), &home.data_dir());
        let folder = relocate::write_folder(&home, &sequel.files);
        relocate(&home.data_dir(), &sequel.folder, &folder);
        Self { proxy: start(home, &engine, &[]).await, engine, folder, recorded_folder: sequel.folder.clone() }
    }

    async fn send(&self, key: &str, route: &str, body: &Value) -> Answer {
        let request = match body {
            Value::Null => self.proxy.request(Method::GET, route),
            body => self.proxy.posting(route, body.to_string()),
        };
        Answer::to(request.bearer_auth(key)).await.ok()
    }

    /// Gives its effects.
    async fn take(&self, step: &Step) -> Value {
        let before = self.engine.chats().len();
        let answer = self.send(&step.key, &step.route, &step.body).await;
        let sent = self.engine.chats().split_off(before);
        let upstream: Vec<_> = sent.iter().map(|chat| str::from_utf8(&chat.body).unwrap()).collect();
        let mut effects = json!({"upstream": upstream, "files": files_in(&self.folder)});
        if step.route.starts_with("/keepwarm/") {
            effects["answer"] = stored_part(answer.json);
        } else {
            effects["conversation"] = answer.header("x-keepwarm-conversation").into();
        }
        // A handle is only ever passed back, and the first release wrote it without its conversation.
        let effects = effects.to_string().replace(&self.folder, &self.recorded_folder);
        serde_json::from_str(&Regex::new(r#"("handle":")\w+\."#).unwrap().replace_all(&effects, "$1")).unwrap()
    }
}

fn stored_part(answer: Value) -> Value {
    match answer {
        Value::Object(fields) => {
            let stored = fields.into_iter().filter(|(name, _)| !NOT_STORED.contains(&name.as_str()));
            stored.map(|(name, field)| (name, stored_part(field))).collect()
        }
        Value::Array(items) => items.into_iter().map(stored_part).collect(),
        other => other,
    }
}
