//! Watched folders: a snapshot at each step, and rewinds that reach the files.

mod branches;
mod folders;
mod kills;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::harness::*;

/// An agent at work in `shop`, whose engine the test plays.
struct Agent {
    engine: Mock,
    inbox: Inbox,
    proxy: Proxy,
    shop: PathBuf,
    messages: Vec<Value>,
}

impl Agent {
    async fn start(home: Home, args: &[&str]) -> Self {
        home.write("shop/a", "0\n");
        let (engine, shop) = (Mock::start(), home.path("shop").canonicalize().unwrap());
        let proxy = Proxy::start_in(home, &[&["--backend", &engine.url], args].concat()).await;
        let head = json!({"role": "system", "content": format!("Working directory: {}\n", shop.display())});
        Self { inbox: engine.take_over(), engine, proxy, shop, messages: vec![head, user("Fix the shop")] }
    }

    /// With a bound that no loaded machine reaches.
    async fn watched(home: Home) -> Self {
        let agent = Self::start(home, &["--set", "files.wait=1h"]).await;
        assert_mentions(&agent.proxy.cli(&["watch", agent.path()]).await, &["Watching", "Files covered: 1."]);
        agent
    }

    fn path(&self) -> &str {
        self.shop.to_str().unwrap()
    }

    fn body(&self) -> Value {
        json!({"model": "local", "messages": self.messages, "tools": [{"type": "function", "function": {"name": "read"}}]})
    }

    async fn hear(&mut self, reply: Value) {
        let answer = self.proxy.begin(&self.body());
        self.inbox.next().await.answer(200, &completion(std::slice::from_ref(&reply)));
        answer.await.unwrap().ok();
        self.messages.push(reply);
    }

    /// A step whose tool call writes these files.
    async fn step(&mut self, writes: &[(&str, &str)]) {
        let id = format!("call_number_{}", self.messages.len());
        self.hear(calling(&[&id])).await;
        writes.iter().for_each(|(name, text)| fs::write(self.shop.join(name), text).unwrap());
        self.messages.push(result(&id, &format!("result of {id}")));
    }

    /// Three edits among five steps, and then an answer.
    async fn work(&mut self) {
        for writes in [&[("a", "1\n")][..], &[], &[("a", "2\n"), ("é", "new\n")], &[("a", "3\n")], &[]] {
            self.step(writes).await;
        }
        self.hear(assistant("The shop is fixed, as far as I can tell.")).await;
    }

    /// The folder, as `name=text` lines.
    fn files(&self) -> String {
        let entries = self.shop.read_dir().unwrap().map(Result::unwrap);
        let line = |entry: fs::DirEntry| {
            format!("{}={}", entry.file_name().display(), fs::read_to_string(entry.path()).unwrap())
        };
        entries.map(line).collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    async fn steps(&self, field: &str) -> Vec<Value> {
        let history = self.proxy.cli_json(&["show", "--files"]).await;
        history["steps"].as_array().unwrap().iter().map(|step| step[field].clone()).collect()
    }

    /// Says something, and gives what the engine is sent.
    async fn go_on(&mut self) -> String {
        self.messages.push(user("Go on"));
        self.ask().await
    }

    /// Sends the history as it is, and gives what the engine is sent.
    async fn ask(&mut self) -> String {
        self.hear(assistant(&format!("This is the answer to request {} of the shop.", self.engine.chats().len())))
            .await;
        self.engine.chats().pop().unwrap().json()["messages"].to_string()
    }

    async fn command(&mut self, text: &str) -> String {
        self.messages.push(user(text));
        let answer = self.proxy.chat(&self.body()).await.content();
        self.messages.push(assistant(&answer));
        answer
    }
}

/// Whether a prompt has a fold or a note.
fn has_own_text(sent: &str) -> bool {
    sent.contains("[keepwarm]") || sent.contains("<keepwarm>")
}

/// One in which git does not start while the file `hold` is there, and leaves `held` to say so.
fn home_with_slow_git() -> Home {
    home_with_git("hold; exec git \"$@\"")
}

/// One in which this script stands in for git. Its command `hold` waits as [`home_with_slow_git`] says.
fn home_with_git(script: &str) -> Home {
    let (mut home, path) = (Home::new(), std::env::var("PATH").unwrap());
    let script = format!(
        "#!/bin/sh\nPATH='{path}'\nhold() {{ while test -e '{}'; do touch '{}'; sleep 0.02; done; }}\n{script}\n",
        home.path("hold").display(),
        home.path("held").display()
    );
    fs::set_permissions(home.write("bin/git", script), fs::Permissions::from_mode(0o755)).unwrap();
    home.variables.push(("PATH", home.path("bin").display().to_string()));
    home
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_rewind_takes_back_steps_and_files_and_redo_brings_back_both() {
    let mut agent = Agent::watched(Home::new()).await;
    agent.work().await;
    fs::write(agent.shop.join("mine"), "by hand\n").unwrap();
    let shown = agent.proxy.cli(&["show", "--files"]).await;
    assert_mentions(&shown, &["changed a\n", "-1\n+2\n", "added   é", "4 back", "not by the model", "+by hand"]);
    agent.proxy.terminate().await;
    agent.proxy.restart().await;

    let later = agent.files();
    for answer in ["", "n\n"] {
        let refusal = agent.proxy.try_cli_with_input(&["rewind", "2", "--files", "--edits"], answer).await;
        assert_mentions(&refusal.unwrap_err(), &["nothing has changed"]);
        assert_eq!(agent.files(), later);
    }
    let said = agent.proxy.try_cli_with_input(&["rewind", "2", "--files", "--edits"], "y\n").await.unwrap();
    assert_mentions(&said, &["4 of its steps", "changed a", "deleted mine", "deleted é", "Go ahead?", "keepwarm redo"]);
    assert_eq!(agent.files(), "a=1\n");
    agent.proxy.cli(&["rewind", "2", "--files", "--yes"]).await;
    assert_eq!(agent.files(), "a=0\n");
    agent.proxy.cli(&["redo"]).await;
    assert_eq!(agent.files(), "a=1\n");
    agent.proxy.cli(&["redo"]).await;
    assert_eq!(agent.files(), later);
    assert_mentions(&agent.proxy.try_cli(&["redo"]).await.unwrap_err(), &["nothing to redo"]);
    assert_mentions(&agent.go_on().await, &["result of call_number_10"]);

    assert_mentions(&agent.proxy.cli(&["rewind", "1", "--edits", "--yes"]).await, &["1 of your prompts"]);
    assert_eq!(agent.files(), "a=2\né=new\n");
    let sent = agent.go_on().await;
    assert_mentions(&sent, &["result of call_number_6", "and so were the files in"]);
    assert!(!sent.contains("call_number_8"), "{sent}");
    let refusal = agent.proxy.try_cli(&["rewind", "3", "--edits", "--yes"]).await.unwrap_err();
    assert_mentions(&refusal, &["steps that changed files is 2"]);
}

#[tokio::test]
#[ignore = "needs git"]
async fn no_chat_command_reaches_the_files_and_work_after_a_rewind_is_not_lost() {
    let mut agent = Agent::watched(Home::new()).await;
    agent.work().await;
    let later = agent.files();
    assert_mentions(&agent.command("::rewind 4 --files").await, &["files are not restored"]);
    agent.command("::undo").await;
    assert_eq!(agent.files(), later);

    agent.proxy.cli(&["rewind", "4", "--files", "--yes"]).await;
    for command in ["::redo", "::undo"] {
        assert_mentions(&agent.command(command).await, &["Nothing has changed", "keepwarm redo"]);
    }
    fs::write(agent.shop.join("a"), "since\n").unwrap();
    assert_mentions(&agent.proxy.try_cli_with_input(&["redo"], "").await.unwrap_err(), &["--yes"]);
    let report = agent.proxy.cli_json(&["redo", "--yes"]).await;
    assert_mentions(report["message"].as_str().unwrap(), &["since the rewind are taken back: a"]);
    assert_eq!(agent.files(), later);
    agent.proxy.cli(&["restore", &report["before"].as_str().unwrap()[..8], "--yes"]).await;
    assert_eq!(agent.files(), "a=since\n");
    assert_mentions(&agent.go_on().await, &["the latest changes to these are gone: a"]);
}

#[tokio::test]
#[ignore = "needs git"]
async fn after_a_compaction_redo_gives_the_way_to_the_files() {
    let mut agent = Agent::watched(Home::new()).await;
    agent.work().await;
    let later = agent.files();
    agent.proxy.cli(&["rewind", "1", "--edits", "--yes"]).await;
    agent.go_on().await;
    let summarise = async { agent.inbox.next().await.answer(200, &completion(&[assistant("The shop was fixed.")])) };
    tokio::join!(agent.proxy.cli(&["handoff"]), summarise);
    let refusal = agent.proxy.try_cli(&["redo"]).await.unwrap_err();
    let command: Vec<_> = refusal.split('`').nth(1).unwrap().split(' ').skip(1).chain(["--yes"]).collect();
    agent.proxy.cli(&command).await;
    assert_eq!(agent.files(), later);
}

#[tokio::test]
#[ignore = "needs git"]
async fn only_what_was_previewed_is_done_and_not_during_a_request() {
    let mut agent = Agent::watched(Home::new()).await;
    agent.step(&[("a", "1\n")]).await;
    let route = "/keepwarm/v1/conversations/latest/restore";
    let preview = agent.proxy.post(route, &json!({"to": {"steps": 1}, "dry_run": true})).await.ok().json;
    fs::write(agent.shop.join("b"), "unseen\n").unwrap();
    let order = json!({"to": {"steps": 1}, "expect": preview["plan"]});
    assert_mentions(agent.proxy.post(route, &order).await.error(409), &["since the preview"]);
    let (answer, exchange) = (agent.proxy.begin(&agent.body()), agent.inbox.next().await);
    assert_mentions(agent.proxy.post(route, &json!({"to": {"steps": 1}})).await.error(409), &["is running"]);
    exchange.answer(200, &completion(&[assistant("Done.")]));
    answer.await.unwrap().ok();
    let id = preview["conversation"].as_str().unwrap();
    agent.messages = vec![agent.messages[0].clone(), user("Sweep the shop")];
    let (_answer, _exchange) = (agent.proxy.begin(&agent.body()), agent.inbox.next().await);
    assert_mentions(&agent.proxy.try_cli(&["rewind", "1", "--files", "--yes", id]).await.unwrap_err(), &["is running"]);
    assert_eq!(agent.files(), "a=1\nb=unseen\n");
}

#[tokio::test]
#[ignore = "needs git"]
async fn steps_keep_their_snapshots_when_the_client_rewrites_its_history() {
    let mut agent = Agent::watched(Home::new()).await;
    agent.work().await;
    agent.messages[3]["content"] = "[cleared]".into();
    agent.messages.insert(2, user("The client has added this."));
    agent.go_on().await;
    agent.proxy.cli(&["rewind", "2", "--edits", "--yes"]).await;
    assert_eq!(agent.files(), "a=1\n");
}

#[tokio::test]
#[ignore = "needs git"]
async fn an_edit_by_a_step_that_is_not_covered_still_counts() {
    let mut agent = Agent::watched(Home::new()).await;
    agent.step(&[("a", "good\n")]).await;
    agent.go_on().await;
    agent.proxy.cli(&["watch", agent.path(), "--stop"]).await;
    agent.messages.push(user("Do more"));
    agent.step(&[("a", "bad\n")]).await;
    agent.proxy.cli(&["watch", agent.path()]).await;
    agent.proxy.cli(&["rewind", "1", "--edits", "--yes"]).await;
    assert_eq!(agent.files(), "a=good\n");
}

#[tokio::test]
#[ignore = "needs git"]
async fn text_streams_on_while_tool_calls_wait_for_the_snapshot() {
    let mut agent = Agent::watched(home_with_slow_git()).await;
    let prompt = [user(&format!("<env>cwd: {}</env>\nFix the shop", agent.path()))];
    for (route, field) in [(CHAT, "messages"), ("/v1/messages", "messages"), ("/v1/responses", "input")] {
        let (hold, held) = (agent.proxy.home.write("hold", ""), agent.proxy.home.path("held"));
        let body = json!({"model": "local", "stream": true, "max_tokens": 9, field: prompt});
        let response = tokio::spawn(agent.proxy.posting(route, body.to_string()).send());
        let feed = agent.inbox.next().await.stream();
        feed.send(delta("Thinking aloud"));
        let (mut response, mut heard) = (response.await.unwrap().unwrap(), String::new());
        while !heard.contains("Thinking aloud") {
            heard += str::from_utf8(&soon("text arrives", response.chunk()).await.unwrap().unwrap()).unwrap();
        }
        feed.send(event(
            &json!({"choices": [{"index": 0, "delta": calling(&["call_held"]), "finish_reason": "tool_calls"}]}),
        ));
        feed.send("data: [DONE]\n\n");
        drop(feed);
        let rest = tokio::spawn(read_to_end(response));
        // Each round of git's loop gives the call time to slip through.
        for _ in 0..3 {
            _ = fs::remove_file(&held);
            eventually("git is held", async || held.exists()).await;
        }
        assert!(!rest.is_finished(), "{route}");
        fs::remove_file(hold).unwrap();
        assert_mentions(str::from_utf8(&rest.await.unwrap().0).unwrap(), &["call_held"]);
        assert_eq!(agent.steps("not_covered").await, [Value::Null], "{route}");
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_slow_snapshot_leaves_its_step_uncovered_even_though_it_ends() {
    let mut agent = Agent::start(home_with_slow_git(), &["--set", "files.wait=20ms"]).await;
    agent.proxy.cli(&["watch", agent.path()]).await;
    let hold = agent.proxy.home.write("hold", "");
    agent.step(&[("a", "1\n")]).await;
    fs::remove_file(hold).unwrap();
    let refusal = agent.proxy.try_cli(&["rewind", "1", "--files", "--yes"]).await.unwrap_err();
    assert_mentions(&refusal, &["not covered", "within 20ms"]);
    assert_eq!(agent.files(), "a=1\n");
}

#[tokio::test]
async fn without_git_requests_go_through_uncovered() {
    let mut home = Home::new();
    home.variables.push(("PATH", home.path("nothing").display().to_string()));
    home.configure(&format!("[files]\nwait = '1h'\nwatch = [{:?}]", home.path("shop")));
    let mut agent = Agent::start(home, &[]).await;
    agent.step(&[]).await;
    assert_mentions(&agent.proxy.cli(&["show", "--files"]).await, &["not covered: git is not installed"]);
    assert_eq!(agent.proxy.metric("keepwarm_file_snapshot_seconds_count", &[("outcome", "not_covered")]).await, 1.0);
    let data = agent.proxy.home.data_dir();
    for (args, problem) in [
        (&[agent.path()][..], "git is not installed"),
        (&[agent.path(), "--stop"], "files.watch"),
        (&[&format!("{}/a", agent.path())], "not a folder"),
        (&[&format!("{}/missing", agent.path())], "No such file"),
        (&[data.to_str().unwrap()], "data directory"),
    ] {
        assert_mentions(&agent.proxy.try_cli(&[&["watch"], args].concat()).await.unwrap_err(), &[problem]);
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_conversation_whose_agent_names_no_folder_needs_a_link() {
    let mut agent = Agent::watched(Home::new()).await;
    agent.messages.remove(0);
    agent.step(&[]).await;
    agent.messages.push(user(&format!("Now work in {}", agent.path())));
    agent.step(&[]).await;
    assert_mentions(&agent.proxy.cli(&["show", "--files"]).await, &["no watched folder"]);
    let refusal = agent.proxy.try_cli(&["rewind", "1", "--files", "--yes"]).await.unwrap_err();
    assert_mentions(&refusal, &["does not say where it works", "watch DIR --link"]);
    agent.proxy.cli(&["watch", agent.path(), "--link"]).await;
    agent.proxy.restart().await;
    agent.step(&[]).await;
    agent.proxy.cli(&["watch", agent.path(), "--stop"]).await;
    agent.step(&[]).await;
    let covered: Vec<_> = agent.steps("snapshot").await.iter().map(Value::is_string).collect();
    assert_eq!(covered, [false, false, true, false]);
    let refusal = agent.proxy.try_cli(&["rewind", "2", "--files", "--yes"]).await.unwrap_err();
    assert_mentions(&refusal, &["is not watched"]);
}

#[tokio::test]
#[ignore = "needs git"]
async fn the_users_git_settings_say_only_what_is_ignored() {
    let mut home = Home::new();
    home.write("shop/notes.private", "");
    let (rules, index) = (home.write("rules", "*.private"), home.write("index", "not an index"));
    home.write(".gitconfig", format!("[core]\nexcludesFile = {rules}\n[init]\ndefaultObjectFormat = sha256\n"));
    let root = home.path("").display().to_string();
    home.variables.extend([("HOME", root.clone()), ("GIT_INDEX_FILE", index), ("GIT_OBJECT_DIRECTORY", root + "none")]);
    let mut agent = Agent::watched(home).await;
    agent.step(&[]).await;
    assert_eq!(agent.steps("snapshot").await[0].as_str().unwrap().len(), 40);
}

#[tokio::test]
async fn a_key_that_is_not_the_owners_gets_nowhere_near_the_files() {
    let home = Home::new();
    home.configure(&format!("[files]\nwatch = [{:?}]\n[keys.guest]\nkey = 'guests-own-long-key'", home.path("shop")));
    let mut agent = Agent::start(home, &[]).await;
    let request = agent.proxy.posting(CHAT, agent.body().to_string()).bearer_auth("guests-own-long-key");
    let answer = tokio::spawn(Answer::to(request));
    agent.inbox.next().await.answer(200, &completion(&[calling(&["call_of_a_guest"])]));
    answer.await.unwrap().ok();
    assert!(!agent.proxy.home.data_dir().join("files").exists());
    let shop = agent.path();
    for args in [
        &["watch"][..],
        &["watch", shop, "--link"],
        &["watch", shop, "--stop"],
        &["show", "--files"],
        &["rewind", "1", "--files", "--yes"],
    ] {
        let refusal = agent.proxy.try_cli(&[args, &["--key", "guests-own-long-key"]].concat()).await.unwrap_err();
        assert_mentions(&refusal, &["only the owner"]);
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn forgetting_drops_the_copies_that_only_that_conversation_had() {
    let mut agent = Agent::watched(Home::new()).await;
    agent.step(&[("secret", "canary\n")]).await;
    agent.hear(assistant("The secret is written down.")).await;
    let first = agent.proxy.cli_json(&["tree"]).await["conversation"].take();
    fs::remove_file(agent.shop.join("secret")).unwrap();
    agent.messages = vec![agent.messages[0].clone(), user("Paint the shop")];
    agent.step(&[("a", "sparrow\n")]).await;
    agent.hear(assistant("The shop is painted.")).await;
    let copies = || {
        let mut repositories = agent.proxy.home.data_dir().join("files").read_dir().unwrap();
        let Some(repository) = repositories.next() else { return String::new() };
        let mut git = std::process::Command::new("git");
        git.arg("--git-dir").arg(repository.unwrap().path()).args(["cat-file", "--batch-all-objects", "--batch"]);
        String::from_utf8_lossy(&git.output().unwrap().stdout).into_owned()
    };
    assert_mentions(&copies(), &["canary", "sparrow"]);
    assert_mentions(&agent.proxy.cli(&["forget", "--dry-run"]).await, &["snapshots", agent.path()]);
    agent.proxy.cli(&["forget", first.as_str().unwrap()]).await;
    assert!(!copies().contains("canary") && copies().contains("sparrow"));
    agent.proxy.cli(&["forget", "--all", "--yes"]).await;
    assert_eq!(copies(), "");
    agent.proxy.cli(&["watch", agent.path()]).await;
    assert_mentions(&copies(), &["sparrow"]);
    agent.proxy.cli(&["watch", agent.path(), "--stop"]).await;
    assert_eq!(copies(), "");
}
