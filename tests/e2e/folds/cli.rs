//! Folds from the command line, and what other commands make of a folded conversation.

use super::*;

#[tokio::test]
async fn a_dry_run_changes_nothing_and_its_summary_is_then_used() {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    agent.work(&proxy, 0..5).await;
    let preview = proxy.cli(&["compact", "--dry-run", "-i", "Keep B"]).await;
    assert_mentions(&preview, &["Digest 1,", "Look at part 0.", "Nothing has changed"]);
    assert!(folds(&proxy).await.is_empty());
    let conversation = status(&proxy).await["conversation"].as_str().unwrap()[..8].to_owned();
    assert_mentions(&proxy.cli(&["compact", "-i", "Keep B"]).await, &["Compacted", &conversation]);
    agent.say(&proxy, "Next.").await;
    assert_mentions(&scribe.sees(), &["Digest 1,"]);
    assert_eq!(scribe.consultations().len(), 1);

    for (command, is_folded) in [("undo", false), ("redo", true)] {
        proxy.cli(&[command]).await;
        agent.say(&proxy, "Next.").await;
        assert_eq!(scribe.sees().contains("Digest 1,"), is_folded);
    }
    proxy.cli(&["rewind", "1"]).await;
    agent.say(&proxy, "Next.").await;
    assert_omits(&scribe.sees(), &["Reply 8,"]);
}

#[tokio::test]
async fn the_persons_own_summary_needs_no_model() {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    agent.work(&proxy, 0..5).await;
    assert_mentions(&proxy.try_cli_with_input(&["compact", "--summary", "-"], " \n").await.unwrap_err(), &["empty"]);
    proxy.cli(&["compact", "--summary", &proxy.home.write("notes.md", "We read five files.")]).await;
    agent.say(&proxy, "Next.").await;
    assert_mentions(&scribe.sees(), &["We read five files.", "Look at part 0."]);
    assert!(scribe.consultations().is_empty());
}

#[tokio::test]
async fn nothing_is_changed_while_a_request_runs() {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    agent.work(&proxy, 0..5).await;
    scribe.spoil_replies(Mishap::Silence, 1);
    agent.prepare("slow");
    let running = proxy.begin(&agent.body());
    eventually("the request is at the engine", async || scribe.prompts().len() == 6).await;
    for command in [&["compact"][..], &["undo"], &["redo"], &["rewind", "1"], &["handoff"]] {
        assert_mentions(&proxy.try_cli(command).await.unwrap_err(), &["a request is running"]);
    }
    running.abort();
    eventually("the conversation is free", async || proxy.try_cli(&["compact"]).await.is_ok()).await;
    agent.finish(&proxy).await;
    assert_mentions(&scribe.sees(), &["Digest 1,", "seen-slow"]);
}

#[tokio::test]
async fn a_branch_has_the_view_of_its_node_and_an_export_has_the_originals() {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    agent.work(&proxy, 0..5).await;
    let (mut originals, early) = (agent.chat.messages.clone(), status(&proxy).await["node"].take());
    agent.command(&proxy, "::compact", "Compacted").await;
    agent.say(&proxy, "Next.").await;
    originals.extend_from_slice(&agent.chat.messages[agent.chat.messages.len() - 2..]);
    assert_eq!(serde_json::from_str::<Vec<Value>>(&proxy.cli(&["export"]).await).unwrap(), originals);

    let folded = scribe.messages();
    proxy.cli(&["branch", "--ask", "Why?"]).await;
    assert!(scribe.messages().starts_with(&folded));
    proxy.cli(&["branch", early.as_str().unwrap(), "--ask", "Why?"]).await;
    assert_eq!(scribe.messages(), [&originals[..21], &[user("Why?")]].concat());
}
