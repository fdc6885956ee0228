//! The versions of the schema, and the way from each to the next.

use rusqlite::Connection;

use super::{StoreError, clues, kept, uses};

/// Step N takes a database from version N to N + 1. A released step is never edited.
const STEPS: &[Step] = &[
    Step { sql: include_str!("schema_1.sql"), then: &[] },
    Step { sql: include_str!("schema_2.sql"), then: &[uses::fill, kept::list_all_messages, clues::fill_written] },
    Step { sql: include_str!("schema_3.sql"), then: &[] },
];
pub const LATEST: usize = STEPS.len();

type Conversion = fn(&Connection) -> Result<(), StoreError>;

struct Step {
    sql: &'static str,
    /// For what SQL cannot do.
    then: &'static [Conversion],
}

/// 0 for a database that is empty.
pub fn version(db: &Connection) -> Result<usize, StoreError> {
    let found: i64 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    match usize::try_from(found) {
        Ok(0) if db.prepare("SELECT 1 FROM sqlite_schema")?.exists([])? => Err(StoreError::Malformed),
        Ok(found @ 0..=LATEST) => Ok(found),
        Ok(found) => Err(StoreError::TooNew { found, known: LATEST }),
        Err(_) => Err(StoreError::Malformed),
    }
}

/// In one transaction, so a kill or a full disk leaves the version that there was.
pub fn migrate(db: &mut Connection, to: usize) -> Result<(), StoreError> {
    let Some(steps @ [_, ..]) = STEPS.get(version(db)?..to) else { return Ok(()) };
    let change = db.transaction()?;
    for step in steps {
        change.execute_batch(step.sql)?;
        step.then.iter().try_for_each(|convert| convert(&change))?;
    }
    change.pragma_update(None, "user_version", to)?;
    Ok(change.commit()?)
}

/// Lets an older database that cannot be written to be read as one of the latest version, without copying it. The
/// tables that it lacks are empty, and the columns have their defaults.
pub fn disguise(old: &Connection, latest: &Connection) -> Result<(), StoreError> {
    let columns = |db: &Connection, table: &str| -> rusqlite::Result<Vec<(String, Option<String>)>> {
        let mut query = db.prepare("SELECT name, dflt_value FROM pragma_table_info(?, 'main')")?;
        query.query_map([table], |row| row.try_into())?.collect()
    };
    old.pragma_update(None, "temp_store", "MEMORY")?;
    let mut tables = latest.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'")?;
    for table in tables.query_map([], |row| row.get::<_, String>(0))? {
        let table = table?;
        let (present, wanted) = (columns(old, &table)?, columns(latest, &table)?);
        let list = wanted.iter().map(|(name, default)| match present.iter().any(|(other, _)| other == name) {
            true => format!("\"{name}\""),
            false => format!("{} AS \"{name}\"", default.as_deref().unwrap_or("NULL")),
        });
        let list = list.collect::<Vec<_>>().join(", ");
        if present.is_empty() && table == "written" {
            // One of a reply's clues is its node, so most conversations keep their folds meanwhile.
            old.execute_batch(
                "CREATE TEMP VIEW written AS SELECT replies.node AS clue, conversation, replies.node, max(turn) AS turn
                 FROM main.replies JOIN main.turns ON turns.id = turn GROUP BY replies.node, conversation",
            )?;
        } else if present.is_empty() {
            old.execute_batch(&format!("CREATE TEMP TABLE {table} AS SELECT {list} WHERE false"))?;
        } else if present != wanted {
            old.execute_batch(&format!("CREATE TEMP VIEW {table} AS SELECT {list} FROM main.{table}"))?;
        }
    }
    Ok(old.pragma_update(None, "query_only", true)?)
}
