//! `::tree`: a conversation's prompts as the model has them, and its other branches.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use serde_json::Value;

use super::{FoldError, History};
use crate::store::{self, TreeNode, preview};
use crate::tree::NodeId;
use crate::view::{Standing, View};
use crate::wire::{Role, SIGNATURE, is_context, read_json, text_of};

const MOST_PROMPTS: usize = 60;
const MOST_BRANCHES: usize = 12;

pub struct Prompt {
    pub preview: String,
    /// The items of the view from its own to the last of its answer.
    pub items: Range<usize>,
}

/// Of a view with no compaction. Agents send their context as messages too, so of several in a row the last counts.
pub fn prompts(view: &View<'_>, standing: &Standing) -> Vec<Prompt> {
    let is_spliced =
        |json: &[u8]| standing.jumps.values().flat_map(|jump| &jump.messages).any(|one| one.as_bytes() == json);
    let jumps = Vec::from_iter(standing.visible().into_iter().filter(|fold| standing.jump_of(fold).is_some()));
    let (mut prompts, mut is_open) = (Vec::<Prompt>::new(), false);
    for (index, item) in view.items.iter().enumerate() {
        let json = view.bytes_of(item);
        let is_said = item.original.is_some() || is_spliced(json);
        // A detour's outcome is part of what came before it, and the note of a jump is not.
        let is_outcome = !item.range.is_empty() && !jumps.iter().any(|fold| item.range.contains(&(fold.range.end - 1)));
        if is_said && item.role == Role::User {
            let message: Value = read_json(json).unwrap_or_default();
            // Chat has no images in results, so they follow as a user's.
            let is_of_result = item.original.is_some_and(|message| message.has_media)
                && view.items[..index]
                    .iter()
                    .rfind(|other| other.role != Role::User)
                    .is_some_and(|other| other.role == Role::Tool);
            if !is_of_result && !is_context(&message) && !text_of(&message).starts_with(SIGNATURE) {
                prompts.truncate(prompts.len() - usize::from(is_open));
                prompts.push(Prompt { preview: preview(&message), items: index..index + 1 });
                is_open = true;
            }
        } else if let Some(last) = prompts.last_mut().filter(|_| item.role != Role::System && (is_said || is_outcome)) {
            (last.items.end, is_open) = (index + 1, false);
        }
    }
    prompts
}

pub async fn tree(history: &History, standing: &Standing) -> Result<String, FoldError> {
    let whole = standing.uncondensed();
    let view = history.view(&whole);
    let prompts = prompts(&view, &whole);
    if prompts.is_empty() && standing.folds.is_empty() {
        return Ok("There is no prompt in this conversation yet.".into());
    }
    let mut out = String::from("Prompts. ::goto N carries on after the answer to one, and ::goto 0 from the start.\n");
    let skipped = prompts.len().saturating_sub(MOST_PROMPTS);
    out.extend((skipped > 0).then(|| format!("\n({skipped} earlier ones are not listed.)\n")));
    out.extend(prompts.iter().zip(1..).skip(skipped).map(|(prompt, number)| format!("\n{number}. {}", prompt.preview)));

    let nodes = nodes(history).await?;
    let by_id: HashMap<_, _> = nodes.iter().map(|node| (node.id, node)).collect();
    let places: HashMap<_, _> = history.path.nodes.iter().copied().zip(0..).collect();
    let up_from = |id: NodeId| std::iter::successors(by_id.get(&id), |node| by_id.get(&node.parent?));
    let shown_at = |at: usize| view.items.iter().position(|item| item.original.is_some() && item.range.start == at);
    let is_shown = |id: &NodeId| places.get(id).and_then(|at| shown_at(*at)).is_some();
    let here: HashSet<_> = whole.visible().into_iter().filter_map(|fold| whole.jump_of(fold)?.to).collect();

    let parents: HashSet<_> = nodes.iter().filter_map(|node| node.parent).collect();
    let leaves =
        nodes.iter().filter(|node| node.role == "assistant" && !parents.contains(&node.id)).map(|node| node.id);
    let left = standing.folds.iter().filter_map(|fold| standing.jump_of(fold)?.from);
    let mut seen = HashSet::new();
    let mut ends =
        Vec::from_iter(leaves.chain(left).rev().filter(|id| !is_shown(id) && !here.contains(id) && seen.insert(*id)));
    let more = ends.split_off(ends.len().min(MOST_BRANCHES)).len();
    out.extend(
        (!ends.is_empty()).then_some("\n\nOther branches, by their last prompts. ::goto ID carries on from one.\n"),
    );
    for end in ends {
        // What the client still sends of a branch that was left begins where the jump before it did.
        let jumps = standing.folds.iter().filter(|fold| standing.jump_of(fold).is_some());
        let jump = jumps.rev().find(|fold| places.get(&end).is_some_and(|at| fold.range.end <= *at));
        let is_shared = |at: &&usize| jump.is_none_or(|fold| !fold.range.contains(at));
        let fork = up_from(end).find_map(|node| shown_at(*places.get(&node.id).filter(is_shared)?));
        let number = prompts.iter().filter(|prompt| Some(prompt.items.start) <= fork).count();
        let is_prompt = |node: &&&TreeNode| node.role == "user" && !node.preview.starts_with(['<', ':']);
        let asked = up_from(end).find(is_prompt).map_or("", |node| &node.preview);
        out += &format!("\n- {} (parts after prompt {number}): {asked}", end.0.short());
    }
    out.extend((more > 0).then(|| format!("\n\n`keepwarm tree {}` has {more} more.", history.conversation.0.short())));
    Ok(out)
}

/// Parents before children, and older siblings first.
pub async fn nodes(history: &History) -> Result<Vec<TreeNode>, FoldError> {
    let conversation = history.conversation;
    Ok(history.tenant.store.run(move |db| store::branches(db, conversation)).await?.nodes)
}
