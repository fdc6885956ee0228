//! An overflow that reaches a client is in the words that the client looks for.

use serde_json::{Value, json};

use crate::harness::*;

const OPENAI_WORDS: &str =
    "This model's maximum context length is 8192 tokens. However, your messages resulted in 9000";

/// As llama-server says it.
pub fn too_long() -> Value {
    let message = "request (9000 tokens) exceeds the available context size (8192 tokens)";
    json!({"error": {"code": 400, "type": "exceed_context_size_error", "message": message, "n_ctx": 8192}})
}

pub fn words_for(api: Api) -> &'static [&'static str] {
    match api {
        Api::Messages => &["prompt is too long: 9000 tokens > 8192 maximum", "invalid_request_error"],
        _ => &[OPENAI_WORDS, r#""code":"context_length_exceeded""#, "exceeds the available context size"],
    }
}

#[tokio::test]
async fn each_api_has_its_own_words_whichever_engine_refused() {
    let engine = Mock::start();
    let (proxy, mut inbox) = (Proxy::start(&engine.url, &["--set", "compaction.auto=false"]).await, engine.take_over());
    let message = "The input (9000 tokens) is longer than the model's context length (8192 tokens).";
    let flat = json!({"object": "error", "message": message, "code": 400, "type": "BadRequestError"});
    for api in Api::ALL {
        for (error, stream) in [(&too_long(), false), (&too_long(), true), (&flat, true)] {
            let client = tokio::spawn(Answer::to(api.posting(&proxy, &[user("Hello")], stream)));
            inbox.next().await.answer(400, error);
            let answer = client.await.unwrap();
            answer.error(400);
            assert_mentions(&answer.text, &words_for(api)[..2]);
        }
        let client = tokio::spawn(Answer::to(api.posting(&proxy, &[user("Hello")], true)));
        inbox.next().await.stream().send(event(&too_long()));
        assert_mentions(&client.await.unwrap().ok().text, words_for(api));
    }
}

#[tokio::test]
async fn codex_is_told_in_the_stream() {
    let engine = Mock::start();
    let (proxy, mut inbox) = (Proxy::start(&engine.url, &["--set", "compaction.auto=false"]).await, engine.take_over());
    let request = Api::Responses.posting(&proxy, &[user("Hello")], true).header("originator", "codex_exec");
    let client = tokio::spawn(Answer::to(request));
    inbox.next().await.answer(400, &too_long());
    let last = client.await.unwrap().ok().pages().pop().unwrap();
    assert_eq!(last["type"], "response.failed");
    assert_eq!(last["response"]["error"]["code"], "context_length_exceeded");
}
