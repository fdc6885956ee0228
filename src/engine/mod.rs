//! Talks to engines: chooses among backends, watches their health, and steers each one's cache through a driver.

mod activity;
mod backend;
mod cache;
mod call;
mod drivers;
mod exam;
mod fleet;
mod link;
mod models;
mod ticket;
mod tokenizer;
mod warm_result;

pub use activity::{Activity, Stage};
pub use backend::{Abilities, Backend, Origin, Status, Warmed};
pub use cache::Cache;
pub use call::{Call, Work};
pub use drivers::{Child, examine_alone};
pub use exam::{Exam, Verdict};
pub use fleet::{Fleet, Sent, Unsent};
pub use link::{EngineError, http_client, whole};
pub use ticket::{Receipt, Ticket};
use warm_result::WarmResult;
