//! Remembers which history an agent's summary is of, and puts that history back under a fold when the summary returns.
//!
//! Both are entries in the old conversation's log, and clues lead there from the summary's text.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use super::is_allowed;
use crate::agent::{Seam, acknowledgement, candidates, clues_in, grafted, is_head_split, kept_of};
use crate::conversation::compaction::{Contents, make_fold, sized};
use crate::conversation::orders::announce;
use crate::conversation::{History, Tenant};
use crate::digest::Digest;
use crate::engine::{Call, Work};
use crate::tree::{Address, Clue, ConversationId, Path, Sighting};
use crate::view::{Action, Entry, Fold, Kind, Summary};
use crate::wire::{ChatRequest, Message, Role, is_context};

/// What is kept word for word gets one part in this many of the old prompt: the agent compacted to make room.
const VERBATIM_SHARE: usize = 10;
const LEAST_VERBATIM: usize = 500;

/// How the requests that hold one summary are joined to the history that it replaced.
pub struct Graft {
    /// Of its fold.
    id: Digest,
    conversation: ConversationId,
    /// Of the entry that has the summary.
    summary: Digest,
    /// All that the agent has put in the middle's place.
    said: String,
    old: ChatRequest,
    middle: Range<usize>,
    /// The agent's message that holds the summary.
    at: usize,
    /// The last of those that stand for the middle.
    last: usize,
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
    for history in
        histories.iter().rev().filter(|history| is_allowed(&history.settings, history.tenant.agents.settings.link))
    {
        let entry = Summary { end: history.tip() + 1, basis: basis(), text: kept_of(summary).into(), is_cut: false };
        let stored = history.commit(vec![(history.tip(), Action::Summary(Arc::new(entry)))]).await;
        stored.inspect_err(|error| tracing::warn!("cannot keep an agent's summary: {error}")).ok();
        teach(&history.tenant, history.conversation, clues_in(history.path.root, summary).collect());
    }
}

/// The request with its old history put back. `None` if it is to go as it came.
pub async fn join(tenant: &Tenant, request: &Arc<ChatRequest>, call: &Call) -> Option<(Arc<ChatRequest>, Arc<Graft>)> {
    let own = tenant.path_of(request);
    let graft = find(tenant, request, &own).await?;
    let head = if graft.split_head == Some(own.system) { &graft.old } else { request };
    let joined = tenant.recents.parse(grafted(head, (&graft.old, &graft.middle), (request, graft.last))).ok()?;
    let call = Call { work: Work::Chat(joined.clone()), ..call.clone() };
    if !is_allowed(&tenant.settings_for(&joined, &call), tenant.agents.settings.link) {
        return None;
    }
    // Anyone can paste a summary. What shows the same session is one of its replies among the client's own messages.
    let is_proven = match reply_in(tenant, &joined, graft.conversation).await? {
        at if at >= graft.middle.end => true,
        _ => match sighting_of(tenant, request).await.filter(|sighting| sighting.reply.is_some()) {
            Some(own) if own.conversation == graft.conversation => true,
            // What looks like an acknowledgement is an engine's reply to a pasted summary.
            Some(_) if graft.last > graft.at => false,
            _ => starts_afresh(tenant, &graft, request).await,
        },
    };
    let keys = keys(&own, graft.at);
    if is_proven && tenant.agents.taught.lock().put(keys[0].0, ()).is_none() {
        teach(tenant, graft.conversation, keys.into());
    }
    is_proven.then_some((joined, graft))
}

/// The position of the request's newest known reply, if that is of this conversation.
async fn reply_in(tenant: &Tenant, request: &Arc<ChatRequest>, conversation: ConversationId) -> Option<usize> {
    let sighting = sighting_of(tenant, request).await?;
    sighting.reply.filter(|_| sighting.conversation == conversation).map(|(at, _)| at)
}

async fn sighting_of(tenant: &Tenant, request: &Arc<ChatRequest>) -> Option<Sighting> {
    let path = tenant.path_of(request);
    tenant.recognise(request, &path, tenant.previous.outline(&path, request)).await.sighting
}

/// With no reply to go by, it must be the first use of the summary, by an agent of the same system prompt, and in a form
/// that no person types: as a reply, before a reply that no engine wrote, after a prompt that it covers, or in an
/// agent's known words.
async fn starts_afresh(tenant: &Tenant, graft: &Graft, new: &ChatRequest) -> bool {
    let (old, (before, after)) = (&graft.old, new.history().split_at(graft.last + 1));
    let is_reply = |message: &Message| message.role == Role::Assistant;
    let is_prompt = |one: &&Message| one.role == Role::User && !one.is_command && !is_context(&old.value_of(one));
    let prompts: HashSet<_> = old.history().iter().filter(is_prompt).map(|prompt| old.text_of(prompt)).collect();
    let has_prompt = before[..graft.at].iter().any(|message| prompts.contains(&new.text_of(message)));
    let outline = |request| tenant.previous.patterns.outline(request);

    let log = tenant.logs.of(graft.conversation).await.entries();
    let since = log.iter().skip_while(|entry| entry.id != graft.summary);
    let mut uses = since.filter_map(|entry| match &entry.action {
        Action::Fold(fold) if fold.kind == Kind::Agent => Some(fold.id),
        _ => None,
    });
    !after.iter().any(is_reply)
        && (is_reply(&before[graft.last]) || has_prompt || tenant.agents.table.resumes(&new.text_of(&before[graft.at])))
        && (graft.split_head.is_some() || outline(old) == outline(new))
        && uses.next().is_none_or(|first| first == graft.id)
}

/// Clues for a summary where it stands: with the first message after it, and alone. Later summaries may repeat any
/// of its lines, and so take over their clues.
fn keys(path: &Path, at: usize) -> [Clue; 2] {
    let (node, next) = (path.nodes[at], path.nodes.get(at + 1));
    [node.0.then(next.unwrap_or(&node).0), node.0].map(|place| Clue(place.then(basis())))
}

async fn find(tenant: &Tenant, request: &ChatRequest, path: &Path) -> Option<Arc<Graft>> {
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
async fn search(tenant: &Tenant, request: &ChatRequest, path: &Path, at: usize) -> Option<Graft> {
    let (messages, mut best) = (request.history(), None::<(usize, Graft)>);
    let text = request.text_of(&messages[at]);
    // An agent may tidy the summary's white space.
    let packed = |text: &str| String::from_iter(text.split_whitespace());
    for conversation in tenant.follow(keys(path, at).into_iter().chain(clues_in(path.root, &text)).collect()).await {
        let log = tenant.logs.of(conversation).await.entries();
        let is_held = |entry: &&Entry| matches!(&entry.action, Action::Summary(summary) if summary.basis == basis() && packed(&text).contains(&packed(&summary.text)));
        for entry in log.iter().rev().filter(is_held) {
            let address = Address { conversation, node: entry.node };
            let Ok(old) = tenant.replay(address.to_string()).await.map(|leaf| leaf.request) else { continue };
            let last = acknowledgement(old.history(), messages, at).unwrap_or(at);
            let Some(Seam { middle, overlap }) = Seam::find(old.history(), messages, last) else { continue };
            let id = entry.node.0.then(path.nodes[at].0);
            let middle = fold_in(log.iter(), id).map_or(middle, |fold| fold.range.clone());
            if best.as_ref().is_none_or(|(most, _)| overlap > *most) {
                let split_head = is_head_split(&old, request, at).then_some(path.system);
                let said = messages[middle.start.min(at)..=at].iter().filter(|message| !message.is_command);
                let said = said.map(|message| request.text_of(message)).collect::<Vec<_>>().join("\n\n");
                best = Some((
                    overlap,
                    Graft { id, conversation, summary: entry.id, said, old, middle, at, last, split_head },
                ));
            }
        }
    }
    best.map(|(_, graft)| graft)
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
    fold_in(log.iter().filter(|entry| entry.is_on(&history.path.nodes)), graft.id).is_some()
}

/// Folds the old history on this branch, if that has not been done. The request has it back, so this cannot be left
/// out because the disk is full.
pub async fn lay(history: &History, graft: Arc<Graft>) {
    if !has_fold(history, &graft) {
        history.tenant.running.make_way();
        let laid = history.exclusively(async move |history| {
            lay_fold(&history, &graft).await;
            history.commit(Vec::new()).await
        });
        laid.await.inspect_err(|error| tracing::warn!("cannot store an agent's compaction yet: {error}")).ok();
    }
}

/// Anchors the fold at the request's end, which a client that goes on from the old history does not pass.
async fn lay_fold(history: &History, graft: &Graft) {
    let keep = |action| history.log.keep(Entry::new(&history.path, history.tip(), action));
    if has_fold(history, graft) {
        return;
    } else if let Some(fold) = fold_in(history.log().iter(), graft.id) {
        return keep(Action::Fold(fold));
    }
    let standing = history.standing();
    let (sized, mut budget) = (sized(history, &standing).await, history.budget().with_detail(0.0));
    budget.verbatim = budget.verbatim.min((sized.tokens / VERBATIM_SHARE).max(LEAST_VERBATIM));
    // It is stored too, for a later fold that asks no model and for a transcript that quotes it.
    let summary = Summary { end: graft.middle.end, basis: Digest::default(), text: graft.said.clone(), is_cut: false };
    let (range, method) = (graft.middle.clone(), "its own summary".into());
    let contents = Contents { kind: Kind::Compaction, range, summary: Some(&summary), plan: None, method };
    let written = Arc::unwrap_or_clone(make_fold(history, &sized, &budget, contents).await);
    let fold = Arc::new(Fold { id: graft.id, kind: Kind::Agent, ..written });
    keep(Action::Summary(Arc::new(summary)));
    keep(Action::Fold(fold.clone()));
    announce(history, &fold);
}

fn teach(tenant: &Tenant, conversation: ConversationId, clues: Vec<Clue>) {
    let lessons: Vec<_> = clues.into_iter().map(|clue| (clue, Some(conversation))).collect();
    tenant.memory.learn(&lessons);
    tenant.store.teach(lessons);
}
