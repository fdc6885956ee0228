//! The requests that an agent makes beside its conversation.

use serde_json::json;

use super::ONE_PLACE;
use crate::harness::{Chat, Compactor, Model, Rig, Turn, user, with_tools};

async fn work(rig: &Rig, chat: &mut Chat, words: usize) -> Turn {
    let turn = rig.send(with_tools(chat.ask(words))).await;
    chat.hear(&turn.answer);
    turn
}

#[tokio::test]
#[ignore = "needs llama-server"]
async fn slow_a_converted_compaction_reads_less_than_the_original_and_a_cold_one_is_not_converted() {
    for model in Model::BOTH {
        let (mut rig, mut chat) = (Rig::start(model, &[], &[]).await, Chat::new(1, 500));
        let mut requests = Vec::new();
        for agent in Compactor::ALL {
            work(&rig, &mut chat, 400).await;
            work(&rig, &mut chat, 400).await;
            let turn = rig.send(agent.request(&chat.messages, 2)).await;
            requests.push((agent, turn));
        }
        for (agent, turn) in &requests {
            let original = rig.engine.send(turn.body.clone()).await.read;
            assert!(2 * turn.read < original, "{model:?} {agent:?}: {} tokens against {original}", turn.read);
        }

        let mut other = Chat::new(2, 3000);
        work(&rig, &mut other, 700).await;
        work(&rig, &mut other, 700).await;
        rig.restart_engine().await;
        rig.send(Compactor::Opencode.request(&other.messages, 2)).await.assert_read_only(900);
    }
}

#[tokio::test]
#[ignore = "needs llama-server"]
async fn titles_and_sub_agents_leave_the_main_conversation_its_cache() {
    for (model, flags) in Model::BOTH.into_iter().flat_map(|model| [(model, &[][..]), (model, ONE_PLACE)]) {
        let (rig, mut main) = (Rig::start(model, flags, &[]).await, Chat::new(1, 2000));
        work(&rig, &mut main, 1500).await;
        let ask = [json!({"role": "system", "content": "Write a title for this."}), user(&main.text(300))];
        rig.send(json!({"model": "local", "messages": ask, "max_tokens": 4})).await;
        work(&rig, &mut main, 200).await.assert_read_only(200);

        // It shares the head, so the engine by itself would put it in the main conversation's slot.
        let mut helper = main.fork(0);
        for _ in 0..3 {
            work(&rig, &mut helper, 400).await;
        }
        // The one short turn since the snapshot does not repay another.
        work(&rig, &mut main, 200).await.assert_read_only(if flags.is_empty() && model == Model::Dense {
            200
        } else {
            450
        });
    }
}
