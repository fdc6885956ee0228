//! Talks to engines: finds out what each is, carries out the planner's ops, and runs a llama-server of our own.

mod activity;
mod backend;
mod child;
mod effort;
mod exam;
mod fleet;
mod journal;
mod link;
mod llama;
mod sglang;
mod ticket;
mod tokenizer;

pub use activity::{Activity, Stage};
pub use backend::{Backend, Status, Warmed};
pub use child::Child;
use effort::{Effort, ping};
pub use exam::{Exam, Verdict, examine_alone};
pub use fleet::{Call, Fleet, Sent, Unsent, Work};
pub use link::{EngineError, http_client, whole};
pub use llama::Cache;
pub use ticket::{Receipt, Ticket};
