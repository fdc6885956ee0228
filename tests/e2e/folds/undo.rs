//! Taking a compaction back.

use super::*;

#[tokio::test]
async fn undo_and_redo_give_the_very_prompts_across_restarts() {
    let (scribe, mut proxy, mut agent) = scene(&[]).await;
    agent.work(&proxy, 0..5).await;
    agent.command(&proxy, "::compact", "Compacted").await;
    agent.say(&proxy, "Next.").await;
    let folded = scribe.messages();

    proxy.restart().await;
    agent.command(&proxy, "::undo", "Undid").await;
    proxy.restart().await;
    agent.say(&proxy, "Again.").await;
    let is_said = |message: &&Value| {
        let text = message["content"].as_str().unwrap();
        !text.starts_with("::") && !text.starts_with("[keepwarm]")
    };
    let said: Vec<Value> = agent.chat.messages.iter().filter(is_said).cloned().collect();
    assert_eq!(scribe.messages(), said[..said.len() - 1]);

    proxy.restart().await;
    agent.command(&proxy, "::redo", "Redid").await;
    agent.say(&proxy, "Once more.").await;
    assert!(scribe.messages().starts_with(&folded));
    assert_eq!(scribe.consultations().len(), 1);
}

#[tokio::test]
async fn what_was_undone_is_not_compacted_at_once_but_before_it_overflows() {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    agent.work(&proxy, [0]).await;
    agent.work_until_folded(&proxy).await;
    agent.command(&proxy, "::undo", "Undid").await;
    agent.work(&proxy, ["a"]).await;
    assert_mentions(&scribe.sees(), &["seen-0 "]);
    agent.work_until_folded(&proxy).await;
    assert_omits(&scribe.sees(), &["Digest 1,", "seen-0 "]);
    assert_eq!(scribe.overflows(), 0);
}

#[tokio::test]
async fn an_undo_that_no_longer_fits_offers_to_make_the_fold_again_from_its_originals() {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    agent.work(&proxy, [0]).await;
    agent.work_until_folded(&proxy).await;
    agent.work_until_folded(&proxy).await;
    agent.work(&proxy, ["a", "b", "c", "d", "e"]).await;
    let refusal = agent.command(&proxy, "::undo", "Nothing has changed").await;
    assert_mentions(&refusal, &["the context holds 8000", "::undo INSTRUCTION"]);

    let before = scribe.consultations().len();
    agent.command(&proxy, "::undo Keep the schema", "again from its originals").await;
    let stages = scribe.consultations().split_off(before);
    assert!(stages.len() > 1 && scribe.overflows() == 0);
    assert_mentions(&texts(&stages[0]), &["seen-0 "]);
    stages.iter().for_each(|stage| assert_mentions(last_text(stage), &["Keep the schema"]));
    agent.say(&proxy, "Next.").await;
    assert_mentions(&scribe.sees(), &[&format!("Digest {},", before + stages.len()), "seen-a ", "seen-e "]);
    assert_omits(&scribe.sees(), &["Digest 2,"]);

    agent.command(&proxy, "::undo", "Undid").await;
    agent.say(&proxy, "Next.").await;
    assert_mentions(&scribe.sees(), &["Digest 2,"]);
}
