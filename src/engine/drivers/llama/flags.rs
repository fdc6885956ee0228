//! What a llama-server's command line and environment say of it.

use std::fs;

use serde::Deserialize;

use super::api::Api;
use super::place::Place;
use super::swap::Running;
use crate::clock::Seconds;
use crate::config::BaseUrl;
use crate::engine::link::EngineError;

/// A server's arguments, after its program's name.
pub struct Flags(pub Vec<String>);

impl Flags {
    /// LLAMA_ARG_CACHE_RAM stands for --cache-ram, and so on. The command line wins, so it comes last.
    pub fn new<T: AsRef<str>>(variables: impl IntoIterator<Item = (T, T)>, arguments: Vec<String>) -> Self {
        let as_flag = |(name, value): (T, T)| {
            let (name, value) = (name.as_ref().strip_prefix("LLAMA_ARG_")?, value.as_ref());
            let is_negated = name == "KV_UNIFIED" && ["0", "false", "off", "disabled"].contains(&value);
            let dashes = if is_negated { "--no-" } else { "--" };
            Some([format!("{dashes}{}", name.to_lowercase().replace('_', "-")), value.into()])
        };
        Self(variables.into_iter().filter_map(as_flag).flatten().chain(arguments).collect())
    }

    /// A router and llama-swap list each model's. Otherwise they can be seen only for a server on this machine.
    pub async fn of(api: &Api, url: &BaseUrl) -> Result<Option<Self>, EngineError> {
        Ok(match &api.place {
            Place::Routed(_) => Vec::deserialize(&api.listing().await?["status"]["args"]).ok().map(Self),
            Place::Swapped(name) => Running::ask(&api.link).await?.get(name).and_then(|it| Self::of_command(&it.cmd)),
            Place::Alone => url.name().rsplit(':').next().filter(|_| url.is_loopback()).and_then(Self::of_server_on),
        })
    }

    /// `None` if it names no model, as a script then hides the flags.
    fn of_command(command: &str) -> Option<Self> {
        let lines = command.lines().filter(|line| !line.trim_start().starts_with('#'));
        let words = lines.flat_map(str::split_whitespace).map(|word| word.trim_matches(['"', '\'']).into());
        Some(Self(words.collect())).filter(|flags| flags.has(&["-m", "--model", "-hf", "--hf-repo"]))
    }

    /// `None` unless exactly one llama-server here was given this port. It needs Linux's `/proc`.
    fn of_server_on(port: &str) -> Option<Self> {
        let servers = fs::read_dir("/proc").ok()?.flatten().filter_map(|process| {
            let words = |name: &str| -> Option<Vec<String>> {
                let bytes = fs::read(process.path().join(name)).ok()?;
                Some(String::from_utf8_lossy(&bytes).split('\0').map(Into::into).collect())
            };
            let mut arguments = words("cmdline")?;
            if !arguments.remove(0).rsplit('/').next()?.starts_with("llama") {
                return None;
            }
            let variables = words("environ")?;
            let flags = Self::new(variables.iter().filter_map(|variable| variable.split_once('=')), arguments);
            (flags.value(&["--port"]).unwrap_or("8080") == port).then_some(flags)
        });
        let [only] = servers.collect::<Vec<_>>().try_into().ok()?;
        Some(only)
    }

    pub fn has(&self, names: &[&str]) -> bool {
        self.position(names).is_some()
    }

    pub fn value(&self, names: &[&str]) -> Option<&str> {
        Some(self.0.get(self.position(names)? + 1)?)
    }

    /// `None` if the flag is not given.
    pub fn ram_bytes(&self) -> Option<u64> {
        // A negative size means no limit.
        Some(self.value(&["--cache-ram", "-cram"])?.parse::<u32>().map_or(u64::MAX, |size| u64::from(size) << 20))
    }

    pub fn shares_pool(&self) -> bool {
        let is_automatic = self.value(&["--parallel", "-np", "--n-parallel"]).is_none_or(|slots| slots == "-1");
        is_automatic || self.position(&["--kv-unified", "-kvu"]) > self.position(&["--no-kv-unified", "-no-kvu"])
    }

    /// The size of a shared pool, where the engine reports only one slot's share of it.
    pub fn pool(&self, slots: usize) -> Option<usize> {
        let share: usize = self.value(&["--kv-unified-per-slot"])?.parse().ok().filter(|share| *share > 0)?;
        self.value(&["--ctx-size", "-c"]).map_or(Some(share.saturating_mul(slots)), |size| size.parse().ok())
    }

    /// With 0, no slot is ever taken for its content.
    pub fn similar(&self) -> Option<f64> {
        let share: f64 = self.value(&["--slot-prompt-similarity", "-sps"])?.parse().ok()?;
        Some(if share == 0.0 { 1.0 } else { share })
    }

    pub fn sleeps_after(&self) -> Option<Seconds> {
        self.value(&["--sleep-idle-seconds"])?.parse::<u32>().ok().map(Into::into)
    }

    fn position(&self, names: &[&str]) -> Option<usize> {
        self.0.iter().rposition(|word| names.contains(&word.replace('_', "-").as_str()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flags(variables: &[(&str, &str)], line: &str) -> Flags {
        Flags::new(variables.iter().copied(), line.split_whitespace().map(Into::into).collect())
    }

    #[test]
    fn the_ram_cache_is_the_last_size_given_and_a_negative_one_is_no_limit() {
        assert_eq!(flags(&[("CACHE_RAM", "1")], "-c 512").ram_bytes(), None);
        assert_eq!(flags(&[("LLAMA_ARG_CACHE_RAM", "1")], "").ram_bytes(), Some(1 << 20));
        assert_eq!(flags(&[("LLAMA_ARG_CACHE_RAM", "1")], "-cram 2 --cache_ram 3").ram_bytes(), Some(3 << 20));
        assert_eq!(flags(&[], "--cache-ram -1").ram_bytes(), Some(u64::MAX));
    }

    #[test]
    fn a_command_shows_its_flags_but_not_its_comments_nor_those_of_a_script() {
        let flags = Flags::of_command("llama-server -m 'a.gguf'\n  --cache-ram \"2\"\n  # --cache-ram 3\n").unwrap();
        assert_eq!(flags.ram_bytes(), Some(2 << 20));
        assert!(Flags::of_command("./serve.sh 5800").is_none());
    }

    #[test]
    fn a_share_for_each_slot_is_not_the_size_of_the_pool() {
        let lines = ["-c 8192", "--kv-unified-per-slot 2048", "--kv-unified-per-slot 2048 -c 6144"];
        assert_eq!(lines.map(|line| flags(&[], line).pool(4)), [None, Some(8192), Some(6144)]);
    }

    #[test]
    fn slots_share_a_pool_if_their_number_is_automatic_or_that_is_asked_for() {
        for line in ["", "-np -1", "--no-kv-unified", "-np 2 -kvu", "-np 2 -no-kvu --kv-unified"] {
            assert!(flags(&[], line).shares_pool(), "{line}");
        }
        for line in ["-np 2", "--parallel 2 -kvu --no-kv-unified"] {
            assert!(!flags(&[], line).shares_pool(), "{line}");
        }
        assert!(!flags(&[("LLAMA_ARG_N_PARALLEL", "2")], "").shares_pool());
        assert!(flags(&[("LLAMA_ARG_KV_UNIFIED", "1")], "-np 2").shares_pool());
        assert!(!flags(&[("LLAMA_ARG_KV_UNIFIED", "0")], "-np 2").shares_pool());
    }
}
