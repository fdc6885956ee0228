//! What all commands have in common, and what `tree`, `stats` and `doctor` print.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::*;

/// Clears the screen, sets the title, does both again with one-character introducers, and reverses the text.
const STEERING: &str = "Wipe\u{1b}[2J\u{1b}]0;x\u{7}\u{9b}2J\u{9d}0;x\u{7f}\u{202e}\r";

/// Four long exchanges, which `compact` can fold.
async fn long_chat(proxy: &Proxy, opening: &str) -> Chat {
    let mut chat = Chat::new(1, 9);
    chat.messages.push(user(opening));
    for _ in 0..4 {
        let answer = proxy.chat(&chat.body()).await;
        chat.hear(&answer);
        chat.ask(3000);
    }
    chat
}

async fn folding(engine: &Mock) -> Proxy {
    Proxy::start(&engine.url, &["--set", "compaction.keep_tokens=10"]).await
}

#[tokio::test]
async fn no_command_lets_a_message_steer_the_terminal() {
    let engine = Mock::start();
    let proxy = folding(&engine).await;
    long_chat(&proxy, STEERING).await;
    proxy.cli(&["compact"]).await;
    let commands: [&[&str]; 6] = [&["ls"], &["tree"], &["show"], &["stats"], &["export"], &["recall", "Wipe"]];
    let is_steering = |c: char| (c.is_control() && c != '\n') || c == '\u{202e}';
    for command in commands {
        for printed in [proxy.cli(command).await, proxy.cli(&[command, &["--json"]].concat()).await] {
            assert!(printed.contains("Wipe") && !printed.contains(is_steering), "{command:?} printed {printed:?}");
        }
    }
    assert_eq!(proxy.cli_json(&["export"]).await[1]["content"], STEERING);

    let mut inbox = engine.take_over();
    let answer = async { inbox.next().await.stream().send(delta(STEERING) + "data: [DONE]\n\n") };
    let (printed, ()) = tokio::join!(proxy.cli(&["branch", "--ask", "Again"]), answer);
    assert!(printed.contains("Wipe") && !printed.contains(is_steering), "{printed:?}");
}

#[tokio::test]
async fn exit_codes_tell_the_causes_apart() {
    let (engine, nobody) = (Mock::start(), Port::reserve());
    let proxy = Proxy::start(&engine.url, &[]).await;
    proxy.chat(&hello(false)).await;
    let cases: [(&[&str], &str, i32, &str); 8] = [
        (&["ls"], &proxy.url, 0, ""),
        (&["ls", "--nonsense"], &proxy.url, 2, "--help"),
        (&["show", "not-an-id"], &proxy.url, 2, "keepwarm ls"),
        (&["import", "no-such-file"], &proxy.url, 2, "no-such-file"),
        (&["ls"], &nobody.url(), 3, "keepwarm serve"),
        (&["ls"], &engine.url, 3, "Check the address"),
        (&["stats", "0123456789"], &proxy.url, 4, "keepwarm ls"),
        (&["redo"], &proxy.url, 5, "nothing to redo"),
    ];
    for (args, url, code, hint) in cases {
        let ended = proxy.home.ending(&[args, &["--url", url]].concat()).await;
        assert_eq!((ended.code, ended.out.is_empty()), (code, code != 0), "{args:?}: {}", ended.err);
        assert_mentions(&ended.err, &[hint]);
    }
    let ended = proxy.home.ending(&["doctor", "--backend", &nobody.url()]).await;
    assert_eq!(ended.code, 6);
    assert_mentions(&(ended.out + &ended.err), &["is not reachable", "--backend URL"]);
}

#[tokio::test]
async fn a_closed_pipe_ends_a_command_quietly() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    proxy.chat(&hello(false)).await;
    for args in [&["ls"][..], &["show", "--json"], &["export"], &["branch"], &["completions", "bash"], &["--help"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = tokio::process::Command::from(proxy.home.command());
        command.args(args).env("KEEPWARM_URL", &proxy.url).stdout(writer).stderr(Stdio::piped());
        let ended = soon("the command ends", command.spawn().unwrap().wait_with_output()).await.unwrap();
        assert_eq!((ended.status.code(), &*String::from_utf8_lossy(&ended.stderr)), (Some(0), ""), "{args:?}");
    }
}

#[tokio::test]
async fn no_color_turns_off_even_forced_colour() {
    let engine = Mock::start();
    let mut proxy = Proxy::start(&engine.url, &[]).await;
    proxy.chat(&hello(false)).await;
    for (no_color, has_colour) in [("", true), ("1", false)] {
        proxy.home.variables = vec![("CLICOLOR_FORCE", "1".into()), ("NO_COLOR", no_color.into())];
        for command in ["ls", "tree", "show", "stats", "doctor"] {
            assert_eq!(proxy.cli(&[command]).await.contains('\u{1b}'), has_colour, "{command}");
            assert!(!proxy.cli(&[command, "--json"]).await.contains('\u{1b}'));
        }
    }
}

#[tokio::test]
async fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert_mentions(&Home::new().run(&["completions", shell]).await.unwrap(), &["doctor", "dry-run"]);
    }
}

#[tokio::test]
async fn tree_draws_a_fold_where_it_was_made_and_marks_what_it_hides() {
    let engine = Mock::start();
    let proxy = folding(&engine).await;
    let chat = long_chat(&proxy, "Begin").await;
    let end = proxy.cli_json(&["compact"]).await["fold"]["range"]["end"].as_u64().unwrap() as usize;
    proxy.chat(&chat.body()).await;
    let tree = proxy.cli(&["tree"]).await;
    let lines: Vec<_> = tree.lines().collect();
    let hidden: Vec<_> = (1..=8).filter(|line| lines[*line].contains('░')).collect();
    assert_eq!(hidden, Vec::from_iter(1..=end), "{tree}");
    assert!(lines[9].starts_with(&format!("◆ compaction of messages 1 to {end}: ")), "{tree}");

    proxy.cli(&["undo"]).await;
    let tree = proxy.cli(&["tree"]).await;
    assert!(tree.ends_with("undone\n") && !tree.contains('░'), "{tree}");
}

#[tokio::test]
async fn stats_share_turns_and_compaction_out_by_day_model_and_conversation() {
    let (engine, other) = (Mock::start(), Mock::with_model("other"));
    let proxy = Proxy::start(&engine.url, &["--backend", &other.url, "--set", "compaction.keep_tokens=10"]).await;
    long_chat(&proxy, "Begin").await;
    let folded = proxy.cli_json(&["compact"]).await["conversation"].take();
    proxy.chat(&with(hello(false), "model", "other")).await;

    let stats = proxy.cli_json(&["stats"]).await;
    let figures = |row: &Value| json!([row["turns"], row["cached_tokens"], row["compaction"]["read_tokens"]]);
    let rows = |name: &str| stats[name].as_array().unwrap().clone();
    assert_eq!(figures(&stats["total"]), json!([5, 375, 25]));
    assert_eq!(rows("per_conversation").iter().map(figures).collect::<Value>(), json!([[1, 75, 0], [4, 300, 25]]));
    assert_eq!(figures(rows("models").iter().find(|row| row["model"] == "local").unwrap()), json!([4, 300, 25]));
    assert_eq!(rows("days").iter().map(|day| day["turns"].as_u64().unwrap()).sum::<u64>(), 5);

    assert_eq!(figures(&proxy.cli_json(&["stats", folded.as_str().unwrap()]).await["total"]), json!([4, 300, 25]));
    assert_eq!(proxy.cli_json(&["stats", "--since", "1h"]).await["total"]["turns"], 5);
    assert_eq!(proxy.cli_json(&["stats", "--since", "1ns"]).await["total"]["turns"], 0);
    let table = proxy.cli(&["stats", "--by", "conversation"]).await;
    assert!(table.contains("Begin") && table.contains("25 in") && !table.contains("MODEL"), "{table}");
}

#[tokio::test]
async fn doctor_sends_an_unknown_server_no_work_unless_forced() {
    let (engine, home) = (Mock::start(), Home::new());
    assert_mentions(&home.run(&["doctor", "--backend", &engine.url]).await.unwrap(), &["not tested", "--force"]);
    assert!(engine.chats().is_empty());
    assert_mentions(&home.run(&["doctor", "--backend", &engine.url, "--force"]).await.unwrap(), &["ok: 75 of 100"]);
}

#[tokio::test]
#[ignore = "needs python3, for a terminal"]
async fn on_a_terminal_long_work_shows_what_the_engine_is_doing() {
    let engine = Mock::start();
    let proxy = folding(&engine).await;
    long_chat(&proxy, "Begin").await;
    let (mut inbox, screen) = (engine.take_over(), proxy.home.path("screen"));
    let mut command = tokio::process::Command::new("python3");
    command.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", env!("CARGO_BIN_EXE_keepwarm"), "compact"]);
    command.args(["--url", &proxy.url]).env("TERM", "xterm").env_remove("NO_COLOR").kill_on_drop(true);
    let mut child = command.stdin(Stdio::piped()).stdout(std::fs::File::create(&screen).unwrap()).spawn().unwrap();
    let shows = async |text: &str| {
        let has = async || String::from_utf8_lossy(&std::fs::read(&screen).unwrap()).contains(text);
        eventually(&format!("the terminal shows {text}"), has).await;
    };
    let exchange = inbox.next().await;
    shows("Summarising").await;
    exchange.answer(200, &completion(&[assistant("A summary which says enough to be told from a stock phrase.")]));
    shows("Compacted").await;
    child.kill().await.unwrap();
}
