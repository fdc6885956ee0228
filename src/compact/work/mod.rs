//! What an agent has done in a history, whatever its tools are called: its steps, and the text of the files that it knows.

mod call;
mod deed;
mod file;
mod listing;
mod patch;
mod step;
mod text_call;

pub use self::deed::Deed;
pub use self::file::{File, Files, Line};
pub use self::step::{Step, Work, is_result};
