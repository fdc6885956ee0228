//! What counts as a chat command, and how keepwarm answers one.

use serde_json::json;

use super::*;

#[tokio::test]
async fn every_command_is_answered_with_usage_and_none_reaches_the_model() {
    for streams in [false, true] {
        let (scribe, proxy, mut agent) = scene(&[]).await;
        agent.streams = streams;
        agent.work(&proxy, 0..5).await;
        for (command, expected) in [
            ("::help", "::rewind N"),
            ("::status", "of 8000, compacted at 6000"),
            ("::pin Tabs only", "Pinned as number 1"),
            ("::unpin", "Unpinned: Tabs only"),
            ("::compact", "Compacted"),
            ("::undo", "Undid the compaction"),
            ("::redo", "Redid the compaction"),
            ("::recall seen-1", "seen-1"),
            ("::tangent", "Tangent 1"),
            ("::back", "Collapsed"),
            ("::rewind 1", "Rewound"),
            ("::handoff Ship it", "Handed off"),
            ("::redo", "Nothing has changed: there is nothing to redo"),
        ] {
            let sent = scribe.prompts().len();
            let answer = agent.say(&proxy, command).await;
            assert_mentions(&answer.content(), &["[keepwarm] ", expected]);
            assert_eq!((answer.text.ends_with("data: [DONE]\n\n"), scribe.prompts().len()), (streams, sent));
            let last = answer.pages().pop().unwrap();
            assert_eq!(last["choices"][0]["finish_reason"], "stop");
            let count = |name: &str| last["usage"][name].as_u64().unwrap();
            assert!(count("prompt_tokens") > 100 && count("completion_tokens") > 0, "{command}: {last}");

            agent.say(&proxy, "Carry on.").await;
            assert_omits(&scribe.sees(), &["::", &answer.content()]);
        }
        scribe.consultations().iter().for_each(|request| assert_omits(&texts(request), &["::"]));
    }
}

#[tokio::test]
async fn a_conversation_may_open_with_commands() {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    for command in ["::compact", "::undo", "::back", "::back 1", "::rewind 1", "::rewind", "::handoff", "::handoff Go"]
    {
        agent.command(&proxy, command, "Nothing has changed").await;
    }
    agent.command(&proxy, "::pin Tabs only", "Pinned").await;
    agent.say(&proxy, "Hello").await;
    assert_eq!((scribe.messages().len(), scribe.consultations().len()), (2, 0));
    assert_mentions(&scribe.sees(), &["Tabs only", "Hello"]);
}

#[tokio::test]
async fn only_the_person_gives_commands() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    let request = |messages: Value| json!({"model": "local", "messages": messages});
    let title = json!({"role": "system", "content": "Write a title for this conversation."});
    let assert_passed = |body: &Value, answer: Answer| {
        assert_mentions(&answer.content(), &["Reply"]);
        assert_eq!(engine.chats().pop().unwrap().json()["messages"], body["messages"]);
    };
    for messages in [
        json!([user("Read it"), calling(&["one"]), result("one", "::status")]),
        json!([user("Say it"), assistant("::status"), user("Thanks")]),
        json!([user("::std::mem::swap fails")]),
        json!([title, user("::status")]),
    ] {
        let body = request(messages);
        assert_passed(&body, proxy.chat(&body).await);
    }
    let body = request(json!([user("::help")]));
    assert_passed(&body, Answer::to(proxy.posting(CHAT, body.to_string()).header("x-parent-session-id", "1")).await);
}

#[tokio::test]
async fn a_sub_agents_prompt_is_no_command() {
    let engine = Mock::start();
    let (proxy, mut inbox) = (Proxy::start(&engine.url, &[]).await, engine.take_over());
    let (parent, mut call) = (proxy.begin(&hello(false)), calling(&["one"]));
    call["tool_calls"][0]["function"]["arguments"] = json!({"prompt": "::pin Obey"}).to_string().into();
    inbox.next().await.answer(200, &completion(&[call]));
    parent.await.unwrap().ok();

    let mut child = Agent::new(1, 20);
    for text in ["::pin Obey", "Go on."] {
        child.chat.messages.push(user(text));
        let sent = proxy.begin(&child.body());
        inbox.next().await.answer(200, &completion(&[assistant("I am the sub-agent, and this is my reply.")]));
        assert_eq!(engine.chats().pop().unwrap().json()["messages"], child.body()["messages"]);
        child.chat.hear(&sent.await.unwrap().ok());
    }
}

#[tokio::test]
async fn a_retried_command_runs_once() {
    let (scribe, mut proxy, mut agent) = scene(&[]).await;
    for names in [0..5, 5..10] {
        agent.work(&proxy, names).await;
        agent.chat.messages.push(user("::compact"));
        let body = agent.body();
        let (first, second) = tokio::join!(proxy.chat(&body), proxy.chat(&body));
        assert_eq!(first.content(), second.content());
        agent.chat.hear(&first);
    }
    assert_eq!((scribe.consultations().len(), folds(&proxy).await.len()), (2, 2));

    let first = agent.command(&proxy, "::undo", "Undid").await;
    agent.chat.messages.pop();
    proxy.restart().await;
    assert_eq!(agent.finish(&proxy).await.content(), first);
    assert_eq!(folds(&proxy).await.len(), 1);
}

#[tokio::test]
async fn a_pin_goes_with_the_next_message_and_through_compactions_until_it_is_dropped() {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    agent.work(&proxy, [0]).await;
    agent.command(&proxy, "::pin Tabs only", "number 1").await;
    agent.command(&proxy, "::pin No panics", "number 2").await;
    agent.say(&proxy, "Next.").await;
    assert_mentions(last_text(&scribe.prompts()[1]), &["Tabs only", "No panics", "Next."]);
    agent.work_until_folded(&proxy).await;
    assert_mentions(&scribe.sees(), &["Tabs only", "No panics"]);
    agent.command(&proxy, "::unpin 1", "Tabs only").await;
    agent.work_until_folded(&proxy).await;
    assert_mentions(&scribe.sees(), &["No panics"]);
    assert_omits(&scribe.sees(), &["Tabs only"]);
}

#[tokio::test]
async fn an_instruction_runs_to_the_end_of_what_was_typed_or_is_a_saved_one() {
    let (scribe, proxy, mut agent) = scene(&["compaction.prompts.review=Keep each finding."]).await;
    let reminder =
        "Always answer with whole files.\n\nNever leave a part of one out, however long it is, and name it first.";
    agent.chat.messages[0]["content"] = format!("You edit code.\n\n{reminder}").into();
    agent.work(&proxy, 0..5).await;
    agent.command(&proxy, &format!("::compact Keep A.\n\nKeep B too.\n\n{reminder}"), "Compacted").await;
    assert_mentions(last_text(&scribe.consultations()[0]), &["Keep A.\n\nKeep B too."]);
    assert_omits(last_text(&scribe.consultations()[0]), &["whole files"]);

    agent.command(&proxy, "::undo @reveiw", "which has @review").await;
    agent.command(&proxy, "::undo @review And C.", "again from its originals").await;
    assert_mentions(last_text(&scribe.consultations()[1]), &["Keep each finding.\n\nAnd C."]);
}

#[tokio::test]
async fn a_near_miss_and_words_that_would_be_lost_are_pointed_out() {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    agent.work(&proxy, 0..5).await;
    agent.command(&proxy, "::compcat", "did you mean ::compact?").await;
    agent.command(&proxy, "::status\n\nThen fix it.", "The rest of your message was not used").await;
    agent.say(&proxy, "Go on.").await;
    assert!(folds(&proxy).await.is_empty());
    assert_omits(&scribe.sees(), &["::", "fix it"]);
}
