//! The log of a llama-server that keepwarm runs. The engine quotes requests in its errors, so once it is serving only
//! the parts of its output that are known to hold no such text are kept.

use std::fs::File;
use std::io::{BufRead, BufReader, PipeWriter, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use regex::bytes::Regex;
use tokio::sync::oneshot;

/// With one of these the user has asked the engine for everything, and gets it.
pub const VERBOSE_FLAGS: &[&str] = &["-v", "--verbose", "--log-verbose", "-lv", "--verbosity", "--log-verbosity"];

/// Of a line, the start that one of these matches is kept.
const HARMLESS: &[&str] = &[
    // Functions that report only figures. `update_slots` also prints tokens, on lines that start otherwise.
    r"(?:srv|slot) +(?:get_availabl|launch_slot_|release|print_timing|prompt_save|prompt_clear|load|update|alloc|create_check|stop|main|load_model): .*",
    r"(?:srv|slot) +update_slots: (?:id +\d+ \| task -?\d+ \| )?(?:all slots|new prompt|prompt processing|n_past =|n_tokens =|forcing|created|restored|erased|Checking|failed to find).*",
    r" *(?:prompt eval|eval|total) time = [ 0-9a-z.,()/]*",
    r#"srv +operator\(\): got exception: (?:\{"error":\{"code":\d+)?"#,
    r"(?:srv|slot) +[\w()]+:(?: id +\d+ \| task -?\d+)?",
    r"\S+:\d+: (?:GGML_ASSERT\(.*\) failed|fatal error)",
    r"(?:CUDA|ROCm) error: [a-z ]*",
    r"(?:ggml_\w+|llama_\w+|decode): (?:failed to|allocating).*",
    r"terminate called [a-z ]*",
];

pub struct ChildLog {
    is_serving: Arc<AtomicBool>,
    ended: oneshot::Receiver<()>,
}

impl ChildLog {
    /// Copies to `log` what is written to the pipe, until that closes.
    pub fn start(mut log: File, keeps_all: bool) -> std::io::Result<(Self, PipeWriter)> {
        let ((output, pipe), (ending, ended)) = (std::io::pipe()?, oneshot::channel());
        let (child_log, harmless) = (Self { is_serving: Arc::default(), ended }, harmless());
        let is_serving = child_log.is_serving.clone();
        std::thread::Builder::new().name("engine log".into()).spawn(move || {
            for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
                let is_whole = keeps_all || !is_serving.load(Ordering::Relaxed);
                // A request can reach it before keepwarm has seen that it is healthy.
                is_serving.fetch_or(line.ends_with(b"model loaded"), Ordering::Relaxed);
                // A full disk must not stop the reading, or the engine would block on its output.
                _ = log.write_all(&if is_whole { [&line[..], b"\n"].concat() } else { sifted(&harmless, &line) });
            }
            _ = ending.send(());
        })?;
        Ok((child_log, pipe))
    }

    pub fn note_serving(&self) {
        self.is_serving.store(true, Ordering::Relaxed);
    }

    /// Waits for the last words of an engine that has ended. A process that it started may hold the pipe open.
    pub async fn finish(self) {
        _ = tokio::time::timeout(Duration::from_secs(5), self.ended).await;
    }
}

fn harmless() -> Regex {
    let (stamp, known) = (r"[0-9.]+ [IWE] ", HARMLESS.join("|"));
    Regex::new(&format!(r"(?-u)^(?:(?:{stamp})?(?:{known})|{stamp}(?:\w+:)?)")).expect("the patterns are valid")
}

fn sifted(harmless: &Regex, line: &[u8]) -> Vec<u8> {
    match harmless.find(line) {
        Some(start) if start.end() == line.len() => [line, b"\n"].concat(),
        Some(start) => [start.as_bytes().trim_ascii_end(), b" [left out]\n"].concat(),
        None => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_and_crashes_are_kept_and_quotations_are_not() {
        let harmless = harmless();
        let kept = |line: &str| String::from_utf8(sifted(&harmless, line.as_bytes())).unwrap();
        for line in [
            "0.04.645.992 I slot      release: id  3 | task 0 | stop processing: n_tokens = 14, truncated = 0",
            "slot update_slots: id  3 | task 5 | forcing full prompt re-processing due to lack of cache data",
            "      total time =     146.70 ms /    13 tokens",
            "/src/server-context.cpp:2871: GGML_ASSERT(n > 0) failed",
            "CUDA error: out of memory",
        ] {
            assert_eq!(kept(line), format!("{line}\n"));
        }
        for (line, start) in [
            (
                r#"0.04.6 W srv    operator(): got exception: {"error":{"code":500,"message":"secret"}}"#,
                "500 [left out]\n",
            ),
            ("slot update_slots: id  3 | task 5 | old: ... secret | new", "task 5 [left out]\n"),
            (
                "srv    send_error: task id = 5, error: Failed to parse input at pos 3: secret",
                "send_error: [left out]\n",
            ),
            ("0.05.274.508 E secret here", "E [left out]\n"),
        ] {
            assert!(kept(line).ends_with(start) && !kept(line).contains("secret"), "{}", kept(line));
        }
        assert_eq!(kept("root ::= secret") + &kept("main.cpp:12: secret"), "");
    }
}
