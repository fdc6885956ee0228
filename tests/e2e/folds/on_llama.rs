//! The promises, on llama-server with both models.

use super::Agent;
use super::promises::*;
use crate::harness::*;

/// With one slot and no RAM cache, what a fold displaces can come back only from a snapshot.
async fn reading(model: Model) {
    let engine = Engine::start(model, &["-np", "1", "--cache-ram", "0"]).await;
    summaries_and_undo_read_only_what_is_new(&engine, 20_000).await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn slow_summaries_and_undo_read_only_what_is_new_on_the_dense_model() {
    reading(Model::Dense).await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn summaries_and_undo_read_only_what_is_new_on_the_hybrid_model() {
    reading(Model::Hybrid).await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn slow_a_loop_of_300_steps_runs_to_its_end_in_a_16k_context() {
    let engine = Engine::start(Model::Hybrid, &["-c", "16384"]).await;
    a_tool_loop_outlasts_the_context(&engine, 300, 10).await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn slow_thirty_details_survive_three_compactions() {
    for model in Model::BOTH {
        planted_details_survive_three_compactions(&*Engine::start(model, &[]).await, 3000).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_client_that_times_out_and_retries_costs_one_summary() {
    for model in Model::BOTH {
        a_retry_joins_the_summary_of_a_client_that_gave_up(&*Engine::start(model, &[]).await).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn an_idle_summary_leaves_the_conversation_cached() {
    for model in Model::BOTH {
        a_summary_made_while_idle_costs_later_turns_nothing(&*Engine::start(model, &["-np", "1"]).await).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn with_warming_a_summary_follows_what_was_read_ahead_and_the_folded_prompt_is_read_while_idle() {
    let read_ahead = [("cause", "ahead"), ("outcome", "warm")];
    let args = ["--set", "warming.enabled=true", "--set", "compaction.summary_tokens=12"];
    for model in Model::BOTH {
        let (rig, mut agent) = (Rig::start(model, &[], &args).await, Agent::new(5, 300));
        agent.chat.messages.push(user("Fix the build."));
        for _ in 0..5 {
            let output = agent.chat.text(500);
            agent.call("read", &serde_json::json!({}), &output);
        }
        agent.finish(&rig.proxy).await;
        rig.proxy.wait_for_warmings(&read_ahead, 1).await;

        agent.command(&rig.proxy, "::compact", "Compacted").await;
        let count = async |name| rig.proxy.metric(name, &[("purpose", "compact")]).await;
        let read = count("keepwarm_prompt_tokens_total").await - count("keepwarm_cached_tokens_total").await;
        assert!((100.0..300.0).contains(&read), "the summary request read {read} tokens");
        rig.proxy.wait_for_warmings(&read_ahead, 2).await;
        agent.chat.ask(20);
        rig.send(agent.body()).await.assert_read_only(20);
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn in_a_loop_with_pauses_no_step_waits_for_a_fold() {
    let settings =
        ["warming.enabled=true", "compaction.summary_tokens=12", "compaction.at=4000", "compaction.prepare_after=1ms"];
    let args = Vec::from_iter(settings.into_iter().flat_map(|setting| ["--set", setting]));
    let ((rig, tap), mut chat) = (Rig::tapped(Model::Hybrid, &[], &args).await, Chat::new(7, 300));
    let folds = async || rig.proxy.metric("keepwarm_folds_total", &[]).await as usize;
    let mut body = chat.ask(20);
    for step in 0.. {
        let (id, made) = (format!("call{step:05}"), folds().await);
        tap.script_reply(calling(&[&id]));
        let turn = rig.send(body).await;
        turn.assert_read_only(if step == 0 { 320 } else { 300 });
        if made == 2 {
            break;
        } else if turn.answer.json["usage"]["prompt_tokens"].as_u64() >= Some(3500) {
            eventually("the fold is made in the pause", async || folds().await > made).await;
        }
        let output = chat.text(300);
        chat.messages.extend([calling(&[&id]), result(&id, &output)]);
        body = chat.body();
    }
}
