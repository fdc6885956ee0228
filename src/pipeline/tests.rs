//! The pipeline with no engine behind it.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::TryStreamExt;
use serde_json::{Value, json};

use super::*;
use crate::config::Config;
use crate::conversation::{Account, History, branch};
use crate::engine::Fleet;
use crate::store::Store;
use crate::telemetry::Metrics;

static METRICS: LazyLock<Arc<Metrics>> = LazyLock::new(|| Arc::new(Metrics::install().unwrap()));

fn tenant() -> (Arc<Tenant>, tempfile::TempDir) {
    let (folder, config) = (tempfile::tempdir().unwrap(), Config::default());
    let store = Arc::new(Store::open(folder.path()).unwrap());
    let (account, store) = Account::all(&config, folder.path(), &store).unwrap().remove(0);
    let fleet = Arc::new(Fleet { backends: Vec::new(), wait: Duration::ZERO });
    (Arc::new(Tenant::new(&config, account, fleet, store, METRICS.clone())), folder)
}

fn said(texts: &[&str]) -> Value {
    let messages = texts.iter().zip(["user", "assistant"].iter().cycle());
    json!({"messages": Vec::from_iter(messages.map(|(text, role)| json!({"role": role, "content": text})))})
}

async fn accept(
    tenant: &Arc<Tenant>,
    body: &Value,
    origin: Origin,
) -> Accepted<impl Future<Output = Result<Answer, Unsent>> + use<>> {
    let call = Call::own(Arc::new(ChatRequest::parse(body.to_string()).unwrap()), None);
    serve(tenant.clone(), body.to_string().into(), call, origin, Vec::new()).await.unwrap()
}

async fn text(answer: Answer) -> String {
    let chunks = match answer.body {
        Body::Whole(body) => vec![body],
        Body::Stream(chunks) => chunks.try_collect().await.unwrap(),
    };
    String::from_utf8(chunks.concat()).unwrap()
}

async fn command(tenant: &Arc<Tenant>, texts: &[&str]) -> String {
    let answer = accept(tenant, &said(texts), Origin::Client).await.answer.await.unwrap();
    let page: Value = serde_json::from_str(&text(answer).await).unwrap();
    page["choices"][0]["message"]["content"].as_str().unwrap().into()
}

async fn outcomes(tenant: &Tenant, conversation: ConversationId) -> Vec<String> {
    let turns = tenant.store.run(move |db| store::branches(db, conversation)).await.unwrap().turns;
    turns.into_iter().map(|turn| turn.outcome).collect()
}

#[tokio::test]
async fn a_command_needs_no_engine_takes_effect_once_and_is_left_out_of_an_export() {
    let (tenant, _folder) = tenant();
    let hello = command(&tenant, &["::help"]).await;
    let pinned = command(&tenant, &["::help", &hello, "::pin Use tabs"]).await;
    assert_eq!(command(&tenant, &["::help", &hello, "::pin Use tabs"]).await, pinned);
    let status = command(&tenant, &["::help", &hello, "::pin Use tabs", &pinned, "::status"]).await;
    assert!(status.contains("\nPin 1: Use tabs\n\n"), "{status}");

    drop(accept(&tenant, &said(&["::help", &hello, "::pin Use tabs", &pinned, "Go."]), Origin::Client).await);
    let exported = branch::export(History::open(&tenant, "latest".into()).await.unwrap());
    assert_eq!(serde_json::from_slice::<Value>(&exported).unwrap(), said(&["Go."]));
}

#[tokio::test]
async fn a_sub_agent_gives_no_commands() {
    let (tenant, _folder) = tenant();
    let Accepted { conversation, answer, .. } = accept(&tenant, &said(&["::status"]), Origin::SubAgent).await;
    assert!(matches!(answer.await, Err(Unsent::Unavailable(_))));
    assert_eq!(outcomes(&tenant, conversation).await, ["unreachable"]);
}

#[tokio::test]
async fn a_request_runs_from_its_acceptance_and_a_hang_up_is_recorded() {
    let (tenant, _folder) = tenant();
    let Accepted { conversation, answer, .. } = accept(&tenant, &said(&["Hi."]), Origin::Client).await;
    assert!(tenant.running.has_request(conversation));
    drop(answer);
    assert!(!tenant.running.has_request(conversation));
    assert_eq!(outcomes(&tenant, conversation).await, ["cancelled"]);
}

#[tokio::test]
async fn an_answer_is_edited_alike_whole_or_streamed() {
    for streams in [false, true] {
        let pages = crate::wire::written_reply("m", ("The work so far is done.", false), 900, streams, 0.0);
        let (hear, heard) = tokio::sync::oneshot::channel();
        let answer = Answer::written(&pages, streams).on_complete(async |summary| hear.send(summary).unwrap()).await;
        let told = text(answer.with_prompt_of_at_most(Some(70))).await;
        assert!(told.contains(r#""prompt_tokens":70,"#) && told.ends_with("[DONE]\n\n") == streams, "{told}");
        assert_eq!(heard.await.unwrap(), "The work so far is done.");
    }
}
