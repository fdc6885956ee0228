//! Full-text search. The index lives in memory for one search, so no word of a forgotten message can stay in it.

use rusqlite::Connection;

use super::StoreError;

/// The numbers of the best matches among `texts`: those with every word, or failing that with any. No character is
/// syntax.
pub fn search(
    texts: impl IntoIterator<Item = (usize, String)>,
    words: &str,
    limit: usize,
) -> Result<Vec<usize>, StoreError> {
    let db = Connection::open_in_memory()?;
    db.execute_batch("CREATE VIRTUAL TABLE search USING fts5 (text, content = ''); BEGIN")?;
    let mut insert = db.prepare("INSERT INTO search (rowid, text) VALUES (?, ?)")?;
    texts.into_iter().try_for_each(|row| insert.execute(row).map(drop))?;

    let words =
        words.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| word.contains(char::is_alphanumeric));
    let phrases: Vec<String> = words.take(64).map(|word| format!("\"{}\"*", word.replace('"', "\"\""))).collect();
    let mut query = db.prepare("SELECT rowid FROM search WHERE search MATCH ? ORDER BY rank LIMIT ?")?;
    for joint in [" AND ", " OR "].into_iter().filter(|_| !phrases.is_empty()) {
        let hits: Vec<_> =
            query.query_map((phrases.join(joint), limit), |row| row.get(0))?.collect::<Result<_, _>>()?;
        if !hits.is_empty() {
            return Ok(hits);
        }
    }
    Ok(Vec::new())
}
