//! A history beside what the model sees of it, for people to look at.

use std::ops::Range;
use std::sync::Arc;

use crate::conversation::History;
use crate::view::{Fold, Standing};
use crate::wire::ChatRequest;

pub struct ShownHistory {
    pub sent: Arc<ChatRequest>,
    pub shown: Arc<ChatRequest>,
    /// What each message of `shown`'s history stands for.
    pub origins: Vec<Origin>,
    pub standing: Standing,
}

pub struct Origin {
    /// In the history that was sent; empty for a message that keepwarm put in.
    pub range: Range<usize>,
    pub fold: Option<Arc<Fold>>,
}

pub fn of(history: &History) -> ShownHistory {
    let standing = history.standing();
    let (view, mut folds) = (history.view(&standing), standing.visible().into_iter());
    let origins = view.items.iter().enumerate().map(|(index, item)| {
        // A jump's messages come before its fold, with the same range.
        let is_spliced = view.items.get(index + 1).is_some_and(|next| next.range == item.range);
        let range = item.range.start..if is_spliced { item.range.start } else { item.range.end };
        let is_fold = item.original.is_none() && !range.is_empty();
        Origin { range, fold: is_fold.then(|| folds.next().cloned()).flatten() }
    });
    ShownHistory {
        sent: history.request.clone(),
        shown: history.shown(&standing),
        origins: origins.collect(),
        standing,
    }
}
