//! Which of llama-server's flags to change, and why.

use bytesize::ByteSize;

use super::flags::Flags;
use super::probe::NoFiles;
use crate::plan::{Files, Reuse, Window};

/// Agents' system prompts and tools alone take up to 20,000 tokens.
const LEAST_CONTEXT: usize = 32_768;
const GOOD_CONTEXT: usize = 65_536;

/// `None` is unknown.
pub struct Setup {
    pub slots: usize,
    pub context: usize,
    pub trained: Option<usize>,
    pub reuse: Option<Reuse>,
    pub window: Option<Window>,
    pub shared_pool: Option<bool>,
    pub ram_bytes: Option<u64>,
    pub shows_slots: bool,
    /// False if a prompt was seen to be read again.
    pub caches: bool,
    pub files: Option<Result<Files, NoFiles>>,
    /// `cache.disk`.
    pub disk: u64,
    pub flags: Option<Flags>,
}

impl Setup {
    /// The weightiest first.
    pub fn advice(&self) -> Vec<(String, String)> {
        let mut advice = Vec::new();
        let mut advise = |change: &str, why: &str| advice.push((change.to_owned(), why.to_owned()));
        let flags = self.flags.as_ref();
        if !self.caches || flags.is_some_and(|flags| flags.has(&["--no-cache-prompt"])) {
            advise("--cache-prompt", "With --no-cache-prompt, every turn reads the whole conversation.");
        }
        let checkpoints = flags.and_then(|flags| flags.value(&["--ctx-checkpoints", "--swa-checkpoints", "-ctxcp"]));
        if self.reuse.is_some_and(Reuse::needs_checkpoints) && checkpoints == Some("0") {
            advise("--ctx-checkpoints 32", "This model goes back only to a checkpoint. With none, it starts over.");
        }
        if self.reuse == Some(Reuse::Anywhere) && self.window.is_some_and(|window| window.is_trimmed) {
            advise(
                "no --swa-full",
                "With it, this build makes no checkpoints and stores only the last window, so a conversation that has \
                 left its slot is read again at a fork. Without keepwarm, such a fork can get a wrong answer.",
            );
        }
        if let Some(Err(lack)) = self.files {
            let change = match lack {
                NoFiles::NoFolder => "--slot-save-path DIR",
                NoFiles::Projector => "--no-mmproj, or a newer build",
                NoFiles::Unwritable => "--slot-save-path DIR, on a folder that exists, is writable and has room",
                NoFiles::Window => "slot_dir in keepwarm's settings, on a folder that it may write to; or --swa-full",
                NoFiles::Useless => "a newer build of llama.cpp",
            };
            advise(change, "With snapshots, a conversation outlives a restart, and can be larger than the RAM cache.");
            if self.ram_bytes == Some(0) {
                advise(
                    "--cache-ram 8192",
                    "With no RAM cache either, a conversation is lost when another takes its slot.",
                );
            }
        }
        let wanted = self.trained.unwrap_or(usize::MAX);
        if self.context < LEAST_CONTEXT.min(wanted) {
            let why =
                format!("A conversation can have only {} tokens, and an agent's prompt may take 20000.", self.context);
            match self.slots > 1 && self.shared_pool != Some(true) {
                true if self.context * self.slots >= LEAST_CONTEXT.min(wanted) => advise(
                    "--kv-unified, or --parallel 1",
                    &format!("{why} The context is split between {} slots.", self.slots),
                ),
                true => advise(&format!("--ctx-size {} --kv-unified", GOOD_CONTEXT.min(wanted)), &why),
                false => advise(&format!("--ctx-size {}", GOOD_CONTEXT.min(wanted)), &why),
            }
        }
        if let Some(Ok(files)) = self.files {
            let full = files.fixed_bytes + files.bytes_per_token * self.context as u64;
            let why = |what: &str, room: u64| {
                format!(
                    "A conversation that fills the context takes {}, and {what} {}.",
                    ByteSize(full),
                    ByteSize(room)
                )
            };
            if let Some(ram) = self.ram_bytes.filter(|ram| (1..full).contains(ram)) {
                let change = format!("--cache-ram {}, if the machine has the memory", full.div_ceil(1 << 20));
                advise(&change, &why("the RAM cache holds", ram));
            }
            if self.disk < full {
                let change = format!("cache.disk = \"{}GiB\" in keepwarm's settings", (2 * full).div_ceil(1 << 30));
                advise(&change, &why("snapshots may take", self.disk));
            }
        }
        if flags.is_some_and(|flags| flags.has(&["--no-jinja"])) {
            advise("--jinja", "Tool calls need the model's own template.");
        }
        if !self.shows_slots {
            advise("--slots", "With --no-slots, keepwarm cannot see which slots are busy or were used by others.");
        }
        advice
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `change` is made to a 27B hybrid model that is set up well.
    #[track_caller]
    fn check(change: impl FnOnce(&mut Setup), expected: &[&str]) {
        let mut setup = Setup {
            slots: 4,
            context: 65_536,
            trained: Some(262_144),
            reuse: Some(Reuse::Checkpoints),
            window: None,
            shared_pool: Some(true),
            ram_bytes: Some(8 << 30),
            shows_slots: true,
            caches: true,
            files: Some(Ok(Files::TYPICAL)),
            disk: 64 << 30,
            flags: None,
        };
        change(&mut setup);
        let advice = setup.advice();
        assert_eq!(advice.iter().map(|(change, _)| change.split(',').next().unwrap()).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn each_shortcoming_gets_its_flag() {
        check(|_| {}, &[]);
        check(|setup| setup.ram_bytes = Some(0), &[]);
        check(
            |setup| (setup.files, setup.ram_bytes) = (Some(Err(NoFiles::NoFolder)), Some(0)),
            &["--slot-save-path DIR", "--cache-ram 8192"],
        );
        let trimmed = Some(Window { tokens: 1024, is_trimmed: true });
        check(|setup| (setup.reuse, setup.window) = (Some(Reuse::Window), trimmed), &[]);
        check(|setup| (setup.reuse, setup.window) = (Some(Reuse::Anywhere), trimmed), &["no --swa-full"]);
        check(|setup| setup.context = 4096, &["--ctx-size 65536"]);
        check(|setup| (setup.context, setup.trained) = (8192, Some(8192)), &[]);
        check(|setup| (setup.context, setup.shared_pool) = (16_384, Some(false)), &["--kv-unified"]);
        check(|setup| setup.context = 262_144, &["--cache-ram 16534"]);
        check(|setup| setup.disk = 1 << 30, &["cache.disk = \"9GiB\" in keepwarm's settings"]);
        let flags = Flags(["--no-jinja", "--ctx-checkpoints", "0"].map(Into::into).into());
        check(|setup| setup.flags = Some(flags), &["--ctx-checkpoints 32", "--jinja"]);
    }
}
