//! OpenAI's Responses API, translated to Chat and back.

mod reply;
mod request;
#[cfg(test)]
mod tests;
mod tools;

pub use self::reply::Telling;
pub use self::request::{Earlier, LIST, to_chat};
pub use self::tools::Tools;
