//! Starting afresh with a plan.

use serde_json::json;

use super::*;

const PLAN: &str = "1. Split the parser.\n2. Move the lexer.";

#[tokio::test]
async fn the_plan_is_the_argument_a_file_or_the_last_reply() {
    for (command, plan) in
        [(Some(format!("::handoff {PLAN}")), PLAN), (None, PLAN), (Some("::handoff".into()), "Reply 3,")]
    {
        let (scribe, proxy, mut agent) = scene(&[]).await;
        agent.work(&proxy, 0..3).await;
        match command {
            Some(command) => agent.command(&proxy, &command, "Handed off").await,
            None => proxy.cli(&["handoff", "--plan", &proxy.home.write("plan.md", PLAN)]).await,
        };
        agent.say(&proxy, "Begin.").await;
        assert_mentions(&scribe.sees(), &["Digest 1,", plan, "Look at part 0.", "Begin."]);
        assert_omits(&scribe.sees(), &["seen-"]);

        agent.command(&proxy, "::undo Name the files", "again from its originals").await;
        agent.say(&proxy, "Go on.").await;
        assert_mentions(&scribe.sees(), &["Digest 2,", plan, "Begin."]);
    }
}

#[tokio::test]
async fn the_plan_outlives_later_compactions() {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    agent.work(&proxy, 0..3).await;
    agent.command(&proxy, &format!("::handoff {PLAN}"), "Handed off").await;
    for _ in 0..2 {
        agent.work_until_folded(&proxy).await;
        assert_mentions(&scribe.sees(), &[PLAN]);
    }
}

#[tokio::test]
async fn an_approval_by_the_named_tool_hands_off_once() {
    let (scribe, proxy, mut agent) =
        scene(&["compaction.handoff_tool=exit_plan", "compaction.handoff_result=approved"]).await;
    agent.prepare("main");
    agent.call("exit_plan", &json!({"plan": "Rewrite it all."}), "The person said no.");
    proxy.chat(&agent.body()).await;
    assert_eq!(scribe.messages(), agent.chat.messages);

    agent.call("exit_plan", &json!({"plan": PLAN}), "The plan is approved.");
    for _ in 0..2 {
        proxy.chat(&agent.body()).await;
        assert_mentions(&scribe.sees(), &["Digest 1,", PLAN]);
        assert_omits(&scribe.sees(), &["seen-main"]);
    }
    let fresh = scribe.messages();
    agent.step(&proxy, 20).await;
    assert!(scribe.messages().starts_with(&fresh));
    assert_eq!(scribe.consultations().len(), 1);
}
