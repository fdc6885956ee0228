//! An agent's own compaction: converting its request, and linking what follows.

use serde_json::{Value, json};

use crate::harness::{
    Answer, Chat, Compactor, DEMAND, Mock, Proxy, assert_mentions, assistant, calling, completion, delta, event,
    result, user, with, with_tools,
};

const RULE: &str = "You must never edit vendor/zlib.";
const PIN: &str = "Deploy only on Tuesdays";

struct Session {
    mock: Mock,
    proxy: Proxy,
    chat: Chat,
}

impl Session {
    /// Five exchanges, with a rule in the second.
    async fn start(args: &[&str]) -> Self {
        let mock = Mock::start();
        let mut session = Self { proxy: Proxy::start(&mock.url, args).await, mock, chat: Chat::new(1, 50) };
        for turn in 0..5 {
            let paste = session.chat.text(300);
            session.say(&format!("Task {turn}. {}\n```\n{paste}\n```", if turn == 1 { RULE } else { "" })).await;
        }
        session
    }

    async fn say(&mut self, text: &str) -> Answer {
        self.chat.messages.push(user(text));
        let answer = self.proxy.chat(&with_tools(self.chat.body())).await;
        self.chat.hear(&answer);
        answer
    }

    /// Keeps the last exchange, and gives the summary.
    async fn compact(&mut self, agent: Compactor) -> String {
        let summary = self.proxy.chat(&agent.request(&self.chat.messages, 2)).await.content();
        self.chat.messages = agent.after(&self.chat.messages, 2, &summary);
        summary
    }

    fn upstream(&self) -> Value {
        self.mock.chats().last().unwrap().json()
    }

    fn seen(&self) -> Vec<Value> {
        self.upstream()["messages"].as_array().unwrap().clone()
    }

    fn seen_text(&self) -> String {
        self.seen().iter().map(|message| message["content"].as_str().unwrap()).collect()
    }

    async fn goes_as_it_came(&self, request: &Value) -> bool {
        self.proxy.chat(request).await;
        self.mock.chats().last().unwrap().body == request.to_string()
    }
}

#[tokio::test]
async fn each_agents_request_is_appended_to_the_conversation_and_answered_in_its_own_form() {
    let session = Session::start(&[]).await;
    let (history, tools) = (&session.chat.messages, session.upstream()["tools"].clone());
    for (agent, streams) in Compactor::ALL.into_iter().zip([true, true, false, false]) {
        let before = session.mock.chats().len();
        let answer = session.proxy.chat(&with(agent.request(history, 2), "stream", streams)).await;
        assert_eq!(session.mock.chats().len(), before + 1);
        assert_eq!(
            (&session.seen()[..history.len()], &session.upstream()["tools"]),
            (&history[..], &tools),
            "{agent:?}"
        );
        assert_mentions(session.seen()[history.len()]["content"].as_str().unwrap(), &[DEMAND]);
        assert!(answer.content().starts_with(&format!("Reply {},", before + 1)), "{}", answer.text);
        assert_eq!(answer.text.ends_with("data: [DONE]\n\n"), streams);
    }
    assert_mentions(&session.proxy.cli(&["show"]).await, &["Task 4", "Reply 5"]);
}

#[tokio::test]
async fn a_result_that_only_the_transcript_has_reaches_the_model() {
    let mut session = Session::start(&[]).await;
    session.chat.messages.push(result("a", "ERROR 4711: the disk is full"));
    session.proxy.chat(&Compactor::Opencode.request(&session.chat.messages, 0)).await;
    assert!(session.upstream()["tools"].is_array());
    assert_mentions(&session.seen_text(), &["ERROR 4711: the disk is full"]);
}

#[tokio::test]
async fn the_original_goes_unless_one_leaf_matches_and_appending_is_cheaper() {
    let mut session = Session::start(&[]).await;
    let history = session.chat.messages.clone();
    let mut strange = history.clone();
    strange[3] = user("Do it");
    assert!(session.goes_as_it_came(&Compactor::Opencode.request(&strange, 2)).await);
    let short = [history[0].clone(), history[10].clone()];
    assert!(session.goes_as_it_came(&Compactor::Opencode.request(&short, 0)).await);

    session.chat = session.chat.fork(4);
    session.say("Another way, from the fourth reply on.").await;
    assert!(session.goes_as_it_came(&Compactor::Opencode.request(&history, 2)).await);
    assert!(!session.goes_as_it_came(&Compactor::Opencode.request(&history, 0)).await);
}

#[tokio::test]
async fn the_original_goes_if_there_is_no_room() {
    let mut session = Session::start(&[]).await;
    session.proxy.get("/keepwarm/v1/stats").await.ok();
    session.proxy.home.configure(&format!("[[backends]]\nurl = '{}'\ncontext = 500", session.mock.url));
    session.proxy.restart().await;
    assert!(session.goes_as_it_came(&Compactor::Opencode.request(&session.chat.messages, 2)).await);
    session.proxy.wait_for_log("tokens for the summary").await;
}

#[tokio::test]
async fn neither_of_pis_pair_is_converted() {
    let mut session = Session::start(&[]).await;
    session.chat.messages.extend([user("Look around."), calling(&["a"]), result("a", "nothing")]);
    session.chat.hear(&session.proxy.chat(&with_tools(session.chat.body())).await);
    assert!(session.goes_as_it_came(&Compactor::Pi.request(&session.chat.messages, 4)).await);
    let second = Compactor::Pi.request(&session.chat.messages, 8).to_string();
    let second = serde_json::from_str(&second.replace(DEMAND, "This is the PREFIX of a turn.")).unwrap();
    assert!(session.goes_as_it_came(&second).await);
}

#[tokio::test]
async fn after_an_unusable_reply_the_original_is_sent_and_its_streamed_summary_is_linked() {
    let mut session = Session::start(&[]).await;
    let (mut inbox, request) = (session.mock.take_over(), Compactor::Pi.request(&session.chat.messages, 2));
    let request = with(request, "stream", true);
    let answer = session.proxy.begin(&request);
    inbox.next().await.answer(200, &completion(&[calling(&["a"])]));
    let feed = inbox.next().await.stream();
    let stream = [delta("Five tasks "), delta("are done."), event(&json!({"choices": [{"finish_reason": "stop"}]}))];
    stream.concat().as_bytes().chunks(7).for_each(|chunk| feed.send(chunk));
    drop(feed);
    assert_eq!((answer.await.unwrap().text, session.upstream()), (stream.concat(), request));

    session.chat.messages = Compactor::Pi.after(&session.chat.messages, 2, "Five tasks are done.");
    assert_mentions(&session.say("::status").await.content(), &["agent's compaction of messages 1 to 8"]);
}

#[tokio::test]
async fn pins_rules_recall_and_undo_survive_each_agents_compaction_and_a_restart() {
    for agent in Compactor::ALL {
        let mut session = Session::start(&[]).await;
        session.say(&format!("::pin {PIN}")).await;
        let conversation = session.say("The last task.").await.header("x-keepwarm-conversation").to_owned();
        let old = session.seen();
        session.compact(agent).await;
        let sent = session.chat.messages.clone();
        assert_eq!(session.say("Go on.").await.header("x-keepwarm-conversation"), conversation);
        let (folded, text) = (session.seen(), session.seen_text());
        assert_mentions(&text, &[RULE, PIN]);
        assert_mentions(&text, &sent.iter().map(|message| message["content"].as_str().unwrap()).collect::<Vec<_>>());
        assert!(!text.contains("Reply 3,"), "{agent:?}");

        session.proxy.get("/keepwarm/v1/stats").await.ok();
        session.proxy.restart().await;
        session.say("And on.").await;
        assert!(session.seen().starts_with(&folded), "{agent:?}");
        assert_mentions(&session.proxy.cli(&["recall", "Reply", "3"]).await, &["Reply 3,"]);
        assert_mentions(&session.say("::undo").await.content(), &["Undid the agent's compaction"]);
        session.say("Once more.").await;
        assert!(session.seen().starts_with(&old), "{agent:?}");
        assert_eq!(session.seen().len(), old.len() + 6, "{agent:?}");
    }
}

#[tokio::test]
async fn a_second_compaction_lies_over_the_first_and_forks_keep_their_own_views() {
    for agent in Compactor::ALL {
        let mut session = Session::start(&[]).await;
        let whole = session.chat.fork(5);
        let first = session.compact(agent).await;
        let once = session.chat.messages.clone();
        session.say("Remember that the port is 7431.").await;
        let folded = session.seen();
        session.say("Next.").await;
        let second = session.compact(agent).await;
        session.say("Go on.").await;
        assert_mentions(&session.seen_text(), &[RULE, "the port is 7431", &second]);
        session.say("::undo").await;
        session.say("Back again.").await;
        assert!(session.seen().starts_with(&folded), "{agent:?}");

        session.chat.messages = once;
        session.say("Something else.").await;
        assert!(session.seen().starts_with(&folded[..folded.len() - 1]) && session.seen_text().contains(&first));
        session.chat = whole;
        session.say("As if nothing had happened.").await;
        assert_eq!(session.seen(), session.chat.messages[..12], "{agent:?}");
    }
}

#[tokio::test]
async fn after_an_undo_the_agent_is_not_told_of_the_restored_range() {
    let mut session = Session::start(&[]).await;
    session.compact(Compactor::Opencode).await;
    session.say("Go on.").await;
    let told = |answer: &Answer| answer.pages().last().unwrap()["usage"]["total_tokens"].as_u64().unwrap();
    let before = told(&session.say("::status").await);
    assert!(told(&session.say("::undo").await) < before + 100);

    let mut inbox = session.mock.take_over();
    let usage = json!({"prompt_tokens": 90_000, "completion_tokens": 5, "total_tokens": 90_005});
    session.chat.messages.push(user("More."));
    let body = with_tools(session.chat.body());
    let answer = session.proxy.begin(&with(body.clone(), "stream", true));
    inbox
        .next()
        .await
        .stream()
        .send(delta("Yes.") + &event(&json!({"choices": [], "usage": usage})) + "data: [DONE]\n\n");
    assert!(told(&answer.await.unwrap()) < 9000);
    let answer = session.proxy.begin(&body);
    inbox.next().await.answer(200, &with(completion(&[assistant("Yes.")]), "usage", usage));
    assert!(told(&answer.await.unwrap()) < 9000);
}

#[tokio::test]
async fn with_an_exact_prefix_and_no_automatic_compaction_everything_goes_as_it_came() {
    let mut session = Session::start(&["--set", "prefix.mode=exact", "--set", "compaction.auto=false"]).await;
    assert!(session.goes_as_it_came(&Compactor::Opencode.request(&session.chat.messages, 2)).await);
    session.compact(Compactor::Opencode).await;
    session.chat.messages.push(user("Go on."));
    assert!(session.goes_as_it_came(&with_tools(session.chat.body())).await);
    assert_mentions(&session.proxy.cli(&["show"]).await, &["So far?"]);
}

#[tokio::test]
async fn a_command_that_codex_keeps_is_left_out_and_the_head_that_it_splits_outlasts_an_undo() {
    let mut session = Session::start(&[]).await;
    let head = session.chat.messages[0].clone();
    session.say("::pin Use tabs").await;
    session.compact(Compactor::Codex).await;
    let (start, moved) = head["content"].as_str().unwrap().split_at(100);
    session.chat.messages[0]["content"] = start.into();
    session.chat.messages.splice(2..2, [user("::pin Use tabs"), user(&format!("<context>{moved}</context>"))]);
    session.say("Go on.").await;
    assert!(session.seen_text().contains("- Use tabs") && !session.seen_text().contains("::pin"));
    session.say("::undo").await;
    session.say("And on.").await;
    assert_eq!(session.seen()[0], head);
}

#[tokio::test]
async fn a_configured_pattern_is_known_too() {
    let pattern = "agent_compaction.patterns=[{name='mine', opening='Condense', transcript=['<log>', '</log>']}]";
    let session = Session::start(&["--set", pattern]).await;
    let request = Compactor::Opencode.request(&session.chat.messages, 2).to_string();
    let request = request.replace("You are a context summarization agent", "Condense").replace("conversation>", "log>");
    assert!(!session.goes_as_it_came(&serde_json::from_str(&request).unwrap()).await);
    assert_mentions(&session.seen_text(), &["Task 4", "Condense", DEMAND]);
}

#[tokio::test]
async fn an_unknown_agents_requests_are_known_by_their_shape_and_linked() {
    for (is_flat, setting) in [(false, "true"), (true, "true"), (false, "false"), (true, "false")] {
        let mut session = Session::start(&["--set", &format!("prefix.hold.side_requests={setting}")]).await;
        session.chat.messages.extend([
            user("Read it."),
            calling(&["a"]),
            result("a", "Read, and found to be in order."),
        ]);
        let answer = session.proxy.chat(&with_tools(session.chat.body())).await;
        session.chat.hear(&answer);
        let history = session.chat.messages.clone();
        let quoted = history[1..]
            .iter()
            .map(|one| format!("[{}]\n{}\n", one["role"], one["content"].as_str().unwrap_or_default()));
        let messages = match is_flat {
            true => {
                vec![json!({"role": "system", "content": "You condense."}), user(&(String::from_iter(quoted) + DEMAND))]
            }
            false => [&history[..], &[user(DEMAND)]].concat(),
        };
        let request = json!({"model": "local", "messages": messages, "temperature": 0.25});
        if setting == "false" {
            assert!(session.goes_as_it_came(&request).await);
            continue;
        }
        let summary = session.proxy.chat(&request).await.content();
        assert_eq!(
            (&session.seen()[..history.len()], &session.upstream()["temperature"]),
            (&history[..], &json!(0.25))
        );
        assert!(session.upstream()["tools"].is_array());
        assert_mentions(session.seen()[history.len()]["content"].as_str().unwrap(), &[DEMAND]);

        session.chat.messages = Compactor::OpenHands.after(&history, 4, &summary);
        assert_eq!(
            session.say("Go on.").await.header("x-keepwarm-conversation"),
            answer.header("x-keepwarm-conversation")
        );
    }
}

#[tokio::test]
async fn a_summary_of_the_older_part_is_asked_for_where_that_ends_and_is_linked() {
    let mut session = Session::start(&[]).await;
    session.chat.messages.extend([user("Read it."), calling(&["a"]), result("a", "Read, and found to be in order.")]);
    let answer = session.proxy.chat(&with_tools(session.chat.body())).await;
    session.chat.hear(&answer);
    let history = session.chat.messages.clone();
    let quoted = String::from_iter(history[1..9].iter().map(|one| format!("{}\n", one["content"].as_str().unwrap())));
    let asking = |task: &str| json!({"model": "local", "messages": [user(&format!("{task}\n{quoted}"))]});
    assert!(session.goes_as_it_came(&asking("Put this into French.")).await);

    let summary = session.proxy.chat(&asking("Summarise this.")).await.content();
    assert_eq!(session.seen()[..9], history[..9]);
    assert!(session.seen_text().contains("Summarise this.") && !session.seen_text().contains("Task 4."));
    session.chat.messages = [&history[..2], &[user(&summary)], &history[9..]].concat();
    let id = |answer: &Answer| answer.header("x-keepwarm-conversation").to_owned();
    assert_eq!(id(&session.say("Go on.").await), id(&answer));
    assert_mentions(&session.seen_text(), &[RULE]);
}

#[tokio::test]
async fn a_chat_that_a_person_pastes_into_another_goes_as_it_came() {
    let session = Session::start(&[]).await;
    let history = &session.chat.messages;
    let pasted = String::from_iter(history[1..].iter().map(|one| format!("{}\n", one["content"].as_str().unwrap())));
    let tutor = json!({"role": "system", "content": "You are a tutor."});
    assert!(session.goes_as_it_came(&json!({"model": "local", "messages": [tutor, user(&pasted)]})).await);
    let request = json!({"model": "local", "messages": [history[0], user(&(pasted + "What do you make of this?"))]});
    assert!(session.goes_as_it_came(&request).await);
}
