//! Rebuilds requests from the store, in the very bytes that went upstream: any other spelling might miss the cache.

use std::collections::HashMap;

use rusqlite::Connection;
use serde_json::value::RawValue;

use super::history::{chain, frame};
use super::place::Place;
use super::{StoreError, hold};
use crate::clock::Seconds;
use crate::digest::Digest;
use crate::steady::SteadyRequest;
use crate::tree::{ConversationId, NodeId, Path};
use crate::wire::{ChatRequest, json_array, json_object};

/// These belong to one sending of a request.
const PASSING: [&str; 7] = ["stream", "stream_options", "n", "logprobs", "top_logprobs", "rid", "id_slot"];

#[derive(Clone)]
pub struct Replay {
    pub conversation: ConversationId,
    pub node: NodeId,
    /// Its last message is the node's.
    pub request: ChatRequest,
    /// Of the turn that it is rebuilt from, which may end before or after the node.
    pub steady: SteadyRequest,
    pub backend: String,
    pub ended: Seconds,
}

/// From the conversation's latest turn if that passes through the node, as its spelling is the one that is cached.
pub fn replay(db: &Connection, place: Place) -> Result<Replay, StoreError> {
    let (latest, tenant): (i64, String) =
        db.query_row("SELECT last_turn, tenant FROM conversations WHERE id = ?", [place.conversation.0], |row| {
            row.try_into()
        })?;
    let (parent, text): (Option<Digest>, String) = db.query_row(
        "SELECT parent, json FROM nodes JOIN texts ON digest = text WHERE id = ?",
        [place.node.0],
        |row| row.try_into(),
    )?;
    for turn in [latest, place.turn] {
        let (spelling, backend, ended) =
            db.query_row("SELECT spelling, backend, started + duration FROM turns WHERE id = ?", [turn], |row| {
                row.try_into()
            })?;
        let mut history: Vec<String> = chain(db, "spellings", spelling)?.into_iter().map(|(_, json)| json).collect();
        let frame = frame(db, turn)?;
        let sent = assemble(&frame, &history)?;
        let path = Path::of(&tenant, &sent);
        match path.nodes.iter().position(|node| *node == place.node) {
            Some(index) => history.truncate(index + 1),
            None if parent == Some(path.tip().0) => history.push(as_echoed(&sent, &text)),
            None => continue,
        }
        return Ok(Replay {
            conversation: place.conversation,
            node: place.node,
            request: assemble(&frame, &history)?,
            steady: hold::read(db, turn, sent)?,
            backend,
            ended,
        });
    }
    Err(StoreError::NotFound(format!("no turn leads to node {}", place.node.0.short())))
}

/// People's conversations that have been in use since that time, newest first, each at its leaf.
pub fn recent(db: &Connection, since: Seconds, limit: usize) -> Result<Vec<Replay>, StoreError> {
    let mut query = db.prepare(
        "SELECT c.id, leaf, last_turn FROM (SELECT * FROM conversations WHERE kind = 'chat' ORDER BY last_turn DESC LIMIT ?) c
         JOIN turns ON turns.id = last_turn WHERE started + duration >= ? AND outcome IN ('complete', 'command')",
    )?;
    let places = query.query_map((limit, since), Place::from_row)?;
    places.map(|place| replay(db, place?)).collect()
}

fn as_echoed(request: &ChatRequest, text: &str) -> String {
    let reply = serde_json::from_str::<serde_json::Value>(text).ok().filter(|message| message["role"] == "assistant");
    reply.map_or_else(|| text.into(), |reply| request.echo(&reply))
}

pub(super) fn assemble(
    [head, tools, options]: &[Option<String>; 3],
    history: &[String],
) -> Result<ChatRequest, StoreError> {
    let head: Vec<&RawValue> = serde_json::from_str(head.as_deref().unwrap_or("[]"))?;
    let messages = json_array(head.iter().map(|message| message.get()).chain(history.iter().map(String::as_str)));
    let options = options.as_deref().unwrap_or("{}");
    // The fields keep their order, which is that of their places in the text.
    let mut fields: Vec<_> = serde_json::from_str::<HashMap<String, &RawValue>>(options)?.into_iter().collect();
    fields.sort_by_key(|(_, raw)| raw.get().as_ptr());
    let fields = fields
        .iter()
        .filter(|(name, _)| !PASSING.contains(&name.as_str()))
        .map(|(name, raw)| (name.as_str(), raw.get().as_bytes()));
    let tools = tools.iter().map(|tools| ("tools", tools.as_bytes()));
    ChatRequest::parse(json_object(fields.chain(tools).chain([("messages", messages.as_slice())])))
        .map_err(StoreError::Unreadable)
}
