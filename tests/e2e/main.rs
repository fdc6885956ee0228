//! Drives the `keepwarm` binary as a user would. `mocked` needs no engine; `real` needs llama-server, and is run by
//! `scripts/test`.

#![allow(clippy::unwrap_used, reason = "a panic is how the harness fails a test")]

mod browser;
mod engines;
mod faults;
mod folds;
mod harness;
mod mocked;
mod pipeline;
mod real;
mod released;
mod sglang;
