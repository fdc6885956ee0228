//! Which conversations to forget. An agent's requests for a title, a summary or a sub-agent's work are conversations of
//! their own, which quote the one that they serve.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension};
use serde::{Deserialize, Serialize};

use super::age::last_use;
use crate::clock::Seconds;
use crate::digest::Digest;
use crate::store::schema::Label;
use crate::store::{Store, StoreError, replay, resolve};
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
    /// What has turns or a log, but is not listed, as when a damaged database was replaced.
    pub strays: Vec<ConversationId>,
}

impl Store {
    /// Newest first, as those borrow from the older.
    pub async fn choose_all(&self) -> Result<Choice, StoreError> {
        self.run(|db| {
            let mut listed = db.prepare("SELECT id, kind, title FROM conversations ORDER BY last_turn DESC")?;
            let mut strays = db.prepare("SELECT conversation FROM last_uses EXCEPT SELECT id FROM conversations")?;
            Ok(Choice {
                chosen: listed.query_map([], Named::from_row)?.collect::<Result<_, _>>()?,
                strays: strays.query_map([], |row| row.get(0).map(ConversationId))?.collect::<Result<_, _>>()?,
                bystanders: Vec::new(),
            })
        })
        .await
    }

    /// The conversations with these names, and their side requests. Each that is read takes a job of its own.
    pub async fn choose(&self, names: Vec<String>) -> Result<Choice, StoreError> {
        let (mut chosen, mut ids, mut bystanders) = (Vec::new(), HashSet::new(), BTreeSet::new());
        let mut mains = Vec::new();
        for name in names {
            let named = self.run(move |db| Named::called(db, &name)).await?;
            mains.extend(ids.insert(named.id).then(|| Arc::new(named)));
        }
        while !mains.is_empty() {
            let mut sides: BTreeMap<Digest, Vec<Arc<Named>>> = BTreeMap::new();
            for main in mains.drain(..) {
                let id = main.id;
                for side in self.run(move |db| sides_of_its_time(db, id)).await? {
                    sides.entry(side).or_default().push(main.clone());
                }
                chosen.push(Named::clone(&main));
            }
            sides.retain(|side, _| !ids.contains(&ConversationId(*side)));
            for (side, suspects) in sides {
                let serving = move |db: &_| {
                    let side = Named::called(db, &side.to_string())?;
                    Ok::<_, StoreError>(side.serves(db, &suspects)?.then_some(side))
                };
                // One that cannot be read back is still named as a bystander.
                if let Some(named) = self.run(move |db| Ok(serving(db).ok().flatten())).await? {
                    bystanders.remove(&side);
                    ids.insert(named.id);
                    mains.push(Arc::new(named));
                } else {
                    bystanders.insert(side);
                }
            }
        }
        Ok(Choice { chosen, bystanders: bystanders.into_iter().map(ConversationId).collect(), strays: Vec::new() })
    }
}

impl Named {
    fn from_row(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self { id: ConversationId(row.get(0)?), kind: row.get(1)?, title: row.get::<_, Label>(2)?.0 })
    }

    fn called(db: &Connection, name: &str) -> Result<Self, StoreError> {
        let id = resolve(db, name)?.conversation.0;
        Ok(db.query_row("SELECT id, kind, title FROM conversations WHERE id = ?", [id], Self::from_row)?)
    }

    /// Whether this side request serves any of them.
    fn serves(&self, db: &Connection, mains: &[Arc<Self>]) -> Result<bool, StoreError> {
        let request = replay(db, resolve(db, &self.id.to_string())?)?.request;
        let mut texts = request.messages().iter().map(|message| request.text_of(message));
        if [Kind::Title, Kind::Check].map(Kind::name).contains(&self.kind.as_str()) {
            let chats = mains.iter().filter(|main| main.kind == Kind::Chat.name());
            let openings = chats.map(|main| main.title.trim_end_matches('…')).filter(|opening| !opening.is_empty());
            let mut texts = texts.map(|text| text.split_whitespace().collect::<Vec<_>>().join(" "));
            Ok(texts.any(|text| openings.clone().any(|opening| text.contains(opening))))
        } else if self.kind == Kind::SubAgent.name() {
            let tenant: String =
                db.query_row("SELECT tenant FROM conversations WHERE id = ?", [self.id.0], |r| r.get(0))?;
            let path = Path::of(&tenant, &request);
            let mut briefed = db.prepare("SELECT conversation FROM clues WHERE clue = ?")?;
            let mut briefers =
                texts.filter_map(|text| briefed.query_row([Kind::brief(&path, &text).0], |row| row.get(0)).ok());
            Ok(briefers.any(|id: Digest| mains.iter().any(|main| main.id.0 == id)))
        } else {
            let mut quoted = db.prepare(
                "SELECT 1 FROM log WHERE conversation = ?1 AND entry ->> '$.action.summary.text' != ''
                 AND instr(?2, entry ->> '$.action.summary.text')",
            )?;
            let last = texts.next_back();
            Ok(mains.iter().any(|main| quoted.exists((main.id.0, &last)).unwrap_or(false)))
        }
    }
}

fn sides_of_its_time(db: &Connection, main: ConversationId) -> Result<Vec<Digest>, StoreError> {
    let mut began = db.prepare_cached("SELECT began - ? FROM conversations WHERE id = ?")?;
    let from: Option<Seconds> = began.query_row((MARGIN, main.0), |row| row.get(0)).optional()?.flatten();
    let mut query = db.prepare_cached("SELECT id FROM conversations WHERE kind != 'chat' AND began BETWEEN ? AND ?")?;
    Ok(query.query_map((from, last_use(db, main)? + MARGIN), |row| row.get(0))?.collect::<Result<_, _>>()?)
}
