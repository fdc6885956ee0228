//! Fills a data directory with one of everything that keepwarm stores, and plans the requests that will read it back.

use std::path::Path;

use serde_json::{Value, json};

use super::relocate::{copy, files_in, write_folder};
use super::{Sequel, Step, start};
use crate::harness::*;
use crate::released::script::{CAPS, DETAIL, PIN, Script};

const QUESTION: &str = "Which error was it?";

pub async fn fill(data_dir: &Path) -> Sequel {
    let engine = Mock::start();
    let mut proxy = start(Home::new(), &engine, &CAPS).await;
    let folder = write_folder(&proxy.home, [("a", "0\n")]);

    let (main, undone) = folded(&proxy).await;
    let mut guest = Script::with_history(&proxy, "shop");
    guest.key = "the-guests-key";
    for text in ["::pin Use spaces", "::tangent", "Try another way.", "::back", "::handoff Ship it"] {
        guest.say(text).await;
    }
    let mut agent = Script::with_history(&proxy, "bank");
    agent.say("You must never edit vendor/zlib.").await;
    agent.compact_itself().await;
    agent.say("Count the coins.").await;
    let editor = rewound(&proxy, &engine, &folder).await;
    let river = json!({"model": "local", "instructions": "Be brief.", "input": "Name a river."});
    let river = main.post("/v1/responses", &river).await;
    let kept =
        json!({"request": [{"role": "system", "content": "You review code."}], "keep": true, "name": "reviewer"});
    main.post("/keepwarm/v1/warm", &kept).await;
    let missed = missed(&proxy, &engine).await;

    let (owner, id) = (main.key, &main.conversation);
    let mut steps = Vec::new();
    for script in [&main, &guest] {
        steps.extend(["conversations", "stats", "kept"].map(|route| admin(script.key, route, Value::Null)));
    }
    for script in [&main, &agent, &editor, &guest, &missed] {
        let routes = ["conversations/ID/tree", "conversations/ID/status", "conversations/ID/why", "nodes/ID/export"];
        steps.extend(routes.map(|route| admin(script.key, &route.replace("ID", &script.conversation), Value::Null)));
    }
    steps.extend([
        admin(owner, &format!("nodes/{id}"), Value::Null),
        admin(owner, &format!("conversations/{id}/search?words=E4711"), Value::Null),
        admin(owner, "recall", json!({"id": id, "search": "E4711"})),
        admin(owner, "recall", json!({"id": id, "answers": true})),
    ]);
    steps.extend([&main, &undone, &agent, &editor, &guest].map(|script| next(script, "Go on.")));
    let another = json!({"model": "local", "input": "And another.", "previous_response_id": river.json["id"]});
    steps.push(step(owner, "/v1/responses", another));

    let on_editor = |route: &str, body| admin(owner, &format!("conversations/{}/{route}", editor.conversation), body);
    let on_files = vec![
        admin(owner, "watched", Value::Null),
        on_editor("files?diffs=true", Value::Null),
        on_editor("restore", json!({"to": "redo"})),
        next(&editor, "Go on."),
        on_editor("restore", json!({"to": {"edits": 3}})),
    ];
    let sequel = Sequel { files: files_in(&folder), folder, on_conversations: steps, on_files };
    proxy.terminate().await;
    copy(&proxy.home.data_dir(), data_dir);
    sequel
}

/// A conversation with a pin, a fold, a cap and held text, and a branch of it on which the fold is undone.
async fn folded(proxy: &Proxy) -> (Script<'_>, Script<'_>) {
    let mut main = Script::with_history(proxy, "shop");
    for text in [&format!("::pin {PIN}"), "::compact", &format!("::recall --ask {QUESTION}")] {
        main.say(text).await;
    }
    // A change is held back only if much text follows it.
    main.say(&format!("Find the cause. {}", "The till is slow. ".repeat(80))).await;
    let mut undone = main.fork();
    undone.say("::undo").await;
    undone.say("Start over.").await;
    main.set_time("09:01");
    main.say("Now mend it.").await;
    main.read_log().await;
    (main, undone)
}

/// Three steps that edit the folder, of which two are taken back.
async fn rewound<'a>(proxy: &'a Proxy, engine: &Mock, folder: &str) -> Script<'a> {
    let mut editor = Script::new(proxy, &format!("files in {folder} and nowhere else"));
    editor.say("Look around.").await;
    editor.post("/keepwarm/v1/watched", &json!({"folder": folder, "link": "latest"})).await;
    editor.messages.push(user("Tidy up."));
    for (number, files) in [&[("a", "1\n")][..], &[("a", "2\n"), ("b c", "new\n")], &[("a", "3\n")]].iter().enumerate()
    {
        let id = format!("call-of-edit-{number}");
        engine.reply_next(&calling(&[&id]));
        editor.go_on().await;
        write_folder(&proxy.home, files.iter().copied());
        editor.messages.push(result(&id, &format!("Edit {number} is made.")));
    }
    editor.go_on().await;
    editor.post("/keepwarm/v1/conversations/latest/restore", &json!({"to": {"edits": 2}})).await;
    editor
}

/// A turn that the engine reads from the start, because the system prompt has changed. The mock answers no more after it.
async fn missed<'a>(proxy: &'a Proxy, engine: &Mock) -> Script<'a> {
    let (mut script, mut inbox) = (Script::new(proxy, "mill"), engine.take_over());
    for (head, tokens) in [("Never push.", 2000), ("Always push.", 2100)] {
        script.messages[0]["content"] = head.into();
        let reply = completion(&[assistant(&format!("I have read all {tokens} tokens about the mill."))]);
        let usage = json!({"prompt_tokens": tokens, "prompt_tokens_details": {"cached_tokens": 0}});
        tokio::join!(script.say("Grind on."), async { inbox.next().await.answer(200, &with(reply, "usage", usage)) });
    }
    script
}

/// Keeps a recording from pinning a directory in which something was lost from the start.
pub fn assert_whole(sequel: &Sequel) {
    let [.., main, undone, agent, editor, guest, river] = &sequel.on_conversations[..] else { panic!() };
    let listed = format!("{}{}", sequel.on_conversations[0].effects, sequel.on_conversations[3].effects);
    for (step, shown, hidden) in [
        (main, &[PIN, "time: 09:00", "time: 09:01", "line 30 of"][..], &[DETAIL, "line 15 of"][..]),
        (undone, &[PIN, DETAIL], &["09:01"]),
        (agent, &["vendor/zlib", "Count the coins."], &[DETAIL]),
        (editor, &["Edit 0"], &["Edit 1 is made"]),
        (guest, &["Use spaces", "Ship it"], &[DETAIL, PIN]),
        (river, &["Name a river.", "Reply"], &["Be brief."]),
    ] {
        let sent = step.effects["upstream"][0].as_str().unwrap();
        assert_mentions(sent, shown);
        assert!(!hidden.iter().any(|text| sent.contains(text)), "one of {hidden:?} is in {sent}");
        assert_mentions(&listed, &[step.effects["conversation"].as_str().unwrap()]);
    }
    let answers = Value::from_iter(sequel.on_conversations.iter().map(|step| step.effects["answer"].clone()));
    assert_mentions(
        &answers.to_string(),
        &["reviewer", QUESTION, r#""event":"undone""#, r#""kind":"agent""#, "head_changed"],
    );
    let files = Value::from_iter(sequel.on_files[1..].iter().map(|step| step.effects["files"].clone()));
    let redone = json!({"a": "3\n", "b c": "new\n"});
    assert_eq!(files, json!([{"a": "1\n"}, redone, redone, {"a": "0\n"}]));
}

fn step(key: &str, route: &str, body: Value) -> Step {
    Step { key: key.into(), route: route.into(), body, effects: Value::Null }
}

fn admin(key: &str, route: &str, body: Value) -> Step {
    step(key, &format!("/keepwarm/v1/{route}"), body)
}

fn next(script: &Script<'_>, text: &str) -> Step {
    let mut script = script.fork();
    script.messages.push(user(text));
    step(script.key, CHAT, script.body())
}
