//! OpenAI's Responses API, translated to Chat and back.

mod built_in;
mod items;
mod reply;
mod request;
#[cfg(test)]
mod tests;
mod tools;

pub use self::items::{Replies, references};
pub use self::reply::Telling;
pub use self::request::{Earlier, LIST, to_chat};
pub use self::tools::Tools;
