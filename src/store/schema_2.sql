-- A search indexes what it looks through, in memory. FTS5 cannot erase a word without rewriting its index: even with
-- `secure-delete`, words live on as the keys of its pages.
DROP TABLE search;
DROP TABLE indexed;

-- Version 1 did not overwrite what it deleted or moved, so the file is rewritten once.
INSERT INTO notes VALUES ('', 'unrewritten', 'true');

-- The rows of `texts`, `spellings` and `nodes` that each conversation needs: see `uses.rs`. A text has depth 0. For a
-- borrowed node, `turn` is the first that is known to have had it, and `spelling` that turn's link at its depth.
CREATE TABLE uses (
    conversation BLOB NOT NULL,
    depth        INTEGER NOT NULL,
    kind         INTEGER NOT NULL,
    id           BLOB NOT NULL,
    is_own       INTEGER NOT NULL,
    turn         INTEGER,
    spelling     BLOB,
    PRIMARY KEY (conversation, depth, kind, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX borrowings ON uses (id, kind, turn) WHERE NOT is_own;

-- Conversations and kept prefixes that are forgotten, but may still have rows, snapshots or copies of files. `reason`
-- is 'order' or 'age' for a conversation, and 'kept' for a prefix.
CREATE TABLE forgetting (
    number INTEGER PRIMARY KEY,
    id     BLOB NOT NULL UNIQUE,
    reason TEXT NOT NULL,
    began  REAL
) STRICT;
CREATE INDEX clues_by_conversation ON clues (conversation);
CREATE INDEX responses_by_turn ON responses (turn);
CREATE INDEX warmings_by_line ON warmings (line);

ALTER TABLE conversations ADD COLUMN began REAL;
UPDATE conversations SET began = (SELECT min(started) FROM turns WHERE conversation = conversations.id);
CREATE INDEX side_requests ON conversations (began) WHERE kind != 'chat';

-- Everything that has a turn or a log was last used no earlier than `used`. Only retention raises that, when it finds
-- it too low, so a turn need not.
CREATE TABLE last_uses (
    conversation BLOB PRIMARY KEY,
    used         REAL NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;
CREATE INDEX last_uses_by_time ON last_uses (used);
INSERT INTO last_uses (conversation) SELECT conversation FROM turns UNION SELECT conversation FROM log;
CREATE TRIGGER used_by_turn AFTER INSERT ON turns BEGIN
    INSERT OR IGNORE INTO last_uses (conversation) VALUES (new.conversation);
END;
CREATE TRIGGER used_by_log AFTER INSERT ON log BEGIN
    INSERT OR IGNORE INTO last_uses (conversation) VALUES (new.conversation);
END;

-- The other conversation whose lines a difference shows. Version 1 did not record it, so the miss of a first turn may
-- quote any that began before `quotes_until`.
ALTER TABLE misses ADD COLUMN quoted BLOB;
ALTER TABLE misses ADD COLUMN quotes_until REAL;
UPDATE misses SET quotes_until = first.began FROM (SELECT id, min(started) AS began FROM turns GROUP BY conversation) first
WHERE turn = first.id AND difference NOTNULL;
CREATE INDEX misses_by_quoted ON misses (quoted) WHERE quoted NOTNULL;
CREATE INDEX misses_by_time ON misses (quotes_until) WHERE quotes_until NOTNULL;

-- The digests of each kept prefix's messages, apart from system messages.
CREATE TABLE kept_messages (
    kept    BLOB NOT NULL,
    message BLOB NOT NULL,
    PRIMARY KEY (kept, message)
) STRICT, WITHOUT ROWID;
CREATE INDEX kept_by_message ON kept_messages (message);
CREATE INDEX kept_by_conversation ON kept (conversation);
CREATE TRIGGER no_longer_kept AFTER DELETE ON kept BEGIN
    DELETE FROM kept_messages WHERE kept = old.id;
END;

-- A link holds while the conversation's agent gives `said` as its working directory. Version 1 also stored guesses,
-- so its links hold only while the agent gives none.
ALTER TABLE links RENAME TO old_links;
CREATE TABLE links (
    conversation BLOB NOT NULL,
    said         TEXT NOT NULL DEFAULT '',
    folder       TEXT NOT NULL,
    PRIMARY KEY (conversation, said)
) STRICT, WITHOUT ROWID;
INSERT INTO links SELECT conversation, '', folder FROM old_links;
DROP TABLE old_links;

-- Whether the moment's folder may be such a guess.
ALTER TABLE moments ADD COLUMN is_guess INTEGER NOT NULL DEFAULT 1;

-- Restores that have begun and not ended. `before` is a git tree, and `plan` a `workspace::Plan` as JSON.
CREATE TABLE intents (
    id           BLOB NOT NULL PRIMARY KEY,
    conversation BLOB NOT NULL,
    folder       TEXT NOT NULL,
    before       TEXT NOT NULL,
    plan         TEXT NOT NULL
) STRICT;
CREATE INDEX intents_by_conversation ON intents (conversation);

-- For finding the conversations that a node lies in.
CREATE INDEX nodes_by_parent ON nodes (parent);
CREATE INDEX turns_by_node ON turns (node);

-- The replies that were written in each conversation, under every clue that leads to one.
CREATE TABLE written (
    clue         BLOB NOT NULL,
    conversation BLOB NOT NULL,
    node         BLOB NOT NULL,
    turn         INTEGER NOT NULL,
    PRIMARY KEY (conversation, clue)
) STRICT, WITHOUT ROWID;
CREATE INDEX written_by_clue ON written (clue, turn);

-- Histories that change before their end: see `pieces.rs`. A `spelling` in `turns` or `holds` may name one of these.
CREATE TABLE pieces (
    conversation BLOB NOT NULL,
    id           BLOB NOT NULL,
    level        INTEGER NOT NULL,
    items        BLOB NOT NULL,
    UNIQUE (conversation, id)
) STRICT;
