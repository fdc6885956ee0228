//! Holds `openapi.json` to what the admin API does. A unit test beside it shows that no route is left out.

use std::collections::HashSet;

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::*;

const BASE: &str = "/keepwarm/v1";
/// Reading comes again after the changes, so that it meets folds and kept prefixes too.
const METHODS: [Method; 5] = [Method::GET, Method::POST, Method::GET, Method::PUT, Method::DELETE];

#[tokio::test]
async fn every_described_operation_is_served_and_answers_as_described() {
    let engine = Mock::start();
    let (proxy, mut chat) = (Proxy::start(&engine.url, &["--set", "compaction.keep_tokens=10"]).await, Chat::new(1, 9));
    for _ in 0..4 {
        let answer = proxy.chat(&chat.ask(3000)).await;
        chat.hear(&answer);
    }
    let document = proxy.get(&format!("{BASE}/openapi.json")).await.ok().json;
    assert_eq!(document["servers"][0]["url"], BASE);
    let mut paths: Vec<_> = document["paths"].as_object().unwrap().iter().collect();
    paths.sort_by_key(|(path, _)| (!path.ends_with("/compact"), *path != "/recall"));
    let mut succeeded = HashSet::new();
    for method in METHODS {
        for (path, item) in &paths {
            let route = path.split('/').map(|part| if part.starts_with('{') { "latest" } else { part });
            let request = proxy.request(method.clone(), &format!("{BASE}{}", route.collect::<Vec<_>>().join("/")));
            let response = soon("the server answers", request.body(body_for(path).to_string()).send()).await.unwrap();
            let (status, operation) = (response.status(), &item[method.as_str().to_lowercase()]);
            assert_eq!(status == 405, operation.is_null(), "{method} {path} gave {status}");
            let kind = response.headers()["content-type"].to_str().unwrap().split(';').next().unwrap().to_owned();
            if status == 405 || kind != "application/json" {
                continue;
            }
            let answer: Value = response.json().await.unwrap();
            assert!(!answer.to_string().contains("has no route"), "{method} {path} is not served");
            let described = &operation["responses"][if status.is_success() { status.as_str() } else { "default" }];
            let schema = &described["content"][kind]["schema"];
            assert!(described["description"].is_string());
            assert!(operation["summary"].is_string(), "{method} {path} needs a doc comment");
            assert_eq!(mismatch(&document, schema, &answer), None, "{method} {path} answered {answer}");
            succeeded.extend(status.is_success().then_some(path.as_str()));
        }
    }
    for path in ["/conversations/{id}/compact", "/conversations/{id}/tree", "/stats", "/warm", "/import", "/recall"] {
        assert!(succeeded.contains(path), "{path} gave only errors");
    }
}

#[tokio::test]
async fn operations_have_distinct_names_and_every_reference_leads_somewhere() {
    let engine = Mock::start();
    let document = Proxy::start(&engine.url, &[]).await.get(&format!("{BASE}/openapi.json")).await.ok();
    for target in document.text.split("\"$ref\":\"#").skip(1).map(|rest| rest.split('"').next().unwrap()) {
        assert!(document.json.pointer(target).is_some(), "{target} is missing");
    }
    let mut names = HashSet::new();
    for name in document.text.split("\"operationId\":").skip(1).map(|rest| rest.split('"').nth(1).unwrap()) {
        assert!(names.insert(name), "two operations are called {name}; give one an `operation_id`");
    }
    let rewind = &document.json["paths"]["/conversations/{id}/rewind"]["post"]["requestBody"]["content"];
    assert_eq!(rewind["application/json"]["schema"]["required"], json!(["steps"]));
}

fn body_for(path: &str) -> Value {
    match path.rsplit('/').next().unwrap() {
        "import" => json!([user("Imported")]),
        "recall" => json!({"search": "cache server file test value"}),
        "warm" => json!({"keep": true}),
        "pin" => json!({"text": "Use tabs"}),
        _ => json!({}),
    }
}

/// Stricter than JSON Schema: an object with described fields may have no others.
fn mismatch(document: &Value, schema: &Value, value: &Value) -> Option<String> {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]);
    let is = |kind: &Value| match kind.as_str() {
        Some("object") => value.is_object(),
        Some("array") => value.is_array(),
        Some("string") => value.is_string(),
        Some("integer") => value.is_i64() || value.is_u64(),
        Some("number") => value.is_number(),
        Some("boolean") => value.is_boolean(),
        Some(_) => value.is_null(),
        None => true,
    };
    if let Some(target) = schema["$ref"].as_str() {
        return mismatch(document, document.pointer(&target[1..]).unwrap(), value);
    } else if let Some(choices) = schema["oneOf"].as_array() {
        return choices.iter().map(|choice| mismatch(document, choice, value)).collect();
    } else if schema.is_null() || !list(&schema["type"]).iter().any(is) {
        return Some(format!("{value} is not {schema}"));
    } else if schema["enum"].as_array().is_some_and(|names| !names.contains(value)) {
        return Some(format!("{value} is not one of {}", schema["enum"]));
    }
    match value {
        Value::Array(items) => items.iter().find_map(|item| mismatch(document, schema.get("items")?, item)),
        Value::Object(fields) => {
            let mut required = schema["required"].as_array().into_iter().flatten();
            let missing = required.find(|name| !fields.contains_key(name.as_str().unwrap()));
            missing.map(|name| format!("{name} is missing")).or(fields.iter().find_map(|(name, field)| {
                let schema = schema.get("properties").map(|all| &all[name]).or(schema.get("additionalProperties"))?;
                mismatch(document, schema, field).map(|why| format!("{name}: {why}"))
            }))
        }
        _ => None,
    }
}
