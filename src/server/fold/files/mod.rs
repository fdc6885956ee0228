//! A conversation's steps beside the snapshots of its folder: what each changed, and taking both back together.

mod history;
mod restore;

pub use self::history::{FileHistory, FileStep};
pub use self::restore::{Destination, RestoreOrder, RestoreReport};
