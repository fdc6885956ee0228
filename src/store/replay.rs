//! Rebuilds requests from the store, in the very bytes that went upstream: any other spelling might miss the cache.

use std::collections::HashMap;

use rusqlite::Connection;
use serde_json::value::RawValue;

use super::history::frame;
use super::place::{Place, place};
use super::{StoreError, hold, pieces};
use crate::clock::Seconds;
use crate::digest::Digest;
use crate::steady::SteadyRequest;
use crate::tree::{ConversationId, NodeId};
use crate::wire::{ChatRequest, json_array, json_object};

/// These belong to one sending of a request.
const PASSING: [&str; 7] = ["stream", "stream_options", "n", "logprobs", "top_logprobs", "rid", "id_slot"];

#[derive(Clone)]
pub struct Replay {
    pub conversation: ConversationId,
    pub node: NodeId,
    /// Its last message is the node's.
    pub request: ChatRequest,
    /// One for each message of its history.
    pub nodes: Vec<NodeId>,
    /// Of the turn that it is rebuilt from, which may end before or after the node.
    pub steady: SteadyRequest,
    pub backend: String,
    pub ended: Seconds,
}

/// A request as a turn had it.
pub struct StoredRequest {
    pub steady: SteadyRequest,
    pub nodes: Vec<NodeId>,
}

/// From the conversation's latest turn if that passes through the node, as its spelling is the one that is cached.
pub fn replay(db: &Connection, place: Place) -> Result<Replay, StoreError> {
    let (parent, text): (Option<Digest>, String) = db.query_row(
        "SELECT parent, json FROM nodes JOIN texts ON digest = text WHERE id = ?",
        [place.node.0],
        |row| row.try_into(),
    )?;
    for turn in [latest_turn(db, place.conversation)?, place.turn] {
        let (tip, spelling, backend, ended) = db.query_row(
            "SELECT node, spelling, backend, started + duration FROM turns WHERE id = ?",
            [turn],
            |row| row.try_into(),
        )?;
        let mut nodes = nodes_to(db, NodeId(tip))?;
        let index = nodes.iter().position(|node| *node == place.node);
        if index.is_none() && parent != Some(tip) {
            continue;
        }
        let (frame, mut history) = (frame(db, turn)?, pieces::texts(db, turn, spelling)?);
        let sent = assemble(&frame, &history)?;
        if let Some(index) = index {
            history.truncate(index + 1);
            nodes.truncate(index + 1);
        } else {
            history.push(as_echoed(&sent, &text));
            nodes.push(place.node);
        }
        return Ok(Replay {
            conversation: place.conversation,
            node: place.node,
            request: assemble(&frame, &history)?,
            nodes,
            steady: hold::read(db, turn, sent)?,
            backend,
            ended,
        });
    }
    Err(StoreError::NotFound(format!("no turn leads to node {}", place.node.0.short())))
}

/// The conversation's latest request, if that goes through the reply; and last, the one that first had or got it.
pub fn requests_through(db: &Connection, id: ConversationId, reply: NodeId) -> Result<Vec<StoredRequest>, StoreError> {
    let Some(first) = place(db, id, reply)?.map(|place| place.turn) else { return Ok(Vec::new()) };
    let mut requests = Vec::new();
    for turn in Some(latest_turn(db, id)?).filter(|latest| *latest != first).into_iter().chain([first]) {
        let (tip, spelling) =
            db.query_row("SELECT node, spelling FROM turns WHERE id = ?", [turn], |row| row.try_into())?;
        let nodes = nodes_to(db, NodeId(tip))?;
        if turn == first || nodes.contains(&reply) {
            let sent = assemble(&frame(db, turn)?, &pieces::texts(db, turn, spelling)?)?;
            requests.push(StoredRequest { steady: hold::read(db, turn, sent)?, nodes });
        }
    }
    Ok(requests)
}

/// From a first message down to this one.
pub fn nodes_to(db: &Connection, node: NodeId) -> Result<Vec<NodeId>, StoreError> {
    let mut query = db.prepare_cached(
        "WITH RECURSIVE up(id, parent, depth) AS (
             SELECT id, parent, depth FROM nodes WHERE id = ?
             UNION ALL SELECT nodes.id, nodes.parent, nodes.depth FROM nodes JOIN up ON nodes.id = up.parent)
         SELECT id FROM up ORDER BY depth",
    )?;
    Ok(query.query_map([node.0], |row| row.get(0).map(NodeId))?.collect::<Result<_, _>>()?)
}

fn latest_turn(db: &Connection, conversation: ConversationId) -> rusqlite::Result<i64> {
    db.query_row("SELECT last_turn FROM conversations WHERE id = ?", [conversation.0], |row| row.get(0))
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
