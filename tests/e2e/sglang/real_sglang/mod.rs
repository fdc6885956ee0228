//! Checks on a real SGLang server. Starting one takes a minute, so each test runs several checks on the same server.

mod basics;
mod branches;
mod eviction;
mod hybrid;
mod losses;
mod server;

use serde_json::Value;

use self::server::{SCRIPT, Server};
use crate::folds::promises;
use crate::harness::*;

#[tokio::test]
#[ignore = "needs SGLang"]
async fn with_a_large_pool() {
    let (server, mut checks) = (Server::start(&[]).await, Checks::default());
    checks.run(basics::a_streams_counts_are_read_and_shown_only_if_asked_for(&server)).await;
    checks.run(basics::a_limit_beyond_the_context_is_lowered(&server)).await;
    checks.run(basics::an_overflow_is_a_nested_error(&server)).await;
    for (stream, is_busy) in [(false, false), (true, false), (false, true), (true, true)] {
        checks.run(branches::concurrent_branches_read_their_prefix_once(&server, stream, is_busy)).await;
    }
    checks.run(branches::explicit_branches_read_a_lost_prefix_once(&server)).await;
    checks.run(losses::a_flush_is_noticed_by_the_next_turn_and_mended(&server)).await;
    checks.finish();
}

#[tokio::test]
#[ignore = "needs SGLang"]
async fn with_a_small_pool_and_then_with_sessions() {
    let small = ["--max-total-tokens", "1024"];
    let (mut server, mut checks) = (Server::start(&small).await, Checks::default());
    checks.run(basics::the_limit_is_the_pools_and_not_the_models(&server)).await;
    checks.run(eviction::filler_evicts_a_prefix_from_the_bare_server(&server)).await;
    checks.run(eviction::a_kept_prefix_survives_filler_that_leaves_no_pause(&server)).await;
    checks.run(eviction::a_kept_prefix_survives_filler_that_goes_round_the_proxy(&server)).await;
    let with_sessions = [&small[..], &["--enable-session-radix-cache"]].concat();
    checks.run(losses::a_restart_is_noticed_and_mended(&mut server, &with_sessions)).await;
    checks.run(eviction::a_kept_prefix_is_pinned_until_it_is_released(&server)).await;
    checks.finish();
}

/// On a CPU the trained model is too slow for long prompts, so this one has a single narrow layer of random weights.
#[tokio::test]
#[ignore = "needs SGLang"]
async fn with_folds() {
    let template = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/templates/sglang-tools.jinja");
    let shape = r#"{"num_hidden_layers": 1, "hidden_size": 32, "intermediate_size": 32, "head_dim": 32,
        "num_attention_heads": 1, "num_key_value_heads": 1, "max_position_embeddings": 32768}"#;
    let tiny = ["--chat-template", template, "--load-format", "dummy", "--json-model-override-args", shape];
    let roomy = [&tiny[..], &["--max-total-tokens", "65536"]].concat();
    let (mut server, mut checks) = (Server::start(&roomy).await, Checks::default());
    checks.run(promises::summaries_and_undo_read_only_what_is_new(&server, 20_000)).await;
    checks.run(promises::a_summary_made_while_idle_costs_later_turns_nothing(&server)).await;
    checks.run(promises::a_retry_joins_the_summary_of_a_client_that_gave_up(&server)).await;
    checks.run(promises::planted_details_survive_three_compactions(&server, 3000)).await;
    server.restart(&tiny).await;
    checks.run(promises::a_tool_loop_outlasts_the_context(&server, 300, 10)).await;
    checks.finish();
}

/// LFM2's architecture with random weights: one layer of convolution, whose state is recurrent, and one of attention.
#[tokio::test]
#[ignore = "needs SGLang"]
async fn with_a_hybrid_model() {
    let shape = r#"{"architectures": ["Lfm2ForCausalLM"], "model_type": "lfm2", "layer_types": ["conv", "full_attention"],
        "num_hidden_layers": 2, "hidden_size": 32, "intermediate_size": 32, "block_auto_adjust_ff_dim": false,
        "num_attention_heads": 1, "num_key_value_heads": 1, "vocab_size": 49152, "max_position_embeddings": 8192}"#;
    let model = SCRIPT.model(shape);
    let folder = model.path();
    let flags = ["--model-path", folder.to_str().unwrap(), "--load-format", "dummy", "--max-mamba-cache-size", "24"];
    let (server, mut checks) = (Server::start(&flags).await, Checks::default());
    checks.run(hybrid::the_bare_server_reads_a_prefix_for_each_branch_and_each_touch(&server)).await;
    checks.run(hybrid::a_kept_head_is_read_once_and_outlasts_the_conversations_under_it(&server)).await;
    checks.run(hybrid::a_cold_request_is_read_once(&server)).await;
    checks.run(hybrid::a_branch_point_is_read_once_however_often_it_is_used(&server)).await;
    checks.run(branches::concurrent_branches_read_their_prefix_once(&server, true, false)).await;
    checks.finish();
}

/// The prompt's length and how much of it was cached, by the engine's own count.
fn usage(answer: &Answer) -> (usize, usize) {
    let page = answer.pages().into_iter().rfind(|page| page["usage"].is_object());
    let usage = &page.unwrap_or_else(|| panic!("no usage in {}", answer.text))["usage"];
    let count = |value: &Value| value.as_u64().unwrap() as usize;
    (count(&usage["prompt_tokens"]), count(&usage["prompt_tokens_details"]["cached_tokens"]))
}
