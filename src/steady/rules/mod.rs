//! What may become of each thing that a client has changed.

pub mod reminder;
pub mod spelling;
