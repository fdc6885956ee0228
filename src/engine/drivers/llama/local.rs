//! What can be seen of a llama-server on this machine without sending it any work.

use std::fs::{self, File};
use std::io::Read;

use crate::plan::Reuse;

/// A model's settings and vocabulary, in any order, come before its list of tensors and within this many bytes.
const HEADER_BYTES: u64 = 24 << 20;
/// Parts of the names of GGUF settings that only models with a recurrent state or a sliding window have.
const CHECKPOINTED: [&str; 5] = [".ssm.", ".wkv.", ".shortconv.", ".kda.", ".sliding_window"];

/// A server's arguments, after its program's name.
pub struct Flags(pub Vec<String>);

impl Flags {
    /// `None` unless exactly one llama-server here was given this port. It needs Linux's `/proc`.
    pub fn of_server_on(port: &str) -> Option<Self> {
        let servers = fs::read_dir("/proc").ok()?.flatten().filter_map(|process| {
            let words = |name: &str| -> Option<Vec<String>> {
                let bytes = fs::read(process.path().join(name)).ok()?;
                Some(String::from_utf8_lossy(&bytes).split('\0').map(Into::into).collect())
            };
            let mut arguments = words("cmdline")?;
            if !arguments.remove(0).rsplit('/').next()?.starts_with("llama") {
                return None;
            }
            // LLAMA_ARG_CACHE_RAM stands for --cache-ram, and so on. The command line wins, so it comes last.
            let as_flag = |variable: String| {
                let (name, value) = variable.strip_prefix("LLAMA_ARG_")?.split_once('=')?;
                Some([format!("--{}", name.to_lowercase().replace('_', "-")), value.into()])
            };
            let flags = Self(words("environ")?.into_iter().filter_map(as_flag).flatten().chain(arguments).collect());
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

    fn position(&self, names: &[&str]) -> Option<usize> {
        self.0.iter().rposition(|word| names.contains(&word.replace('_', "-").as_str()))
    }
}

/// `None` if the model's file cannot be read from here.
pub fn reuse(model: &str) -> Option<Reuse> {
    let mut header = Vec::new();
    File::open(model).ok()?.take(HEADER_BYTES).read_to_end(&mut header).ok()?;
    let header = String::from_utf8_lossy(header.strip_prefix(b"GGUF")?);
    let (settings, _) = header.split_once("token_embd.weight")?;
    Some(if CHECKPOINTED.iter().any(|part| settings.contains(part)) { Reuse::Checkpoints } else { Reuse::Anywhere })
}
