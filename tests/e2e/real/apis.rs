//! The Messages and Responses APIs hit the cache, through a template that takes one system message.

use serde_json::{Value, json};

use crate::harness::*;

const PROMPT: usize = 1500;
const MESSAGE: usize = 100;

/// The testbed's template, made to refuse any system message but the first, as Qwen's does.
fn strict_template(home: &Home) -> String {
    let check = "{%- for message in messages[1:] if message.role in ['system', 'developer'] -%}\
                 {{- raise_exception('A system message must come first.') -}}{%- endfor -%}";
    home.write("strict.jinja", [check, include_str!("../../../scripts/templates/chat-template.jinja")].concat())
}

fn uncached(api: Api, usage: &Value) -> usize {
    let cached =
        if api == Api::Responses { usage["input_tokens_details"]["cached_tokens"].as_u64().unwrap() } else { 0 };
    (usage["input_tokens"].as_u64().unwrap() - cached) as usize
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn each_turn_reads_only_its_new_messages() {
    let home = Home::new();
    for model in Model::BOTH {
        let rig = Rig::start(model, &["--chat-template-file", &strict_template(&home)], &[]).await;
        for (seed, api) in (1..).zip(Api::TRANSLATED) {
            let mut chat = Chat::new(seed, PROMPT);
            let note = || json!({"role": "developer", "content": "the file should build"});
            let mut history = [chat.messages.clone(), vec![note(), user(&chat.text(MESSAGE))]].concat();
            assert!(!Api::Chat.ask(&rig.engine, &history, false).await.status.is_success(), "the template is strict");
            let mut answer = api.ask(&rig.proxy, &history, false).await.ok();
            for turn in 0..3 {
                let new = vec![note(), user(&chat.text(MESSAGE))];
                history.extend(api.echo(&answer).into_iter().chain(new.clone()));
                let body = match api {
                    Api::Responses if turn == 1 => {
                        with(api.body(&new, false), "previous_response_id", answer.json["id"].take())
                    }
                    _ => api.body(&history, false),
                };
                let before = rig.engine.computed().await;
                answer = rig.proxy.post(api.route(), &body).await.ok();
                let read = rig.engine.computed().await - before;
                assert!(read < 3 * MESSAGE, "{api:?}, turn {turn}: the engine read {read} tokens");
                assert!((1..=read).contains(&uncached(api, &answer.json["usage"])), "{}", answer.text);
            }

            let route = if api == Api::Messages { "/v1/messages/count_tokens" } else { "/v1/responses/input_tokens" };
            let count = rig.proxy.post(route, &api.body(&history, false)).await.ok().json["input_tokens"].take();
            let streamed = api.ask(&rig.proxy, &history, true).await.ok().pages();
            let usages = streamed.iter().rev().flat_map(|page| [&page["usage"], &page["response"]["usage"]]);
            let usage = usages.into_iter().find(|usage| usage.is_object()).unwrap();
            let prompt =
                usage["input_tokens"].as_u64().unwrap() + usage["cache_read_input_tokens"].as_u64().unwrap_or(0);
            assert_eq!(count, prompt);
        }
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn no_history_that_the_sdks_allow_is_refused_for_good() {
    let home = Home::new();
    let alternating = "{%- for message in messages[1:] -%}\
                       {%- if message.role == 'user' and messages[loop.index0].role == 'user' -%}\
                       {{- raise_exception('Roles must alternate.') -}}{%- endif -%}{%- endfor -%}";
    let template = home
        .write("stricter.jinja", alternating.to_owned() + &std::fs::read_to_string(strict_template(&home)).unwrap());
    let rig = Rig::start(Model::Dense, &["--chat-template-file", &template], &[]).await;
    assert_no_session_gets_stuck(&rig.proxy, 2).await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_prefill_is_not_repeated() {
    let rig = Rig::start(Model::Dense, &[], &[]).await;
    let history = [user("Which?"), assistant("The best answer is")];
    let whole = Api::Messages.ask(&rig.proxy, &history, false).await.ok();
    let streamed = Api::Messages.ask(&rig.proxy, &history, true).await.ok();
    let pieces = streamed.pages().into_iter().filter_map(|page| page["delta"]["text"].as_str().map(String::from));
    assert_eq!(whole.json["content"][0]["text"], pieces.collect::<String>());
    assert!(!whole.text.contains("best answer"), "{}", whole.text);
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn an_image_that_the_engine_refuses_costs_no_re_read() {
    for model in Model::BOTH {
        let (rig, mut chat) = (Rig::start(model, &[], &[]).await, Chat::new(1, PROMPT));
        rig.turn(&mut chat, MESSAGE).await;
        let image = json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgoAAAA"}});
        chat.messages.push(json!({"role": "user", "content": [image]}));
        let turn = rig.send(chat.body()).await;
        turn.assert_read_only(0);
        chat.hear(&turn.answer);
        rig.turn(&mut chat, MESSAGE).await.assert_read_only(MESSAGE);
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn json_that_the_engine_cannot_read_ends_no_session() {
    let rig = Rig::start(Model::Dense, &[], &[]).await;
    for (arguments, output) in [("{}", "HALF"), (r#"{"a":"\ud83d"}"#, "x"), (r#"{"n":1e999}"#, "y"), ("[1]", "z")] {
        let mut call = calling(&["call00001"]);
        call["tool_calls"][0]["function"]["arguments"] = arguments.into();
        let messages = [user("Look."), call, result("call00001", output), assistant("Done."), user("And now?")];
        let body = json!({"messages": messages, "max_tokens": 1}).to_string().replace("HALF", r"cut \ud83d");
        let answer = rig.proxy.request(reqwest::Method::POST, CHAT).body(body).send().await.unwrap();
        assert!(answer.status().is_success(), "{arguments} {output}: {}", answer.text().await.unwrap());
    }
}
