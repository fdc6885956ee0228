//! Brings whichever branch the client goes on with up to date with the restores of its conversation.

use std::collections::HashSet;
use std::sync::Arc;

use super::Place;
use crate::conversation::{FoldError, History};
use crate::digest::Digest;
use crate::store::{Moment, Occasion};
use crate::view::{Action, Entry, Notice, Restored, Standing};
use crate::wire::{Message, Role};

/// What a branch does not know yet.
#[derive(Default)]
struct News {
    /// How it stands without the folds of rewinds that have been redone, and those folds.
    standing: Standing,
    undone: Vec<Digest>,
    restores: Vec<Digest>,
    sentences: Vec<String>,
}

/// Oldest first.
pub fn restores_in(log: &[Entry]) -> Vec<&Restored> {
    let mut seen = HashSet::new();
    let all =
        log.iter().filter_map(|entry| if let Action::Restored(done) = &entry.action { Some(&**done) } else { None });
    all.filter(|done| seen.insert(done.id)).collect()
}

/// What is told is stored at the request's last message, so it is told once, and stays where it is.
pub async fn tell(history: &History, place: Place) {
    if history.next != Role::Assistant || News::of(history, &place).is_none() {
        return;
    }
    history.tenant.running.make_way();
    if let Err(error) = history.exclusively(async move |history| store(&history, &place).await).await {
        tracing::warn!("conversation {}: cannot tell of restored files: {error}", history.conversation.0.short());
    }
}

async fn store(history: &History, place: &Place) -> Result<(), FoldError> {
    let Some(News { standing, undone, restores, sentences }) = News::of(history, place) else { return Ok(()) };
    let (conversation, tip, mut actions) = (history.conversation, history.tip(), Vec::new());
    for fold in undone {
        actions.push((tip, Action::Undo { fold, tokens: history.count(&standing).await }));
    }
    if !sentences.is_empty() {
        let moments = history.tenant.store.run(move |db| Moment::all(db, conversation)).await.unwrap_or_default();
        let notice =
            Notice { restores, text: sentences.join("\n"), too_late_for: replies(&moments, |at| at == tip + 1) };
        actions.push((tip, Action::Notice(Arc::new(notice))));
    }
    history.commit(actions).await
}

/// The meanings of the replies at these positions, on any branch.
pub fn replies(moments: &[Moment], is_wanted: impl Fn(usize) -> bool) -> Vec<Digest> {
    let reply = |moment: &Moment| match moment.occasion {
        Occasion::Step { at, reply, .. } if is_wanted(at) => reply,
        _ => None,
    };
    moments.iter().filter_map(reply).collect()
}

impl News {
    fn of(history: &History, place: &Place) -> Option<Self> {
        let log = history.log();
        let restores = Some(restores_in(&log)).filter(|restores| !restores.is_empty())?;
        let news = Self::on(&restores, history.standing(), history.request.history(), place);
        (!news.undone.is_empty() || !news.sentences.is_empty()).then_some(news)
    }

    fn on(restores: &[&Restored], mut standing: Standing, messages: &[Message], place: &Place) -> Self {
        let mut news = Self::default();
        let redone: HashSet<_> = restores.iter().filter_map(|done| done.undoes).collect();
        while let Some(fold) = standing.folds.pop_if(|fold| redone.contains(&fold.id)) {
            news.undone.push(fold.id);
        }
        let notices = standing.notices.iter().filter(|(at, notice)| notice.holds(*at, messages));
        let told: HashSet<_> = notices.flat_map(|(_, notice)| &notice.restores).collect();
        let fold_of = |id: Digest| standing.folds.iter().find(|fold| fold.id == id);

        for done in restores.iter().filter(|done| !told.contains(&done.id) && !place.is_outside(&done.folder)) {
            let is_in_fold = fold_of(done.id).is_some_and(|fold| {
                let next = messages.iter().skip(fold.range.end).find(|message| message.role == Role::Assistant);
                next.is_none_or(|reply| !done.beyond.contains(&reply.meaning))
            });
            let (what, files) = match done.undoes {
                None if is_in_fold || redone.contains(&done.id) => continue,
                None => ("put these files back to an earlier state", &done.changed),
                Some(rewind) if told.contains(&rewind) || fold_of(rewind).is_some() => {
                    ("taken back a rewind, so these files are again as they were before it", &done.changed)
                }
                // A branch that knows of no rewind has only lost what was changed since.
                Some(_) => ("put files back, and the latest changes to these are gone", &done.lost),
            };
            let said = files.iter().map(|files| format!("In {}, the person has {what}: {files}", done.folder));
            let failed = done
                .failed
                .iter()
                .map(|files| format!("These files in {} could not be put back: {files}", done.folder));
            let sentences: Vec<_> = said.chain(failed).collect();
            news.restores.extend((!sentences.is_empty()).then_some(done.id));
            news.sentences.extend(sentences);
        }
        Self { standing, ..news }
    }
}
