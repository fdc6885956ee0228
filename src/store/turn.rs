//! Writes one turn: the request's new messages, the replies, and the figures.

use rusqlite::{Connection, named_params};

use super::history::preview;
use super::uses::{Form, Item, Kind};
use super::{StoreError, clues, forget, hold, pieces};
use crate::digest::Digest;
use crate::tree::{ConversationId, Written};
use crate::turn::{Gain, Turn};
use crate::wire::{ChatRequest, Role, is_context, json_array, json_object};

impl Turn {
    pub(super) fn write(&self, db: &Connection) -> Result<(), StoreError> {
        let conversation = self.conversation;
        // It was placed just before its conversation was forgotten, and goes with that.
        if forget::is_under_way(db, conversation)? {
            return Ok(());
        }
        let (request, complete) = (&*self.steady.client, self.outcome.has_reply());
        let (spellings, pieces) = match self.path.is_revised {
            false => (add_chain(db, conversation, self.path.root.0, &texts_of(request))?, None),
            true => (Vec::new(), Some(pieces::write(db, conversation, &texts_of(request))?)),
        };
        let head = json_array(request.head().iter().map(|message| request.bytes_of(message)));
        let options = json_object(request.fields().filter(|(name, _)| !matches!(*name, "messages" | "tools")));
        let unfinished = (!complete && !self.replies.is_empty()).then(|| json_array(self.replies.iter().map(|r| &r.0)));
        let turn = db
            .prepare_cached(
                "INSERT INTO turns VALUES (NULL, :conversation, :node, :spelling, :head, :tools, :options, :backend,
                    :model, :purpose, :outcome, :started, :first_token, :duration, :prompt, :cached, :generated, :miss,
                    :changes, :unfinished, :queued, :pace, :spared, :spared_by, :error)",
            )?
            .insert(named_params! {
                ":conversation": self.conversation.0,
                ":node": self.path.tip().0,
                ":spelling": spellings.last().or(pieces.as_ref()),
                ":head": text(db, conversation, &head)?,
                ":tools": request.raw("tools").map(|tools| text(db, conversation, tools)).transpose()?,
                ":options": text(db, conversation, &options)?,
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
                ":queued": self.queued,
                ":pace": self.pace,
                ":spared": self.gain.map(|gain| gain.tokens),
                ":spared_by": self.gain.and_then(Gain::cause),
                ":error": self.error,
            })?;
        hold::write(db, conversation, turn, &self.path, &self.steady)?;
        self.miss.iter().try_for_each(|miss| miss.write(db, turn))?;

        let nodes = &self.path.nodes;
        // Newest first: a known node means that everything before it is stored too.
        for (index, message) in request.history().iter().enumerate().rev() {
            let node = Item { kind: Kind::Node, depth: index + 1, id: nodes[index].0 };
            let form = Form { turn: Some(turn), spelling: spellings.get(index).copied() };
            if !add_node(db, conversation, node, index.checked_sub(1).map(|at| nodes[at].0), message.spelling, form)? {
                break;
            }
            add_text(db, conversation, message.spelling, request.bytes_of(message))?;
        }
        let replies = if complete { self.replies.as_slice() } else { &[] };
        for (choice, (json, message)) in replies.iter().enumerate() {
            let node = Item { kind: Kind::Node, depth: nodes.len() + 1, id: self.path.tip().child(message).0 };
            let (text, form) = (text(db, conversation, json.as_bytes())?, Form { turn: Some(turn), spelling: None });
            add_node(db, conversation, node, Some(self.path.tip().0), text, form)?;
            db.prepare_cached("INSERT INTO replies VALUES (?, ?, ?, ?)")?.execute((turn, choice, node.id, text))?;
        }

        let leaf = replies.first().map_or(self.path.tip(), |(_, reply)| self.path.tip().child(reply)).0;
        let mut move_on = db.prepare_cached("UPDATE conversations SET leaf = ?, last_turn = ? WHERE id = ?")?;
        if self.moves_leaf && move_on.execute((leaf, turn, self.conversation.0))? == 0 {
            let row = (self.conversation.0, &self.tenant, self.kind.name(), self.title(), leaf, turn, self.started);
            db.prepare_cached("INSERT INTO conversations VALUES (?, ?, ?, ?, ?, ?, ?)")?.execute(row)?;
        }
        for (clue, node) in &self.written {
            clues::add_written(db, turn, *clue, Written { conversation, node: *node })?;
        }
        clues::teach(db, &self.lessons)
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

/// Stores a text for as long as the conversation is stored.
pub(super) fn text(db: &Connection, conversation: ConversationId, json: &[u8]) -> rusqlite::Result<Digest> {
    let digest = Digest::of(json);
    add_text(db, conversation, digest, json).map(|()| digest)
}

/// Of its history, each with its digest.
pub(super) fn texts_of(request: &ChatRequest) -> Vec<(Digest, &[u8])> {
    request.history().iter().map(|message| (message.spelling, request.bytes_of(message))).collect()
}

/// Stores texts as a chain in `spellings`, and gives its links.
pub(super) fn add_chain(
    db: &Connection,
    conversation: ConversationId,
    root: Digest,
    texts: &[(Digest, &[u8])],
) -> rusqlite::Result<Vec<Digest>> {
    let links = Digest::chain(root, texts.iter().map(|(digest, _)| *digest));
    let mut add = db.prepare_cached("INSERT OR IGNORE INTO spellings VALUES (?, ?, ?)")?;
    // Newest first: a known link means that everything before it is stored too.
    for (index, (digest, json)) in texts.iter().enumerate().rev() {
        let link = Item { kind: Kind::Spelling, depth: index + 1, id: links[index] };
        if add.execute((link.id, index.checked_sub(1).map(|parent| links[parent]), digest))? == 0 {
            link.borrow(db, conversation, Form::default())?;
            break;
        }
        link.own(db, conversation)?;
        add_text(db, conversation, *digest, json)?;
    }
    Ok(links)
}

/// Says whether it is new. If so, the conversation must go on to store its text and its parent.
fn add_node(
    db: &Connection,
    conversation: ConversationId,
    node: Item,
    parent: Option<Digest>,
    text: Digest,
    form: Form,
) -> rusqlite::Result<bool> {
    let mut add = db.prepare_cached("INSERT OR IGNORE INTO nodes VALUES (?, ?, ?, ?, ?)")?;
    let is_new = add.execute((node.id, parent, node.depth, text, form.turn))? > 0;
    if is_new { node.own(db, conversation) } else { node.borrow(db, conversation, form) }.map(|()| is_new)
}

pub(super) fn add_text(
    db: &Connection,
    conversation: ConversationId,
    digest: Digest,
    json: &[u8],
) -> rusqlite::Result<()> {
    if db.prepare_cached("SELECT 1 FROM texts WHERE digest = ?")?.exists([digest])? {
        return Item::text(digest).borrow(db, conversation, Form::default());
    }
    db.prepare_cached("INSERT INTO texts VALUES (?, ?)")?.execute((digest, String::from_utf8_lossy(json)))?;
    Item::text(digest).own(db, conversation)
}
