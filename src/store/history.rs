//! Reads messages back: the branches of a conversation, and the path to a node.

use rusqlite::{Connection, OptionalExtension};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::StoreError;
use super::place::Place;
use super::report::{TurnRow, turns};
use crate::digest::Digest;
use crate::tree::{ConversationId, NodeId};
use crate::wire::typed::is_marker;
use crate::wire::{after_tags, read_json, text_of};

const PREVIEW_CHARACTERS: usize = 72;
/// Makes `member` the nodes of conversation `?1`.
pub(super) const MEMBERS: &str = "WITH RECURSIVE member(id) AS (
    SELECT node FROM turns WHERE conversation = ?1
    UNION SELECT replies.node FROM replies JOIN turns ON turns.id = turn WHERE conversation = ?1
    UNION SELECT parent FROM nodes JOIN member USING (id))";

pub struct Branches {
    pub conversation: ConversationId,
    pub leaf: NodeId,
    /// Parents before children, and older siblings first.
    pub nodes: Vec<TreeNode>,
    pub turns: Vec<TurnRow>,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct TreeNode {
    pub id: NodeId,
    pub parent: Option<NodeId>,
    pub role: String,
    pub preview: String,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct Transcript {
    pub conversation: ConversationId,
    pub node: NodeId,
    #[schema(value_type = Vec<Object>)]
    pub head: Vec<Box<RawValue>>,
    #[schema(value_type = Option<Vec<Object>>)]
    pub tools: Option<Box<RawValue>>,
    pub messages: Vec<Entry>,
    /// The turns that ended on this path.
    pub turns: Vec<TurnRow>,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = TranscriptEntry)]
pub struct Entry {
    pub id: NodeId,
    #[schema(value_type = Object)]
    pub message: Box<RawValue>,
}

pub fn branches(db: &Connection, conversation: ConversationId) -> Result<Branches, StoreError> {
    let mut query = db.prepare(&format!(
        "{MEMBERS} SELECT id, parent, json FROM member JOIN nodes USING (id) JOIN texts ON digest = text
         ORDER BY depth, turn"
    ))?;
    let nodes = query.query_map([conversation.0], |row| {
        let message: Value = read_json(row.get_ref(2)?.as_str()?).unwrap_or_default();
        let role = message["role"].as_str().unwrap_or("unknown").to_owned();
        let parent = row.get::<_, Option<Digest>>(1)?.map(NodeId);
        Ok(TreeNode { id: NodeId(row.get(0)?), parent, role, preview: preview(&message) })
    })?;
    let leaf = db.query_row("SELECT leaf FROM conversations WHERE id = ?", [conversation.0], |row| row.get(0))?;
    let nodes = nodes.collect::<Result<_, _>>()?;
    Ok(Branches { conversation, leaf: NodeId(leaf), nodes, turns: turns(db, conversation)? })
}

pub fn transcript(db: &Connection, place: Place) -> Result<Transcript, StoreError> {
    let [head, tools, _] = frame(db, place.turn)?;
    let messages = messages_to(db, place)?.into_iter();
    let messages = messages.map(|(id, json)| Ok(Entry { id: NodeId(id), message: RawValue::from_string(json)? }));
    let messages = messages.collect::<Result<Vec<_>, StoreError>>()?;
    let on_path: std::collections::HashSet<_> = messages.iter().map(|entry| entry.id).collect();
    let mut turns = turns(db, place.conversation)?;
    turns.retain(|turn| on_path.contains(&turn.node));
    Ok(Transcript {
        conversation: place.conversation,
        node: place.node,
        head: serde_json::from_str(head.as_deref().unwrap_or("[]"))?,
        tools: tools.map(RawValue::from_string).transpose()?,
        messages,
        turns,
    })
}

/// Each as the conversation first had it. Another's spelling of a shared node may hold more, such as reasoning.
fn messages_to(db: &Connection, place: Place) -> rusqlite::Result<Vec<(Digest, String)>> {
    let mut is_own =
        db.prepare("SELECT 1 FROM nodes JOIN turns ON turns.id = turn WHERE nodes.id = ? AND conversation = ?")?;
    let mut messages = chain(db, "nodes", place.node.0)?;
    let mut shared = Vec::new();
    for (at, (id, _)) in messages.iter().enumerate() {
        shared.extend((!is_own.exists((id, place.conversation.0))?).then_some(at));
    }
    if !shared.is_empty() {
        let spelling = db.query_row("SELECT spelling FROM turns WHERE id = ?", [place.turn], |row| row.get(0))?;
        let mut own = super::pieces::texts(db, place.turn, spelling)?;
        let reply = "SELECT json FROM replies JOIN texts ON digest = text WHERE turn = ? AND node = ?";
        own.extend(db.query_row(reply, (place.turn, place.node.0), |row| row.get(0)).optional()?);
        for at in shared.into_iter().filter(|at| *at < own.len()) {
            messages[at].1.clone_from(&own[at]);
        }
    }
    Ok(messages)
}

/// A turn's leading system messages, tools and other fields, as JSON texts.
pub(super) fn frame(db: &Connection, turn: i64) -> rusqlite::Result<[Option<String>; 3]> {
    db.query_row(
        "SELECT (SELECT json FROM texts WHERE digest = head), (SELECT json FROM texts WHERE digest = tools),
                (SELECT json FROM texts WHERE digest = options) FROM turns WHERE id = ?",
        [turn],
        |row| Ok([row.get(0)?, row.get(1)?, row.get(2)?]),
    )
}

/// The ids and texts from a root down to `tip`, in `nodes` or in `spellings`.
pub(super) fn chain(db: &Connection, table: &'static str, tip: Digest) -> rusqlite::Result<Vec<(Digest, String)>> {
    let mut query = db.prepare(&format!(
        "WITH RECURSIVE up(id, parent, text, steps) AS (
             SELECT id, parent, text, 0 FROM {table} WHERE id = ?
             UNION ALL SELECT link.id, link.parent, link.text, steps + 1 FROM {table} link JOIN up ON link.id = up.parent)
         SELECT id, json FROM up JOIN texts ON digest = text ORDER BY steps DESC"
    ))?;
    query.query_map([tip], |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
}

/// The start of a message on one line.
pub fn preview(message: &Value) -> String {
    let mut text = text_of(message);
    // Agents put their context before a prompt.
    if message["role"] == "user" && !after_tags(&text).is_empty() {
        let parts = message["content"].as_array().into_iter().flatten().filter_map(|part| part["text"].as_str());
        let marker = parts.map(after_tags).find(|text| !text.is_empty()).filter(|text| is_marker(text));
        let typed = after_tags(&text);
        text = marker
            .and_then(|marker| typed.strip_prefix(marker))
            .filter(|rest| !rest.is_empty())
            .unwrap_or(typed)
            .into();
    }
    for call in message["tool_calls"].as_array().into_iter().flatten() {
        let [name, arguments] = ["name", "arguments"].map(|key| call["function"][key].as_str().unwrap_or_default());
        text += &format!(" {name}({arguments})");
    }
    let mut characters = text.split_whitespace().flat_map(|word| std::iter::once(' ').chain(word.chars())).skip(1);
    let start: String = characters.by_ref().take(PREVIEW_CHARACTERS).collect();
    if characters.next().is_some() { start + "…" } else { start }
}
