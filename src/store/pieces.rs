//! A list of texts that costs little to store again after a change anywhere in it.
//!
//! A chain in `spellings` is new from its first change on, so a clock in the first message would store the whole history
//! with every request. Here the digests themselves say where the list is cut into pieces, and the list of pieces is cut
//! likewise, until one is left. A change then makes one new piece at each level.

use rusqlite::Connection;

use super::history::chain;
use super::turn::add_text;
use crate::digest::Digest;
use crate::tree::ConversationId;

const USUAL_LENGTH: u8 = 16;
const LONGEST: usize = 64;

/// `texts` is not empty. Gives the piece that leads to them all.
pub(super) fn write(db: &Connection, id: ConversationId, texts: &[(Digest, &[u8])]) -> rusqlite::Result<Digest> {
    let mut insert = db.prepare_cached("INSERT OR IGNORE INTO pieces VALUES (?, ?, ?, ?)")?;
    let (mut items, mut level): (Vec<_>, u8) = (texts.iter().map(|(digest, _)| *digest).collect(), 0);
    loop {
        let (mut pieces, mut start) = (Vec::new(), 0);
        while start < items.len() {
            let limit = items.len().min(start + LONGEST);
            let end = (start + 1..limit).find(|at| items[*at].0[0] % USUAL_LENGTH == 0).map_or(limit, |last| last + 1);
            let bytes: Vec<u8> = items[start..end].iter().flat_map(|item| item.0).collect();
            let piece = Digest::of_parts([&[level], bytes.as_slice()]);
            if insert.execute((id.0, piece, level, bytes))? > 0 && level == 0 {
                texts[start..end].iter().try_for_each(|(digest, json)| add_text(db, id, *digest, json))?;
            }
            pieces.push(piece);
            start = end;
        }
        if let [only] = pieces[..] {
            return Ok(only);
        }
        (items, level) = (pieces, level + 1);
    }
}

/// The texts that a turn's `spelling` stands for, be that a piece or the end of a chain.
pub(super) fn texts(db: &Connection, turn: i64, spelling: Digest) -> rusqlite::Result<Vec<String>> {
    let mut piece = db.prepare_cached(
        "SELECT level, items FROM pieces WHERE conversation = (SELECT conversation FROM turns WHERE id = ?) AND id = ?",
    )?;
    if !piece.exists((turn, spelling))? {
        return Ok(chain(db, "spellings", spelling)?.into_iter().map(|(_, json)| json).collect());
    }
    let mut text = db.prepare_cached("SELECT json FROM texts WHERE digest = ?")?;
    let (mut left, mut texts) = (vec![spelling], Vec::new());
    while let Some(id) = left.pop() {
        let (level, items): (u8, Vec<u8>) = piece.query_row((turn, id), |row| row.try_into())?;
        let items = items.as_chunks().0.iter().map(|item| Digest(*item));
        match level {
            0 => {
                texts.extend(items.map(|item| text.query_row([item], |row| row.get(0))).collect::<Result<Vec<_>, _>>()?)
            }
            _ => left.extend(items.rev()),
        }
    }
    Ok(texts)
}
