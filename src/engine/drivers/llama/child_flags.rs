//! The flags that suit a kind of model, for a llama-server that keepwarm runs.
//!
//! A sliding window is not given `--swa-full`. That takes a whole context of memory for every layer and turns
//! checkpoints off, and keepwarm can mend its own engine's snapshots instead.

use std::fs;
use std::path::Path;

use super::flags::Flags;
use super::model_file;
use crate::plan::{Reuse, USUAL_RAM_CACHE};

const LARGEST_RAM_CACHE: u64 = 32 << 30;

/// Nothing that `given` has a say on.
pub fn suited(model: &Path, given: &Flags) -> Vec<String> {
    let weights = fs::metadata(model).map_or(0, |facts| facts.len());
    for_kind(model_file::reuse(model), given, free_memory().unwrap_or(0).saturating_sub(weights))
}

/// Checkpoints go into the RAM cache with their conversation. Those of a 27B model can take over half of the usual
/// size, and the engine will not store a conversation that does not fit.
fn for_kind(reuse: Option<Reuse>, given: &Flags, spare_memory: u64) -> Vec<String> {
    let ram_cache = (spare_memory / 3).min(LARGEST_RAM_CACHE);
    match reuse.is_some_and(Reuse::needs_checkpoints) && given.ram_bytes().is_none() && ram_cache > USUAL_RAM_CACHE {
        true => vec!["--cache-ram".into(), (ram_cache >> 20).to_string()],
        false => Vec::new(),
    }
}

/// Within a container's limit. It needs Linux.
fn free_memory() -> Option<u64> {
    let facts = fs::read_to_string("/proc/meminfo").ok()?;
    let kilobytes: u64 = facts.split_once("MemAvailable:")?.1.split_whitespace().next()?.parse().ok()?;
    let limit = fs::read_to_string("/sys/fs/cgroup/memory.max").ok().and_then(|limit| limit.trim().parse().ok());
    Some((kilobytes << 10).min(limit.unwrap_or(u64::MAX)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_with_checkpoints_gets_a_larger_ram_cache_if_there_is_memory_and_the_user_has_not_chosen() {
        let flags = |reuse, given: &[&str], gibibytes: u64| {
            for_kind(Some(reuse), &Flags(given.iter().map(|word| word.to_string()).collect()), gibibytes << 30)
                .join(" ")
        };
        assert_eq!(flags(Reuse::Checkpoints, &[], 48), "--cache-ram 16384");
        assert_eq!(flags(Reuse::Window, &[], 500), "--cache-ram 32768");
        assert_eq!(flags(Reuse::Window, &[], 24), "");
        assert_eq!(flags(Reuse::Window, &["-cram", "0"], 48), "");
        assert_eq!(flags(Reuse::Anywhere, &[], 48), "");
    }
}
