//! The full-text index of folded messages.

use std::collections::HashSet;

use rusqlite::{Connection, OptionalExtension};

use super::StoreError;
use crate::tree::NodeId;

/// `text` is asked for only if the node is not in the index yet.
pub fn index(db: &Connection, node: NodeId, text: impl FnOnce() -> String) -> Result<(), StoreError> {
    let mut claim = db.prepare_cached("INSERT OR IGNORE INTO indexed VALUES (NULL, ?) RETURNING number")?;
    if let Some(number) = claim.query_row([node.0], |row| row.get::<_, i64>(0)).optional()? {
        db.prepare_cached("INSERT INTO search (rowid, text) VALUES (?, ?)")?.execute((number, text()))?;
    }
    Ok(())
}

/// The best matches among `within`: those with every word, or failing that with any. No character is syntax.
pub fn search(db: &Connection, words: &str, within: &HashSet<NodeId>, limit: usize) -> Result<Vec<NodeId>, StoreError> {
    let words =
        words.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| word.contains(char::is_alphanumeric));
    let phrases: Vec<String> = words.take(64).map(|word| format!("\"{}\"*", word.replace('"', "\"\""))).collect();
    let mut query =
        db.prepare("SELECT node FROM search JOIN indexed ON number = search.rowid WHERE search MATCH ? ORDER BY rank")?;
    for joint in [" AND ", " OR "].into_iter().filter(|_| !phrases.is_empty()) {
        let nodes = query.query_map([phrases.join(joint)], |row| row.get(0).map(NodeId))?;
        let hits = nodes
            .filter(|node| node.as_ref().map_or(true, |node| within.contains(node)))
            .take(limit)
            .collect::<Result<Vec<_>, _>>()?;
        if !hits.is_empty() {
            return Ok(hits);
        }
    }
    Ok(Vec::new())
}
