//! What an agent has done in a history, whatever its tools are called: its steps, and the text of the files that it knows.

mod call;
mod deed;
mod file;
mod listing;
mod output;
mod passage;
mod patch;
mod results;
mod shell;
mod step;
mod text_call;

pub use self::deed::Deed;
pub use self::file::Files;
pub use self::passage::{File, Line};
pub use self::results::results;
pub use self::step::{Step, Work};
