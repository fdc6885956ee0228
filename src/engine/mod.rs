//! Talks to engines: finds out what each is, carries out the planner's ops, and runs a llama-server of our own.

mod backend;
mod child;
mod fleet;
mod link;
mod llama;
mod ticket;

pub use backend::Backend;
pub use child::Child;
pub use fleet::{Call, Fleet, Sent, Unsent, Work};
pub use link::http_client;
pub use ticket::{Receipt, Ticket};
