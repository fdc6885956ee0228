//! Which conversations to forget. An agent's requests for a title, a summary or a sub-agent's work are conversations of
//! their own, which quote the one that they serve.

use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use crate::clock::Seconds;
use crate::store::schema::Label;
use crate::store::{StoreError, replay, resolve};
use crate::tree::{ConversationId, Kind, Path};

/// A side request may begin this long before a conversation's first turn, or after its last.
const MARGIN: Seconds = 300.0;

#[derive(Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Named {
    pub id: ConversationId,
    pub kind: String,
    pub title: String,
}

#[derive(Default)]
pub struct Choice {
    pub chosen: Vec<Named>,
    /// Side requests of the same time that cannot be shown to belong to these.
    pub bystanders: Vec<ConversationId>,
}

impl Choice {
    pub fn all(db: &Connection) -> Result<Self, StoreError> {
        let mut query = db.prepare("SELECT id, kind, title FROM conversations ORDER BY last_turn DESC")?;
        Ok(Self { chosen: query.query_map([], Named::from_row)?.collect::<Result<_, _>>()?, ..Self::default() })
    }

    /// The conversations with these names, and their side requests.
    pub fn of(db: &Connection, names: &[String]) -> Result<Self, StoreError> {
        let mut choice = Self::default();
        for name in names {
            let id = resolve(db, name)?.conversation.0;
            choice.add(
                db,
                db.query_row("SELECT id, kind, title FROM conversations WHERE id = ?", [id], Named::from_row)?,
            )?;
        }
        choice.bystanders.retain(|id| choice.chosen.iter().all(|chosen| chosen.id != *id));
        Ok(choice)
    }

    fn add(&mut self, db: &Connection, main: Named) -> Result<(), StoreError> {
        if self.chosen.iter().any(|chosen| chosen.id == main.id) {
            return Ok(());
        }
        self.chosen.push(main.clone());
        let mut query = db.prepare(
            "SELECT id, kind, title FROM conversations c WHERE kind != 'chat'
             AND (SELECT min(started) FROM turns WHERE conversation = c.id)
             BETWEEN (SELECT min(started) - ?2 FROM turns WHERE conversation = ?1)
             AND (SELECT max(started + duration) + ?2 FROM turns WHERE conversation = ?1)",
        )?;
        for side in query.query_map((main.id.0, MARGIN), Named::from_row)?.collect::<Result<Vec<_>, _>>()? {
            // One that cannot be read back is still named as a bystander.
            if side.serves(db, &main).unwrap_or(false) {
                self.add(db, side)?;
            } else if !self.bystanders.contains(&side.id) {
                self.bystanders.push(side.id);
            }
        }
        Ok(())
    }
}

impl Named {
    fn from_row(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self { id: ConversationId(row.get(0)?), kind: row.get(1)?, title: row.get::<_, Label>(2)?.0 })
    }

    fn serves(&self, db: &Connection, main: &Self) -> Result<bool, StoreError> {
        let request = replay(db, resolve(db, &self.id.to_string())?)?.request;
        let mut texts = request.messages().iter().map(|message| request.text_of(message));
        if self.kind == Kind::Title.name() {
            let opening = main.title.trim_end_matches('…');
            let quotes = |text: String| text.split_whitespace().collect::<Vec<_>>().join(" ").contains(opening);
            Ok(main.kind == Kind::Chat.name() && !opening.is_empty() && texts.any(quotes))
        } else if self.kind == Kind::SubAgent.name() {
            let tenant: String =
                db.query_row("SELECT tenant FROM conversations WHERE id = ?", [self.id.0], |r| r.get(0))?;
            let path = Path::of(&tenant, &request);
            let mut briefed = db.prepare("SELECT 1 FROM clues WHERE clue = ? AND conversation = ?")?;
            Ok(texts.any(|text| briefed.exists((Kind::brief(&path, &text).0, main.id.0)).unwrap_or(false)))
        } else {
            let sql = "SELECT 1 FROM log WHERE conversation = ?1 AND entry ->> '$.action.summary.text' != ''
                       AND instr(?2, entry ->> '$.action.summary.text')";
            Ok(db.prepare(sql)?.exists((main.id.0, texts.next_back()))?)
        }
    }
}

/// Every conversation that has had no turn and no change since that time.
pub fn unused_since(db: &Connection, time: Seconds) -> Result<Vec<ConversationId>, StoreError> {
    let mut query = db.prepare(
        "SELECT conversation FROM (SELECT conversation, started + duration AS used FROM turns
         UNION ALL SELECT conversation, created FROM log) GROUP BY conversation HAVING max(used) < ?",
    )?;
    Ok(query.query_map([time], |row| row.get(0).map(ConversationId))?.collect::<Result<_, _>>()?)
}
