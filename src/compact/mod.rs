//! What to fold, what stays word for word, and how a summary is asked for. No I/O.

mod budget;
mod desk;
mod instruction;
mod interest;
mod ledger;
mod opening;
mod person;
mod scale;
#[cfg(test)]
mod tests;
mod text;
mod words;
mod work;

pub use budget::Budget;
pub use instruction::{Topic, appended, usable_summary};
pub use scale::Scale;
pub use text::{Draft, Room, has_summary, plan_in, section_in, with_opening_of};
pub use work::results;
