//! A launched agent's head is warm at its next launch, though the engine has been stopped and its clock has moved.

use crate::harness::*;
use crate::mocked::launch::{Launched, home_with};

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn the_second_launch_finds_its_head_cached() {
    const HEAD: usize = 3000;

    for (model, has_clock) in [(Model::Dense, true), (Model::Hybrid, true), (Model::Hybrid, false)] {
        let ((home, server), file) = (home_with(&["qwen"]), model.file());
        home.configure(&format!("[engine]\nargs = {STEADY_FLAGS:?}"));
        let mut read = Vec::new();
        for (prompt, time) in [("Fix the build", "09:15"), ("Test the cache", "21:40")] {
            let launched = Launched::start(&home, "qwen", &["--model", file.to_str().unwrap()]).await;
            let (mut chat, url) = (Chat::new(1, HEAD), launched.variable("OPENAI_BASE_URL").trim_end_matches("/v1"));
            let head = chat.messages[0]["content"].as_str().unwrap();
            if has_clock {
                chat.messages[0]["content"] =
                    format!("{head}\nThe current date and time is: 2031-02-03T{time}\n{prompt}").into();
            }
            chat.messages.push(user(prompt));
            Client::new(url.into()).chat(&chat.body()).await;
            let row = server.get("/keepwarm/v1/conversations").await.ok().json[0].take();
            read.push((row["prompt_tokens"].as_u64().unwrap() - row["cached_tokens"].as_u64().unwrap()) as usize);
            launched.end().await;
        }
        assert!(read[0] > HEAD && read[1] < HEAD * 3 / 100, "the engine read {read:?} tokens");
        let log = std::fs::read_to_string(home.path("share/keepwarm/keepwarm.log")).unwrap();
        let warmed =
            log.split("): read ").skip(1).map(|rest| rest.split(' ').next().unwrap().parse::<usize>().unwrap());
        // A hybrid model has no state from before the clock, until it has read the head once more.
        assert!((model == Model::Hybrid && has_clock) || warmed.sum::<usize>() < HEAD / 10, "{log}");
    }
}
