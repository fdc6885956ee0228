//! What the Messages and Responses APIs share on their way to Chat and back.

mod api;
mod draft;
mod field;
mod history;
mod outline;
mod retelling;
mod source;
mod steps;
#[cfg(test)]
pub mod tests;

pub use self::api::Api;
pub use self::draft::{Draft, Translation};
pub use self::field::{Field, Untranslatable};
pub use self::history::{Content, ENCRYPTED, FAILED, History};
pub use self::outline::substance;
pub use self::retelling::{Events, Retelling, Teller};
pub use self::source::Source;
pub use self::steps::{Ending, Kind, PREWARMED, Part, Step};
