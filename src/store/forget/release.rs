//! Gives up one text, link or node of a forgotten conversation. It passes to a borrower, or else it is deleted.

use rusqlite::{Connection, OptionalExtension};

use crate::digest::Digest;
use crate::store::uses::{Form, Item, Kind};
use crate::tree::ConversationId;

pub enum Fate {
    Stays,
    Deleted { bytes: usize },
}

/// Takes the deepest of the conversation's uses, so that whatever is still stored has its whole history. A turn that is
/// written meanwhile can therefore borrow what it finds, and store the rest anew.
pub fn deepest(db: &Connection, conversation: ConversationId) -> rusqlite::Result<Option<(Item, Fate)>> {
    let mut query = db.prepare_cached(
        "SELECT depth, kind, id, is_own FROM uses WHERE conversation = ? ORDER BY depth DESC, kind DESC, id DESC LIMIT 1",
    )?;
    let row = query.query_row([conversation.0], |row| row.try_into()).optional()?;
    let Some((depth, kind, id, is_own)) = row else { return Ok(None) };
    let item = Item { depth, kind, id };
    db.prepare_cached("DELETE FROM uses WHERE (conversation, depth, kind, id) = (?, ?, ?, ?)")?.execute((
        conversation.0,
        depth,
        kind,
        id,
    ))?;
    Ok(Some((item, if is_own { pass_on(db, item)? } else { Fate::Stays })))
}

fn pass_on(db: &Connection, item: Item) -> rusqlite::Result<Fate> {
    let mut oldest = db.prepare_cached(
        "SELECT conversation, turn, spelling FROM uses WHERE id = ? AND kind = ? AND NOT is_own ORDER BY turn LIMIT 1",
    )?;
    let Some((heir, turn, spelling)) = oldest.query_row((item.id, item.kind), |row| row.try_into()).optional()? else {
        return delete(db, item);
    };
    let heir = ConversationId(heir);
    item.own(db, heir)?;
    let Some((parent, mut text)) = item.parts(db)? else { return Ok(Fate::Stays) };
    let (form_of_parent, spelt) = Form { turn, spelling }.step(db)?;
    if item.kind == Kind::Node {
        // The forgotten spelling may hold more, such as reasoning.
        let mut reply = db.prepare_cached("SELECT text FROM replies WHERE turn = ? AND node = ?")?;
        let replied: Option<Digest> = reply.query_row((turn, item.id), |row| row.get(0)).optional()?;
        text = spelt.or(replied).unwrap_or(text);
        db.prepare_cached("UPDATE nodes SET turn = ?, text = ? WHERE id = ?")?.execute((turn, text, item.id))?;
    }
    Item::text(text).borrow(db, heir, Form::default())?;
    parent.map(|parent| parent.borrow(db, heir, form_of_parent)).transpose()?;
    Ok(Fate::Stays)
}

fn delete(db: &Connection, item: Item) -> rusqlite::Result<Fate> {
    let mut delete = db.prepare_cached(match item.kind {
        Kind::Text => "DELETE FROM texts WHERE digest = ? RETURNING octet_length(json)",
        Kind::Spelling => "DELETE FROM spellings WHERE id = ? RETURNING 0",
        Kind::Node => "DELETE FROM nodes WHERE id = ? RETURNING 0",
    })?;
    Ok(Fate::Deleted { bytes: delete.query_row([item.id], |row| row.get(0)).optional()?.unwrap_or(0) })
}
