//! Finds what a name stands for: a node, the conversation that it is meant in, and a turn that leads to it there.

use std::collections::HashSet;

use rusqlite::{Connection, OptionalExtension};

use super::StoreError;
use crate::digest::Digest;
use crate::tree::{Address, ConversationId, NodeId};

const LATEST: &str = "latest";

/// A node, seen as part of one conversation.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub conversation: ConversationId,
    pub node: NodeId,
    /// The turn of that conversation whose head and options go with the node.
    pub turn: i64,
}

impl Place {
    pub(super) fn from_row(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self { conversation: ConversationId(row.get(0)?), node: NodeId(row.get(1)?), turn: row.get(2)? })
    }
}

/// Finds a conversation's leaf, a node or an [`Address`] by the starts of their ids. `latest` is the newest
/// conversation of a person's. A node alone is taken in the conversation that was used last.
pub fn resolve(db: &Connection, name: &str) -> Result<Place, StoreError> {
    Ok(places(db, name, 1)?[0])
}

/// As [`resolve`], for text that a model will read: to guess the conversation could give it another session's.
pub fn resolve_surely(db: &Connection, name: &str) -> Result<Place, StoreError> {
    match places(db, name, 2)?[..] {
        [only] => Ok(only),
        _ => Err(StoreError::Unclear(format!(
            "node {name} is in several conversations; name yours too, as in CONVERSATION.{name}"
        ))),
    }
}

/// The node with the conversation's first turn that had it. `None` if the node is not in this conversation.
pub fn place(db: &Connection, conversation: ConversationId, node: NodeId) -> Result<Option<Place>, StoreError> {
    let mut first = db.prepare_cached(
        "SELECT depth, turns.id FROM nodes LEFT JOIN turns ON turns.id = turn AND conversation = ? WHERE nodes.id = ?",
    )?;
    let turn = match first.query_row((conversation.0, node.0), |row| row.try_into()).optional()? {
        Some((depth, None)) => first_turn_through(db, conversation, node, depth)?,
        found => found.and_then(|(_, turn)| turn),
    };
    Ok(turn.map(|turn| Place { conversation, node, turn }))
}

/// From one to `most`, of which the first was used last.
fn places(db: &Connection, name: &str, most: usize) -> Result<Vec<Place>, StoreError> {
    let (conversation, start) = Address::split(name);
    if let Some(conversation) = conversation {
        return Ok(vec![within(db, resolve(db, conversation)?.conversation, start)?]);
    } else if name == LATEST {
        let newest = "SELECT id, leaf, last_turn FROM conversations ORDER BY kind != 'chat', last_turn DESC LIMIT 1";
        let none = "there is no conversation yet; point an agent at the base URL that `keepwarm serve` printed";
        return Ok(vec![
            db.query_row(newest, [], Place::from_row).optional()?.ok_or(StoreError::NotFound(none.into()))?,
        ]);
    }
    let unknown = || StoreError::NotFound(format!("no conversation or node starts with {name}; see `keepwarm ls`"));
    let mut query = db.prepare_cached(
        "SELECT id, TRUE FROM conversations WHERE id BETWEEN ?1 AND ?2
         UNION ALL SELECT id, FALSE FROM nodes WHERE id BETWEEN ?1 AND ?2 LIMIT 2",
    )?;
    let ids =
        query.query_map(ids_starting(name)?, |row| row.try_into())?.collect::<Result<Vec<(Digest, bool)>, _>>()?;
    let mut found = Vec::new();
    match only(ids, name)?.ok_or_else(unknown)? {
        (id, true) => found.push(leaf(db, ConversationId(id))?),
        (id, false) => {
            for conversation in conversations_with(db, NodeId(id), most)? {
                found.extend(place(db, conversation, NodeId(id))?);
            }
        }
    }
    if found.is_empty() { Err(unknown()) } else { Ok(found) }
}

/// `start` is that of a node's id; or, for the leaf, `latest` or that of the conversation's own.
fn within(db: &Connection, conversation: ConversationId, start: &str) -> Result<Place, StoreError> {
    if start == LATEST {
        return leaf(db, conversation);
    }
    let (low, high) = ids_starting(start)?;
    let mut found = Vec::from_iter((low..=high).contains(&conversation.0).then(|| leaf(db, conversation)).transpose()?);
    let mut query = db.prepare_cached("SELECT id FROM nodes WHERE id BETWEEN ? AND ?")?;
    let mut nodes = query.query((low, high))?;
    while let Some(row) = nodes.next()?.filter(|_| found.len() < 2) {
        found.extend(place(db, conversation, NodeId(row.get(0)?))?);
    }
    only(found, start)?.ok_or_else(|| {
        let id = conversation.0.short();
        StoreError::NotFound(format!("node {start} is not in this conversation; `keepwarm tree {id}` lists its nodes"))
    })
}

fn leaf(db: &Connection, conversation: ConversationId) -> Result<Place, StoreError> {
    Ok(db.query_row("SELECT id, leaf, last_turn FROM conversations WHERE id = ?", [conversation.0], Place::from_row)?)
}

/// The one that was used last comes first.
fn conversations_with(db: &Connection, node: NodeId, most: usize) -> rusqlite::Result<Vec<ConversationId>> {
    let mut query = db.prepare_cached(
        "WITH RECURSIVE below(id) AS (SELECT ?1 UNION ALL SELECT nodes.id FROM below JOIN nodes ON parent = below.id)
         SELECT id FROM conversations WHERE id IN (
             SELECT conversation FROM turns WHERE node IN below
             UNION SELECT conversation FROM nodes JOIN turns ON turns.node = parent
                 JOIN replies ON replies.turn = turns.id AND replies.node = nodes.id WHERE nodes.id = ?1)
         ORDER BY last_turn DESC LIMIT ?2",
    )?;
    query.query_map((node.0, most), |row| row.get(0).map(ConversationId))?.collect()
}

/// Passes each of the conversation's nodes at most once, however many other conversations share this one.
fn first_turn_through(
    db: &Connection,
    conversation: ConversationId,
    node: NodeId,
    depth: i64,
) -> rusqlite::Result<Option<i64>> {
    let mut query = db.prepare_cached(
        "SELECT id, coalesce(replies.node, turns.node) FROM turns LEFT JOIN replies ON turn = id
         WHERE conversation = ? ORDER BY id",
    )?;
    let mut parent = db.prepare_cached("SELECT parent FROM nodes WHERE id = ? AND depth > ?")?;
    let (mut ends, mut passed) = (query.query([conversation.0])?, HashSet::new());
    while let Some(row) = ends.next()? {
        let (turn, mut at): (i64, Option<Digest>) = row.try_into()?;
        while let Some(id) = at.filter(|id| passed.insert(*id)) {
            if id == node.0 {
                return Ok(Some(turn));
            }
            at = parent.query_row((id, depth), |row| row.get(0)).optional()?;
        }
    }
    Ok(None)
}

/// The lowest and the highest.
fn ids_starting(start: &str) -> Result<(Digest, Digest), StoreError> {
    let is_id = (1..=32).contains(&start.len()) && start.bytes().all(|byte| byte.is_ascii_hexdigit());
    let bound = |padded: String| padded.parse::<Digest>().ok().filter(|_| is_id);
    bound(format!("{start:0<32}")).zip(bound(format!("{start:f<32}"))).ok_or_else(|| {
        StoreError::Unclear(format!("{start:?} is not an id; `keepwarm ls` and `keepwarm tree` list them"))
    })
}

fn only<T>(mut found: Vec<T>, start: &str) -> Result<Option<T>, StoreError> {
    let unclear = || StoreError::Unclear(format!("several ids start with {start}; give more digits"));
    if found.len() > 1 { Err(unclear()) } else { Ok(found.pop()) }
}
