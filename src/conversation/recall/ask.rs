//! Has the model answer a question from the unfolded history, beside the conversation.

use super::hits;
use crate::compact::usable_summary;
use crate::conversation::compaction::sized;
use crate::conversation::consult::consult;
use crate::conversation::{FoldError, History};
use crate::view::{Action, Answer, Standing};
use crate::wire::{ChatRequest, Role, json_array};

/// The same question is answered once, until more is folded. Call within [`History::exclusively`].
pub async fn answer(history: &History, standing: &Standing, question: String) -> Result<Answer, FoldError> {
    let log = history.log();
    let mut recent = log.iter().rev().take_while(|entry| !matches!(entry.action, Action::Fold(_)));
    let is_recent = recent.any(|entry| matches!(&entry.action, Action::Answer(known) if known.question == question));
    if let Some(known) = standing.answers.iter().rfind(|known| is_recent && known.question == question) {
        return Ok(known.clone());
    } else if question.trim().is_empty() {
        return Err(FoldError::Refused("the question is empty".into()));
    }
    let mut unfolded = standing.clone();
    unfolded.folds.clear();
    let best = hits(history, standing, &question).await?.first().copied();
    best.and_then(|best| unfolded.caps.remove(&best));
    let (sized, budget) = (sized(history, &unfolded).await, history.budget());
    let asked = format!(
        "[keepwarm] Pause the work. Answer this from the conversation above alone, quoting exact details, and call no tool: {question}"
    );
    let room = budget.limit().saturating_sub(budget.summary + asked.len() + sized.scale.before(0));

    // Where the whole does not fit, as much as does, from a prompt shortly before the best match.
    let (view, scale) = (&sized.view, &sized.scale);
    if view.items.is_empty() {
        return Err(FoldError::Refused("nothing has been said yet".into()));
    }
    let best = view.items.iter().take_while(|item| item.range.end <= best.unwrap_or(0)).count();
    let ahead = room.saturating_sub(scale.from(best).min(room / 3));
    let start = [0]
        .into_iter()
        .chain(scale.cuts())
        .find(|cut| *cut >= best || scale.before(best) - scale.before(*cut) <= ahead)
        .unwrap_or(0);
    let ends = scale
        .cuts()
        .chain([view.items.len()])
        .filter(|end| *end > start && scale.before(*end) - scale.before(start) <= room);
    let end = ends.max().ok_or_else(|| {
        FoldError::Refused("that part of the history is too long for the engine; search or read it instead".into())
    })?;
    let opener = (view.items[start].role != Role::User)
        .then_some(br#"{"role":"user","content":"(Earlier messages are left out.)"}"#.as_slice());
    let head = history.request.head().iter().map(|message| history.request.bytes_of(message));
    let messages = json_array(head.chain(opener).chain(view.items[start..end].iter().map(|item| view.bytes_of(item))));
    let base = ChatRequest::parse(history.request.with_fields(&[("messages", messages)]))
        .map_err(|error| FoldError::Failed(error.to_string()))?;

    let reply = consult(history, &base, &asked, budget.summary, Vec::new())
        .await
        .map_err(|error| FoldError::Failed(error.to_string()))?;
    history.backend().inspect(|backend| backend.warm_again(history.conversation.0));
    let answer = Answer { question, answer: usable_summary(&reply).map_err(|why| FoldError::Failed(why.into()))? };
    history.commit(vec![(history.tip(), Action::Answer(answer.clone()))]).await?;
    Ok(answer)
}
