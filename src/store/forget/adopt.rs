//! A node that a forgotten conversation had first passes to the oldest turn that still has it, in that one's spelling:
//! the forgotten spelling may hold more, such as reasoning.

use std::collections::HashMap;

use rusqlite::Connection;

use crate::digest::Digest;
use crate::store::{StoreError, index};
use crate::tree::NodeId;
use crate::wire::{read_json, searchable};

pub fn orphans(db: &Connection) -> Result<(), StoreError> {
    let mut orphans: HashMap<Digest, Digest> = db
        .prepare("SELECT id, text FROM nodes WHERE turn NOT IN (SELECT id FROM turns)")?
        .query_map([], |row| row.try_into())?
        .collect::<Result<_, _>>()?;
    let mut turns = db.prepare("SELECT id, node, spelling FROM turns ORDER BY id")?;
    let mut replies = db.prepare("SELECT node, text FROM replies WHERE turn = ?")?;
    let mut step =
        db.prepare("SELECT n.parent, s.parent, s.text FROM nodes n, spellings s WHERE n.id = ? AND s.id = ?")?;
    let (mut turns, mut passed) = (turns.query([])?, std::collections::HashSet::new());
    while let Some(row) = turns.next()?.filter(|_| !orphans.is_empty()) {
        let (turn, node, spelling): (i64, Option<Digest>, Option<Digest>) = row.try_into()?;
        let mut own: Vec<(Digest, Digest)> =
            replies.query_map([turn], |row| row.try_into())?.collect::<Result<_, _>>()?;
        let mut at = node.zip(spelling);
        while let Some((node, spelling)) = at.filter(|(node, _)| passed.insert(*node)) {
            let (parent, before, text): (Option<Digest>, _, _) =
                step.query_row((node, spelling), |row| row.try_into())?;
            own.push((node, text));
            at = parent.zip(before);
        }
        for (node, text) in own {
            let Some(old) = orphans.remove(&node) else { continue };
            db.prepare_cached("UPDATE nodes SET turn = ?, text = ? WHERE id = ?")?.execute((turn, text, node))?;
            if old != text {
                index_again(db, node, text)?;
            }
        }
    }
    Ok(())
}

fn index_again(db: &Connection, node: Digest, text: Digest) -> Result<(), StoreError> {
    db.execute("DELETE FROM search WHERE rowid IN (SELECT number FROM indexed WHERE node = ?)", [node])?;
    if db.execute("DELETE FROM indexed WHERE node = ?", [node])? == 0 {
        return Ok(());
    }
    let json: String = db.query_row("SELECT json FROM texts WHERE digest = ?", [text], |row| row.get(0))?;
    index(db, NodeId(node), || searchable(&read_json(&json).unwrap_or_default()))
}
