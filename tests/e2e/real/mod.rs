//! keepwarm in front of a real llama-server. Costs are the engine's own count of the tokens that it computed.

mod agent;
mod apis;
mod bare_9222;
mod branch;
mod doctor;
mod flags;
mod fleet;
mod forget;
mod hang_ups;
mod hybrid_traps;
mod images;
mod launch;
mod managed;
mod metrics;
mod misses;
mod pre_emption;
mod read_ahead;
mod requests;
mod restarts;
mod retries;
mod router;
mod sleep;
mod slot_traps;
mod snapshots;
mod steady;
mod survey;
mod swap;
mod templates;
mod tools;
mod warm_command;
mod warming;
mod windows;

/// Makes keepwarm save a conversation as soon as the engine is idle.
const SAVE_AT_ONCE: &[&str] = &["--set", "cache.save_after=1ms"];
const WARMING: &[&str] = &["--set", "warming.enabled=true"];
const WARMING_OFTEN: &[&str] = &["--set", "warming.enabled=true", "--set", "warming.interval=200ms"];
/// The labels of a warming that has read the next turn's prefix.
const READ_AHEAD: &[(&str, &str)] = &[("cause", "ahead"), ("outcome", "warm")];
/// With these flags, a conversation that another displaces can come back only from a file.
const ONE_PLACE: &[&str] = &["-np", "1", "--cache-ram", "0"];

/// Cuts a snapshot short, as a power cut can. Some builds abort on restoring such a file.
fn truncate(file: &std::path::Path) {
    let bytes = std::fs::read(file).unwrap();
    std::fs::write(file, &bytes[..bytes.len() * 3 / 4]).unwrap();
}
