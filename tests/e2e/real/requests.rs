//! Requests of other shapes among a conversation's turns, and the counts that keepwarm gives of it all.

use futures_util::future::join_all;
use serde_json::json;

use super::ONE_PLACE;
use crate::harness::*;

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_plain_completion_between_two_turns_costs_no_re_read() {
    for (model, flags) in [(Model::Dense, ONE_PLACE), (Model::Hybrid, ONE_PLACE), (Model::Hybrid, &[])] {
        let rig = Rig::start(model, flags, &[]).await;
        let mut chat = Chat::new(1, 20);
        rig.turn(&mut chat, 1200).await;
        let body = json!({"prompt": Chat::new(2, 0).text(300), "max_tokens": 4});
        assert!(rig.proxy.post("/v1/completions", &body).await.ok().json["choices"][0]["text"].is_string());
        let turn = rig.turn(&mut chat, 100).await;
        turn.assert_read_only(100);
        rig.assert_right(&[&turn]).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn two_choices_cost_no_conversation_its_cache() {
    for model in Model::BOTH {
        // The second choice overwrites the only other slot.
        let rig = Rig::start(model, &["-np", "2", "--cache-ram", "0"], &[]).await;
        let (mut chat, mut bystander) = (Chat::new(1, 20), Chat::new(2, 20));
        rig.turn(&mut bystander, 800).await;
        rig.turn(&mut chat, 800).await;
        let both = rig.send(with(chat.ask(100), "n", 2)).await;
        assert_eq!(both.answer.json["choices"].as_array().unwrap().len(), 2);
        // The engine counts the one prefill once for each choice.
        both.assert_read_only(2 * 100);
        chat.hear(&both.answer);
        let (next, back) = (rig.turn(&mut chat, 100).await, rig.turn(&mut bystander, 100).await);
        next.assert_read_only(100);
        back.assert_read_only(100);
        rig.assert_right(&[&both, &next, &back]).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn streamed_turns_are_saved_restored_and_recorded() {
    for model in Model::BOTH {
        let rig = Rig::start(model, ONE_PLACE, &[]).await;
        let stream = async |chat: &mut Chat, words| {
            let turn = rig.send(with(chat.ask(words), "stream", true)).await;
            assert!(turn.answer.text.ends_with("data: [DONE]\n\n"), "{}", turn.answer.text);
            chat.hear(&turn.answer);
            turn
        };
        let mut chat = Chat::new(1, 20);
        stream(&mut chat, 1000).await;
        stream(&mut chat, 100).await.assert_read_only(100);
        stream(&mut Chat::new(2, 20), 300).await;
        let back = stream(&mut chat, 100).await;
        back.assert_read_only(100);
        let tree = rig.proxy.cli_json(&["tree"]).await;
        assert_eq!(tree["nodes"].as_array().unwrap().len(), 6, "each reply is the same node as its echo: {tree}");
        rig.assert_right(&[&back]).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn branches_that_come_at_once_share_one_prefill() {
    for model in Model::BOTH {
        let rig = Rig::start(model, &[], &[]).await;
        let mut trunk = Chat::new(1, 20);
        trunk.ask(2000);
        trunk.messages.push(assistant("Understood"));
        let mut branches = [(); 3].map(|()| trunk.fork(1));
        let before = rig.engine.computed().await;
        let turns = join_all(branches.iter_mut().map(|branch| rig.turn(branch, 100))).await;
        let read = rig.engine.computed().await - before;
        assert!(read < 3000, "a trunk of 2000 tokens and three branches of 100 took {read}");
        rig.assert_right(&turns.iter().collect::<Vec<_>>()).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_prompt_over_the_context_gets_the_engines_error_and_costs_no_re_read() {
    let rig = Rig::start(Model::Hybrid, &[ONE_PLACE, &["-c", "2048"]].concat(), &[]).await;
    let mut chat = Chat::new(1, 20);
    rig.turn(&mut chat, 1000).await;
    let refusal = rig.proxy.post(CHAT, &Chat::new(2, 20).ask(2500)).await;
    assert_mentions(refusal.error(400), &["context"]);
    rig.turn(&mut chat, 100).await.assert_read_only(100);
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn keepwarms_counters_add_up_to_the_engines_own() {
    for model in Model::BOTH {
        let rig = Rig::start(model, ONE_PLACE, &[]).await;
        let (mut main, mut prompts) = (Chat::new(1, 400), 0);
        let turns = [
            rig.turn(&mut main, 600).await,
            rig.turn(&mut main, 600).await,
            rig.turn(&mut main.fork(1), 300).await,
            rig.turn(&mut Chat::new(2, 20), 400).await,
            rig.send(with(main.ask(100), "stream", true)).await,
        ];
        for turn in &turns {
            prompts += rig.engine.tokens(&turn.body).await.len();
        }
        assert_eq!(rig.proxy.metric("keepwarm_prompt_tokens_total", &[("purpose", "client")]).await, prompts as f64);
        assert!(rig.proxy.snapshot_count("restore").await > 0);
        let count = async |name| rig.proxy.metric(name, &[]).await as usize;
        let ours = count("keepwarm_prompt_tokens_total").await - count("keepwarm_cached_tokens_total").await;
        assert_eq!(ours, rig.engine.computed().await);
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_switch_that_the_ram_cache_covers_writes_no_snapshot() {
    for (model, flags) in [(Model::Dense, &[][..]), (Model::Hybrid, &["-np", "1"])] {
        let rig = Rig::start(model, flags, &[]).await;
        let mut chat = Chat::new(1, 20);
        rig.turn(&mut chat, 800).await;
        rig.turn(&mut Chat::new(2, 20), 800).await;
        rig.turn(&mut chat, 100).await.assert_read_only(100);
        assert_eq!(rig.proxy.snapshot_count("save").await, 0);
    }
}
