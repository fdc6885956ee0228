//! Remembers which history an agent's summary is of, and puts that history back under a fold when the summary returns.
//!
//! Both are entries in the old conversation's log, and clues lead there from the summary's text.

use std::ops::Range;
use std::sync::Arc;

use super::is_allowed;
use crate::agent::{Seam, candidates, clues_in, grafted, is_head_split};
use crate::conversation::compaction::{Contents, make_fold, sized};
use crate::conversation::orders::announce;
use crate::conversation::previous::carry_over;
use crate::conversation::{FoldError, History, Tenant};
use crate::digest::Digest;
use crate::engine::{Call, Work};
use crate::tree::{Address, Clue, ConversationId, Path, Sighting, Trail};
use crate::view::{Action, Entry, Fold, Kind, Summary};
use crate::wire::{ChatRequest, Message, Role};

/// What is kept word for word gets one part in this many of the old prompt: the agent compacted to make room.
const VERBATIM_SHARE: usize = 10;
const LEAST_VERBATIM: usize = 500;

/// How the requests that hold one summary are joined to the history that it replaced.
pub struct Graft {
    /// Of its fold.
    id: Digest,
    old: ChatRequest,
    middle: Range<usize>,
    /// The agent's message that holds the summary.
    at: usize,
    /// A head that is the old one with a part moved into the history. The old one stands in for it.
    split_head: Option<Digest>,
}

/// Marks a stored summary as an agent's.
fn basis() -> Digest {
    Digest::of("the agent's own")
}

/// Call before the agent gets the summary. It is of one of these branches, and the tail that is kept will tell which.
pub async fn remember(histories: &[History], summary: &str) {
    // A clue points to one conversation, and the newest is to have it.
    for history in histories.iter().rev().filter(|history| is_allowed(history, history.tenant.agents.settings.link)) {
        let entry = Summary { end: history.tip() + 1, basis: basis(), text: summary.into(), is_cut: false };
        let stored = history.commit(vec![(history.tip(), Action::Summary(Arc::new(entry)))]).await;
        stored.inspect_err(|error| tracing::warn!("cannot keep an agent's summary: {error}")).ok();
        teach(history, clues_in(history.path.root, summary).collect());
    }
}

/// The request with its old history put back, once the fold over that is in the log. `None` if it is to go as it came.
pub async fn join(
    tenant: &Arc<Tenant>,
    request: &Arc<ChatRequest>,
    call: &Call,
) -> Option<(Arc<ChatRequest>, Arc<Graft>)> {
    let own = tenant.path_of(request);
    let graft = find(tenant, request, &own).await?;
    let head = if graft.split_head == Some(own.system) { &graft.old } else { request };
    let joined = tenant.recents.parse(grafted(head, (&graft.old, &graft.middle), (request, graft.at))).ok()?;
    let path = tenant.path_of(&joined);
    let sighting = recognise(tenant, &joined, &path)?;
    let call =
        Call { work: Work::Chat(joined.clone()), home: tenant.store.home(sighting.conversation), ..call.clone() };
    let history = History::new(tenant.clone(), sighting.conversation, joined.clone(), path, call);
    if !is_allowed(&history, tenant.agents.settings.link) {
        return None;
    }
    if !has_fold(&history, &graft) {
        tenant.running.make_way();
        if sighting.rewritten {
            carry_over(&history).await;
        }
        let said = request.history()[graft.middle.start..=graft.at].iter().filter(|message| !message.is_command);
        let said = said.map(|message| request.text_of(message));
        let (said, made) = (said.collect::<Vec<_>>().join("\n\n"), graft.clone());
        let laid = history.exclusively(async move |history| lay_fold(&history, &made, said).await).await;
        laid.inspect_err(|error| tracing::warn!("cannot link an agent's compaction: {error}")).ok()?;
    }
    let keys = keys(&own, graft.at).into_iter();
    teach(&history, keys.filter(|key| tenant.memory.follow(*key) != Some(history.conversation)).collect());
    Some((joined, graft))
}

/// Clues for a summary where it stands: with the first message after it, and alone. Later summaries may repeat any
/// of its lines, and so take over their clues.
fn keys(path: &Path, at: usize) -> [Clue; 2] {
    let (node, next) = (path.nodes[at], path.nodes.get(at + 1));
    [node.0.then(next.unwrap_or(&node).0), node.0].map(|place| Clue(place.then(basis())))
}

async fn find(tenant: &Arc<Tenant>, request: &ChatRequest, path: &Path) -> Option<Arc<Graft>> {
    let agents = &tenant.agents;
    for at in candidates(request.history()) {
        let [Clue(key), _] = keys(path, at);
        if let Some(graft) = agents.grafts.lock().get(&key) {
            return Some(graft.clone());
        } else if agents.ordinary.lock().get(&key).is_some() {
            continue;
        }
        match search(tenant, request, path, at).await {
            Some(graft) => return Some(agents.grafts.lock().get_or_insert(key, || Arc::new(graft)).clone()),
            None => agents.ordinary.lock().put(key, ()),
        };
    }
    None
}

/// Of the summaries that this message holds, the one whose history has most of the tail, and then the newest.
async fn search(tenant: &Arc<Tenant>, request: &ChatRequest, path: &Path, at: usize) -> Option<Graft> {
    let (messages, mut best) = (request.history(), None::<(usize, Graft)>);
    let text = request.text_of(&messages[at]);
    let mut conversations = Vec::<ConversationId>::new();
    for clue in keys(path, at).into_iter().chain(clues_in(path.root, &text)) {
        conversations.extend(tenant.memory.follow(clue).filter(|found| !conversations.contains(found)));
    }
    for conversation in conversations {
        let Ok(log) = tenant.store.log(conversation) else { continue };
        let is_held = |entry: &&Entry| matches!(&entry.action, Action::Summary(summary) if summary.basis == basis() && text.contains(&summary.text));
        for entry in log.iter().rev().filter(is_held) {
            let address = Address { conversation, node: entry.node };
            let Ok(old) = tenant.replay(address.to_string()).await.map(|leaf| leaf.request) else { continue };
            let Some(Seam { middle, overlap }) = Seam::find(old.history(), messages, at) else { continue };
            let id = entry.node.0.then(path.nodes[at].0);
            let middle = match fold_in(&log, id) {
                Some(fold) => fold.range.clone(),
                None if overlap > 0 || starts_afresh(&old, request, path, at, tenant) => middle,
                None => continue,
            };
            if best.as_ref().is_none_or(|(most, _)| overlap > *most) {
                let split_head = is_head_split(&old, request, at).then_some(path.system);
                best = Some((overlap, Graft { id, old, middle, at, split_head }));
            }
        }
    }
    best.map(|(_, graft)| graft)
}

/// With no tail to go by, it must be the same agent's first request since the summary, which is no reply of its own.
fn starts_afresh(old: &ChatRequest, new: &ChatRequest, path: &Path, at: usize, tenant: &Tenant) -> bool {
    let is_reply = |message: &Message| message.role == Role::Assistant;

    (old.tools() == new.tools() || Path::of("", old).system == path.system)
        && !new.history()[at + 1..].iter().any(is_reply)
        && !(is_reply(&new.history()[at]) && recognise(tenant, new, path).is_some())
}

fn recognise(tenant: &Tenant, request: &ChatRequest, path: &Path) -> Option<Sighting> {
    Trail::new(path, request, tenant.previous.outline(path, request)).recognise(|clue| tenant.memory.follow(clue))
}

fn fold_in<'a>(log: impl IntoIterator<Item = &'a Entry>, id: Digest) -> Option<Arc<Fold>> {
    log.into_iter().find_map(|entry| match &entry.action {
        Action::Fold(fold) if fold.id == id => Some(fold.clone()),
        _ => None,
    })
}

/// After an undo: the size that the agent knows its prompt to have. Told the true one, it would compact again.
pub async fn size_for_agent(history: &History, graft: &Graft) -> Option<usize> {
    let standing = history.standing();
    let is_undone = standing.folds.iter().all(|fold| fold.id != graft.id);
    let fold = is_undone.then(|| fold_in(history.log().iter(), graft.id))??;
    Some(history.count(&standing.with(fold)).await)
}

/// Whether the fold has been made on this path, be it in force or undone.
fn has_fold(history: &History, graft: &Graft) -> bool {
    let log = history.log();
    fold_in(log.iter().filter(|entry| history.path.nodes.get(entry.at) == Some(&entry.node)), graft.id).is_some()
}

/// Anchors the fold at the request's end, which a client that goes on from the old history does not pass.
async fn lay_fold(history: &History, graft: &Graft, said: String) -> Result<(), FoldError> {
    if has_fold(history, graft) {
        return Ok(());
    } else if let Some(fold) = fold_in(history.log().iter(), graft.id) {
        return history.commit(vec![(history.tip(), Action::Fold(fold))]).await;
    }
    let standing = history.standing();
    let (sized, mut budget) = (sized(history, &standing).await, history.budget());
    budget.verbatim = budget.verbatim.min((sized.tokens / VERBATIM_SHARE).max(LEAST_VERBATIM));
    // It is stored too, for a later fold that asks no model and for a transcript that quotes it.
    let summary = Summary { end: graft.middle.end, basis: Digest::default(), text: said, is_cut: false };
    let (range, method) = (graft.middle.clone(), "its own summary".into());
    let contents = Contents { kind: Kind::Compaction, range, summary: Some(&summary), plan: None, method };
    let written = Arc::unwrap_or_clone(make_fold(history, &sized, &budget, contents).await);
    let fold = Fold { id: graft.id, kind: Kind::Agent, ..written };
    let actions = [Action::Summary(Arc::new(summary)), Action::Fold(Arc::new(fold.clone()))];
    history.commit(actions.map(|action| (history.tip(), action)).into()).await?;
    announce(history, &fold);
    Ok(())
}

fn teach(history: &History, clues: Vec<Clue>) {
    let lessons: Vec<_> = clues.into_iter().map(|clue| (clue, Some(history.conversation))).collect();
    if !lessons.is_empty() {
        history.tenant.memory.learn(&lessons);
        history.tenant.store.teach(lessons);
    }
}
