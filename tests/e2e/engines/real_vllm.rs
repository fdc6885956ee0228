//! Checks on a real vLLM, with narrow models of random weights. A start takes a minute, so each test runs several.

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{compactions, turn, with_task};
use crate::harness::*;

const SCRIPT: Script = Script { name: "vllm", ready: "/health", ends_on: Signal::TERM };
const PREFIX: usize = 3000;
/// Each branch's own words.
const OWN: usize = 300;
/// On a CPU.
const BLOCK: usize = 128;
const WARMING: [&str; 2] = ["--set", "warming.enabled=true"];

#[tokio::test]
#[ignore = "needs vLLM; run scripts/test --vllm"]
async fn with_full_attention() {
    let shape = r#"{"num_hidden_layers": 1, "hidden_size": 64, "intermediate_size": 64, "head_dim": 64,
        "num_attention_heads": 1, "num_key_value_heads": 1}"#;
    let template = "{{ reasoning_effort }}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.reasoning }}{{ m.content }}\
                    <|im_end|>\n{% endfor %}<|im_start|>assistant\n";
    let flags = ["--load-format", "dummy", "--hf-overrides", shape, "--chat-template", template];
    let (mut server, mut checks) = (Scripted::start(SCRIPT, &flags).await, Checks::default());
    checks.run(counts_are_exact_and_a_stream_has_them(&server)).await;
    for (seed, stream) in [(10, false), (11, true)] {
        checks.run(four_branches_read_their_prefix_once(&server, seed, stream)).await;
    }
    checks.run(a_conversation_outlasts_the_context_whatever_its_limit(&server)).await;
    checks.run(a_restart_is_noticed_and_mended(&mut server, &flags)).await;
    checks.finish();
}

#[tokio::test]
#[ignore = "needs vLLM; run scripts/test --vllm"]
async fn with_qwens_hybrid_architecture() {
    let model = SCRIPT.model(
        r#"{"architectures": ["Qwen3_5ForCausalLM"], "model_type": "qwen3_5_text", "vocab_size": 49152,
        "layer_types": ["linear_attention", "full_attention"], "num_hidden_layers": 2, "hidden_size": 64,
        "intermediate_size": 64, "num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 64,
        "linear_num_key_heads": 1, "linear_num_value_heads": 1, "linear_key_head_dim": 64, "linear_value_head_dim": 64,
        "max_position_embeddings": 32768}"#,
    );
    let flags = ["--model", model.path().to_str().unwrap(), "--load-format", "dummy", "--dtype", "bfloat16"];
    let (server, mut checks) = (Scripted::start(SCRIPT, &flags).await, Checks::default());
    for (seed, stream) in [(10, false), (11, true)] {
        checks.run(four_branches_read_their_prefix_once(&server, seed, stream)).await;
    }
    checks.run(a_kept_head_is_read_once(&server)).await;
    checks.finish();
}

async fn computed(server: &Client) -> usize {
    server.metric("vllm:prompt_tokens_by_source_total", &[("source", "local_compute")]).await as usize
}

fn prompt_tokens(answer: &Answer) -> usize {
    answer.json["usage"]["prompt_tokens"].as_u64().unwrap() as usize
}

async fn counts_are_exact_and_a_stream_has_them(server: &Client) {
    let proxy = Proxy::start(&server.url, &[]).await;
    let thought =
        json!([{"type": "thinking", "thinking": "Of walruses and of seals."}, {"type": "text", "text": "Yes."}]);
    let history = [user(&Chat::new(1, 0).text(500)), json!({"role": "assistant", "content": thought}), user("So?")];
    let body = with(Api::Messages.body(&history, false), "output_config", json!({"effort": "high"}));
    let counted = proxy.post("/v1/messages/count_tokens", &body).await.ok().json["input_tokens"].as_f64().unwrap();
    proxy.post(Api::Messages.route(), &body).await.ok();
    assert_eq!(proxy.metric("keepwarm_prompt_tokens_total", &[("purpose", "client")]).await, counted);

    let body = with(Chat::new(2, 500).ask(5), "stream", true);
    server.chat(&body).await;
    let before = proxy.metric("keepwarm_cached_tokens_total", &[("purpose", "client")]).await;
    assert!(!proxy.chat(&body).await.text.contains("prompt_tokens"));
    let cached = proxy.metric("keepwarm_cached_tokens_total", &[("purpose", "client")]).await - before;
    assert_eq!(cached as usize, 4 * BLOCK);
    assert_eq!(json!([proxy.backend().await["kind"], proxy.backend().await["context"]]), json!(["vllm", 8192]));
    assert_mentions(&proxy.cli(&["doctor"]).await, &["vLLM", "repeated prompt were reused"]);
}

async fn four_branches_read_their_prefix_once(server: &Client, seed: u64, stream: bool) {
    let proxy = Proxy::start(&server.url, &[]).await;
    let read = async |client: &Client, seed| {
        let (mut trunk, before) = (Chat::new(seed, PREFIX), computed(server).await);
        let bodies: [Value; 4] = [(); 4].map(|()| with(trunk.fork(0).ask(OWN), "stream", stream));
        join_all(bodies.iter().map(|body| client.chat(body))).await;
        computed(server).await - before
    };
    let (bare, primed) = (read(server, seed + 100).await, read(&proxy, seed).await);
    println!(
        "stream: {stream}: computed {primed} tokens for four branches of {OWN} after {PREFIX} words, and {bare} when bare"
    );
    // Each reads the last part of a block itself.
    assert!((PREFIX..PREFIX + 4 * (OWN + BLOCK)).contains(&primed));
    assert!(!proxy.log().contains("restarted"));
}

async fn a_kept_head_is_read_once(server: &Client) {
    let proxy = Proxy::start(&server.url, &[&WARMING[..], &["--set", "warming.interval=1s"]].concat()).await;
    let (mut head, before) = (Chat::new(5, PREFIX), computed(server).await);
    proxy.cli(&["warm", "--keep", &proxy.home.write("head.json", head.body().to_string())]).await;
    proxy.wait_for_timer(3).await;
    assert!(server.chat(&head.ask(OWN)).await.uncached() < OWN + BLOCK);
    assert!(computed(server).await - before < PREFIX * 3 / 2);
}

async fn a_conversation_outlasts_the_context_whatever_its_limit(server: &Client) {
    let (proxy, mut chat) = (Proxy::start(&server.url, &["--set", "compaction.summary_tokens=12"]).await, with_task(3));
    for _ in 0..10 {
        turn(&proxy, &mut chat, 1000).await;
    }
    assert!(compactions(&proxy).await > 0);
    assert_eq!(server.post(CHAT, &chat.ask(5)).await.status, 400);
    let endless = with(with(hello(false), "max_tokens", 32_000), "stop", json!([" ", "e", "t"]));
    assert_eq!(server.post(CHAT, &endless).await.status, 400);
    proxy.chat(&endless).await;
}

async fn a_restart_is_noticed_and_mended(server: &mut Scripted, flags: &[&str]) {
    let (proxy, mut chat) = (Proxy::start(&server.url, &WARMING).await, Chat::new(4, PREFIX));
    proxy.wait_for_backend().await;
    let earlier = prompt_tokens(&turn(&proxy, &mut chat, 5).await);
    proxy.wait_for_warmings(&[("cause", "ahead"), ("outcome", "warm")], 1).await;
    server.restart(flags).await;
    proxy.wait_for_warmings(&[("cause", "loss"), ("outcome", "warm")], 1).await;
    let read = turn(server, &mut chat, 5).await.uncached();
    println!("after a restart: read {read} tokens after a prompt of {earlier}");
    assert!(read < BLOCK + 40);
}
