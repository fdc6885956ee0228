//! The content-addressed tree: which nodes a request is on, and which conversation it continues. No I/O, no clock.

mod address;
mod align;
mod clue;
mod kind;
mod miss;
mod path;
#[cfg(test)]
mod tests;

pub use address::Address;
pub use align::{Alignment, Fate};
pub use clue::{BY_HISTORY, Clue, Lesson, Past, Setting, Sighting, Trail, Written};
pub use kind::Kind;
pub use miss::{Evidence, Footprint, MissReason, SLACK};
pub use path::{ConversationId, NodeId, Path};
