use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::digest::Digest;
use crate::steady::SteadyRequest;
use crate::tree::{Clue, Kind, Path};
use crate::turn::Purpose;
use crate::wire::{ChatRequest, Counts, Message};

const ONE: ConversationId = ConversationId(Digest([1; 16]));

fn turn(texts: &[&str], reply: &str, outcome: Outcome) -> Turn {
    let roles = ["system"].into_iter().chain(["user", "assistant"].into_iter().cycle());
    let messages: Vec<Value> = roles.zip(texts).map(|(role, text)| json!({"role": role, "content": text})).collect();
    turn_of(&messages, &json!({"role": "assistant", "content": reply}), outcome)
}

pub fn turn_of(messages: &[Value], reply: &Value, outcome: Outcome) -> Turn {
    let request = Arc::new(ChatRequest::parse(json!({"messages": messages}).to_string()).unwrap());
    let reply = reply.to_string();
    Turn {
        conversation: ONE,
        tenant: String::new(),
        kind: Kind::Chat,
        moves_leaf: true,
        path: Arc::new(Path::of("", &request)),
        steady: Arc::new(SteadyRequest::as_it_came(request)),
        replies: vec![(reply.clone(), Message::read(&reply, 0).unwrap())],
        written: Vec::new(),
        lessons: vec![(Clue(Digest::of("clue")), Some(ONE))],
        backend: "b".into(),
        model: "m".into(),
        purpose: Purpose::Client,
        outcome,
        started: 1.0,
        first_token: None,
        duration: 1.0,
        counts: Counts::default(),
        miss: None,
        gain: None,
        pace: None,
        queued: None,
        error: None,
        changes: Vec::new(),
    }
}

#[tokio::test]
async fn a_shared_prefix_is_stored_once_and_survives_reopening() {
    let folder = tempfile::tempdir().unwrap();
    let bulk = "x".repeat(100_000);
    let store = Store::open(folder.path()).unwrap();
    for fork in 0..20 {
        store.record(turn(&[&bulk, &bulk, "seen", &format!("fork {fork}")], "done", Outcome::Complete), None);
    }
    drop(store);

    let store = Store::open(folder.path()).unwrap();
    let (stats, tree) = store.run(|db| Ok((stats(db, Scope::default())?, branches(db, ONE)?))).await.unwrap();
    assert_eq!((stats.nodes, tree.nodes.len(), tree.turns.len()), (42, 42, 20));
    assert!(stats.store_bytes < 450_000, "{} bytes", stats.store_bytes);
    assert_eq!(store.with_clues(move |clues| clues.follow(Clue(Digest::of("clue")))).await.unwrap(), Some(ONE));
}

#[tokio::test]
async fn an_unfinished_reply_is_kept_but_is_no_node() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    store.record(turn(&["head", "question"], "half an ans", Outcome::Cut), None);
    let shown = store.run(|db| transcript(db, resolve(db, "latest")?)).await.unwrap();
    assert_eq!(shown.messages.len(), 1);
    assert_eq!(shown.turns[0].unfinished.as_ref().unwrap()[0]["content"], "half an ans");
}

#[test]
fn the_folder_is_private_and_has_one_user() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o755)).unwrap();
    let _first = Store::open(folder.path()).unwrap();
    let files = std::fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path());
    for path in files.chain([folder.path().into()]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
    assert!(matches!(Store::open(folder.path()), Err(StoreError::InUse)));
}

#[test]
fn a_newer_database_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    Connection::open(folder.path().join("keepwarm.db")).unwrap().pragma_update(None, "user_version", 99).unwrap();
    assert!(matches!(Store::open(folder.path()), Err(StoreError::TooNew { found: 99, .. })));
}
