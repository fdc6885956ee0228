//! keepwarm stands between a coding agent and a local LLM engine, so that the engine reads each token once.
//!
//! The product is the `keepwarm` command, and this library only runs it. `docs/architecture.md` maps the modules.

mod agent;
mod aside;
mod cap;
mod cli;
mod clock;
mod compact;
mod config;
mod conversation;
mod digest;
mod disk;
mod engine;
#[cfg(test)]
mod fuzz;
mod launch;
mod pipeline;
mod plan;
#[cfg(test)]
mod seeded;
mod server;
mod steady;
mod store;
mod telemetry;
mod tree;
mod turn;
mod view;
mod warm;
mod wire;
mod workspace;

pub use cli::run;
