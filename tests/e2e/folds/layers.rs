//! Folds inside folds.

use super::*;

#[tokio::test]
async fn a_fold_opens_one_layer_by_appending_and_the_next_compaction_closes_it() {
    let (scribe, proxy, mut agent) = scene(&["compaction.keep_tokens=1200", "compaction.detail=0%"]).await;
    agent.command(&proxy, "::folds", "Nothing in this conversation is folded").await;
    for part in [0..4, 4..7] {
        agent.work(&proxy, part).await;
        agent.command(&proxy, "::compact", "Compacted").await;
    }
    agent.command(&proxy, "::folds", "\n- 2: compaction of messages 1 to").await;
    agent.command(&proxy, "::folds", "\n  - 1: compaction of messages 1 to").await;
    agent.command(&proxy, "::open 3", "there is no fold 3").await;
    agent.say(&proxy, "Wait.").await;
    let before = scribe.messages();
    assert_omits(&scribe.sees(), &["seen-0 ", "seen-3 "]);

    agent.command(&proxy, "::open 2", "with fold 1 still closed").await;
    agent.say(&proxy, "Look again.").await;
    assert!(scribe.messages().starts_with(&before));
    assert_mentions(&scribe.sees(), &["seen-3 ", "Digest 1,"]);
    assert_omits(&scribe.sees(), &["seen-0 "]);

    agent.command(&proxy, "::compact", "Compacted").await;
    agent.command(&proxy, "::open 1", "Opened fold 1").await;
    agent.say(&proxy, "And now?").await;
    assert_mentions(&scribe.sees(), &["seen-0 "]);
    assert_omits(&scribe.sees(), &["seen-3 "]);
}

#[tokio::test]
async fn a_fold_that_is_too_large_opens_with_its_longest_messages_shortened() {
    let (scribe, proxy, mut agent) = scene(&["compaction.detail=0%"]).await;
    agent.work(&proxy, [0]).await;
    agent.work_until_folded(&proxy).await;
    agent.command(&proxy, "::open 1", "are shortened").await;
    agent.say(&proxy, "Look again.").await;
    assert_mentions(&scribe.sees(), &["which the person has opened", "are left out here"]);
    assert_eq!(folds(&proxy).await.len(), 1);
}
