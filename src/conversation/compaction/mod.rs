//! Makes a fold: gets its summary, in stages if the history does not fit, and writes its text.

pub mod again;
pub mod ahead;
pub mod auto;
mod oversize;
pub mod preview;

use std::ops::Range;
use std::sync::Arc;

use crate::compact::{Budget, Draft, Scale, Topic, plan_in, usable_summary};
use crate::conversation::consult::{Unanswered, consult};
use crate::conversation::{Actions, FoldError, History};
use crate::digest::Digest;
use crate::tree::Address;
use crate::view::{Action, Fold, Kind, Standing, Summary, View};
use crate::wire::{ChatRequest, Role, after_tags, text_of};

/// Allowed for the instruction's wrapping, and for a count that is a little off.
const MARGIN: usize = 128;
/// Times that a summary request is shortened after the engine has found it too long.
const MOST_OVERFLOWS: usize = 4;

/// A compaction to be made.
#[derive(Clone, Default)]
pub struct Options {
    pub instruction: Option<String>,
    /// The person's own summary, in place of the model's.
    pub summary: Option<String>,
    /// Where the fold must end, when one is made again.
    pub end: Option<usize>,
    /// A stored summary that ends a little earlier will do.
    pub is_automatic: bool,
}

/// A view with its size.
pub struct SizedView<'a> {
    pub standing: &'a Standing,
    pub view: View<'a>,
    pub scale: Scale,
    pub tokens: usize,
    /// Where a fold of it will be anchored.
    pub anchor: Address,
}

/// What goes into a fold besides what code keeps.
pub struct Contents<'a> {
    pub kind: Kind,
    pub range: Range<usize>,
    pub summary: Option<&'a Summary>,
    pub plan: Option<&'a str>,
    pub method: String,
}

impl SizedView<'_> {
    /// The position in the history at which a fold ends if it ends before this item.
    pub fn position(&self, item: usize) -> usize {
        self.view.items[..item].last().map_or(0, |last| last.range.end)
    }

    /// The number of items that lie before this position.
    fn items_before(&self, position: usize) -> usize {
        self.view.items.iter().take_while(|item| item.range.end <= position).count()
    }
}

pub async fn sized<'a>(history: &'a History, standing: &'a Standing) -> SizedView<'a> {
    let (view, tokens) = (history.view(standing), history.count(standing).await);
    let scale = Scale::new(&view, tokens, !history.shown(standing).missing_results().is_empty());
    SizedView { standing, view, scale, tokens, anchor: history.address(history.tip()) }
}

/// Gives the fold, and an entry for its summary if that is new. Nothing is stored yet.
pub async fn compaction(
    history: &History,
    sized: &SizedView<'_>,
    budget: &Budget,
    options: &Options,
) -> Result<(Arc<Fold>, Actions), FoldError> {
    let SizedView { standing, view, scale, .. } = sized;
    let tail = budget.tail(scale.from(0));
    let start = scale.tail_start(view, tail, budget.threshold / 2);
    let nothing =
        || FoldError::Refused(format!("there is nothing to compact but the newest {tail} tokens, which are kept"));
    let mut end = options.end.or(start.map(|start| sized.position(start))).ok_or_else(nothing)?;

    let topic = Topic::Everything(budget.strategy, history.settings.compaction.prompt.clone());
    let instruction = topic.instruction(options.instruction.as_deref(), budget.summary);
    let unseen = standing.uncondensed().folds.into_iter().map(|fold| fold.id);
    let basis = unseen.fold(
        Digest::of(&instruction).then(history.tenant.previous.outline(&history.path, &history.request)),
        Digest::then,
    );
    let is_usable = |summary: &&Arc<Summary>| {
        let cut = sized.items_before(summary.end);
        let is_near = match options.is_automatic && standing.undone_at.is_none() {
            true => cut < view.items.len() && scale.from(cut) <= tail + 2 * budget.lead(),
            // By hand, only a preview is used again: whoever undid a summary wants another.
            false => {
                summary.end == end && standing.folds.iter().chain(&standing.undone).all(|fold| fold.range.end != end)
            }
        };
        let folds_more = view.items[..cut].iter().any(|item| item.original.is_some());
        summary.basis == basis && is_near && folds_more && scale.cuts().any(|other| other == cut)
    };
    let (mut actions, mut method) = (Vec::new(), budget.strategy.name().to_owned());
    let summary = if let Some(text) = &options.summary {
        method = again::OWN_SUMMARY.into();
        Some(Arc::new(Summary { end, basis, text: text.clone(), is_cut: false }))
    } else if !budget.strategy.calls_model() {
        last_summary(standing).map(|old| Arc::new(Summary { end, ..old }))
    } else if let Some(stored) = standing.summaries.iter().rfind(is_usable) {
        end = stored.end;
        Some(stored.clone())
    } else {
        Some(Arc::new(Summary { basis, ..summarise(history, standing, end, &instruction, budget).await? }))
    };
    let is_new = |summary: &&Arc<Summary>| standing.summaries.iter().all(|stored| !Arc::ptr_eq(stored, summary));
    // One that was not written for this range by the model is no answer to the instruction.
    let is_answer = options.summary.is_none() && budget.strategy.calls_model();
    let basis = if is_answer { basis } else { Digest::default() };
    // The model is shown all that the engine has cached, which goes further than the fold.
    let last_reply = view.items.iter().rfind(|item| item.role == Role::Assistant).map_or(0, |reply| reply.range.end);
    let last_seen = end.max(last_reply) - 1;
    actions.extend(
        summary
            .iter()
            .filter(is_new)
            .map(|summary| (last_seen, Action::Summary(Arc::new(Summary { basis, ..Summary::clone(summary) })))),
    );

    let contents = Contents { kind: Kind::Compaction, range: 0..end, summary: summary.as_deref(), plan: None, method };
    let fold = make_fold(history, sized, budget, contents).await;
    if fold.tokens_after >= fold.tokens_before {
        let (before, after) = (fold.tokens_before, fold.tokens_after);
        return Err(FoldError::Failed(format!("it would save nothing: {before} tokens would become {after}")));
    }
    Ok((fold, actions))
}

/// It is all that is left of what it covered.
fn last_summary(standing: &Standing) -> Option<Summary> {
    let end = standing.visible().into_iter().find(|fold| fold.range.start == 0)?.range.end;
    standing.summaries.iter().rfind(|summary| summary.end == end).map(|summary| Summary::clone(summary))
}

/// Has the model summarise the history up to `end`. What does not fit is folded first, a part at a time.
pub async fn summarise(
    history: &History,
    standing: &Standing,
    end: usize,
    instruction: &str,
    budget: &Budget,
) -> Result<Summary, FoldError> {
    // A summary takes minutes, and one that cannot be stored would be asked for again with every request.
    history.tenant.store.try_writing().await?;
    ask_for_summary(history, standing, end, instruction, budget).await
}

/// What to ask of a tangent. Its outcome gets half of the room of a summary.
pub fn detour(history: &History, range: &Range<usize>, budget: &mut Budget) -> Topic {
    budget.summary = budget.summary.div_ceil(2);
    let messages = history.request.history();
    let prompt = range.clone().find(|at| messages[*at].role == Role::User && !messages[*at].is_command);
    Topic::Detour(
        prompt.map(|at| after_tags(&text_of(&history.message(at))).chars().take(120).collect()).unwrap_or_default(),
    )
}

async fn ask_for_summary(
    history: &History,
    standing: &Standing,
    end: usize,
    instruction: &str,
    budget: &Budget,
) -> Result<Summary, FoldError> {
    let mut room = budget.context.saturating_sub(budget.summary + instruction.len() / 3 + MARGIN);
    let (mut standing, mut so_far, mut overflows) = (standing.clone(), None::<Summary>, 0);
    loop {
        let sized = sized(history, &standing).await;
        let (items, needed) = (&sized.view.items, sized.items_before(end));
        // The engine has cached the view up to its last reply, and no further.
        let cached = items.iter().rposition(|item| item.role == Role::Assistant).map_or(0, |reply| reply + 1);
        let progress = items.iter().position(|item| item.original.is_some()).unwrap_or(items.len());
        let stages = sized.scale.cuts().filter(|cut| *cut > progress && *cut < needed);
        let lengths = [needed.max(cached), needed].into_iter().chain(stages.rev());
        let fitting = lengths.into_iter().find(|length| sized.scale.before(*length) <= room);
        if let Some(length) = fitting {
            let base =
                ChatRequest::parse(sized.view.body(length)).map_err(|error| FoldError::Failed(error.to_string()))?;
            match consult(history, &base, instruction, budget.summary, Vec::new()).await {
                Err(Unanswered::TooLong) if overflows < MOST_OVERFLOWS => {
                    (room, overflows) = (room.min(sized.scale.before(length)) * 3 / 4, overflows + 1);
                    continue;
                }
                Err(error) => return Err(FoldError::Failed(error.to_string())),
                Ok(reply) => {
                    let text = usable_summary(&reply).map_err(|why| FoldError::Failed(why.into()))?;
                    so_far = Some(Summary { end, basis: Digest::default(), text, is_cut: reply.is_cut() });
                }
            }
        }
        // An exchange that is too long for the engine even alone is folded unread.
        let reached = fitting.or_else(|| sized.scale.cuts().find(|cut| *cut > progress)).unwrap_or(needed);
        if reached >= needed && (so_far.is_some() || progress >= needed) {
            return so_far.ok_or_else(|| {
                FoldError::Failed("no part of the history fits the context with room for a summary".into())
            });
        }
        let (range, known) = (0..sized.position(reached), so_far.clone().or_else(|| last_summary(&standing)));
        let stage =
            Contents { kind: Kind::Compaction, range, summary: known.as_ref(), plan: None, method: String::new() };
        // What comes after it is not in the request for the next part's summary.
        let alone = SizedView { tokens: sized.scale.before(reached), ..sized };
        let text = write(history, &alone, &budget.with_detail(0.0), &stage);
        standing = standing.with(Arc::new(stage.into_fold(text, 0)));
    }
}

pub async fn make_fold(history: &History, sized: &SizedView<'_>, budget: &Budget, contents: Contents<'_>) -> Arc<Fold> {
    let text = write(history, sized, budget, &contents);
    let fold = contents.into_fold(text, sized.tokens);
    Arc::new(Fold { tokens_after: history.count(&sized.standing.with(Arc::new(fold.clone()))).await, ..fold })
}

fn write(history: &History, sized: &SizedView<'_>, budget: &Budget, contents: &Contents<'_>) -> String {
    let Contents { kind, range, summary, plan, .. } = contents;
    let folded =
        sized.scale.before(sized.items_before(range.end)) - sized.scale.before(sized.items_before(range.start));
    let (bytes_per_token, others) = (sized.scale.bytes_per_token, sized.tokens.saturating_sub(folded));
    let bytes = |tokens: usize| (tokens as f64 * bytes_per_token.min(3.5)) as usize;
    let written = summary.map_or(0, |summary| (summary.text.len() as f64 / bytes_per_token) as usize);
    // A handoff is to start afresh.
    let budget = if *kind == Kind::Handoff { budget.with_detail(budget.detail / 2.0) } else { *budget };
    // A plan holds until the next handoff, unless it would leave a compaction too little to save.
    let in_force = history.standing().folds;
    let mut in_force = sized.standing.folds.iter().chain(&in_force);
    let handoff = in_force.rfind(|fold| fold.kind == Kind::Handoff && fold.range.end <= range.end);
    let carried = handoff
        .and_then(|fold| plan_in(&fold.text))
        .filter(|plan| *kind == Kind::Compaction && plan.len() <= bytes(budget.threshold / 3));
    let draft = Draft {
        request: &history.request,
        standing: sized.standing,
        kind: *kind,
        range: range.clone(),
        anchor: sized.anchor,
        summary: summary.map(|summary| (summary.text.as_str(), summary.is_cut)),
        plan: plan.or(carried),
        room: budget.room((folded, others), written, bytes_per_token),
    };
    draft.write()
}

impl Contents<'_> {
    fn into_fold(self, text: String, tokens_before: usize) -> Fold {
        let method = self.method
            + if self.summary.is_some_and(|summary| summary.is_cut) { ", cut off at its limit" } else { "" };
        Fold { id: Digest::random(), kind: self.kind, range: self.range, text, method, tokens_before, tokens_after: 0 }
    }
}
