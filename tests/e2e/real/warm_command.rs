//! `keepwarm warm`, and prefixes that are kept for good.

use serde_json::json;

use super::{ONE_PLACE, WARMING, WARMING_OFTEN};
use crate::harness::*;

fn system_prompt(chat: &Chat) -> &str {
    chat.messages[0]["content"].as_str().unwrap()
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_request_a_system_prompt_or_standard_input_is_warmed() {
    for model in Model::BOTH {
        let rig = Rig::around(Engine::start_without_files(model, &[]).await, &[]).await;
        let [mut whole, mut prompt, mut piped, mut headed] = [1, 2, 3, 4].map(|seed| Chat::new(seed, 500));
        let tools = json!([{"type": "function", "function": {"name": "read", "description": headed.text(200)}}]);

        let file = rig.proxy.home.write("request.json", whole.ask(300).to_string());
        assert_mentions(&rig.proxy.cli(&["warm", &file]).await, &["request.json", "tokens are warm"]);
        assert_eq!(rig.proxy.cli_json(&["warm", &file]).await["backends"][0]["read"], 0);
        let request = rig.send(whole.body()).await;
        request.assert_read_only(0);

        rig.proxy.cli(&["warm", &rig.proxy.home.write("prompt.txt", system_prompt(&prompt))]).await;
        let question = rig.turn(&mut prompt, 50).await;
        question.assert_read_only(50);

        rig.proxy.try_cli_with_input(&["warm", "-"], &json!(piped.messages).to_string()).await.unwrap();
        rig.turn(&mut piped, 50).await.assert_read_only(50);

        let file =
            rig.proxy.home.write("agent.json", with(headed.fork(0).ask(600), "tools", tools.clone()).to_string());
        let tokens = rig.proxy.cli_json(&["warm", "--head", &file]).await["backends"][0]["tokens"].as_u64().unwrap();
        assert!((700..900).contains(&tokens), "the head is said to have {tokens} tokens");
        rig.send(with(headed.ask(50), "tools", tools)).await.assert_read_only(50);

        assert_eq!(rig.proxy.cli_json(&["stats"]).await["conversations"], 4);
        rig.assert_right(&[&request, &question]).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_conversation_is_warmed_by_its_id_even_with_warming_off() {
    for model in Model::BOTH {
        let rig = Rig::around(Engine::start_without_files(model, ONE_PLACE).await, &[]).await;
        let mut chat = Chat::new(1, 20);
        let first = rig.turn(&mut chat, 800).await;
        rig.turn(&mut Chat::new(2, 20), 400).await;
        let id = &first.answer.header("x-keepwarm-conversation")[..8];
        assert_mentions(&rig.proxy.cli(&["warm", id]).await, &[id, "tokens are warm"]);
        let turn = rig.turn(&mut chat, 50).await;
        turn.assert_read_only(50);
        rig.assert_right(&[&turn]).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_kept_head_is_warm_after_restarts_until_it_is_released() {
    for model in Model::BOTH {
        // With no duration to speak of, the conversations themselves are never warmed.
        let args = [WARMING, &["--set", "warming.duration=1ms"]].concat();
        let mut rig = Rig::around(Engine::start_without_files(model, &[]).await, &args).await;
        let mut agent = Chat::new(1, 800);
        rig.turn(&mut agent.fork(0), 50).await;
        let id = rig.proxy.cli_json(&["warm", "--head", "--keep"]).await["id"].as_str().unwrap()[..8].to_owned();

        rig.proxy.terminate().await;
        rig.engine.restart().await;
        rig.proxy.restart().await;
        rig.proxy.wait_for_warmed(800).await;
        assert_mentions(&rig.proxy.cli(&["warm", "--list"]).await, &[&id, "the head of conversation"]);
        let turn = rig.turn(&mut agent.fork(0), 50).await;
        turn.assert_read_only(50);
        assert!(rig.proxy.metric("keepwarm_warmed_tokens_used_total", &[]).await > 700.0);
        rig.assert_right(&[&turn]).await;

        rig.proxy.cli(&["warm", "--release", &id]).await;
        assert_mentions(&rig.proxy.cli(&["warm", "--list"]).await, &["Nothing is kept"]);
        rig.restart_engine().await;
        rig.proxy.cli(&["warm", &rig.proxy.home.write("other.txt", "Another prompt")]).await;
        rig.turn(&mut agent.fork(0), 50).await.assert_read_over(800);
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn files_listed_in_the_config_are_warm_before_the_first_question() {
    let (mut engine, home) = (Engine::start_without_files(Model::Hybrid, &[]).await, Home::new());
    let mut agents = [Chat::new(1, 600), Chat::new(2, 600)];
    let files =
        [home.write("one.txt", system_prompt(&agents[0])), home.write("two.json", agents[1].body().to_string())];
    home.configure(&format!("[warming]\nkeep = {files:?}"));
    engine.kill();
    let mut rig = Rig { proxy: Proxy::start_in(home, &[WARMING, &["--backend", &engine.url]].concat()).await, engine };
    rig.engine.restart().await;
    rig.proxy.wait_for_warmed(1200).await;
    for agent in &mut agents {
        rig.turn(agent, 50).await.assert_read_only(50);
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn what_is_longer_than_the_context_is_not_warmed() {
    let rig = Rig::start(Model::Dense, &["-c", "1024"], &[]).await;
    let file = rig.proxy.home.write("long.txt", system_prompt(&Chat::new(1, 2000)));
    assert_mentions(&rig.proxy.try_cli(&["warm", &file]).await.unwrap_err(), &["not warm"]);
    assert_eq!(rig.proxy.warmings(&[("outcome", "unfit")]).await, 1);
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_kept_head_stays_warm_beside_conversations_that_have_outgrown_it() {
    for model in Model::BOTH {
        let rig = Rig::around(Engine::start_without_files(model, &[]).await, WARMING_OFTEN).await;
        let (mut agent, mut other) = (Chat::new(1, 500), Chat::new(2, 20));
        rig.proxy.cli(&["warm", "--keep", &rig.proxy.home.write("prompt.txt", system_prompt(&agent))]).await;
        // The engine drops a RAM entry that a longer one starts with, and loads none for under a quarter of it.
        let mut long = agent.fork(0);
        rig.turn(&mut long, 2000).await.assert_read_only(2000);
        rig.turn(&mut other, 400).await;
        rig.proxy.wait_for_timer(6).await;
        let before = rig.engine.computed().await;
        rig.proxy.wait_for_timer(6).await;
        assert_eq!(rig.engine.computed().await, before, "warming has not come to rest");
        let turn = rig.turn(&mut agent, 50).await;
        turn.assert_read_only(50);
        for chat in [&mut long, &mut other] {
            rig.turn(chat, 50).await.assert_read_only(50);
        }
    }
}
