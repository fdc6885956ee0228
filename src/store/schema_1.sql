-- JSON texts exactly as they arrived: messages, tool lists, heads and options. Each is stored once.
CREATE TABLE texts (
    digest BLOB NOT NULL UNIQUE,
    json   TEXT NOT NULL
) STRICT;

-- One row for each distinct message after a distinct history. `text` is the first spelling seen.
CREATE TABLE nodes (
    id     BLOB PRIMARY KEY,
    parent BLOB,
    depth  INTEGER NOT NULL,
    text   BLOB NOT NULL,
    turn   INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- The same histories by their exact bytes, so that one id gives back what went upstream.
CREATE TABLE spellings (
    id     BLOB PRIMARY KEY,
    parent BLOB,
    text   BLOB NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE conversations (
    id        BLOB PRIMARY KEY,
    tenant    TEXT NOT NULL,
    kind      TEXT NOT NULL,
    title     TEXT NOT NULL,
    leaf      BLOB NOT NULL,
    last_turn INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX conversations_by_age ON conversations (last_turn);

-- One request. Times are seconds, `started` since the Unix epoch. A count is NULL if the engine did not give it.
CREATE TABLE turns (
    id               INTEGER PRIMARY KEY,
    conversation     BLOB NOT NULL,
    node             BLOB NOT NULL,
    spelling         BLOB NOT NULL,
    head             BLOB NOT NULL,
    tools            BLOB,
    options          BLOB NOT NULL,
    backend          TEXT NOT NULL,
    model            TEXT NOT NULL,
    purpose          TEXT NOT NULL,
    outcome          TEXT NOT NULL,
    started          REAL NOT NULL,
    first_token      REAL,
    duration         REAL NOT NULL,
    prompt_tokens    INTEGER,
    cached_tokens    INTEGER,
    generated_tokens INTEGER,
    miss             TEXT,
    changes          TEXT NOT NULL,
    unfinished       TEXT
) STRICT;
CREATE INDEX turns_by_conversation ON turns (conversation);

-- What went on to the view, for a turn that the steady prefix changed. `spelling` and `updates` are the last links of
-- chains in `spellings`, of messages and of `steady::Update`s.
CREATE TABLE holds (
    turn     INTEGER PRIMARY KEY,
    head     BLOB NOT NULL,
    tools    BLOB,
    spelling BLOB NOT NULL,
    updates  BLOB
) STRICT;

-- For a turn that missed: the tokens read again, and a `steady::Difference` as JSON.
CREATE TABLE misses (
    turn       INTEGER PRIMARY KEY,
    tokens     INTEGER NOT NULL,
    difference TEXT
) STRICT;

CREATE TABLE replies (
    turn   INTEGER NOT NULL,
    choice INTEGER NOT NULL,
    node   BLOB NOT NULL,
    text   BLOB NOT NULL,
    PRIMARY KEY (turn, choice)
) STRICT, WITHOUT ROWID;

-- The Responses API's names for replies. `instructions` is how many bytes of the turn's system message were those.
CREATE TABLE responses (
    id           BLOB PRIMARY KEY,
    turn         INTEGER NOT NULL,
    instructions INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE clues (
    clue         BLOB PRIMARY KEY,
    conversation BLOB NOT NULL
) STRICT, WITHOUT ROWID;

-- Folds, undos, pins and the like, in the order made. An entry is a `view::Entry` as JSON, and is never changed.
CREATE TABLE log (
    number       INTEGER PRIMARY KEY,
    conversation BLOB NOT NULL,
    created      REAL NOT NULL,
    entry        TEXT NOT NULL
) STRICT;
CREATE INDEX log_by_conversation ON log (conversation);

-- The words of every message that has been folded. A row of `search` has the number of its node here.
CREATE TABLE indexed (
    number INTEGER PRIMARY KEY,
    node   BLOB NOT NULL UNIQUE
) STRICT;
CREATE VIRTUAL TABLE search USING fts5 (text, content = '', contentless_delete = 1);

-- Each warming that read or restored something. `line` is a conversation or a kept prefix.
CREATE TABLE warmings (
    line        BLOB NOT NULL,
    backend     TEXT NOT NULL,
    model       TEXT NOT NULL,
    started     REAL NOT NULL,
    duration    REAL NOT NULL,
    read_tokens INTEGER NOT NULL
) STRICT;

-- Folders given to `keepwarm watch`, by their real path and as they were named.
CREATE TABLE watched (
    folder TEXT NOT NULL PRIMARY KEY,
    alias  TEXT NOT NULL
) STRICT;

CREATE TABLE links (
    conversation BLOB PRIMARY KEY,
    folder       TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- A folder's files as a git tree, or the `trouble` for which there is none. Before a model step, it has the request's
-- last `node`, and the reply's position and meaning. Before a restore, it has that one's `target` instead.
CREATE TABLE moments (
    number       INTEGER PRIMARY KEY,
    id           BLOB NOT NULL UNIQUE,
    conversation BLOB NOT NULL,
    folder       TEXT NOT NULL,
    node         BLOB,
    at           INTEGER,
    reply        BLOB,
    target       TEXT,
    tree         TEXT,
    trouble      TEXT
) STRICT;
CREATE INDEX moments_by_conversation ON moments (conversation);

-- Prefixes that the user wants warm for good.
CREATE TABLE kept (
    id           BLOB NOT NULL PRIMARY KEY,
    name         TEXT NOT NULL,
    created      REAL NOT NULL,
    request      TEXT NOT NULL,
    conversation BLOB -- The one that it was made from.
) STRICT;

-- What was learnt about an engine, and the list of its snapshot files. Losing a note costs time, never history.
CREATE TABLE notes (
    owner TEXT NOT NULL,
    name  TEXT NOT NULL,
    json  TEXT NOT NULL,
    PRIMARY KEY (owner, name)
) STRICT;
