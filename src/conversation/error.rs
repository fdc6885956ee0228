//! Why something could not be done with a conversation.

use super::files::FilesError;
use crate::store::StoreError;
use crate::tree::ConversationId;
use crate::wire::BadRequest;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    BadRequest(#[from] BadRequest),
    #[error("{0}")]
    BadInput(String),
    #[error("a request is running on conversation {}; try again when it has ended", .0.0.short())]
    Running(ConversationId),
    #[error("nothing has changed: {0}")]
    Unchanged(FoldError),
    #[error(transparent)]
    Fold(#[from] FoldError),
    #[error(transparent)]
    Files(#[from] FilesError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Why a conversation's log could not be changed.
#[derive(Debug, thiserror::Error)]
pub enum FoldError {
    /// It cannot be done as asked.
    #[error("{0}")]
    Refused(String),
    #[error("the last rewind took the files back too, and only `keepwarm redo` brings both back")]
    FilesRewound,
    /// The engine gave no summary that could be used.
    #[error("{0}")]
    Failed(String),
    #[error("the store failed: {0}")]
    Store(#[from] StoreError),
}
