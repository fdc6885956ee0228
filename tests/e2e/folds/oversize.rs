//! A newest result that takes most of the context, or more than all of it.

use serde_json::json;

use super::*;

fn output(tokens: usize) -> String {
    format!("first line\n{}last line", "a 1 b 2 c 3 d 4\n".repeat(tokens * 4 / 17))
}

#[tokio::test]
async fn a_result_that_can_fit_at_all_is_shown_whole() {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    agent.work(&proxy, 0..6).await;
    agent.chat.messages.push(user("Read the table."));
    agent.call("read", &json!({"path": "table.txt"}), &output(6600));
    agent.finish(&proxy).await;
    assert_mentions(&scribe.sees(), &[&output(6600), "Look at part 0."]);
}

#[tokio::test]
async fn a_result_that_cannot_fit_is_shown_by_its_ends_and_the_rest_can_be_read() {
    for is_text in [false, true] {
        let scribe = Scribe::start(8000, true);
        let (proxy, mut chat) = (proxy_with(&scribe.url, &[]).await, Chat::new(1, 50));
        let exchange = match is_text {
            true => [assistant("```bash\ncat table.txt\n```"), user(&format!("OBSERVATION:\n{}", output(20_000)))],
            false => [calling(&["a"]), result("a", &output(20_000))],
        };
        chat.messages.extend([user("Read the table.")].into_iter().chain(exchange));
        let answer = proxy.chat(&chat.body()).await.ok();
        let (seen, shown) = (scribe.sees(), scribe.messages());
        assert_mentions(&seen, &["Read the table.", "first line", "last line"]);
        let handle = seen.split_once("recall --read ").unwrap().1.split('`').next().unwrap();
        assert_mentions(&proxy.cli(&["recall", "--read", handle]).await, &["a 1 b 2"]);

        chat.hear(&answer);
        proxy.chat(&chat.ask(5)).await.ok();
        assert!(scribe.messages().starts_with(&shown) && scribe.overflows() == 0);
    }
}
