//! The next turn's prefix is read while the person is thinking.

use serde_json::json;

use super::{READ_AHEAD, WARMING};
use crate::harness::*;

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_tool_loop_is_read_again_without_its_reasoning_before_the_person_answers() {
    for (model, has_files) in [(Model::Dense, true), (Model::Hybrid, true), (Model::Hybrid, false)] {
        let engine =
            if has_files { Engine::start(model, &[]).await } else { Engine::start_without_files(model, &[]).await };
        let (rig, mut chat) = (Rig::around(engine, WARMING).await, Chat::new(1, 300));
        chat.ask(50);
        for id in ["one", "two", "three"] {
            let step = [with(calling(&[id]), "reasoning_content", chat.text(100)), result(id, &chat.text(400))];
            chat.messages.extend(step);
        }
        let last = rig.send(with(chat.body(), "stream", true)).await;
        chat.hear(&last.answer);
        rig.proxy.wait_for_warmings(READ_AHEAD, 1).await;
        let turn = rig.turn(&mut chat, 50).await;
        turn.assert_read_only(50);
        assert!(rig.proxy.metric("keepwarm_warmed_tokens_used_total", &[]).await > 1200.0);
        rig.assert_right(&[&turn]).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_reply_is_read_ahead_as_its_client_will_echo_it() {
    for (model, drops_reasoning) in [(Model::Dense, true), (Model::Hybrid, true), (Model::Hybrid, false)] {
        let (rig, mut chat) = (Rig::start(model, &[], WARMING).await, Chat::new(1, 600));
        // The models have random weights, so a grammar does their reasoning. With this option the template keeps it.
        let grammar = format!("root ::= \"<think>\\n{}\\n</think>\\n\\n{}\"", chat.text(30), chat.text(60));
        let ask = |chat: &mut Chat| {
            let body = with(chat.ask(20), "chat_template_kwargs", json!({"preserve_thinking": true}));
            with(with(with(body, "grammar", &*grammar), "max_tokens", 1000), "top_logprobs", 1)
        };
        let earlier = assistant("An earlier reply, which shows what this client sends back.");
        let earlier = if drops_reasoning { earlier } else { with(earlier, "reasoning_content", "A thought.") };
        chat.messages.extend([user("Hello"), earlier]);
        let mut reply = rig.proxy.chat(&ask(&mut chat)).await.json["choices"][0]["message"].take();
        assert!(reply["reasoning_content"].is_string(), "{reply}");
        reply.as_object_mut().unwrap().retain(|name, _| !drops_reasoning || name != "reasoning_content");
        chat.messages.push(reply);
        rig.proxy.wait_for_warmings(READ_AHEAD, 1).await;
        let read = rig.proxy.chat(&with(ask(&mut chat), "max_tokens", 2)).await.uncached();
        assert!(read < 40, "the engine read {read} tokens for a message of 20");
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_history_that_ends_in_a_tool_call_is_warmed_up_to_the_result() {
    for model in Model::BOTH {
        let (rig, mut chat) = (Rig::around(Engine::start_without_files(model, &[]).await, &[]).await, Chat::new(1, 20));
        chat.ask(400);
        let call = with(calling(&["one"]), "reasoning_content", chat.text(400));
        chat.messages.push(call);
        rig.proxy.cli(&["warm", &rig.proxy.home.write("history.json", chat.body().to_string())]).await;
        chat.messages.push(result("one", "It is done."));
        let turn = rig.send(chat.body()).await;
        turn.assert_read_only(0);
        rig.assert_right(&[&turn]).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn slow_an_unanswered_tool_call_is_ready_both_for_its_result_and_for_the_person() {
    for (model, steps_in) in [(Model::Hybrid, true), (Model::Hybrid, false), (Model::Dense, false)] {
        let ((rig, tap), mut chat) = (Rig::tapped(model, &[], WARMING).await, Chat::new(1, 1500));
        chat.ask(50);
        for id in ["one", "two"] {
            let step = [with(calling(&[id]), "reasoning_content", chat.text(100)), result(id, &chat.text(400))];
            chat.messages.extend(step);
        }
        tap.script_reply(calling(&["three"]));
        rig.proxy.chat(&chat.body()).await;
        chat.messages.extend([calling(&["three"]), result("three", "Stopped.")]);
        rig.proxy.wait_for_warmings(READ_AHEAD, 1).await;
        chat.messages.extend(steps_in.then(|| user("Try another way.")));
        let turn = rig.send(chat.body()).await;
        turn.assert_read_only(0);
        rig.assert_right(&[&turn]).await;
    }
}
