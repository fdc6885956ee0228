//! A client that keeps its own history short, and what becomes of the text that is kept for the cache's sake.

use serde_json::json;

use super::*;

const CLEARED: &str = "[Old tool result content cleared]";

/// One more prompt, by a client that keeps only its two newest results. Gives the prompt tokens that it is told.
async fn work_blanking(agent: &mut Agent, proxy: &Proxy, name: usize) -> usize {
    agent.prepare(name);
    let results = agent.chat.messages.iter_mut().rev().filter(|message| message["role"] == "tool");
    results.skip(2).for_each(|result| result["content"] = CLEARED.into());
    agent.finish(proxy).await.json["usage"]["prompt_tokens"].as_u64().unwrap() as usize
}

#[tokio::test]
async fn blanked_results_stay_while_they_fit_and_then_go_together_without_a_summary() {
    for setting in ["compaction.auto=true", "compaction.auto=false"] {
        let (scribe, proxy, mut agent) = scene(&[setting]).await;
        let (mut before, mut misses) = (Vec::new(), 0);
        for name in 0..14 {
            let told = work_blanking(&mut agent, &proxy, name).await;
            assert!(told < agent.body().to_string().len() / 4 * 11 / 10, "{told} at {name}");
            if !scribe.messages().starts_with(&before) {
                misses += 1;
                assert_eq!(scribe.sees().matches("seen-").count(), 2);
            }
            before = scribe.messages();
        }
        assert_eq!((misses, scribe.consultations().len(), scribe.overflows()), (1, 0, 0));
    }
}

#[tokio::test]
async fn an_overflow_is_answered_with_the_clients_own_text() {
    let (scribe, proxy, mut agent) = scene(&["compaction.auto=false"]).await;
    for name in 0..5 {
        work_blanking(&mut agent, &proxy, name).await;
    }
    assert_omits(&scribe.sees(), &[CLEARED]);
    scribe.spoil_replies(Mishap::Overflow, 1);
    work_blanking(&mut agent, &proxy, 5).await;
    assert_eq!(scribe.messages(), agent.chat.messages[..agent.chat.messages.len() - 1]);
}

#[tokio::test]
async fn a_redaction_anywhere_takes_the_blanked_results_with_it() {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    for name in 0..5 {
        work_blanking(&mut agent, &proxy, name).await;
    }
    assert_mentions(&scribe.sees(), &["seen-0"]);
    agent.chat.messages[17]["content"] = "Look at nothing.".into();
    agent.say(&proxy, "More.").await;
    assert_omits(&scribe.sees(), &["seen-0"]);
}

/// One more prompt, by a client that keeps four exchanges and a note four messages from the end. Gives what it has sent.
async fn chat_sliding(agent: &mut Agent, proxy: &Proxy, name: usize) -> (Value, usize) {
    agent.chat.messages.push(user(&format!("part-{name} {}", "lorem ipsum ".repeat(150))));
    let mut window = agent.fork(agent.chat.messages.len());
    let messages = &mut window.chat.messages;
    messages.drain(1..messages.len().saturating_sub(7).max(1));
    messages.insert(messages.len().saturating_sub(4).max(1), user("[Note: mind the cat.]"));
    let answer = proxy.chat(&window.body()).await;
    agent.chat.hear(&answer);
    (window.body(), answer.json["usage"]["prompt_tokens"].as_u64().unwrap() as usize)
}

#[tokio::test]
async fn a_sliding_history_and_its_note_only_grow_until_they_no_longer_fit() {
    let (scribe, mut proxy, mut agent) = scene(&[]).await;
    scribe.take_any_roles();
    let (mut before, mut misses) = (Vec::new(), Vec::new());
    for name in 0..16 {
        let (sent, told) = chat_sliding(&mut agent, &proxy, name).await;
        // Just after a restart, nothing is known of this engine's tokens.
        assert!(name == 7 || told < sent.to_string().len() / 4 * 11 / 10, "{told} at {name}");
        assert_eq!(scribe.sees().matches("mind the cat").count(), 1);
        // It takes three of these replies to know a conversation whose messages have moved.
        if name > 2 && !scribe.messages().starts_with(&before) {
            misses.push(name);
            assert_eq!(json!(scribe.messages()), sent["messages"]);
        }
        before = scribe.messages();
        if name == 6 {
            assert_mentions(&proxy.cli(&["show"]).await, &["oldest messages kept: 6", "moved messages kept"]);
            proxy.restart().await;
            proxy.wait_for_backend().await;
        }
    }
    assert_eq!((misses.len(), scribe.consultations().len(), scribe.overflows()), (1, 0, 0), "{misses:?}");

    scribe.spoil_replies(Mishap::Overflow, 1);
    let (sent, _) = chat_sliding(&mut agent, &proxy, 16).await;
    assert_eq!(json!(scribe.messages()), sent["messages"]);
}

#[tokio::test]
async fn a_note_whose_first_copy_is_folded_comes_again() {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    scribe.take_any_roles();
    for name in 0..6 {
        chat_sliding(&mut agent, &proxy, name).await;
    }
    proxy.cli(&["compact"]).await;
    chat_sliding(&mut agent, &proxy, 6).await;
    let messages = scribe.messages();
    assert_eq!(messages[messages.len() - 2], user("[Note: mind the cat.]"));
    assert_eq!(scribe.consultations().len(), 1);
}

#[tokio::test]
async fn a_prompt_is_not_folded_for_the_note_that_follows_it() {
    let (scribe, proxy, mut agent) = scene(&["compaction.at=2000", "compaction.keep_tokens=50"]).await;
    scribe.take_any_roles();
    agent.work(&proxy, 0..3).await;
    let prompt = user(&"lorem ipsum ".repeat(250));
    agent.chat.messages.push(prompt.clone());
    agent.say(&proxy, "[Note: mind the cat.]").await;
    assert_mentions(&scribe.sees(), &["Digest 1,"]);
    assert!(scribe.messages().contains(&prompt));
}
