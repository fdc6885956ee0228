//! Which conversation needs which of the rows that conversations share: texts, links of spellings, and nodes.
//!
//! Each such row has one owner, at first the conversation that stored it. Any other that names it borrows it. The
//! owner of a link or a node also owns or borrows its text and its parent, so to borrow the end of a history is to keep
//! all of it, at the cost of one row.

use std::collections::{HashMap, HashSet};

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use rusqlite::{Connection, OptionalExtension};

use super::StoreError;
use crate::digest::Digest;
use crate::tree::ConversationId;

#[derive(Clone, Copy)]
pub struct Item {
    pub kind: Kind,
    /// From 1 for the first message of a history. A text has 0, so that it goes after all that may name it.
    pub depth: usize,
    pub id: Digest,
}

/// The numbers are stored.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Text = 0,
    Spelling = 1,
    Node = 2,
}

/// Where a borrower's own form of a node is to be found, should it become the owner.
#[derive(Clone, Copy, Default)]
pub struct Form {
    pub turn: Option<i64>,
    /// The link of `spellings` that has its text. A reply needs none.
    pub spelling: Option<Digest>,
}

impl Item {
    pub fn text(id: Digest) -> Self {
        Self { kind: Kind::Text, depth: 0, id }
    }

    pub fn own(self, db: &Connection, conversation: ConversationId) -> rusqlite::Result<()> {
        let mut insert = db.prepare_cached("INSERT OR REPLACE INTO uses VALUES (?, ?, ?, ?, true, NULL, NULL)")?;
        insert.execute((conversation.0, self.depth, self.kind, self.id)).map(drop)
    }

    /// Changes nothing for the owner. Of a borrower's forms, the oldest stays.
    pub fn borrow(self, db: &Connection, conversation: ConversationId, form: Form) -> rusqlite::Result<()> {
        let mut insert = db.prepare_cached(
            "INSERT INTO uses VALUES (?1, ?2, ?3, ?4, false, ?5, ?6)
             ON CONFLICT DO UPDATE SET turn = ?5, spelling = ?6 WHERE ?5 < turn",
        )?;
        insert.execute((conversation.0, self.depth, self.kind, self.id, form.turn, form.spelling)).map(drop)
    }

    /// Of a link or a node: its parent and its text.
    pub fn parts(self, db: &Connection) -> rusqlite::Result<Option<(Option<Self>, Digest)>> {
        let mut query = db.prepare_cached(match self.kind {
            Kind::Text => return Ok(None),
            Kind::Spelling => "SELECT parent, text FROM spellings WHERE id = ?",
            Kind::Node => "SELECT parent, text FROM nodes WHERE id = ?",
        })?;
        let row: Option<(Option<Digest>, Digest)> = query.query_row([self.id], |row| row.try_into()).optional()?;
        let above = |id| Self { id, depth: self.depth.saturating_sub(1), ..self };
        Ok(row.map(|(parent, text)| (parent.map(above), text)))
    }
}

impl Form {
    /// The same for the node's parent, and the node's text in this form.
    pub fn step(self, db: &Connection) -> rusqlite::Result<(Self, Option<Digest>)> {
        let link = self.spelling.map(|id| Item { kind: Kind::Spelling, depth: 0, id }.parts(db));
        let (parent, text) = link.transpose()?.flatten().unzip();
        Ok((Self { spelling: parent.flatten().map(|parent| parent.id), ..self }, text))
    }
}

/// Records for a database of version 1 what writing its turns would have. There a turn's spellings run parallel to its
/// nodes.
pub fn fill(db: &Connection) -> Result<(), StoreError> {
    let mut query = db.prepare(
        "SELECT id, conversation, node, t.spelling, t.head, t.tools, options, h.spelling, updates, h.head, h.tools
         FROM turns t LEFT JOIN holds h ON turn = id ORDER BY id",
    )?;
    let mut replies = db.prepare("SELECT node, text FROM replies WHERE turn = ?")?;
    let (mut turns, mut owned) = (query.query([])?, Owned::default());
    while let Some(row) = turns.next()? {
        let (turn, conversation): (i64, _) = (row.get(0)?, ConversationId(row.get(1)?));
        let digests = |columns: &[usize]| columns.iter().filter_map(|at| row.get(*at).ok()).collect::<Vec<Digest>>();
        let form = Form { turn: Some(turn), spelling: row.get(3)? };
        owned.chain(db, conversation, Kind::Node, row.get(2)?, form)?;
        for tip in digests(&[3, 7, 8]) {
            owned.chain(db, conversation, Kind::Spelling, tip, Form::default())?;
        }
        for text in digests(&[4, 5, 6, 9, 10]) {
            owned.text(db, conversation, text)?;
        }
        for reply in replies.query_map([turn], |row| row.try_into())? {
            let (node, text) = reply?;
            owned.chain(db, conversation, Kind::Node, node, Form { spelling: None, ..form })?;
            owned.text(db, conversation, text)?;
        }
    }
    Ok(())
}

/// What has an owner so far.
#[derive(Default)]
struct Owned {
    texts: HashSet<Digest>,
    depths: HashMap<(u8, Digest), usize>,
}

impl Owned {
    fn text(&mut self, db: &Connection, user: ConversationId, id: Digest) -> rusqlite::Result<()> {
        let text = Item::text(id);
        if self.texts.insert(id) { text.own(db, user) } else { text.borrow(db, user, Form::default()) }
    }

    fn chain(
        &mut self,
        db: &Connection,
        user: ConversationId,
        kind: Kind,
        tip: Digest,
        mut form: Form,
    ) -> rusqlite::Result<()> {
        let (mut new, mut depth, mut at) = (Vec::new(), 0, Some(tip));
        while let Some(id) = at {
            if let Some(known) = self.depths.get(&(kind as u8, id)) {
                depth = *known;
                Item { kind, depth, id }.borrow(db, user, form)?;
                break;
            }
            let Some((parent, text)) = Item { kind, depth, id }.parts(db)? else { break };
            // Entered at once, so that even a damaged chain with a loop comes to an end.
            self.depths.insert((kind as u8, id), 0);
            self.text(db, user, text)?;
            new.push(id);
            (at, form) = (parent.map(|parent| parent.id), form.step(db)?.0);
        }
        for (id, depth) in new.into_iter().rev().zip(depth + 1..) {
            self.depths.insert((kind as u8, id), depth);
            Item { kind, depth, id }.own(db, user)?;
        }
        Ok(())
    }
}

impl ToSql for Kind {
    fn to_sql(&self, to: Assign<'_>) -> rusqlite::Result<()> {
        (*self as i64).to_sql(to)
    }
}

impl FromSql for Kind {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let number = value.as_i64()?;
        let found = [Self::Text, Self::Spelling, Self::Node].into_iter().find(|kind| *kind as i64 == number);
        found.ok_or(FromSqlError::OutOfRange(number))
    }
}
