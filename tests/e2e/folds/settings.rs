//! The `[compaction]` settings.

use super::*;

#[tokio::test]
async fn each_strategy_cuts_deeply_and_keeps_the_persons_words() {
    for (strategy, summaries, tail) in
        [("summary", 1, 1..=2), ("checkpoint", 1, 1..=1), ("window", 0, 1..=2), ("truncate", 0, 4..=5)]
    {
        let (scribe, proxy, mut agent) = scene(&[&format!("compaction.strategy={strategy}")]).await;
        agent.work(&proxy, [0]).await;
        let fold = agent.work_until_folded(&proxy).await;
        assert_eq!((fold["method"].as_str(), scribe.consultations().len()), (Some(strategy), summaries));
        assert!(tail.contains(&scribe.sees().matches("seen-").count()), "{strategy}: {}", scribe.sees());
        assert!(fold["tokens_after"].as_u64().unwrap() < 3500, "{fold}");
        assert_mentions(&scribe.sees(), &["Look at part 0.", "src/0.rs"]);
    }
}

#[tokio::test]
async fn compaction_fires_where_it_is_set_to() {
    for (setting, at) in [("compaction.at=3000", 3000), ("compaction.at=50%", 4000), ("compaction.buffer=3000", 5000)] {
        let (_scribe, proxy, mut agent) = scene(&[setting]).await;
        agent.work(&proxy, [0]).await;
        let tokens = agent.work_until_folded(&proxy).await["tokens_before"].as_u64().unwrap();
        assert!((at..at + 600).contains(&tokens), "{setting}: it fired at {tokens}");
    }
}

#[tokio::test]
async fn with_auto_off_only_the_person_compacts() {
    let (scribe, proxy, mut agent) = scene(&["compaction.auto=false"]).await;
    agent.work(&proxy, 0..15).await;
    let mut too_long = agent.fork(agent.chat.messages.len());
    too_long.chat.ask(1000);
    assert_mentions(proxy.post(CHAT, &too_long.body()).await.error(400), &["too long"]);
    assert_eq!((scribe.overflows(), scribe.consultations().len()), (1, 0));
    agent.command(&proxy, "::compact", "Compacted").await;
    agent.chatter(&proxy, 1000).await;
}

#[tokio::test]
async fn a_models_own_settings_win_over_the_general_ones() {
    let (scribe, home) = (Scribe::start(8000, true), Home::new());
    home.configure(
        "[compaction]\nat = 3000\nprepare_after = '1h'\nprompt = 'Write a sonnet.'\nsummary_tokens = 77\n\
         [models.local.compaction]\nprompt = 'Write a haiku.'\n[models.other.compaction]\nauto = false",
    );
    let (proxy, mut agent) = (Proxy::start_in(home, &["--backend", &scribe.url]).await, Agent::new(1, 50));
    agent.work(&proxy, 0..8).await;
    assert_mentions(&scribe.was_asked(), &["Write a haiku."]);
    assert_omits(&scribe.was_asked(), &["sonnet", "Dead ends"]);
    assert_eq!(scribe.consultations()[0]["max_tokens"], 77);

    agent.command(&proxy, "::compact A is finished", "Compacted").await;
    assert_mentions(&scribe.was_asked(), &["Write a haiku.", "A is finished"]);
    agent.work_until_folded(&proxy).await;
    assert_omits(&scribe.was_asked(), &["A is finished"]);

    let mut other = Agent::new(2, 50);
    other.chat.ask(3000);
    other.chat.messages.extend([assistant("That is a lot."), user("Next.")]);
    proxy.chat(&with(other.body(), "model", "other")).await;
    assert_eq!(scribe.messages(), other.chat.messages);
}
