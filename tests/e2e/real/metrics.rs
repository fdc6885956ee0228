//! keepwarm's counters beside the engine's own, and the files under `config/` on a real Prometheus.

use serde_json::Value;

use super::{ONE_PLACE, SAVE_AT_ONCE, WARMING};
use crate::harness::*;

const SMALL_FOLDS: &[&str] = &["--set", "compaction.keep_tokens=200", "--set", "compaction.summary_tokens=64"];

/// Two conversations, forks by a client and on request, warming in idle time and on request, and a compaction.
async fn mixed_run(rig: &Rig) {
    let (mut first, mut second) = (Chat::new(1, 600), Chat::new(2, 500));
    for _ in 0..3 {
        rig.turn(&mut first, 400).await;
    }
    rig.turn(&mut second, 300).await;
    let (one, other) = (first.fork(1).ask(80), with(first.fork(2).ask(90), "stream", true));
    tokio::join!(rig.proxy.chat(&one), rig.proxy.chat(&other));
    rig.turn(&mut first, 100).await;
    rig.proxy.cli(&["branch", "--ask", "the file", "--ask", "the test"]).await;
    // The test models' summaries are noise, which may be turned down. They cost the same.
    _ = rig.proxy.try_cli(&["compact"]).await;
    rig.turn(&mut first, 100).await;
    let prompt = rig.proxy.home.write("prompt.txt", Chat::new(3, 0).text(400));
    _ = rig.proxy.try_cli(&["warm", &prompt]).await;
    rig.turn(&mut second, 100).await;
    rig.proxy.cli(&["doctor"]).await;
}

async fn read(proxy: &Proxy, labels: &[(&str, &str)]) -> f64 {
    proxy.metric("keepwarm_prompt_tokens_total", labels).await
        - proxy.metric("keepwarm_cached_tokens_total", labels).await
}

#[tokio::test]
#[ignore = "needs llama-server"]
async fn tokens_read_are_exactly_those_that_the_engine_counted() {
    for (model, flags) in Model::BOTH.into_iter().flat_map(|model| [(model, &[][..]), (model, ONE_PLACE)]) {
        let rig = Rig::start(model, flags, &[WARMING, SAVE_AT_ONCE, SMALL_FOLDS].concat()).await;
        mixed_run(&rig).await;
        // Background work is counted when it ends, so the two can differ for a moment.
        let mut last = (0.0, 0.0);
        eventually("the counts agree", async || {
            let counts = (read(&rig.proxy, &[]).await, rig.engine.computed().await as f64);
            (std::mem::replace(&mut last, counts) != counts).then(|| println!("keepwarm and the engine: {counts:?}"));
            counts.0 == counts.1
        })
        .await;
        let total = &rig.proxy.cli_json(&["stats"]).await["total"];
        let stored = |value: &Value| value.as_f64().unwrap();
        let [client, warm, compact] = ["client", "warm", "compact"].map(|purpose| [("purpose", purpose)]);
        assert_eq!(read(&rig.proxy, &client).await, stored(&total["prompt_tokens"]) - stored(&total["cached_tokens"]));
        assert_eq!(read(&rig.proxy, &compact).await, stored(&total["compaction"]["read_tokens"]));
        assert!((1.0..=read(&rig.proxy, &warm).await).contains(&stored(&total["warming"]["read_tokens"])), "{total}");
        assert!(stored(&total["compaction"]["read_tokens"]) > 0.0, "{total}");
    }
}

#[tokio::test]
#[ignore = "needs llama-server"]
async fn tokens_generated_are_the_engines_less_one_for_each_prefill() {
    let (rig, tap) = Rig::tapped(Model::Dense, &[], &[WARMING, SMALL_FOLDS].concat()).await;
    mixed_run(&rig).await;
    eventually("the counts agree", async || {
        let is_refused = |passed: &Passed| passed.json["prompt"][passed.tokens().max(1) - 1] == i32::MAX;
        let prefills =
            tap.passed().iter().filter(|one| one.route.starts_with("/completion") && !is_refused(one)).count();
        let own = rig.proxy.metric("keepwarm_generated_tokens_total", &[]).await;
        own + prefills as f64 == rig.engine.metric("llamacpp:tokens_predicted_total", &[]).await
    })
    .await;
    assert!(rig.proxy.metric("keepwarm_generated_tokens_total", &[("purpose", "compact")]).await > 0.0);
}

#[test]
#[ignore = "needs promtool"]
fn each_alert_fires_for_its_fault_alone() {
    promtool(&["check", "config", "config/prometheus/prometheus.yml"], "");
    promtool(&["test", "rules", "tests/prometheus/alerts.yml"], "");
}

#[tokio::test]
#[ignore = "needs llama-server and Prometheus"]
async fn every_panel_and_rule_finds_its_series_in_a_real_prometheus() {
    let mut rig = Rig::start(Model::Dense, ONE_PLACE, &[WARMING, SAVE_AT_ONCE, SMALL_FOLDS].concat()).await;
    let prometheus = Prometheus::scraping(&rig.proxy.url).await;
    eventually("it has scraped", async || !prometheus.query("keepwarm_prompt_tokens_total").await.is_empty()).await;
    mixed_run(&rig).await;
    promtool(&["check", "metrics"], &rig.proxy.get("/metrics").await.text);

    let dashboard = std::fs::read_to_string(in_repository("config/grafana/keepwarm.json")).unwrap();
    let dashboard: Value = serde_json::from_str(&dashboard).unwrap();
    let list = |value: &Value| value.as_array().unwrap().clone();
    let mut queries: Vec<String> = Vec::new();
    for target in list(&dashboard["panels"]).iter().flat_map(|panel| list(&panel["targets"])) {
        queries.push(target["expr"].as_str().unwrap().into());
    }
    for variable in list(&dashboard["templating"]["list"]).iter().filter(|variable| variable["type"] == "query") {
        let arguments = variable["query"].as_str().unwrap().strip_prefix("label_values(").unwrap();
        let (series, label) = arguments.trim_end_matches(')').rsplit_once(", ").unwrap();
        queries.push(format!("{series} unless on ({label}) vector(1)"));
    }
    // A rule's query gives nothing while all is well, so each series in it is asked for too.
    for rule in prometheus.rules().await {
        let query = rule["query"].as_str().unwrap();
        prometheus.query(query).await;
        let selector = |(at, _)| query[at..].split(['[', ' ']).next().unwrap().to_owned();
        queries.extend(query.match_indices("keepwarm_").chain(query.match_indices("up{")).map(selector));
    }
    assert!(queries.len() > 30, "{queries:?}");
    let instance = rig.proxy.url.trim_start_matches("http://");
    let values =
        [("$instance", instance), ("$backend", ".+"), ("$model", "local"), ("$window", "5m"), ("$__range", "1h")];
    for query in queries {
        let query = values.iter().fold(query, |query, (name, value)| query.replace(name, value));
        eventually(&format!("{query} gives a number"), async || {
            prometheus.query(&query).await.iter().any(|value| value.is_finite())
        })
        .await;
    }

    rig.engine.kill();
    eventually("the outage, and nothing else, is about to raise an alert", async || {
        let rules = prometheus.rules().await;
        let mut raised = rules.iter().filter(|rule| rule["state"] != "inactive" || rule["health"] != "ok");
        raised.next().is_some_and(|rule| rule["name"] == "KeepwarmBackendDown") && raised.next().is_none()
    })
    .await;
}
