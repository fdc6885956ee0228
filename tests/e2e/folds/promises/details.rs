//! Exact details outlive compaction, however poor the model's summaries.

use serde_json::json;

use super::Bench;
use crate::folds::{Agent, texts};
use crate::harness::*;

/// Compaction fires at `at` tokens.
pub async fn planted_details_survive_three_compactions(engine: &Client, at: usize) {
    let bench = Bench::before(engine, &[&format!("compaction.at={at}")]).await;
    let (proxy, mut agent, mut planted, bulk) = (&bench.proxy, Agent::new(4, 50), Vec::new(), at / 16);
    for round in 0..5 {
        let details = [
            format!("Never touch vendor/zlib{round}."),
            format!("Stay on serde 1.{round}.203 for now."),
            format!("src/net/pool_{round}.rs"),
            format!("cargo test -p wire{round}"),
            format!("error[E043{round}]: unresolved import `tls`"),
            format!("openssl 3.{round}.14"),
        ];
        let [rule, amid, path, command, error, version] = &details;
        let mut noise = || agent.chat.text(bulk / 2);
        let pasted = format!("{} {amid} {}", noise(), noise());
        let (file, output) = (noise(), format!("{}\n{error}\n{}\n{version}", noise(), noise()));
        agent.say(proxy, rule).await;
        agent.chat.messages.push(user(&pasted));
        agent.call(["read", "write"][round % 2], &json!({"path": path}), &file);
        agent.call("shell", &json!({"command": command}), &output);
        agent.finish(proxy).await;
        planted.extend(details);
    }
    // Twice more, so that none of them is still in the kept tail.
    let wanted = 3.max(bench.compactions().await + 2);
    agent.chat.messages.push(user("Go on."));
    for _ in 0..60 {
        if bench.compactions().await < wanted {
            agent.step(proxy, 2 * bulk).await;
        }
    }
    assert_eq!(bench.compactions().await, wanted);
    let prompt = bench.last_prompt();
    let lost: Vec<_> = planted.iter().filter(|detail| !texts(&prompt).contains(*detail)).collect();
    println!("{} of {} details were lost in {wanted} compactions", lost.len(), planted.len());
    assert!(lost.is_empty(), "{lost:?} are not in:\n{}", prompt["messages"][1]["content"].as_str().unwrap());
}
