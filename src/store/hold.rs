//! The steady form of a turn's request, where that is not what the client sent.

use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension};

use super::history::{chain, frame};
use super::replay::assemble;
use super::turn::{add_chain, text, texts_of};
use super::{Store, StoreError};
use crate::digest::Digest;
use crate::steady::SteadyRequest;
use crate::tree::{ConversationId, NodeId};
use crate::wire::{ChatRequest, json_array};

impl Store {
    /// Of the conversation's latest turn.
    pub fn last_steady(&self, conversation: ConversationId) -> Result<Option<SteadyRequest>, StoreError> {
        self.read(|db| {
            let sql =
                "SELECT last_turn, spelling FROM conversations c JOIN turns ON turns.id = last_turn WHERE c.id = ?";
            let Some((turn, spelling)) =
                db.prepare_cached(sql)?.query_row([conversation.0], |row| row.try_into()).optional()?
            else {
                return Ok(None);
            };
            read(db, turn, assemble(&frame(db, turn)?, &texts(db, Some(spelling))?)?).map(Some)
        })
    }
}

pub(super) fn write(
    db: &Connection,
    conversation: ConversationId,
    turn: i64,
    root: NodeId,
    steady: &SteadyRequest,
) -> Result<(), StoreError> {
    if steady.is_as_it_came() {
        return Ok(());
    }
    let request = &steady.request;
    let head = text(db, conversation, &json_array(request.head().iter().map(|message| request.bytes_of(message))))?;
    let tools = request.raw("tools").map(|tools| text(db, conversation, tools)).transpose()?;
    let root = root.0.then(Digest::of("held"));
    let updates = steady.updates.iter().map(serde_json::to_vec).collect::<Result<Vec<_>, _>>()?;
    let updates: Vec<_> = updates.iter().map(|json| (Digest::of(json), json.as_slice())).collect();
    let tip = |texts: &[_]| add_chain(db, conversation, root, texts).map(|mut links| links.pop());
    let row = (turn, head, tools, tip(&texts_of(request))?, tip(&updates)?);
    db.prepare_cached("INSERT INTO holds VALUES (?, ?, ?, ?, ?)")?.execute(row)?;
    Ok(())
}

/// `client` is that turn's request.
pub(super) fn read(db: &Connection, turn: i64, client: ChatRequest) -> Result<SteadyRequest, StoreError> {
    let sql = "SELECT (SELECT json FROM texts WHERE digest = head), (SELECT json FROM texts WHERE digest = tools),
                      spelling, updates FROM holds WHERE turn = ?";
    let client = Arc::new(client);
    let Some((head, tools, spelling, updates)) =
        db.prepare_cached(sql)?.query_row([turn], |row| row.try_into()).optional()?
    else {
        return Ok(SteadyRequest::as_it_came(client));
    };
    let [_, _, options] = frame(db, turn)?;
    let request = Arc::new(assemble(&[head, tools, options], &texts(db, spelling)?)?);
    let updates = texts(db, updates)?.iter().map(|json| serde_json::from_str(json)).collect::<Result<_, _>>()?;
    Ok(SteadyRequest { client, request, updates })
}

fn texts(db: &Connection, tip: Option<Digest>) -> rusqlite::Result<Vec<String>> {
    let links = tip.map(|tip| chain(db, "spellings", tip)).transpose()?;
    Ok(links.into_iter().flatten().map(|(_, json)| json).collect())
}
