//! What dashboards and alerts query: each metric's name, type and labels.

use regex::Regex;
use serde_json::{Value, json};

use super::assert_compatible;
use super::contained::losses;
use crate::harness::*;

#[tokio::test]
async fn metrics_keep_their_names_types_and_labels() {
    let (engine, mut home) = (Mock::start(), Home::new());
    // With no git, a step's snapshot has the same outcome on every machine.
    home.variables.push(("PATH", home.path("nothing").display().to_string()));
    let (_, shop) = (home.write("shop/a", ""), home.path("shop"));
    home.configure(&format!("[files]\nwatch = [{:?}]", home.path("shop")));
    let proxy = Proxy::start_in(home, &["--backend", &engine.url, "--set", "warming.prompt=Say OK."]).await;
    proxy.wait_for_backend().await;
    proxy.chat(&Api::Chat.body(&[user(&format!("<env>cwd: {}</env>", shop.display()))], false)).await;
    proxy.post("/keepwarm/v1/warm", &json!({})).await.ok();
    assert_compatible("metrics.json", &described(&proxy.get("/metrics").await.ok().text), losses);
}

#[tokio::test]
#[ignore = "needs llama-server"]
async fn so_do_those_that_only_llama_server_brings() {
    let rig = Rig::start(Model::BOTH[0], &[], &["--set", "cache.save_after=1ms"]).await;
    rig.turn(&mut Chat::new(1, 20), 1200).await;
    rig.wait_for_snapshots(1).await;
    let mut metrics = described(&rig.proxy.get("/metrics").await.ok().text);
    metrics.as_object_mut().unwrap().retain(|name, _| name.contains("snapshot"));
    assert_compatible("llama-metrics.json", &metrics, losses);
}

/// For each metric its type, and the values of its labels. Those of `backend` and `model` are the test's own.
fn described(page: &str) -> Value {
    let (label, mut metrics, mut name) = (Regex::new(r#"(\w+)="(.*?)""#).unwrap(), json!({}), "");
    for line in page.lines().filter(|line| !line.starts_with("# HELP")) {
        if let Some((metric, kind)) = line.strip_prefix("# TYPE ").and_then(|rest| rest.split_once(' ')) {
            (name, metrics[metric]) = (metric, json!({"type": kind, "labels": {}}));
        }
        for (_, [label, value]) in label.captures_iter(line).map(|found| found.extract()) {
            let value = if ["backend", "model", "le"].contains(&label) { "any" } else { value };
            metrics[name]["labels"][label][value] = true.into();
        }
    }
    metrics.sort_all_objects();
    metrics
}
