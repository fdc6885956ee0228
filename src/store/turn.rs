//! Writes one turn: the request's new messages, the replies, and the figures.

use rusqlite::{Connection, named_params};

use super::history::preview;
use super::{StoreError, hold};
use crate::digest::Digest;
use crate::tree::Lesson;
use crate::turn::Turn;
use crate::wire::{Role, is_context, json_array, json_object};

impl Turn {
    pub(super) fn write(&self, db: &Connection) -> Result<(), StoreError> {
        let (request, complete) = (&*self.steady.client, self.outcome.has_reply());
        let spellings = Digest::chain(self.path.root.0, request.history().iter().map(|message| message.spelling));
        let head = json_array(request.head().iter().map(|message| request.bytes_of(message)));
        let options = json_object(request.fields().filter(|(name, _)| !matches!(*name, "messages" | "tools")));
        let unfinished = (!complete && !self.replies.is_empty()).then(|| json_array(self.replies.iter().map(|r| &r.0)));
        let turn = db
            .prepare_cached(
                "INSERT INTO turns VALUES (NULL, :conversation, :node, :spelling, :head, :tools, :options, :backend,
                    :model, :purpose, :outcome, :started, :first_token, :duration, :prompt, :cached, :generated, :miss,
                    :changes, :unfinished)",
            )?
            .insert(named_params! {
                ":conversation": self.conversation.0,
                ":node": self.path.tip().0,
                ":spelling": spellings.last(),
                ":head": text(db, &head)?,
                ":tools": request.raw("tools").map(|tools| text(db, tools)).transpose()?,
                ":options": text(db, &options)?,
                ":backend": self.backend,
                ":model": self.model,
                ":purpose": self.purpose.name(),
                ":outcome": self.outcome.name(),
                ":started": self.started,
                ":first_token": self.first_token,
                ":duration": self.duration,
                ":prompt": self.counts.prompt,
                ":cached": self.counts.cached,
                ":generated": self.counts.generated,
                ":miss": self.miss.as_ref().map(|miss| miss.reason.name()),
                ":changes": serde_json::to_string(&self.changes)?,
                ":unfinished": unfinished.as_deref().map(String::from_utf8_lossy),
            })?;
        hold::write(db, turn, self.path.root, &self.steady)?;
        self.miss.iter().try_for_each(|miss| miss.write(db, turn))?;

        let mut add_node = db.prepare_cached("INSERT OR IGNORE INTO nodes VALUES (?, ?, ?, ?, ?)")?;
        let mut add_spelling = db.prepare_cached("INSERT OR IGNORE INTO spellings VALUES (?, ?, ?)")?;
        // Newest first: a known spelling means that everything before it is stored too.
        for (index, message) in request.history().iter().enumerate().rev() {
            let parent = index.checked_sub(1);
            if add_spelling.execute((spellings[index], parent.map(|at| spellings[at]), message.spelling))? == 0 {
                break;
            }
            let text = text(db, request.bytes_of(message))?;
            let nodes = &self.path.nodes;
            add_node.execute((nodes[index].0, parent.map(|at| nodes[at].0), index + 1, text, turn))?;
        }
        let replies = if complete { self.replies.as_slice() } else { &[] };
        for (choice, (json, message)) in replies.iter().enumerate() {
            let (node, text) = (self.path.tip().child(message).0, text(db, json.as_bytes())?);
            add_node.execute((node, self.path.tip().0, self.path.nodes.len() + 1, text, turn))?;
            db.prepare_cached("INSERT INTO replies VALUES (?, ?, ?, ?)")?.execute((turn, choice, node, text))?;
        }

        let leaf = replies.first().map_or(self.path.tip(), |(_, reply)| self.path.tip().child(reply)).0;
        let mut move_on = db.prepare_cached("UPDATE conversations SET leaf = ?, last_turn = ? WHERE id = ?")?;
        if self.moves_leaf && move_on.execute((leaf, turn, self.conversation.0))? == 0 {
            let row = (self.conversation.0, &self.tenant, self.kind.name(), self.title(), leaf, turn);
            db.prepare_cached("INSERT INTO conversations VALUES (?, ?, ?, ?, ?, ?)")?.execute(row)?;
        }
        teach(db, &self.lessons)
    }

    /// The last user message before the first reply: agents put their start-up context ahead of it, or in tags.
    fn title(&self) -> String {
        let opening = self.steady.client.history().iter().take_while(|message| message.role != Role::Assistant);
        let asked = opening.filter(|message| message.role == Role::User);
        let asked = asked.map(|message| self.steady.client.value_of(message));
        let message = asked.max_by_key(|message| !is_context(message));
        message.as_ref().map(preview).unwrap_or_default()
    }
}

pub(super) fn teach(db: &Connection, lessons: &[Lesson]) -> Result<(), StoreError> {
    for (clue, conversation) in lessons {
        match conversation {
            Some(id) => db.prepare_cached("INSERT OR REPLACE INTO clues VALUES (?, ?)")?.execute((clue.0, id.0))?,
            None => db.prepare_cached("DELETE FROM clues WHERE clue = ?")?.execute([clue.0])?,
        };
    }
    Ok(())
}

pub(super) fn text(db: &Connection, json: &[u8]) -> rusqlite::Result<Digest> {
    let digest = Digest::of(json);
    if !db.prepare_cached("SELECT 1 FROM texts WHERE digest = ?")?.exists([digest])? {
        db.prepare_cached("INSERT INTO texts VALUES (?, ?)")?.execute((digest, String::from_utf8_lossy(json)))?;
    }
    Ok(digest)
}
