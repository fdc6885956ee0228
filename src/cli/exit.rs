//! How a command ends.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use super::text::harmless;

pub const HELP: &str = "Exit codes: 0 done, 1 failed, 2 bad arguments, 3 no keepwarm answers,
4 no such id, 5 not possible now, 6 the engine is down or failed.";

/// What a script may want to tell apart. Any other error ends with 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    BadInput = 2,
    NoServer = 3,
    NotFound = 4,
    NotPossible = 5,
    Engine = 6,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Failure {
    cause: Cause,
    message: String,
}

impl Cause {
    pub fn of_status(status: u16) -> Option<Self> {
        Some(match status {
            400 | 413 => Self::BadInput,
            404 => Self::NotFound,
            409 => Self::NotPossible,
            502 | 503 => Self::Engine,
            _ => return None,
        })
    }

    pub fn error(self, message: impl Into<String>) -> anyhow::Error {
        Failure { cause: self, message: message.into() }.into()
    }

    pub fn of(error: &anyhow::Error) -> Option<Self> {
        error.downcast_ref().map(|failure: &Failure| failure.cause)
    }
}

/// A reader that has seen enough, such as `head`, is no failure.
pub fn conclude(outcome: anyhow::Result<()>) -> ExitCode {
    let is_closed_pipe =
        |error: &anyhow::Error| error.downcast_ref().is_some_and(|io: &io::Error| io.kind() == ErrorKind::BrokenPipe);
    let Some(error) = outcome.err().filter(|error| !is_closed_pipe(error)) else { return ExitCode::SUCCESS };
    _ = writeln!(io::stderr(), "keepwarm: {}", harmless(&format!("{error:#}")));
    Cause::of(&error).map_or(ExitCode::FAILURE, |cause| ExitCode::from(cause as u8))
}
