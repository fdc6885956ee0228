//! Finds the branch that a request continues, and aligns the request with it.

use std::sync::Arc;

use super::Tenant;
use super::previous::Line;
use crate::steady::{Before, Edits, PreviousRequest};
use crate::store::{self, StoredRequest};
use crate::tree::{ConversationId, NodeId, Path};
use crate::wire::ChatRequest;

/// What a request builds on.
#[derive(Default)]
pub struct Lineage {
    /// The requests that its newest known reply lies on, newest first.
    pub(super) lines: Vec<Line>,
    /// `None` if nothing before that reply has changed.
    pub rewritten: Option<Arc<Rewritten>>,
    /// The position of a reply that the client has put in place of the engine's last.
    pub stand_in: Option<usize>,
}

/// The request that led to a reply, and what the client has made of its messages since.
pub struct Rewritten {
    pub old: Arc<ChatRequest>,
    /// Up to and with the reply.
    pub nodes: Vec<NodeId>,
    pub edits: Edits,
}

impl Rewritten {
    /// The position at which the request leaves the old branch, if it does.
    pub fn first_edit(&self) -> Option<usize> {
        let Edits { kept, alignment, .. } = &self.edits;
        (*kept < alignment.end.max(alignment.fates.len())).then_some(*kept)
    }
}

impl Lineage {
    /// The request has at position `at` the reply that was given `node`, and `own` is the path of its own text. Gives the
    /// path that it is to have. A store that cannot be read only leaves it that one.
    pub async fn of(
        tenant: &Tenant,
        conversation: ConversationId,
        (request, own): (&ChatRequest, &Arc<Path>),
        (at, node): (usize, NodeId),
    ) -> (Self, Arc<Path>) {
        let mut lines = tenant.previous.through(conversation, node);
        let is_plain = |lines: &[Line]| own.nodes[at] == node && lines.iter().all(|line| !line.path.is_revised);
        let is_first = |line: &Line| line.replies.contains(&node);
        if lines.is_empty() || !(is_plain(&lines) || lines.iter().any(is_first)) {
            lines.extend(stored(tenant, conversation, node).await);
        }
        let Some(first) = lines.iter().find(|line| is_first(line)).or(lines.last()).filter(|_| !is_plain(&lines))
        else {
            return (Self { lines, ..Self::default() }, own.clone());
        };
        let (old, nodes) = (first.previous.steady.client.clone(), &first.path.nodes);
        let nodes = &nodes[..nodes.iter().rposition(|other| *other == node).unwrap_or(nodes.len())];
        let before = Before { request: &old, root: own.root, nodes, restless: &first.restless };
        let edits = Edits::between(&before, request, at, &tenant.previous.patterns);
        let (path, nodes) = (own.keeping(&nodes[..edits.kept]), [nodes, &[node]].concat());
        (Self { lines, rewritten: Some(Arc::new(Rewritten { old, nodes, edits })), stand_in: None }, path)
    }

    /// Whether one of the branch's requests ended just before this position.
    pub fn was_asked_at(&self, at: usize) -> bool {
        self.lines.iter().any(|line| line.path.nodes.len() == at)
    }

    /// The client's own form of each of those requests.
    pub(super) fn requests(&self) -> impl Iterator<Item = &ChatRequest> {
        self.lines.iter().map(|line| &*line.previous.steady.client)
    }
}

async fn stored(tenant: &Tenant, conversation: ConversationId, node: NodeId) -> Vec<Line> {
    let look_up = move |db: &_| store::requests_through(db, conversation, node);
    let mut requests = tenant.store.read(look_up).await.unwrap_or_default();
    if requests.is_empty() {
        // Its turn may still be on its way to the disk.
        requests = tenant.store.run(look_up).await.unwrap_or_default();
    }
    let mut lines = Vec::from_iter(requests.into_iter().map(|StoredRequest { steady, nodes }| Line {
        conversation,
        path: Arc::new(Path::of(&tenant.account.name, &steady.client)).keeping(&nodes),
        previous: PreviousRequest { steady: Arc::new(steady), reply: None },
        replies: Vec::new(),
        restless: Arc::default(),
        churn: Arc::default(),
    }));
    lines.last_mut().into_iter().for_each(|first| first.replies.push(node));
    lines
}
