//! Tangents and rewinds, which take something out of a conversation and leave what came before it alone.

use serde_json::json;

use super::*;

#[tokio::test]
async fn tangents_nest_and_collapse_into_their_outcomes() {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    agent.work(&proxy, ["main"]).await;
    let before = agent.chat.messages.clone();
    agent.command(&proxy, "::tangent", "Tangent 1").await;
    agent.work(&proxy, ["outer"]).await;
    agent.command(&proxy, "::tangent", "Tangent 2").await;
    agent.work(&proxy, ["inner"]).await;

    agent.command(&proxy, "::back Only the port", "Digest 1,").await;
    assert_mentions(last_text(&scribe.consultations()[0]), &["Look at part inner.", "Only the port"]);
    agent.say(&proxy, "Next.").await;
    assert_mentions(&scribe.sees(), &["seen-outer", "Digest 1,"]);
    assert_omits(&scribe.sees(), &["inner"]);

    agent.command(&proxy, "::back", "Digest 2,").await;
    agent.command(&proxy, "::back", "no tangent is open").await;
    agent.say(&proxy, "Last.").await;
    assert!(scribe.messages().starts_with(&before));
    assert_mentions(&scribe.sees(), &["Digest 2,", "Last."]);
    assert_omits(&scribe.sees(), &["outer", "inner", "Digest 1,"]);

    agent.command(&proxy, "::undo", "Undid the tangent").await;
    agent.command(&proxy, "::status", "Open tangents: 1").await;
}

#[tokio::test]
async fn back_n_collapses_the_last_prompts() {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    agent.work(&proxy, ["main", "first", "second"]).await;
    agent.command(&proxy, "::status", "tokens").await;
    for command in ["::back 4", "::back 0"] {
        agent.command(&proxy, command, "Nothing has changed").await;
    }
    agent.command(&proxy, "::back 2 Be brief", "Collapsed").await;
    agent.say(&proxy, "Next.").await;
    assert!(scribe.messages().starts_with(&agent.chat.messages[..5]));
    assert_omits(&scribe.sees(), &["first", "second"]);
    assert_mentions(&scribe.was_asked(), &["seen-second", "Be brief"]);
}

#[tokio::test]
async fn a_tangent_that_was_compacted_meanwhile_comes_back_to_what_preceded_it() {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    agent.work(&proxy, ["main"]).await;
    agent.command(&proxy, "::tangent", "Tangent 1").await;
    agent.work_until_folded(&proxy).await;
    agent.command(&proxy, "::back", "Collapsed").await;
    agent.say(&proxy, "Next.").await;
    assert!(scribe.messages().starts_with(&agent.chat.messages[..5]));
    assert_eq!(scribe.sees().matches("seen-").count(), 1);
}

#[tokio::test]
async fn a_rewind_drops_steps_and_lists_their_effects() {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    agent.work(&proxy, ["main"]).await;
    agent.prepare("kept");
    let kept = agent.chat.messages.clone();
    agent.call("write", &json!({"path": "src/wrong.rs"}), "a bad idea");
    agent.call("shell", &json!({"command": "rm -r target"}), "a worse idea");
    agent.finish(&proxy).await;
    agent.command(&proxy, "::rewind 5", "since the last prompt is 4").await;
    agent.command(&proxy, "::rewind 3", "Rewound").await;
    agent.say(&proxy, "Try again.").await;
    assert!(scribe.messages().starts_with(&kept) && scribe.consultations().is_empty());
    assert_mentions(&scribe.sees(), &["src/wrong.rs", "rm -r target", "Try again."]);
    assert_omits(&scribe.sees(), &["idea", "Reply 2,"]);

    agent.work_until_folded(&proxy).await;
    assert_mentions(&scribe.sees(), &["src/wrong.rs", "rm -r target"]);
    assert_omits(&scribe.was_asked(), &["idea"]);
}

#[tokio::test]
async fn a_loop_that_the_person_interrupted_can_be_taken_back() {
    for (command, expected) in [("::rewind 1", "Rewound"), ("::back 1", "Collapsed")] {
        let (scribe, proxy, mut agent) = scene(&[]).await;
        agent.work(&proxy, ["main"]).await;
        agent.prepare("last");
        proxy.chat(&agent.body()).await;
        agent.command(&proxy, command, expected).await;
        agent.say(&proxy, "Next.").await;
        assert_mentions(&scribe.sees(), &["seen-main", "Next."]);
        assert_omits(&scribe.sees(), &["seen-last"]);
    }
}
