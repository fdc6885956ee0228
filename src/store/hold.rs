//! The steady form of a turn's request, where that is not what the client sent.

use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension};

use super::history::frame;
use super::replay::assemble;
use super::turn::{add_chain, text, texts_of};
use super::{StoreError, pieces};
use crate::digest::Digest;
use crate::steady::SteadyRequest;
use crate::tree::{ConversationId, Path};
use crate::wire::{ChatRequest, json_array};

pub(super) fn write(
    db: &Connection,
    conversation: ConversationId,
    turn: i64,
    path: &Path,
    steady: &SteadyRequest,
) -> Result<(), StoreError> {
    if steady.is_as_it_came() {
        return Ok(());
    }
    let request = &steady.request;
    let head = text(db, conversation, &json_array(request.head().iter().map(|message| request.bytes_of(message))))?;
    let tools = request.raw("tools").map(|tools| text(db, conversation, tools)).transpose()?;
    let root = path.root.0.then(Digest::of("held"));
    let updates = steady.updates.iter().map(serde_json::to_vec).collect::<Result<Vec<_>, _>>()?;
    let updates: Vec<_> = updates.iter().map(|json| (Digest::of(json), json.as_slice())).collect();
    let tip = |texts: &[_]| add_chain(db, conversation, root, texts).map(|mut links| links.pop());
    let history = match path.is_revised {
        false => tip(&texts_of(request))?,
        true => Some(pieces::write(db, conversation, &texts_of(request))?),
    };
    let row = (turn, head, tools, history, tip(&updates)?);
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
    let texts = |tip: Option<Digest>| tip.map_or(Ok(Vec::new()), |tip| pieces::texts(db, turn, tip));
    let [_, _, options] = frame(db, turn)?;
    let request = Arc::new(assemble(&[head, tools, options], &texts(spelling)?)?);
    let updates = texts(updates)?.iter().map(|json| serde_json::from_str(json)).collect::<Result<_, _>>()?;
    Ok(SteadyRequest { client, request, updates })
}
