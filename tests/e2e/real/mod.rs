//! keepwarm in front of a real llama-server. Costs are the engine's own count of the tokens that it computed.

mod restarts;

/// Makes keepwarm save a conversation as soon as the engine is idle.
const SAVE_AT_ONCE: &[&str] = &["--set", "cache.save_after=1ms"];
