//! A conversation's steps beside the snapshots of its folder: what each changed, and taking both back together.

mod account;
mod aim;
mod history;
mod restore;

pub use self::aim::Destination;
pub use self::history::{FileHistory, FileStep};
pub use self::restore::{RestoreOrder, RestoreReport};
