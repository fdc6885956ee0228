//! `POST /keepwarm/v1/nodes/{id}/branch`: several answers from one message, in the shape of a reply with `n` choices.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::future::join_all;
use futures_util::{Stream, StreamExt, stream};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Within;
use crate::conversation::branch::alternatives;
use crate::engine::Call;
use crate::pipeline::{self, Origin};
use crate::server::{App, Refusal, chat, headers};
use crate::tree::{Address, NodeId};
use crate::wire::{EventReader, Message, Reply, Role};

const MOST_BRANCHES: usize = 64;
/// Together they may be as large as this many bodies of the largest size.
const MOST_BODIES: u64 = 2;

#[derive(Deserialize)]
#[serde(untagged, expecting = "`ask` must be a string or an array of strings")]
enum Asks {
    One(String),
    Many(Vec<String>),
}

/// Continues from a message with one or more questions, each as a branch.
///
/// `ask` is a text or an array of texts. With `"instead": true` each takes the place of the message, which must be a
/// user's. Any other field but `conversation` replaces that of the original request.
/// The answer is a chat completion, or its stream, with a choice for each question.
#[utoipa::path(post, path = "/nodes/{id}/branch", params(Within), request_body = Object,
    responses((status = OK, content((Object = "application/json"), (String = "text/event-stream")))))]
pub async fn branch(
    State(app): State<Arc<App>>,
    Path(id): Path<String>,
    within: Within,
    request: Request,
) -> Result<Response, Refusal> {
    let (parts, mut fields): (_, BTreeMap<String, Box<RawValue>>) = app.read_json(request).await?;
    let within = within.or_field(fields.remove("conversation").map(|field| field.get().into()))?;
    let asks = match fields.remove("ask").map(|raw| serde_json::from_str(raw.get())).transpose() {
        Ok(Some(Asks::One(ask))) => vec![ask],
        Ok(Some(Asks::Many(asks))) => asks,
        Ok(None) => Vec::new(),
        Err(error) => return Err(Refusal::BadInput(error.to_string())),
    };
    let instead = fields.remove("instead").map_or(Ok(false), |raw| serde_json::from_str(raw.get()));
    let instead = instead.map_err(|_| Refusal::BadInput("`instead` must be true or false".into()))?;
    if asks.len() > MOST_BRANCHES || asks.iter().any(|ask| ask.trim().is_empty()) {
        return Err(Refusal::BadInput(format!("`ask` takes up to {MOST_BRANCHES} texts, none of them empty")));
    } else if let Some(name) = ["messages", "n"].into_iter().find(|name| fields.contains_key(*name)) {
        return Err(Refusal::BadInput(format!("a branch takes no `{name}`; give one `ask` for each alternative")));
    }
    let replay = app.tenant.replay(within.name(&id)).await?;
    let mut from = Address { conversation: replay.conversation, node: replay.node };
    if instead {
        if asks.is_empty() || replay.request.history().last().is_none_or(|last| last.role != Role::User) {
            return Err(Refusal::BadInput("`instead` needs an `ask`, and a user's message for it to replace".into()));
        }
        let parent = replay.nodes.iter().rev().nth(1);
        from.node = parent.copied().unwrap_or_else(|| app.tenant.path_of(&replay.request).root);
    }
    // Each branch is a whole request of its own.
    let each = replay.request.body().len() + fields.values().map(|raw| raw.get().len()).sum::<usize>();
    let most = (MOST_BODIES * app.settings.max_body.0 / each as u64).max(1);
    if asks.len() as u64 > most {
        return Err(Refusal::BadInput(format!("at this size `ask` takes up to {most} texts (server.max_body)")));
    }
    let mut call = Call { home: Some(replay.backend), is_own: true, ..headers::chat_call(parts) };
    call.route = Within::taken_from(&call.route);
    let mut branches = Vec::new();
    for body in alternatives(&replay.request, &asks, instead, &fields) {
        branches.push(pipeline::serve(app.tenant.clone(), body, call.clone(), Origin::Branch(from), Vec::new()).await?);
    }
    let streams = branches[0].request.streams();
    let answers = branches.into_iter().map(async |branch| (branch.node, chat::response(branch.answer.await)));
    let ids =
        [("x-keepwarm-node", replay.node.to_string()), ("x-keepwarm-conversation", replay.conversation.to_string())];
    if streams {
        let streams = answers.enumerate().map(|(index, answer)| {
            Box::pin(stream::once(answer).flat_map(move |(asked, response)| events(index, asked, response)))
        });
        let events = stream::select_all(streams).map(|event| event.to_string()).chain(stream::iter(["[DONE]".into()]));
        let body = Body::from_stream(events.map(|data| Ok::<_, Infallible>(format!("data: {data}\n\n"))));
        return Ok((ids, [(CONTENT_TYPE, "text/event-stream")], body).into_response());
    }
    let choices = join_all(answers.enumerate().map(async |(index, answer)| choice(index, answer.await).await)).await;
    // Only when every branch has failed is the whole an error.
    if let [(status, first), ..] = &choices[..]
        && choices.iter().all(|(status, _)| !status.is_success())
    {
        return Ok((*status, ids, Json(json!({"error": first["error"]}))).into_response());
    }
    let choices: Vec<Value> = choices.into_iter().map(|(_, choice)| choice).collect();
    let whole = json!({"object": "chat.completion", "conversation": replay.conversation, "node": replay.node, "choices": choices});
    Ok((ids, Json(whole)).into_response())
}

async fn choice(index: usize, (asked, response): (NodeId, Response)) -> (StatusCode, Value) {
    let status = response.status();
    let body = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap_or_default();
    let (mut reply, page) = (Reply::default(), serde_json::from_slice::<Value>(&body).unwrap_or_default());
    reply.absorb(&body);
    let mut choice = ending(index, asked, &reply, &page);
    for (name, value) in page["choices"][0].as_object().into_iter().flatten().filter(|(name, _)| *name != "index") {
        choice[name] = value.clone();
    }
    (if status.is_success() && !reply.is_complete(1) { StatusCode::BAD_GATEWAY } else { status }, choice)
}

/// The engine's chunks under this branch's index, then one that gives the new node or the error.
fn events(index: usize, asked: NodeId, response: Response) -> impl Stream<Item = Value> {
    let is_stream = response.status().is_success();
    let chunks = response.into_body().into_data_stream().map(Result::ok).chain(stream::iter([None]));
    let (mut reader, mut reply, mut trouble, mut has_ended) =
        (EventReader::default(), Reply::default(), Vec::new(), false);
    chunks.flat_map(move |chunk| {
        let mut out = Vec::new();
        match chunk {
            _ if has_ended => {}
            Some(chunk) if !is_stream => trouble.extend(chunk),
            Some(chunk) => reader.feed(&chunk, |data| {
                reply.absorb(data);
                let mut event: Value = serde_json::from_slice(data).unwrap_or_default();
                match event.pointer_mut("/choices/0/index") {
                    Some(place) => *place = index.into(),
                    None => {
                        return trouble.extend(
                            data.iter().filter(|_| reply.error.is_some() && trouble.is_empty()).collect::<Vec<_>>(),
                        );
                    }
                }
                out.push(event);
            }),
            None => {
                has_ended = true;
                let mut last = ending(index, asked, &reply, &serde_json::from_slice(&trouble).unwrap_or_default());
                last["delta"] = json!({});
                out.push(json!({"object": "chat.completion.chunk", "choices": [last]}));
            }
        }
        stream::iter(out)
    })
}

fn ending(index: usize, asked: NodeId, reply: &Reply, page: &Value) -> Value {
    let message = reply.messages().into_iter().next().filter(|_| reply.is_complete(1));
    let Some(message) = message.and_then(|message| Message::read(&message.to_string(), 0).ok()) else {
        let cut = json!({"message": "the engine gave no whole answer", "type": "server_error"});
        return json!({"index": index, "error": page.get("error").unwrap_or(&cut)});
    };
    let counts = reply.counts;
    let usage = json!({"prompt_tokens": counts.prompt, "completion_tokens": counts.generated, "prompt_tokens_details": {"cached_tokens": counts.cached}});
    json!({"index": index, "node": asked.child(&message), "usage": usage})
}
