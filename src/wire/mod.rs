//! Chat Completions on the wire: requests, replies, server-sent events and error bodies.

mod command;
mod document;
mod error;
mod exchange;
mod message;
mod reply;
mod request;
mod scan;
mod sse;
pub mod stand_in;
#[cfg(test)]
mod tests;
mod usage;

pub use command::{Command, after_tags, own_reply};
pub use error::{complaint, error_body, nested, overflow};
pub use message::{Message, Role, searchable, text_of};
pub use reply::{Counts, Reply};
pub use request::{BadRequest, ChatRequest, json_array, json_object};
pub use scan::Recents;
pub use sse::EventReader;
pub use usage::UsageFilter;
