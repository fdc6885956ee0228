use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use proptest::prelude::*;
use serde_json::{Value, json};

use super::removal::{BY_CONVERSATION, BY_TURN, Removal};
use super::*;
use crate::steady::{Difference, SteadyRequest};
use crate::store::tests::turn_of;
use crate::store::{Kept, migration, resolve, uses};
use crate::tree::{Clue, Kind, MissReason};
use crate::turn::{Miss, Outcome, Turn};
use crate::wire::ChatRequest;

/// Tables whose rows go in a way of their own. `notes` is swept by `Notes::erase`.
const SPECIAL: &[&str] =
    &["conversations", "turns", "moments", "uses", "texts", "nodes", "spellings", "kept", "kept_messages", "notes"];
/// Tables that hold nothing of any conversation.
const UNRELATED: &[&str] = &["watched", "forgetting"];

fn id(number: usize) -> ConversationId {
    ConversationId(Digest::of(number.to_string()))
}

/// The last message is the reply. Its `reasoning` is in the spelling of each of the model's, and not in their meaning.
fn turn(conversation: usize, texts: &[String], reasoning: &str) -> Turn {
    let message = |(at, text): (usize, &String)| match (texts.len() - at) % 2 {
        0 => json!({"role": "user", "content": text}),
        _ => json!({"role": "assistant", "content": text, "reasoning_content": reasoning}),
    };
    let mut messages: Vec<Value> = texts.iter().enumerate().map(message).collect();
    let reply = messages.pop().unwrap();
    let lessons = vec![(Clue(Digest::of(format!("{conversation} {texts:?}"))), Some(id(conversation)))];
    Turn { conversation: id(conversation), lessons, ..turn_of(&messages, &reply, Outcome::Complete) }
}

fn texts(mark: &str, count: usize) -> Vec<String> {
    (0..count).map(|at| format!("{mark} {at}")).collect()
}

fn in_memory() -> Connection {
    let mut db = Connection::open_in_memory().unwrap();
    migration::migrate(&mut db, migration::LATEST).unwrap();
    db
}

fn column(db: &Connection, sql: &str) -> BTreeSet<String> {
    db.prepare(sql).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

async fn forget(store: &Store, ids: &[ConversationId], reason: Reason) -> Removed {
    store.begin_forgetting(ids, reason, &mut HashSet::new()).await.unwrap();
    let removed = store.remove_forgotten().await.unwrap();
    store.scrub().await.unwrap();
    store.end_forgetting().await.unwrap();
    removed
}

/// Counts steps of SQLite's virtual machine on the writer's connection.
#[derive(Default)]
struct Work {
    total: AtomicUsize,
    since_commit: AtomicUsize,
    longest_transaction: AtomicUsize,
}

impl Work {
    fn from_now_on(store: &Store) -> Arc<Self> {
        let work = Arc::new(Self::default());
        let (stepping, committing) = (work.clone(), work.clone());
        let step = move || {
            [&stepping.total, &stepping.since_commit].iter().for_each(|count| _ = count.fetch_add(1, Relaxed));
            false
        };
        let commit = move || {
            committing.longest_transaction.fetch_max(committing.since_commit.swap(0, Relaxed), Relaxed);
            false
        };
        let watch = |db: &mut crate::store::Database| {
            db.writer.progress_handler(1, Some(step)).unwrap();
            db.writer.commit_hook(Some(commit)).unwrap();
        };
        store.submit(Box::new(watch)).unwrap();
        work
    }
}

/// Conversations of a later day with one opening, and with something in most tables.
async fn crowded(folder: &Path, count: usize) -> Store {
    let store = Store::open(folder).unwrap();
    let fill = move |db: &Connection| {
        for number in 100..100 + count {
            let mut one = turn(number, &[texts("opening", 2), texts(&number.to_string(), 2)].concat(), "");
            let difference = Some(Difference { place: "here".into(), before: "a".into(), after: "b".into() });
            one.miss = Some(Miss {
                reason: MissReason::FirstSight,
                tokens: 9,
                difference,
                quoted: Some(crate::turn::Quoted::Conversation(id(100))),
            });
            (one.kind, one.started) = ([Kind::Chat, Kind::Title][number % 2], 1e6);
            one.write(db)?;
            let (request, line) = (String::from_utf8_lossy(one.steady.client.body()).into(), id(number).0);
            Kept { id: Digest::of(line), name: "a".into(), created: 1e6, request, conversation: Some(line) }.add(db)?;
            db.execute("INSERT INTO log VALUES (NULL, ?, 1e6, '{}')", [line])?;
            db.execute("INSERT INTO warmings VALUES (?, '', '', 0, 0, 0)", [line])?;
            db.execute("INSERT INTO responses VALUES (?, ?, 0)", (line, number + 1000))?;
        }
        Ok(())
    };
    store.run(fill).await.unwrap();
    store
}

#[test]
fn forgetting_knows_every_table() {
    let known = BY_CONVERSATION.iter().map(|(table, ..)| table).chain(BY_TURN).chain(SPECIAL).chain(UNRELATED);
    assert_eq!(
        column(&in_memory(), "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"),
        known.map(|table| table.to_string()).collect(),
        "say in src/store/forget what becomes of a new table's rows"
    );
}

#[test]
fn the_rows_of_a_conversation_or_a_turn_are_found_by_an_index() {
    let (db, by_turn) = (in_memory(), BY_TURN.iter().map(|table| (*table, "turn")));
    for (table, owner) in BY_CONVERSATION.iter().map(|(table, _, owner)| (*table, *owner)).chain(by_turn) {
        let sql = format!("EXPLAIN QUERY PLAN SELECT * FROM {table} WHERE {owner} = 1");
        let plan: String = db.query_row(&sql, [], |row| row.get("detail")).unwrap();
        assert!(plan.starts_with("SEARCH"), "{plan}");
    }
}

#[tokio::test]
async fn the_work_of_writing_forgetting_and_retention_does_not_grow_with_the_store() {
    let mut totals = Vec::new();
    for others in [10, 300] {
        let folder = tempfile::tempdir().unwrap();
        let store = crowded(folder.path(), others).await;
        assert_eq!(store.unused_since(1000.0).await.unwrap(), []);
        let work = Work::from_now_on(&store);
        for number in [1, 2] {
            store.record(turn(number, &[texts("opening", 2), texts(&number.to_string(), 4)].concat(), ""), None);
        }
        assert_eq!(store.choose(vec![id(1).to_string()]).await.unwrap().chosen.len(), 1);
        let removed = forget(&store, &[id(1)], Reason::Named).await;
        assert_eq!((removed.messages, removed.shared), (4, 2));
        let old = store.unused_since(2000.0).await.unwrap();
        assert_eq!(forget(&store, &old, Reason::UnusedSince(2000.0)).await.messages, 4);
        totals.push(work.total.load(Relaxed));
    }
    assert!(totals[0] > 500 && totals[1] < totals[0] + 100, "{totals:?}");
}

#[tokio::test]
async fn no_transaction_grows_with_what_is_forgotten() {
    let mut longest = Vec::new();
    for size in [300, 900] {
        let folder = tempfile::tempdir().unwrap();
        let store = crowded(folder.path(), size).await;
        store.record(turn(1, &texts("long", size), ""), None);
        let ids: Vec<_> = store.choose_all().await.unwrap().chosen.iter().map(|named| named.id).collect();
        let work = Work::from_now_on(&store);
        let removed = forget(&store, &ids, Reason::All).await;
        assert_eq!((removed.messages, removed.shared), (size + 2 + 2 * size, 0));
        longest.push(work.longest_transaction.load(Relaxed));
        let left = store.run(|db| Ok(column(db, "SELECT json FROM texts UNION SELECT hex(id) FROM uses"))).await;
        assert_eq!(left.unwrap(), BTreeSet::new());
    }
    assert!(longest[0] > 0 && longest[1] < longest[0] * 3 / 2, "{longest:?}");
}

#[tokio::test]
async fn a_conversation_is_hidden_at_once_and_takes_no_more_turns() {
    let folder = tempfile::tempdir().unwrap();
    let (store, first) = (Store::open(folder.path()).unwrap(), turn(1, &texts("a", 2), ""));
    let (clue, node) = (first.lessons[0].0, first.path.tip());
    store.record(first, None);
    store.begin_forgetting(&[id(1)], Reason::Named, &mut HashSet::new()).await.unwrap();
    store.record(turn(1, &texts("a", 4), ""), None);
    for name in ["latest".into(), id(1).to_string(), node.to_string()] {
        assert!(matches!(store.run(move |db| resolve(db, &name)).await, Err(StoreError::NotFound(_))));
    }
    assert_eq!(store.with_clues(move |clues| clues.follow(clue)).await.unwrap(), None);
    assert_eq!(store.remove_forgotten().await.unwrap().messages, 2);
}

#[tokio::test]
async fn retention_spares_what_has_been_used_since_it_was_found() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    store.record(turn(1, &texts("a", 2), ""), None);
    let old = store.unused_since(1000.0).await.unwrap();
    assert_eq!(old, [id(1)]);
    store.record(Turn { started: 2000.0, ..turn(1, &texts("a", 4), "") }, None);
    assert_eq!(forget(&store, &old, Reason::UnusedSince(1000.0)).await.messages, 0);
    assert_eq!(store.unused_since(1000.0).await.unwrap(), []);
    assert_eq!(store.unused_since(3000.0).await.unwrap(), [id(1)]);
}

/// Rows of all sizes are written, changed and deleted among each other, so that pages split, merge and move.
#[tokio::test]
async fn the_files_keep_no_byte_of_what_is_forgotten_and_shrink() {
    let folder = tempfile::tempdir().unwrap();
    let (store, mut random) = (Store::open(folder.path()).unwrap(), fastrand::Rng::with_seed(1));
    let files = || ["", "-wal"].map(|end| std::fs::read(folder.path().join(format!("keepwarm.db{end}"))).unwrap());
    let marks = regex::bytes::Regex::new("<([0-9]+)>").unwrap();
    let mut alive: Vec<usize> = Vec::new();
    for round in 0..8 {
        alive.extend(round * 20..round * 20 + 20);
        for number in alive.iter().chain(&alive).copied() {
            let text = |_| format!("<{number}>").repeat(1 << random.u8(..11)) + &random.u32(..).to_string();
            let texts: Vec<_> = (0..2).map(text).collect();
            let changes = vec![format!("<{number}>").repeat(random.usize(..60))];
            store.record(Turn { changes, ..turn(number, &texts, "") }, None);
        }
        store.settle().await;
        random.shuffle(&mut alive);
        let before = files().concat().len();
        forget(&store, &Vec::from_iter(alive.drain(alive.len() / 2..).map(id)), Reason::Named).await;
        let bytes = files().concat();
        let found: BTreeSet<&[u8]> = marks.find_iter(&bytes).map(|mark| mark.as_bytes()).collect();
        let found: BTreeSet<_> = found.into_iter().map(|mark| String::from_utf8_lossy(mark).into_owned()).collect();
        assert_eq!(found, alive.iter().map(|number| format!("<{number}>")).collect());
        assert!(bytes.len() < before);
    }
    let before = files()[0].len();
    forget(&store, &Vec::from_iter(alive.into_iter().map(id)), Reason::All).await;
    assert!(files()[0].len() < before / 2);
}

/// A conversation, its messages, their reasoning, and whether the steady form differs.
type Sketch = (usize, Vec<bool>, u8, bool);

fn sketches(conversations: std::ops::Range<usize>) -> impl Strategy<Value = Vec<Sketch>> {
    let words = prop::collection::vec(prop::bool::weighted(0.2), 1..5);
    prop::collection::vec((conversations, words, 0..3_u8, any::<bool>()), 1..12)
}

fn write(db: &Connection, (number, words, reasoning, is_held): &Sketch) {
    let texts: Vec<_> = words.iter().flat_map(|word| [word.to_string(), "Done.".into()]).collect();
    let mut one = turn(*number, &texts, &reasoning.to_string());
    if *is_held {
        let request: Arc<ChatRequest> = turn(*number, &texts, "held").steady.client.clone();
        one.steady = Arc::new(SteadyRequest { client: one.steady.client.clone(), request, updates: Vec::new() });
    }
    one.write(db).unwrap();
}

fn contents(db: &Connection) -> BTreeSet<String> {
    let sql = "SELECT json FROM texts UNION SELECT hex(id) FROM spellings UNION SELECT hex(clue) FROM clues
               UNION SELECT hex(n.id) || hex(text) || hex(t.conversation) FROM nodes n LEFT JOIN turns t ON t.id = turn";
    column(db, sql)
}

proptest! {
    #![proptest_config(crate::seeded::cases(64))]

    /// Turns arrive between the slices, with the very messages that are going.
    #[test]
    fn what_is_left_is_as_if_the_forgotten_had_never_been(
        before in sketches(0..5), meanwhile in sketches(2..7), is_migrated: bool, room in 1..9_usize
    ) {
        let (db, expected) = (in_memory(), in_memory());
        before.iter().for_each(|sketch| write(&db, sketch));
        if is_migrated {
            db.execute_batch("DELETE FROM uses").unwrap();
            uses::fill(&db).unwrap();
        }
        [1, 0, 2].into_iter().for_each(|number| _ = hide(&db, id(number), Reason::Named).unwrap());
        let mut removal = Removal::default();
        for sketch in &meanwhile {
            removal.slice(&db, room).unwrap();
            write(&db, sketch);
        }
        // As after a crash.
        while !Removal::default().slice(&db, SLICE).unwrap() {}
        before.iter().chain(&meanwhile).filter(|sketch| sketch.0 > 2).for_each(|sketch| write(&expected, sketch));
        prop_assert_eq!(contents(&db), contents(&expected));

        let count = |sql: &str| column(&db, &format!("SELECT hex(id) FROM {sql}")).len();
        let (nodes, own) = (count("nodes"), crate::store::branches(&db, id(3)).map_or(0, |tree| tree.nodes.len()));
        hide(&db, id(3), Reason::Named).unwrap();
        let mut removal = Removal::default();
        while !removal.slice(&db, room).unwrap() {}
        prop_assert_eq!(removal.removed.messages, nodes - count("nodes"));
        prop_assert_eq!(removal.removed.messages + removal.removed.shared, own);

        (4..7).for_each(|number| _ = hide(&db, id(number), Reason::Named).unwrap());
        while !removal.slice(&db, room).unwrap() {}
        prop_assert_eq!(contents(&db), BTreeSet::new());
    }
}
