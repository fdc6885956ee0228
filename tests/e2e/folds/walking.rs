//! `::tree`, `::goto` and `::why`.

use serde_json::json;

use super::*;

/// The first id in an answer that follows these words.
fn id_after(answer: &str, words: &str) -> String {
    answer.split_once(words).unwrap_or_else(|| panic!("no {words} in {answer}")).1[..8].into()
}

#[tokio::test]
async fn goto_leaves_later_prompts_out_and_comes_back_to_them() {
    let (scribe, mut proxy, mut agent) = scene(&[]).await;
    agent.work(&proxy, 1..3).await;
    let two = agent.chat.messages.clone();
    agent.chat.messages.push(user("Write it down."));
    agent.call("write", &json!({"path": "notes.txt", "content": "x"}), "Written.");
    agent.finish(&proxy).await;
    let three = agent.chat.messages.clone();
    agent.command(&proxy, "::tree", "1. Look at part 1.\n2. Look at part 2.\n3. Write it down.").await;
    for (place, words) in
        [("3", "already"), ("4", "number of prompts is 3"), ("", "say where"), ("abcdef", "not in this")]
    {
        agent.command(&proxy, &format!("::goto {place}"), words).await;
    }

    let answer = agent.command(&proxy, "::goto 2", "stay as they are: notes.txt.").await;
    proxy.restart().await;
    agent.say(&proxy, "Try a mutex.").await;
    assert!(scribe.messages().starts_with(&two));
    assert_mentions(&scribe.sees(), &["notes.txt", "Try a mutex."]);
    assert_omits(&scribe.sees(), &["Write it down", "::"]);
    let (with_mutex, left) = (scribe.messages(), id_after(&answer, "::goto "));
    let tree = agent.command(&proxy, "::tree", "2. Look at part 2.\n3. Try a mutex.").await;
    assert_mentions(&tree, &[&format!("{left} (parts after prompt 2): Write it down.")]);

    let answer = agent.command(&proxy, &format!("::goto {left}"), "Carrying on").await;
    agent.say(&proxy, "Read it back.").await;
    assert!(scribe.messages().starts_with(&three));
    assert_omits(&scribe.sees(), &["mutex"]);
    agent.fork(agent.chat.messages.len()).command(&proxy, "::tree", "(parts after prompt 2): Try a mutex.").await;

    for back in ["::undo".into(), format!("::goto {}", id_after(&answer, "::goto "))] {
        let mut agent = agent.fork(agent.chat.messages.len());
        agent.command(&proxy, &back, "tokens").await;
        agent.say(&proxy, "More.").await;
        assert!(scribe.messages().starts_with(&with_mutex), "{back}");
    }
}

#[tokio::test]
async fn goto_carries_on_from_a_branch_that_the_agent_has_never_seen() {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    agent.work(&proxy, [1]).await;
    proxy.cli(&["branch", "--ask", "Try a channel."]).await;
    let branch = scribe.messages();
    agent.work(&proxy, 2..4).await;

    let id = id_after(&agent.command(&proxy, "::tree", "(parts after prompt 1): Try a channel.").await, "\n- ");
    agent.command(&proxy, &format!("::goto {id}"), "Carrying on from branch").await;
    agent.say(&proxy, "Now bound it.").await;
    assert!(scribe.messages().starts_with(&branch));
    assert_mentions(&scribe.sees(), &["Reply 2,", "Now bound it."]);
    assert_omits(&scribe.sees(), &["seen-2", "seen-3"]);
    agent.command(&proxy, "::tree", "1. Look at part 1.\n2. Try a channel.\n3. Now bound it.").await;
    proxy.get("/keepwarm/v1/conversations/latest/outline?seen=true").await.ok();

    agent.command(&proxy, "::goto 2", "Carrying on").await;
    agent.say(&proxy, "Leave it open.").await;
    assert!(scribe.messages().starts_with(&branch));
    assert_omits(&scribe.sees(), &["bound it", "seen-2"]);
    agent.work_until_folded(&proxy).await;
    assert_mentions(&scribe.was_asked(), &["Try a channel."]);
    assert_omits(&(scribe.was_asked() + &scribe.sees()), &["seen-2 ", "Look at part 2.", "bound it"]);
}

#[tokio::test]
async fn the_start_keeps_the_agents_context_and_the_pins() {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    agent.say(&proxy, "<rules>Use tabs.</rules>\nFix the parser.").await;
    agent.command(&proxy, "::pin No panics", "Pinned").await;
    agent.work_until_folded(&proxy).await;
    agent.command(&proxy, "::goto 0", "from the start").await;
    agent.say(&proxy, "Afresh.").await;
    assert_mentions(&scribe.sees(), &["Use tabs.", "No panics", "Afresh."]);
    assert_omits(&scribe.sees(), &["parser", "Digest", "seen-"]);
    agent.command(&proxy, "::undo", "Undid the goto").await;
}

#[tokio::test]
async fn why_explains_the_last_miss() {
    let engine = Mock::start();
    let (proxy, mut inbox) = (Proxy::start(&engine.url, &[]).await, engine.take_over());
    let mut agent = Agent::new(1, 50);
    agent.command(&proxy, "::why", "has not missed").await;
    let mut cold = completion(&[assistant("This reply says enough to be known again later on.")]);
    cold["usage"] = json!({"prompt_tokens": 9000, "prompt_tokens_details": {"cached_tokens": 0}});
    tokio::join!(agent.say(&proxy, "Hello"), async { inbox.next().await.answer(200, &cold) });
    let answer = agent.command(&proxy, "::why", "The last cache miss: ").await;
    assert_mentions(&answer, &["9000 tokens read", "is new", "What to do: Nothing"]);
}
