//! Keys and message text reach neither the log nor the metrics, even when the engine quotes them in its errors.

use serde_json::json;

use crate::harness::*;

const CANARY: &str = "canary";

#[tokio::test]
async fn nothing_that_a_client_sent_is_logged_or_counted() {
    let (engine, mut home) = (Mock::start(), Home::new());
    home.variables.push(("KEEPWARM_LOG", "trace".into()));
    home.configure(&format!("[[backends]]\nurl = '{}'\napi_key = 'backend-{CANARY}'", engine.url));
    let settings = ["compaction.at=3000", "compaction.keep_tokens=10", "warming.prompt=Ping"];
    let args = [vec!["--backend", &engine.url], settings.map(|setting| ["--set", setting]).concat()].concat();
    let (proxy, mut chat) = (Proxy::start_in(home, &args).await, Chat::new(1, 9));
    let send = async |route: &str, body: String| {
        let request = proxy.posting(route, body).bearer_auth(CANARY).header("user-agent", CANARY);
        Answer::to(request).await
    };
    let long = chat.text(400);
    for (day, text) in
        [(1, format!("{CANARY} {long}")), (2, format!("::pin {CANARY}")), (3, format!("::recall {CANARY}")), (4, long)]
    {
        chat.messages[0]["content"] = format!("Today's date: 2031-01-0{day} {CANARY}").into();
        chat.messages.push(user(&text));
        chat.hear(&send(CHAT, with(chat.body(), "model", CANARY).to_string()).await.ok());
    }

    let mut inbox = engine.take_over();
    let _refusing = tokio::task::JoinSet::from_iter([async move {
        loop {
            let message = format!("cannot parse ” the prompt:\n“{CANARY}” and {CANARY}");
            inbox.next().await.answer(500, &json!({"error": {"message": message, "type": "server_error"}}));
        }
    }]);
    assert_mentions(&proxy.post("/keepwarm/v1/warm", &json!({})).await.text, &["500", CANARY]);
    assert_mentions(&proxy.try_cli(&["compact"]).await.unwrap_err(), &["500", CANARY]);
    send(CHAT, Compactor::Codex.request(&chat.messages, 0).to_string()).await.error(500);
    for _ in 0..3 {
        chat.ask(2000);
        chat.messages.push(assistant(CANARY));
    }
    send(CHAT, chat.ask(5).to_string()).await.error(500);
    for route in
        [CHAT, "/v1/messages", "/v1/responses", "/keepwarm/v1/import", "/mcp", "/canary", "/v1/completions?canary"]
    {
        for body in
            [format!("{{\"{CANARY}"), json!({"messages": [{"role": CANARY}], "input": [{"type": CANARY}]}).to_string()]
        {
            send(route, body).await;
        }
    }

    let (metrics, log) = (proxy.get("/metrics").await.text, proxy.log());
    assert_mentions(&log, &["warming failed", "compaction failed", "answered 500"]);
    assert!(!log.contains(CANARY) && !metrics.contains(CANARY), "{log}\n{metrics}");
}
