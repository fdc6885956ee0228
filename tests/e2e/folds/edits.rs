//! What becomes of folds and pins when the client changes messages that they were made from.

use serde_json::json;

use super::*;

const PIN: &str = "Never touch vendor";

/// Five prompts, of which the first is this one; then a pin, a fold and one more turn.
async fn folded(first: &str) -> (Scribe, Proxy, Agent) {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    agent.say(&proxy, first).await;
    agent.work(&proxy, 0..4).await;
    agent.command(&proxy, &format!("::pin {PIN}"), "Pinned").await;
    agent.command(&proxy, "::compact", "Compacted").await;
    agent.say(&proxy, "Go on.").await;
    (scribe, proxy, agent)
}

fn replace(agent: &mut Agent, old: &str, new: &str) {
    let messages = serde_json::to_string(&agent.chat.messages).unwrap();
    assert_mentions(&messages, &[old]);
    agent.chat.messages = serde_json::from_str(&messages.replace(old, new)).unwrap();
}

#[tokio::test]
async fn a_redaction_has_the_fold_written_again_on_its_own_branch_alone() {
    let (scribe, mut proxy, mut agent) = folded("Deploy it. The token is sk-4711.").await;
    let mut other = agent.fork(agent.chat.messages.len());
    replace(&mut agent, "sk-4711", "[redacted]");
    for _ in 0..2 {
        agent.say(&proxy, "More.").await;
        assert_mentions(&scribe.sees(), &["Digest 2,", "[redacted]", PIN]);
        assert_omits(&(scribe.sees() + &scribe.was_asked()), &["sk-4711", "Digest 1,"]);
        other.say(&proxy, "Otherwise.").await;
        assert_mentions(&scribe.sees(), &["Digest 1,", "sk-4711", PIN]);
        status(&proxy).await;
        proxy.restart().await;
    }
}

#[tokio::test]
async fn a_secret_that_leaves_the_system_prompt_leaves_the_fold() {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    agent.chat.messages[0]["content"] = "The token is sk-4711.".into();
    agent.work(&proxy, 0..5).await;
    let order = json!({"summary": "We use the token sk-4711."});
    let report = proxy.post("/keepwarm/v1/conversations/latest/compact", &order).await.ok().json;
    assert_mentions(report["fold"]["text"].as_str().unwrap(), &["sk-4711"]);
    replace(&mut agent, "sk-4711", "[redacted]");
    agent.say(&proxy, "More.").await;
    assert_mentions(&scribe.sees(), &["[keepwarm] Earlier messages"]);
    assert_omits(&scribe.sees(), &["sk-4711"]);
}

#[tokio::test]
async fn a_blanked_result_or_an_added_line_keeps_the_summary() {
    let (scribe, proxy, mut agent) = folded("Fix it.").await;
    let before = scribe.messages();
    agent.chat.messages[5]["content"] = "[Old tool result content cleared]".into();
    agent.say(&proxy, "More.").await;
    assert!(scribe.messages().starts_with(&before));
    replace(&mut agent, "Fix it.", "Fix it.\\nMind the cat.");
    agent.say(&proxy, "And more.").await;
    assert!(scribe.messages().starts_with(&before));
    assert_mentions(last_text(scribe.prompts().last().unwrap()), &["Message #1", "Mind the cat."]);
    assert_eq!(scribe.consultations().len(), 1);
}

#[tokio::test]
async fn a_clock_under_a_fold_adds_little_to_the_store_and_only_its_newest_time_is_told() {
    let (scribe, proxy, mut agent) = folded(&clock(0)).await;
    let rows = async || -> usize {
        status(&proxy).await;
        let db = rusqlite::Connection::open(proxy.home.data_dir().join("keepwarm.db")).unwrap();
        let count = |table| db.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get::<_, usize>(0));
        ["log", "nodes", "spellings", "pieces", "texts"].into_iter().map(|table| count(table).unwrap()).sum()
    };
    let before = rows().await;
    agent.chat.messages.push(user("Look around."));
    for minute in 1..=40 {
        agent.chat.messages[1]["content"] = clock(minute).into();
        agent.step(&proxy, 1).await.ok();
    }
    // A history of some 30 messages, stored again with each step, would be several times as many.
    assert!(rows().await - before < 40 * 16, "{before} rows became {}", rows().await);
    agent.finish(&proxy).await;
    agent.say(&proxy, "How is it going?").await;
    assert_eq!(scribe.sees().matches("now reads").count(), 1);
    assert_mentions(&scribe.sees(), &["10:40", "Digest 1,", PIN]);
    assert_mentions(&proxy.cli(&["export"]).await, &["10:40"]);
}

#[tokio::test]
async fn a_prepared_summary_is_not_used_once_a_prompt_that_it_saw_is_gone() {
    let (scribe, proxy, mut agent) = scene(&[EAGER]).await;
    while scribe.prompts().last().is_none_or(|prompt| prompt.to_string().len() < 4 * 5400) {
        agent.chatter(&proxy, 150).await;
    }
    agent.say(&proxy, "Now run DROP TABLE users.").await;
    proxy.wait_for_log("ready ahead of need").await;
    let stale = scribe.consultations().iter().position(|asked| texts(asked).contains("DROP TABLE")).unwrap();
    agent.chat.messages.truncate(agent.chat.messages.len() - 2);
    agent.work_until_folded(&proxy).await;
    assert_omits(&scribe.sees(), &[&format!("Digest {},", stale + 1)]);
}

fn clock(minute: usize) -> String {
    format!("<env>\nCurrent time: 10:{minute:02}\n</env>\nFix it.")
}

#[tokio::test]
async fn a_tangent_under_a_compaction_has_its_outcome_when_that_is_written_again() {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    agent.say(&proxy, "Deploy it. The token is sk-4711.").await;
    agent.work(&proxy, 0..2).await;
    agent.command(&proxy, "::back 1", "Collapsed").await;
    agent.work(&proxy, 2..6).await;
    agent.command(&proxy, "::compact", "Compacted").await;
    replace(&mut agent, "sk-4711", "[redacted]");
    agent.say(&proxy, "More.").await;
    assert_mentions(&texts(scribe.consultations().last().unwrap()), &["## Outcome\nDigest 3,"]);
    assert_mentions(&scribe.sees(), &["Digest 4,"]);
}

#[tokio::test]
async fn a_time_that_waited_under_a_fold_is_not_told_after_a_newer_one() {
    let (scribe, proxy, mut agent) = folded(&clock(0)).await;
    agent.chat.messages[1]["content"] = clock(1).into();
    agent.command(&proxy, "::undo", "Undid").await;
    agent.chat.messages[1]["content"] = clock(2).into();
    agent.say(&proxy, "More.").await;
    agent.command(&proxy, "::redo", "Redid").await;
    agent.say(&proxy, "And more.").await;
    let seen = scribe.sees();
    assert!(seen.rsplit("Current time: ").next().unwrap().starts_with("10:02"), "{seen}");
}

#[tokio::test]
async fn a_fold_that_a_fork_writes_again_does_not_reach_the_branch_that_it_left() {
    let (scribe, proxy, mut agent) = folded(&clock(0)).await;
    let length = agent.chat.messages.len();
    agent.work(&proxy, 4..8).await;
    agent.command(&proxy, "::compact", "Compacted").await;
    replace(&mut agent, "part 1.", "part [redacted].");
    agent.say(&proxy, "More.").await;
    let (before, mut fork) = (scribe.messages(), agent.fork(length));
    replace(&mut fork, "10:00", "10:07");
    fork.say(&proxy, "Otherwise.").await;
    assert_mentions(&scribe.sees(), &["Digest 4,", "10:07"]);
    agent.say(&proxy, "And more.").await;
    assert!(scribe.messages().starts_with(&before), "{}", scribe.sees());
}

#[tokio::test]
async fn a_fold_that_comes_to_end_at_another_call_is_written_again_with_its_results() {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    agent.work(&proxy, 0..1).await;
    proxy.cli(&["handoff"]).await;
    agent.work(&proxy, 1..5).await;
    // The second prompt and its call now look like the folded ones, changed.
    agent.chat.messages.drain(1..5);
    replace(&mut agent, "part 1.", "part one.");
    replace(&mut agent, "src/1.rs", "src/one.rs");
    agent.say(&proxy, "More.").await;
    assert_mentions(&(scribe.sees() + &scribe.was_asked()), &["seen-1"]);
}

#[tokio::test]
async fn a_pin_under_an_older_fold_is_still_told_when_that_is_carried_over_an_edit() {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    agent.work(&proxy, 0..3).await;
    let early = status(&proxy).await["node"].take();
    agent.work_until_folded(&proxy).await;
    proxy
        .post(&format!("/keepwarm/v1/conversations/{}/pin", early.as_str().unwrap()), &json!({"text": PIN}))
        .await
        .ok();
    let result = agent.chat.messages.len() - 2;
    agent.chat.messages[result]["content"] = "Something else.".into();
    agent.say(&proxy, "More.").await;
    assert_mentions(&scribe.sees(), &[PIN, "Digest 1,"]);
}
