//! `keepwarm export` and `keepwarm import`.

use serde_json::{Value, json};

use crate::harness::*;

fn history() -> Vec<Value> {
    let reply = assistant("Both files say much the same, which is enough to know this reply by.");
    let system = json!({"role": "system", "content": "Be brief."});
    vec![system, user("Read both"), calling(&["a", "b"]), result("a", "first"), result("b", "second"), reply]
}

async fn export(proxy: &Proxy, args: &[&str]) -> Value {
    serde_json::from_str(&proxy.cli(&[&["export"], args].concat()).await).unwrap()
}

#[tokio::test]
async fn the_export_of_any_node_can_be_sent_on_as_it_is() {
    let mock = Mock::start();
    let (proxy, mut messages) = (Proxy::start(&mock.url, &[]).await, history());
    let tools = json!([{"type": "function", "function": {"name": "read"}}]);
    let answer = proxy.chat(&json!({"model": "local", "tools": tools, "messages": messages[..5]})).await;
    messages[5] = assistant(&answer.content());
    assert_eq!(export(&proxy, &[]).await, json!(messages));

    let tree = proxy.cli_json(&["tree"]).await;
    for (index, open) in [0, 2, 1, 0, 0].into_iter().enumerate() {
        let id = tree["nodes"][index]["id"].as_str().unwrap();
        let (exported, request) = (export(&proxy, &[id]).await, export(&proxy, &[id, "--request"]).await);
        assert_eq!(request, json!({"model": "local", "tools": tools, "messages": exported}));
        let (own, added) = exported.as_array().unwrap().split_at(index + 2);
        assert_eq!(own, &messages[..index + 2]);
        assert_eq!(added.iter().map(|result| &result["tool_call_id"]).collect::<Vec<_>>(), ["a", "b"][2 - open..]);
        proxy.chat(&request).await;
    }
    assert_mentions(&proxy.try_cli(&["export", "0123456789"]).await.unwrap_err(), &["no conversation or node"]);
}

#[tokio::test]
async fn what_is_imported_comes_out_the_same_and_can_be_carried_on() {
    let (mock, messages) = (Mock::start(), json!(history()));
    let request = json!({"model": "local", "messages": messages, "stream": true});
    for text in [format!("{messages:#}"), request.to_string(), format!("\u{feff}{messages}\r\n")] {
        let (proxy, asked) = (Proxy::start(&mock.url, &[]).await, mock.chats().len());
        let imported = proxy.cli_json(&["import", &proxy.home.write("history.json", &text)]).await;
        assert_eq!(imported["messages"], 6);
        assert_eq!(export(&proxy, &[]).await, messages);
        assert_mentions(&proxy.try_cli_with_input(&["import", "-"], &text).await.unwrap(), &["Imported 6 messages"]);
        assert_eq!(proxy.cli_json(&["stats"]).await["conversations"], 1);
        assert_eq!((mock.chats().len(), proxy.metric("keepwarm_requests_total", &[]).await), (asked, 0.0));

        proxy.cli(&["branch", "--no-stream", "--ask", "And then?"]).await;
        let next = proxy.chat(&json!({"messages": ([history(), vec![user("Go on")]].concat())})).await;
        assert_eq!(imported["conversation"], next.header("x-keepwarm-conversation"));
    }
}

#[tokio::test]
async fn a_bad_file_is_explained_and_nothing_is_imported() {
    let mock = Mock::start();
    let proxy = Proxy::start(&mock.url, &[]).await;
    let cases = [
        ("", "JSON"),
        ("Plain words", "JSON"),
        ("[\n{\"role\": \"user\",\n", "line 3"),
        ("[]", "at least one message"),
        ("[7]", "messages[0]"),
        ("[{\"content\": \"Who said this?\"}]", "messages[0]"),
        ("{\"model\": \"local\"}", "`messages`"),
    ];
    for (text, reason) in cases {
        let said = proxy.try_cli(&["import", &proxy.home.write("bad.json", text)]).await.unwrap_err();
        assert_mentions(&said, &["bad.json", reason]);
        assert_mentions(Answer::to(proxy.posting("/keepwarm/v1/import", text)).await.error(400), &[reason]);
    }
    assert_mentions(&proxy.try_cli(&["import", "absent.json"]).await.unwrap_err(), &["cannot read absent.json"]);
    assert_eq!(proxy.cli_json(&["stats"]).await["conversations"], 0);
}

#[tokio::test]
async fn a_request_of_another_api_is_imported_as_its_route_would_have_stored_it() {
    let image = json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA=="}});
    let blocks = json!({"system": "Never push.", "tools": [{"name": "read", "input_schema": {}}], "messages": [
        {"role": "user", "content": [{"type": "text", "text": "Look"}, image]},
        {"role": "assistant", "content": [
            {"type": "thinking", "thinking": "Hm"}, {"type": "tool_use", "id": "c", "name": "read", "input": {}},
        ]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "7"}]},
    ]});
    let image = json!({"type": "input_image", "image_url": "data:image/png;base64,AA=="});
    let items = json!({"instructions": "Never push.", "tools": [{"type": "function", "name": "read"}], "input": [
        {"role": "user", "content": [{"type": "input_text", "text": "Look"}, image]},
        {"type": "reasoning", "summary": [{"text": "Hm"}]},
        {"type": "function_call", "call_id": "c", "name": "read", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": "7"},
    ]});
    for (route, request) in [("/v1/messages", blocks), ("/v1/responses", items)] {
        let mock = Mock::start();
        let proxy = Proxy::start(&mock.url, &[]).await;
        let imported = proxy.cli_json(&["import", &proxy.home.write("request.json", request.to_string())]).await;
        let exported = export(&proxy, &["--request"]).await;
        assert_mentions(&exported.to_string(), &["Never push.", "AA==", "Hm", "tool_call_id", "parameters"]);
        assert_eq!(proxy.post("/keepwarm/v1/import", &request).await.ok().json["node"], imported["node"]);
        proxy.post(route, &request).await.ok();
        assert_eq!(mock.chats()[0].json(), exported);
    }
}
