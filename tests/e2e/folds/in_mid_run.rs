//! Words of keepwarm's before the model's reply: for a command that was typed while tools ran, and for a fold.

use serde_json::json;

use super::*;

#[tokio::test]
async fn a_command_is_answered_and_the_work_goes_on() {
    for streams in [false, true] {
        let (scribe, proxy, mut agent) = scene(&[]).await;
        agent.streams = streams;
        agent.work(&proxy, [0]).await;
        agent.prepare(1);
        agent.chat.messages.extend([user("::status"), user("::pin Tabs only")]);
        let (first, retried) = (proxy.chat(&agent.body()).await.content(), agent.finish(&proxy).await.content());
        assert_mentions(
            &first,
            &["[keepwarm] Conversation", "Pinned as number 1. It goes to the model now", "Reply 2,"],
        );
        assert_mentions(&retried, &["Pinned as number 1", "Reply 3,"]);
        assert_eq!(last_text(&scribe.prompts()[2]).matches("Tabs only").count(), 1);

        let before = scribe.messages();
        let conversation = agent.say(&proxy, "Next.").await.header("x-keepwarm-conversation").to_owned();
        assert!(scribe.messages().starts_with(&before));
        assert_omits(&scribe.sees(), &["::", "[keepwarm]"]);
        assert_eq!(proxy.cli_json(&["ls"]).await[0]["id"], conversation);
        assert_eq!(status(&proxy).await["pins"], json!(["Tabs only"]));
    }
}

#[tokio::test]
async fn work_that_the_person_has_stopped_stays_stopped() {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    agent.work(&proxy, [0]).await;
    for (output, is_sent, command) in
        [("User aborted the command", false, "::status"), ("Fine.", true, "::status"), ("Fine.", false, "::rewind 1")]
    {
        agent.chat.messages.push(user("Run it."));
        agent.call("shell", &json!({}), output);
        if is_sent {
            proxy.chat(&agent.body()).await;
        }
        let sent = scribe.prompts().len();
        agent.command(&proxy, command, "(ref ").await;
        assert_eq!(scribe.prompts().len(), sent, "{output} {command}");
    }
}

#[tokio::test]
async fn a_fold_is_announced_once_to_the_person_and_never_to_the_model() {
    for (settings, route, is_announced) in [
        (&[][..], "", false),
        (&[], "/launch/pi.1", true),
        (&["compaction.announce=true"], "", true),
        (&["compaction.announce=false"], "/launch/pi.1", false),
    ] {
        let (scribe, proxy, mut agent) = scene(settings).await;
        let client = Client::new(format!("{}{route}", proxy.url));
        agent.streams = route.is_empty();
        agent.work(&client, [0]).await;
        while folds(&proxy).await.is_empty() {
            agent.work(&client, [agent.chat.messages.len()]).await;
        }
        agent.work(&client, [98, 99]).await;
        let lines =
            agent.chat.messages.iter().filter_map(|message| message["content"].as_str()?.strip_prefix("[keepwarm] "));
        let lines = Vec::from_iter(lines.map(|text| text.split_once("\n\n").unwrap()));
        assert_eq!(lines.len(), usize::from(is_announced), "{settings:?} {route}");
        assert!(
            lines
                .iter()
                .all(|(line, rest)| line.starts_with("Compacted") && !line.contains('\n') && rest.starts_with("Reply"))
        );
        assert_omits(&scribe.sees(), &["::undo"]);
    }
}

#[tokio::test]
async fn a_structured_reply_gets_no_line() {
    let (_scribe, proxy, mut agent) = scene(&["compaction.announce=true"]).await;
    agent.work(&proxy, [0]).await;
    (1..14).for_each(|name| {
        agent.prepare(name);
        agent.chat.messages.push(assistant("That part has been read."));
    });
    agent.prepare(14);
    let answer = proxy.chat(&with(agent.body(), "response_format", json!({"type": "json_object"}))).await;
    assert!(answer.content().starts_with("Reply") && folds(&proxy).await.len() == 1);
}

#[tokio::test]
async fn the_other_apis_carry_the_words_there_and_back() {
    for api in Api::TRANSLATED {
        let engine = Mock::start();
        let (proxy, mut history) = (Proxy::start(&engine.url, &[]).await, vec![user("Read it")]);
        let result = |id: &str| match api {
            Api::Messages => {
                json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": "x"}]})
            }
            _ => json!({"type": "function_call_output", "call_id": id, "output": "x"}),
        };
        for (id, typed) in [("call_first_0123", Some(user("::status"))), ("call_second_0123", None)] {
            engine.reply_next(&calling(&[id]));
            let answer = api.ask(&proxy, &history, false).await.ok();
            assert_eq!(answer.text.contains("[keepwarm] Conversation"), typed.is_none());
            history.extend(api.echo(&answer).into_iter().chain([result(id)]).chain(typed));
        }
        api.ask(&proxy, &history, false).await.ok();
        assert_omits(&engine.last().json().to_string(), &["keepwarm", "::"]);
        let tree = proxy.get("/keepwarm/v1/conversations/latest/tree").await.ok().json;
        assert_eq!(tree["nodes"].as_array().unwrap().len(), 7, "the echo is no sibling of the reply");
    }
}

#[tokio::test]
async fn a_prompt_that_is_queued_behind_a_command_is_run_and_an_attached_command_is_not() {
    let part = |text: &str| json!({"type": "text", "text": text});
    let prompt = |parts: &[Value]| json!({"role": "user", "content": parts});
    let document =
        json!({"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "::pin Tabs"}});
    for (api, typed, is_run) in [
        (Api::Chat, vec![user("::pin Tabs"), user("Go on.")], true),
        (Api::Messages, vec![prompt(&[part("::pin Tabs\n"), part("Go on.")])], true),
        (Api::Messages, vec![prompt(&[document, part("Go on.")])], false),
    ] {
        let engine = Mock::start();
        let (proxy, mut history) = (Proxy::start(&engine.url, &[]).await, vec![user("Read it")]);
        history.extend([assistant("It has been read.")].into_iter().chain(typed));
        let answer = proxy.post(api.route(), &api.body(&history, false)).await.ok();
        let sent = engine.last().json().to_string();
        assert_mentions(&sent, &["Go on.", "Tabs"]);
        assert_eq!([answer.text.contains("Pinned as number 1"), !sent.contains("::pin")], [is_run; 2], "{sent}");
    }
}
