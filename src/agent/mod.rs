//! An agent's own compaction: knowing its request, finding the history that it quotes, and joining the history that
//! follows to the old one. Also where it says that it works. No I/O.

mod graft;
mod pattern;
mod quote;
pub mod side;
#[cfg(test)]
mod tests;
mod workplace;

pub use graft::{Seam, acknowledgement, candidates, clues_in, grafted, is_head_split};
pub use pattern::{SummaryRequest, Table, kept_of};
pub use quote::{Quotation, best};
pub use workplace::Workplace;
