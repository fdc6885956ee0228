//! Holds the fold that a dry run has shown, so that the very same can be made afterwards.

use std::sync::Arc;

use crate::conversation::{FoldError, History};
use crate::digest::Digest;
use crate::view::{Fold, Standing};

#[derive(Clone)]
pub struct Preview {
    fold: Arc<Fold>,
    basis: Digest,
}

/// It takes the place of the conversation's last one.
pub fn keep(history: &History, fold: &Arc<Fold>) {
    let preview = Preview { fold: fold.clone(), basis: basis(history, &history.standing()) };
    history.tenant.running.previews.lock().insert(history.conversation, preview);
}

/// Only while the conversation is as it was.
pub fn take(history: &History, standing: &Standing, fold: Digest) -> Result<Arc<Fold>, FoldError> {
    let mut previews = history.tenant.running.previews.lock();
    let is_meant = previews.get(&history.conversation).is_some_and(|preview| preview.fold.id == fold);
    let why = match is_meant.then(|| previews.remove(&history.conversation)).flatten() {
        Some(preview) if preview.basis == basis(history, standing) => return Ok(preview.fold),
        Some(_) => "the conversation has changed since that preview",
        None => "that preview is no longer held",
    };
    Err(FoldError::Refused(format!("{why}; preview the summary again")))
}

/// What a fold's range and text depend on.
fn basis(history: &History, standing: &Standing) -> Digest {
    let pins = standing.pins.iter().map(|(_, pin)| Digest::of(pin));
    standing.folds.iter().map(|fold| fold.id).chain(pins).fold(history.path.tip().0, Digest::then)
}
