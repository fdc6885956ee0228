//! The ends of the branches that have been in use lately.

use std::collections::HashSet;

use rusqlite::Connection;

use super::place::Place;
use super::{Replay, StoreError, replay};
use crate::digest::Digest;
use crate::tree::NodeId;
use crate::wire::Message;

/// A branch that had no request among this many is not in use.
const TURNS: usize = 256;
const MOST_LEAVES: usize = 12;

/// Newest first. A conversation has one for each of its forks.
pub fn leaves(db: &Connection, tenant: &str) -> Result<Vec<Replay>, StoreError> {
    let mut query = db.prepare(
        "SELECT conversation, coalesce(replies.node, turns.node), turns.id, turns.node, json
         FROM turns JOIN conversations c ON c.id = conversation
         LEFT JOIN replies ON turn = turns.id AND choice = 0 LEFT JOIN texts ON digest = text
         WHERE purpose = 'client' AND kind IN ('chat', 'sub-agent') AND tenant = ? ORDER BY turns.id DESC LIMIT ?",
    )?;
    let turns = query.query_map((tenant, TURNS), |row| {
        Ok((Place::from_row(row)?, NodeId(row.get(3)?), row.get::<_, Option<String>>(4)?))
    })?;
    let (mut leaves, mut passed) = (Vec::new(), HashSet::<(_, Digest)>::new());
    for turn in turns {
        let (place, asked, reply) = turn?;
        // Where the client has rewritten an earlier message, only the reply shows that the branch went on.
        let reply = reply.and_then(|json| Message::read(&json, 0).ok()).map(|reply| reply.meaning);
        if [Some(asked.0), reply].into_iter().flatten().any(|mark| passed.contains(&(place.conversation, mark))) {
            continue;
        }
        let leaf = replay(db, place)?;
        let nodes = leaf.nodes.iter().map(|node| node.0);
        let meanings = leaf.request.history().iter().rev().skip(1).map(|message| message.meaning);
        passed.extend(nodes.chain(meanings).map(|mark| (place.conversation, mark)));
        leaves.push(leaf);
        if leaves.len() == MOST_LEAVES {
            break;
        }
    }
    Ok(leaves)
}
