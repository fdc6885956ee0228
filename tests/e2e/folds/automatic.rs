//! Compaction that nobody asks for.

use super::*;

#[tokio::test]
async fn a_summary_is_asked_for_by_appending_and_the_prompt_only_grows_afterwards() {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    agent.work(&proxy, [0]).await;
    agent.work_until_folded(&proxy).await;
    let (prompts, asked) = (scribe.prompts(), scribe.consultations().remove(0));
    let (cached, mut folded) = (&prompts[prompts.len() - 2], scribe.messages());
    assert!(asked["messages"].as_array().unwrap().starts_with(cached["messages"].as_array().unwrap()));
    assert_eq!((&asked["tools"], asked.get("tool_choice")), (&cached["tools"], None));
    assert_eq!(folded[0], agent.chat.messages[0]);
    assert_mentions(&scribe.sees(), &["Digest 1", "Look at part 0.", "src/0.rs"]);
    assert_omits(&scribe.sees(), &["seen-0 "]);
    for name in ["a", "b"] {
        agent.work(&proxy, [name]).await;
        assert!(scribe.messages().starts_with(&folded));
        folded = scribe.messages();
    }
}

#[tokio::test]
async fn a_summary_is_prepared_while_idle_and_then_used() {
    let (scribe, proxy, mut agent) = scene(&[EAGER]).await;
    agent.work_at_once(&proxy, 10).await;
    proxy.wait_for_log("a summary is ready").await;
    assert!(folds(&proxy).await.is_empty());
    agent.work_until_folded(&proxy).await;
    assert_mentions(&scribe.sees(), &["Digest 1,"]);
    assert_eq!(scribe.consultations().len(), 1);
}

#[tokio::test]
async fn a_summary_in_preparation_gives_way_to_whatever_does_not_need_it() {
    let (scribe, proxy, mut agent) = scene(&[EAGER]).await;
    scribe.spoil_summaries(Mishap::Silence, 100);
    agent.work_at_once(&proxy, 10).await;
    let asked =
        async |count| eventually("a summary is asked for", async || scribe.consultations().len() >= count).await;
    asked(1).await;
    agent.say(&proxy, "Go.").await;
    asked(2).await;
    agent.command(&proxy, "::tangent", "Tangent").await;
    agent.say(&proxy, "Go.").await;
    asked(3).await;
    proxy.cli(&["compact", "--strategy", "window"]).await;
}

#[tokio::test]
async fn a_sibling_reuses_the_summary_and_an_earlier_branch_has_none() {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    agent.work(&proxy, [0]).await;
    agent.work_until_folded(&proxy).await;
    // The summary was asked for after the call, and did not see its result.
    let mut sibling = agent.fork(agent.chat.messages.len() - 1);
    sibling.chat.messages.last_mut().unwrap()["content"] =
        format!("seen-corrected {}", "dolor sit ".repeat(165)).into();
    sibling.finish(&proxy).await;
    assert_mentions(&scribe.sees(), &["Digest 1,", "seen-corrected"]);
    assert_eq!(scribe.consultations().len(), 1);

    let mut earlier = agent.fork(13);
    earlier.say(&proxy, "Another way.").await;
    assert_eq!(scribe.messages(), earlier.chat.messages[..14]);
}

#[tokio::test]
async fn a_fold_outlives_a_new_system_prompt() {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    agent.work(&proxy, 0..5).await;
    agent.command(&proxy, "::compact", "Compacted").await;
    agent.chat.messages[0]["content"] = "It is another day.".into();
    agent.say(&proxy, "Next.").await;
    assert_mentions(&scribe.sees(), &["It is another day.", "Digest 1,"]);
}
