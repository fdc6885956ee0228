//! Anthropic's Messages API, translated to Chat and back.

mod reply;
mod request;
#[cfg(test)]
mod tests;
mod tools;

pub use self::reply::{Telling, error};
pub use self::request::{LIST, to_chat};
