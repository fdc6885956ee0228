//! A backend's `tokenizer`, which counts where the engine cannot.

use serde_json::{Value, json};

use crate::harness::{Home, Mock, Proxy, assert_mentions, assistant, calling, result, user};

/// A token for each run between spaces. It also asks for every text to be cut to two tokens, which must be ignored.
fn by_words(vocabulary: Value) -> String {
    let tokenizer = json!({
        "truncation": {"max_length": 2, "strategy": "LongestFirst", "stride": 0},
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "?"},
    });
    tokenizer.to_string()
}

fn home(mock: &Mock, tokenizer: Option<&str>) -> Home {
    let home = Home::new();
    home.configure(&format!("[[backends]]\nurl = {:?}\ntokenizer = {:?}", mock.url, home.path("words.json")));
    tokenizer.map(|content| home.write("words.json", content));
    home
}

/// Of a history that opens with `first` and has `step` in it.
async fn count(proxy: &Proxy, first: Value, step: Value, tools: Value) -> u64 {
    let messages = [first, step, result("a", "fine"), assistant("Done."), user("::status")];
    let answer = proxy.chat(&json!({"model": "local", "messages": messages, "tools": tools})).await;
    answer.json["usage"]["prompt_tokens"].as_u64().unwrap()
}

#[tokio::test]
async fn text_reasoning_calls_tools_and_images_are_counted() {
    let mock = Mock::start();
    let proxy = Proxy::start_in(home(&mock, Some(&by_words(json!({"?": 0})))), &["--backend", &mock.url]).await;
    let (step, none) = (calling(&["a"]), json!([]));
    let base = count(&proxy, user("go"), step.clone(), none.clone()).await;
    // A word for each message and for the tools, and the template's share of four messages, the reply and the call.
    assert_eq!(base, 5 + 5 * 5 + 24);

    assert_eq!(count(&proxy, user(&"go ".repeat(301)), step.clone(), none.clone()).await, base + 300);
    let tools = json!([{"type": "function", "function": {"name": "read", "description": "reads one whole file"}}]);
    assert_eq!(count(&proxy, user("go"), step.clone(), tools).await, base + 3);

    let mut busy = step.clone();
    busy["reasoning_content"] = "think it over".into();
    busy["tool_calls"][0]["function"]["arguments"] = r#"{"path": "a b"}"#.into();
    assert_eq!(count(&proxy, user("go"), busy, none.clone()).await, base + 4 + 2);

    let parts = json!([{"type": "text", "text": "go"}, {"type": "image_url", "image_url": {"url": "data:a b c"}}]);
    assert_eq!(count(&proxy, json!({"role": "user", "content": parts}), step, none).await, base + 2048);
}

#[tokio::test]
async fn a_tokenizer_that_fails_on_a_text_leaves_it_to_the_estimate() {
    let mock = Mock::start();
    let lacking = Proxy::start_in(home(&mock, Some(&by_words(json!({"a": 0})))), &["--backend", &mock.url]).await;
    let plain = Proxy::start(&mock.url, &[]).await;
    let counted = async |proxy| count(proxy, user("go"), calling(&["a"]), json!([])).await;
    assert_eq!(counted(&lacking).await, counted(&plain).await);
}

#[tokio::test]
async fn a_missing_or_bad_tokenizer_stops_the_start() {
    let mock = Mock::start();
    for (content, reason) in [(None, "cannot read the tokenizer"), (Some("{}"), "not a usable tokenizer.json")] {
        assert_mentions(
            &home(&mock, content).refusal_to_serve(&["--backend", &mock.url]).await,
            &["words.json", reason],
        );
    }
}
