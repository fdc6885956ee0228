//! What to fold, what stays word for word, and how a summary is asked for. No I/O.

mod budget;
mod instruction;
mod ledger;
mod person;
mod scale;
#[cfg(test)]
mod tests;
mod text;

pub use budget::Budget;
pub use instruction::{Topic, appended, usable_summary};
pub use scale::Scale;
pub use text::{Draft, has_summary, plan_in, with_opening_of};
