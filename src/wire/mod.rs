//! Chat Completions on the wire: requests, replies, server-sent events and error bodies.

mod beat;
mod bounds;
mod command;
mod document;
mod error;
mod exchange;
pub mod foreign;
mod habits;
pub mod mend;
mod message;
pub mod messages;
pub mod note;
mod overflow;
pub mod preface;
mod reply;
mod request;
pub mod responses;
mod scan;
mod sse;
pub mod stand_in;
#[cfg(test)]
mod tests;
mod text;
pub mod tools;
pub mod typed;
mod usage;

pub use beat::{BEAT_ID, as_events, beat};
pub use bounds::Bounds;
pub use command::{Command, SIGNATURE, after_tags, is_context, own_reply, written_reply};
pub use error::{as_error, complaint, error_body, explanation, nested};
pub use habits::{Habits, LateSystem};
pub use message::{
    Message, REASONING, Role, arguments_of, calls, canonical, reasoning_of, searchable, text_of, untrimmed_text,
};
pub use overflow::{Overflow, lower_limits, may_open_with_error, opening_error, overflow, reworded, reworded_event};
pub use reply::{Counts, Reply};
pub use request::{BadRequest, ChatRequest, Fields, buffer, json_array, json_object};
pub use scan::Recents;
pub use sse::{EventEnds, EventReader, EventSplitter, data_of};
pub use text::read_json;
pub use usage::{UsageFilter, cap_usage, usage_in_stream};
