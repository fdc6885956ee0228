//! Talks to engines: finds out what each is, carries out the planner's ops, and runs a llama-server of our own.

mod activity;
mod backend;
mod drivers;
mod exam;
mod fleet;
mod link;
mod ticket;
mod tokenizer;
mod warm_result;

pub use activity::{Activity, Stage};
pub use backend::{Backend, Status, Warmed};
pub use drivers::llama::{Cache, Child};
pub use exam::{Exam, Verdict, examine_alone};
pub use fleet::{Call, Fleet, Sent, Unsent, Work};
pub use link::{EngineError, http_client, whole};
pub use ticket::{Receipt, Ticket};
use warm_result::{WarmResult, ping};
