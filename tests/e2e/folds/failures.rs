//! A summary that fails changes nothing, and never costs the client its answer.

use super::*;

const MISHAPS: [(Mishap, &str); 5] = [
    (Mishap::Error, "no memory"),
    (Mishap::Silence, "did not answer within"),
    (Mishap::Empty, "was empty"),
    (Mishap::ToolCall, "called a tool"),
    (Mishap::Rambling, "save nothing"),
];

/// Only silence gets a short timeout, which a loaded machine might otherwise reach.
async fn scene_with(mishap: Mishap) -> (Scribe, Proxy, Agent) {
    let (scribe, proxy, agent) =
        scene(if matches!(mishap, Mishap::Silence) { &["compaction.timeout=200ms"] } else { &[] }).await;
    scribe.spoil_summaries(mishap, 100);
    (scribe, proxy, agent)
}

#[tokio::test]
async fn the_person_is_told_why_their_compaction_failed() {
    for (mishap, reason) in MISHAPS {
        let (scribe, proxy, mut agent) = scene_with(mishap).await;
        agent.work(&proxy, 0..5).await;
        let before = agent.chat.messages.clone();
        assert_mentions(&agent.command(&proxy, "::compact", "Nothing has changed").await, &[reason]);
        assert_mentions(&proxy.try_cli(&["compact"]).await.unwrap_err(), &[reason]);
        agent.say(&proxy, "Next.").await;
        assert_eq!(scribe.messages(), [before, vec![user("Next.")]].concat());
    }
}

#[tokio::test]
async fn an_automatic_failure_lets_the_request_through_until_only_a_window_fits() {
    for (mishap, reason) in MISHAPS {
        let (scribe, proxy, mut agent) = scene_with(mishap).await;
        agent.work(&proxy, [0]).await;
        (1..12).for_each(|name| {
            agent.prepare(name);
            agent.chat.messages.push(assistant("That part has been read, and all is well with it."));
        });
        agent.say(&proxy, "Next.").await;
        assert_eq!(scribe.messages(), agent.chat.messages[..agent.chat.messages.len() - 1]);
        assert_mentions(&proxy.cli(&["show"]).await, &["compaction failed", reason]);
        agent.command(&proxy, "::status", reason).await;
        let asked = scribe.consultations().len();
        agent.say(&proxy, "And next.").await;
        assert_eq!(scribe.consultations().len(), asked, "{mishap:?}: it was tried again at once");

        let fold = agent.work_until_folded(&proxy).await;
        assert_mentions(fold["method"].as_str().unwrap(), &["window, because", reason]);
        assert_mentions(&scribe.sees(), &["Look at part 0.", "src/0.rs"]);
        assert_eq!(scribe.overflows(), 0);
    }
}

#[tokio::test]
async fn a_summary_that_is_cut_off_is_used_and_marked() {
    let (scribe, proxy, mut agent) = scene_with(Mishap::CutOff).await;
    agent.work(&proxy, 0..5).await;
    agent.command(&proxy, "::compact", "cut off").await;
    agent.say(&proxy, "Next.").await;
    assert_mentions(&scribe.sees(), &["Digest 1", "cut off at its length limit"]);
}

#[tokio::test]
async fn an_overflow_is_compacted_and_sent_again() {
    for streams in [false, true] {
        let scribe = Scribe::start(4000, false);
        let (proxy, mut agent) = (proxy_with(&scribe.url, &[]).await, Agent { streams, ..Agent::new(1, 50) });
        agent.work(&proxy, 0..20).await;
        assert_eq!((scribe.overflows(), scribe.prompts().len()), (1, 21), "the context is learnt from one error");
        assert_mentions(&scribe.sees(), &["Digest", "Look at part 0.", "seen-19"]);
    }
}

#[tokio::test]
async fn a_second_overflow_goes_to_the_client() {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    agent.work(&proxy, 0..8).await;
    scribe.spoil_replies(Mishap::Overflow, 100);
    agent.prepare("last");
    assert_mentions(proxy.post(CHAT, &agent.body()).await.error(400), &["too long"]);
    assert_eq!(scribe.overflows(), 2);
}

#[tokio::test]
async fn a_history_far_larger_than_the_context_is_folded_in_stages() {
    for is_listed in [true, false] {
        let scribe = Scribe::start(8000, is_listed);
        let (proxy, mut agent) = (proxy_with(&scribe.url, &[]).await, Agent::new(1, 50));
        for name in 0..70 {
            agent.prepare(name);
            agent.chat.messages.push(assistant("That part has been read, and all is well with it."));
        }
        agent.say(&proxy, "Next.").await;
        let stages: Vec<String> = scribe.consultations().iter().map(texts).collect();
        assert!((5..=12).contains(&stages.len()), "{} stages", stages.len());
        assert_eq!(scribe.overflows(), usize::from(!is_listed));
        let all = stages.concat() + &scribe.sees();
        (0..70).for_each(|name| assert!(all.contains(&format!("seen-{name} ")), "part {name} was never read"));
        (1..stages.len()).for_each(|stage| assert_mentions(&stages[stage], &[&format!("Digest {stage},")]));
        assert_mentions(&scribe.sees(), &[&format!("Digest {},", stages.len()), "Look at part 0.", "Next."]);
    }
}

#[tokio::test]
async fn a_tool_result_larger_than_the_context_does_not_end_the_conversation() {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    agent.work(&proxy, 0..2).await;
    agent.chat.messages.push(user("Read the log."));
    agent.step(&proxy, 20_000).await;
    assert_mentions(&scribe.sees(), &["Read the log.", "keepwarm recall"]);
    agent.step(&proxy, 20).await;
    assert_eq!(scribe.overflows(), 0);
}
