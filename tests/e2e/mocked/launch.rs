//! `keepwarm launch`, with shell scripts for agents.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::harness::*;

/// It notes what it was given, and ends with code 7 when its input does.
const AGENT: &str = r#"#!/bin/sh
trap 'exit 9' TERM
printf '%s\n' "$@" > "$0.args"
env > "$0.new" && mv "$0.new" "$0.env"
exec 3<&0
cat <&3 > /dev/null &
wait $!
exit 7
"#;

/// An empty home with these agents, and an address at which nothing listens.
pub fn home_with(agents: &[&str]) -> (Home, Client) {
    let (mut home, port) = (Home::new(), Port::reserve());
    for agent in agents {
        fs::set_permissions(home.write(&format!("bin/{agent}"), AGENT), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let path = format!("{}:/usr/bin:/bin", home.path("bin").display());
    let own = home.path("home").display().to_string();
    home.variables.extend([("PATH", path), ("HOME", own), ("KEEPWARM_URL", port.url())]);
    (home, Client::new(port.url()))
}

pub struct Launched {
    process: Child,
    /// The agent's.
    variables: String,
}

impl Launched {
    pub async fn start(home: &Home, agent: &str, args: &[&str]) -> Self {
        let (noted, mut command) = (home.path(&format!("bin/{agent}.env")), Command::from(home.command()));
        _ = fs::remove_file(&noted);
        command.args(["launch", agent]).args(args).current_dir(home.path("bin")).stdin(Stdio::piped());
        let mut process = command.kill_on_drop(true).spawn().unwrap();
        eventually("the agent runs", async || {
            assert_eq!(process.try_wait().unwrap(), None, "the launch has ended");
            noted.exists()
        })
        .await;
        Self { process, variables: fs::read_to_string(noted).unwrap() }
    }

    pub fn variable(&self, name: &str) -> &str {
        self.variables.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')).unwrap()
    }

    pub async fn end(mut self) -> Option<i32> {
        soon("the launch ends", self.process.wait()).await.unwrap().code()
    }
}

async fn is_up(server: &Client) -> bool {
    Answer::if_any(server.request(reqwest::Method::GET, "/health")).await.is_some()
}

#[tokio::test]
async fn a_started_server_lasts_as_long_as_its_agents() {
    let (engine, (home, server)) = (Mock::start(), home_with(&["claude", "pi"]));
    home.configure(&format!("[[backends]]\nurl = '{}'\ncontext = 50000", engine.url));
    let first = Launched::start(&home, "claude", &["--backend", &engine.url, "--", "-p", "two words"]).await;
    assert_eq!(
        [first.variable("ANTHROPIC_MODEL"), first.variable("CLAUDE_CODE_MAX_CONTEXT_TOKENS")],
        ["local", "50000"]
    );
    assert!(fs::read_to_string(home.path("bin/claude.args")).unwrap().ends_with("\n-p\ntwo words\n"));
    let given = Client::new(first.variable("ANTHROPIC_BASE_URL").into());
    assert_mentions(&Api::Messages.ask(&given, &[user("Hello")], false).await.ok().text, &["Reply 1"]);

    let other = home.ending(&["launch", "pi", "--backend", &Port::reserve().url()]).await;
    assert_mentions(&other.err, &["does not serve"]);
    let second = Launched::start(&home, "pi", &[]).await;
    assert_eq!(first.end().await, Some(7));
    assert!(is_up(&server).await);
    assert_eq!(second.end().await, Some(7));
    eventually("the server has stopped", async || !is_up(&server).await).await;
    assert!(!home.path("home").exists(), "nothing is written to the agents' own folders");
}

#[tokio::test]
async fn a_signal_reaches_the_agent_and_a_killed_launch_leaves_no_server() {
    let (engine, (home, server)) = (Mock::start(), home_with(&["codex"]));
    for (kind, code) in [(Signal::TERM, Some(9)), (Signal::KILL, None)] {
        let mut launched = Launched::start(&home, "codex", &["--backend", &engine.url]).await;
        let _input = launched.process.stdin.take();
        signal(launched.process.id().unwrap(), kind);
        assert_eq!(launched.end().await, code);
        eventually("the server has stopped", async || !is_up(&server).await).await;
    }
}

#[tokio::test]
async fn a_running_server_is_used_with_its_key_and_stays() {
    let (engine, (home, _), key) = (Mock::start(), home_with(&["openhands"]), "a-long-enough-random-key");
    let proxy = Proxy::start(&engine.url, &["--set", &format!("keys.default.key={key}")]).await;
    let own = "\u{feff}{\"mcpServers\": {\"own\": {\"command\": \"x\"}}}\r\n";
    let file = home.write("home/.openhands/mcp.json", own);
    home.write("home/.openhands/skills/a.md", "A skill.");
    assert_mentions(&home.ending(&["launch", "openhands", "--url", &proxy.url]).await.err, &["KEEPWARM_KEY"]);

    let args = ["launch", "openhands", "--url", &proxy.url, "--key", key];
    let launched = Launched::start(&home, "openhands", &args[2..]).await;
    let overlay = |name: &str| fs::read_to_string(format!("{}/{name}", launched.variable("OPENHANDS_PERSISTENCE_DIR")));
    let servers = serde_json::from_str::<Value>(&overlay("mcp.json").unwrap()).unwrap()["mcpServers"].take();
    assert_eq!((&servers["own"], launched.variable("LLM_API_KEY")), (&json!({"command": "x"}), key));
    assert_mentions(servers["keepwarm"]["url"].as_str().unwrap(), &[&proxy.url]);
    assert_eq!([overlay("skills/a.md").unwrap(), fs::read_to_string(&file).unwrap()], ["A skill.", own]);
    launched.end().await;

    let printed = home.run(&[&args[..], &["--print"]].concat()).await.unwrap();
    assert!(printed.contains("export LLM_MODEL=openai/local") && !printed.contains(key), "{printed}");
    fs::write(&file, "// A comment\n{}").unwrap();
    assert_mentions(&home.ending(&args).await.err, &[&file, "no comments"]);
}

#[tokio::test]
async fn what_is_missing_gets_one_line_on_how_to_get_it() {
    let (mut home, server) = home_with(&["pi"]);
    home.variables.extend([("PATH", home.path("bin").display().to_string()), ("LLAMA_SERVER", "absent-server".into())]);
    let (nowhere, model) = (Port::reserve().url(), home.write("model.gguf", "GGUF"));
    for (args, words) in [
        (["qwen", "--backend", &nowhere], "npm install -g @qwen-code/qwen-code"),
        (["pi", "--backend", &nowhere], "no engine answers at"),
        (["pi", "--model", &model], "Install llama.cpp"),
        (["pi", "--model", "absent.gguf"], "cannot read the model"),
        (["pi", "--url", &nowhere], "no keepwarm answers"),
    ] {
        let ending = home.ending(&[&["launch"][..], &args].concat()).await;
        assert!(ending.code != 0 && ending.err.lines().count() == 1, "{}", ending.err);
        assert_mentions(&ending.err, &[words]);
        eventually("no server is left", async || !is_up(&server).await).await;
    }
}

#[tokio::test]
async fn a_command_in_a_sandbox_names_the_cause() {
    let (mut home, _) = home_with(&[]);
    home.variables.push(("CODEX_SANDBOX_NETWORK_DISABLED", "1".into()));
    assert_mentions(&home.ending(&["recall", "port"]).await.err, &["sandbox with no network", "MCP"]);
}
