//! Warming a backend whose cache cannot be steered, and what `keepwarm warm` says when it cannot help.

use serde_json::json;

use crate::harness::*;

const OFTEN: &[&str] = &["--set", "warming.enabled=true", "--set", "warming.interval=100ms"];
const PROMPT: &[&str] = &["--set", "warming.prompt=Say OK"];

/// How often the warming prompt has been put after a history that holds `text`.
fn pings(mock: &Mock, text: &str) -> usize {
    let bodies = mock.chats().into_iter().map(|seen| seen.json().to_string());
    bodies.filter(|body| body.contains("Say OK") && body.contains(text)).count()
}

#[tokio::test]
async fn the_warming_prompt_follows_the_conversation_and_stays_out_of_its_history() {
    let mock = Mock::start();
    let proxy = Proxy::start(&mock.url, &[OFTEN, PROMPT].concat()).await;
    let request = proxy.posting(CHAT, with(hello(false), "max_tokens", 9000).to_string()).bearer_auth("secret");
    let reply = Answer::to(request).await.ok().content();
    let history = proxy.cli_json(&["tree"]).await;
    proxy.wait_for_timer(2).await;

    let ping = &mock.chats()[1];
    let messages = [user("Hello"), assistant(&reply), user("Say OK")];
    assert_eq!(ping.json(), json!({"model": "local", "messages": messages, "max_tokens": 16}));
    assert_eq!(ping.headers["authorization"], "Bearer secret");
    assert_eq!(proxy.cli_json(&["tree"]).await, history);
    assert_eq!(proxy.metric("keepwarm_prompt_tokens_total", &[("purpose", "client")]).await, 100.0);
    assert!(proxy.metric("keepwarm_prompt_tokens_total", &[("purpose", "warm")]).await >= 200.0);
}

#[tokio::test]
async fn warming_ends_after_its_duration_except_for_what_is_kept() {
    let mock = Mock::start();
    let proxy = Proxy::start(&mock.url, &[OFTEN, PROMPT, &["--set", "warming.duration=1s"]].concat()).await;
    proxy.chat(&hello(false)).await;
    let id = proxy.cli_json(&["warm", "--keep", &proxy.home.write("prompt.txt", "Be brief.")]).await["id"].take();
    // The kept prefix is the clock: twelve intervals are longer than the duration.
    eventually("the duration is over", async || pings(&mock, "Be brief.") > 12).await;
    let before = pings(&mock, "Hello");
    proxy.wait_for_timer(4).await;
    assert_eq!(pings(&mock, "Hello"), before);

    proxy.cli(&["warm", "--keep", &proxy.home.write("other.txt", "Be thorough.")]).await;
    proxy.cli(&["warm", "--release", id.as_str().unwrap()]).await;
    proxy.wait_for_timer(1).await;
    let before = pings(&mock, "Be brief.");
    proxy.wait_for_timer(4).await;
    assert_eq!(pings(&mock, "Be brief."), before);
}

#[tokio::test]
async fn a_client_breaks_off_a_warming_prompt() {
    let mock = Mock::start();
    let (proxy, mut inbox) = (Proxy::start(&mock.url, &[OFTEN, PROMPT].concat()).await, mock.take_over());
    let client = proxy.begin(&hello(false));
    inbox.next().await.answer(200, &completion(&[assistant("Hello to you")]));
    client.await.unwrap().ok();
    let ping = inbox.next().await;
    let _client = proxy.begin(&hello(false));
    ping.wait_for_hang_up().await;
}

#[tokio::test]
async fn with_no_warming_prompt_a_generic_backend_is_left_alone() {
    let mock = Mock::start();
    let proxy = Proxy::start(&mock.url, OFTEN).await;
    proxy.chat(&hello(false)).await;
    assert_mentions(&proxy.try_cli(&["warm"]).await.unwrap_err(), &["not warm"]);
    assert_eq!(proxy.post("/keepwarm/v1/warm", &json!({})).await.ok().json["backends"][0]["outcome"], "unfit");
    assert_eq!(mock.chats().len(), 1);
}

#[tokio::test]
async fn with_the_engine_down_warming_fails_but_a_prefix_can_be_kept_for_later() {
    let port = Port::reserve();
    let proxy = Proxy::start(&port.url(), &[OFTEN, PROMPT].concat()).await;
    let order = json!({"request": [user("Hello")]});
    assert_mentions(&proxy.post("/keepwarm/v1/warm", &order).await.ok().text, &["is not reachable"]);
    let file = proxy.home.write("prompt.txt", "Be brief.");
    assert_mentions(&proxy.try_cli(&["warm", "--keep", &file]).await.unwrap_err(), &["not warm"]);
    assert_mentions(&proxy.cli(&["warm", "--list"]).await, &["prompt.txt"]);
    let mock = Mock::start_on(port);
    eventually("the prefix is warmed", async || pings(&mock, "Be brief.") > 0).await;
}

#[tokio::test]
async fn bad_orders_to_warm_are_explained() {
    let mock = Mock::start();
    let proxy = Proxy::start(&mock.url, &[]).await;
    let file = |name, content: &[u8]| proxy.home.write(name, content);
    let cases = [
        (vec![], "no conversation yet"),
        (vec!["abc123".into()], "no conversation or node starts with abc123"),
        (vec!["absent.txt".into()], "cannot read absent.txt"),
        (vec![file("empty.txt", b" \n")], "it is empty"),
        (vec![file("binary.txt", b"\xff\xfe")], "cannot read"),
        (vec![file("broken.json", b"{\"messages\": [")], "not valid JSON"),
        (vec![file("none.json", b"[]")], "at least one message"),
        (vec!["--head".into(), file("bare.json", hello(false).to_string().as_bytes())], "no system message"),
        (vec!["--release".into(), "abc".into()], "no kept prefix starts with abc"),
    ];
    for (args, reason) in cases {
        let args: Vec<&str> = ["warm"].into_iter().chain(args.iter().map(String::as_str)).collect();
        assert_mentions(&proxy.try_cli(&args).await.unwrap_err(), &[reason]);
    }
    for order in [json!({"id": "abc", "request": hello(false)}), json!({"kep": true}), json!({"request": 7})] {
        proxy.post("/keepwarm/v1/warm", &order).await.error(400);
    }
    assert!(mock.chats().is_empty());

    let home = Home::new();
    home.configure(&format!("[warming]\nkeep = [{:?}]", home.path("absent.txt")));
    assert_mentions(&home.refusal_to_serve(&["--backend", &mock.url]).await, &["warming.keep", "absent.txt"]);
}
