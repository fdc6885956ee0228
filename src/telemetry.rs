//! Every metric, and the log. No label holds a conversation or text from a client.
//!
//! Words from outside that may quote a request, such as an engine's error, go between “ and ” in any message that
//! carries them. People get them, and the log leaves them out.

use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicU64, Ordering};

use metrics::{counter, describe_counter, describe_gauge, describe_histogram, gauge, histogram};
use metrics_exporter_prometheus::{BuildError, PrometheusBuilder, PrometheusHandle};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::clock::Seconds;
use crate::tree::MissReason;
use crate::turn::{Means, Outcome, Purpose, Turn};
use crate::view::Kind;

const PROMPT_TOKENS: &str = "keepwarm_prompt_tokens_total";
const CACHED_TOKENS: &str = "keepwarm_cached_tokens_total";
const SPARED_TOKENS: &str = "keepwarm_spared_tokens_total";
const ADDED_TOKENS: &str = "keepwarm_added_tokens_total";
const UNREPORTED_TOKENS: &str = "keepwarm_unreported_prompt_tokens_total";
const GENERATED_TOKENS: &str = "keepwarm_generated_tokens_total";
const REQUESTS: &str = "keepwarm_requests_total";
const FIRST_TOKEN: &str = "keepwarm_time_to_first_token_seconds";
const DURATION: &str = "keepwarm_request_duration_seconds";
const MISSES: &str = "keepwarm_cache_misses_total";
const SURPRISES: &str = "keepwarm_cache_surprises_total";
const SNAPSHOTS: &str = "keepwarm_snapshot_operations_total";
const SNAPSHOT_BYTES: &str = "keepwarm_snapshot_bytes_total";
const SNAPSHOT_DISK: &str = "keepwarm_snapshot_disk_bytes";
const WARMINGS: &str = "keepwarm_warmings_total";
const WARMING_TIME: &str = "keepwarm_warming_duration_seconds";
const WARMED: &str = "keepwarm_warmed_tokens_total";
const WARMED_USED: &str = "keepwarm_warmed_tokens_used_total";
const FOLDS: &str = "keepwarm_folds_total";
const FOLDED_TOKENS: &str = "keepwarm_folded_tokens_total";
const FOLD_FAILURES: &str = "keepwarm_fold_failures_total";
const FILE_SNAPSHOT: &str = "keepwarm_file_snapshot_seconds";
const BACKEND_UP: &str = "keepwarm_backend_up";
const RESTARTS: &str = "keepwarm_engine_restarts_total";
const STORE_ERRORS: &str = "keepwarm_store_errors_total";

const BUCKETS: &[f64] =
    &[0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 20.0, 30.0, 60.0, 120.0, 300.0, 600.0];

pub struct Metrics {
    handle: PrometheusHandle,
    turns: AtomicU64,
}

/// The backend and model that a figure belongs to.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub backend: &'a str,
    pub model: &'a str,
}

pub fn start_log() {
    let level =
        std::env::var("KEEPWARM_LOG").ok().and_then(|level| level.trim().parse().ok()).unwrap_or(LevelFilter::INFO);
    let has_colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty());
    let lines = tracing_subscriber::fmt::layer().with_writer(|| Unquoted).with_target(false).with_ansi(has_colour);
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target("keepwarm", level)).init();
    // A panic's message can hold the text that was being cut or parsed.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!("a bug in keepwarm, at {}", panic.location().map(ToString::to_string).unwrap_or_default());
    }));
}

/// Standard error. It is given each entry of the log whole.
struct Unquoted;

impl Write for Unquoted {
    fn write(&mut self, entry: &[u8]) -> std::io::Result<usize> {
        let text = String::from_utf8_lossy(entry);
        let unquoted = text.split_once('“').map(|(before, rest)| {
            format!("{before}(not logged){}", rest.rsplit_once('”').map_or("\n", |(_, after)| after))
        });
        std::io::stderr().write_all(unquoted.as_deref().unwrap_or(&text).as_bytes()).map(|()| entry.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Metrics {
    pub fn install() -> Result<Self, BuildError> {
        let handle = PrometheusBuilder::new().set_buckets(BUCKETS)?.install_recorder()?;
        describe_counter!(PROMPT_TOKENS, "Prompt tokens of requests for which the engine reported a cached count.");
        describe_counter!(CACHED_TOKENS, "Those of them that the engine did not have to read.");
        describe_counter!(SPARED_TOKENS, "Tokens that clients would have waited for on the bare engine, by cause.");
        describe_counter!(ADDED_TOKENS, "Tokens that they have waited for only because of keepwarm.");
        describe_counter!(UNREPORTED_TOKENS, "Prompt tokens for which the engine reported no cached count.");
        describe_counter!(GENERATED_TOKENS, "Tokens of replies and of summaries.");
        describe_counter!(REQUESTS, "Chat requests, by how they ended.");
        describe_histogram!(FIRST_TOKEN, "From a request's arrival to the first token of its reply.");
        describe_histogram!(DURATION, "From a request's arrival to the end of its reply.");
        describe_counter!(MISSES, "Turns that read more than their new tokens.");
        describe_counter!(SURPRISES, "Times that the engine had cached much less than predicted.");
        describe_counter!(SNAPSHOTS, "Snapshots saved, restored, failed to move, and rejected by their check.");
        describe_counter!(SNAPSHOT_BYTES, "Bytes of snapshots saved and restored.");
        describe_gauge!(SNAPSHOT_DISK, "Bytes that snapshot files take up.");
        describe_counter!(WARMINGS, "Attempts to warm a prefix, by their cause and outcome.");
        describe_histogram!(WARMING_TIME, "How long each attempt took.");
        describe_counter!(WARMED, "Tokens that warming made resident, by reading or restoring them.");
        describe_counter!(WARMED_USED, "Those of them that a client's request then found cached.");
        describe_counter!(FOLDS, "Compactions, handoffs, tangents and rewinds made.");
        describe_counter!(FOLDED_TOKENS, "Tokens by which they shortened prompts.");
        describe_counter!(FOLD_FAILURES, "Attempts at one that gave no usable summary or saved nothing.");
        describe_histogram!(
            FILE_SNAPSHOT,
            "How long each step's snapshot of a watched folder took, or was waited for."
        );
        describe_gauge!(BACKEND_UP, "Whether the backend answered when last asked.");
        describe_counter!(RESTARTS, "Times that an engine lost its cache by restarting or sleeping.");
        describe_counter!(STORE_ERRORS, "Writes to the database that failed or were dropped.");
        // A series that appears only with its first event hides that event from rate().
        MissReason::ALL.iter().for_each(|reason| counter!(MISSES, "reason" => reason.name()).increment(0));
        counter!(STORE_ERRORS).increment(0);
        counter!(FOLD_FAILURES).increment(0);
        for kind in [Kind::Compaction, Kind::Handoff, Kind::Tangent, Kind::Rewind] {
            [FOLDS, FOLDED_TOKENS].into_iter().for_each(|name| counter!(name, "kind" => kind.name()).increment(0));
        }
        Ok(Self { handle, turns: AtomicU64::new(0) })
    }

    pub fn render(&self) -> String {
        self.handle.render()
    }

    pub fn gain(&self, turn: &Turn) {
        let source = Source { backend: &turn.backend, model: &turn.model };
        match turn.gain.map(|gain| (gain.cause(), gain.tokens.unsigned_abs() as u64)) {
            Some((Some(cause), tokens)) => counter!(SPARED_TOKENS, &source.and("cause", cause)).increment(tokens),
            Some((None, tokens)) => counter!(ADDED_TOKENS, &source.labels()).increment(tokens),
            None => {}
        }
    }

    /// Counts and logs a request that has ended.
    pub fn turn(&self, turn: &Turn) {
        let source = Source { backend: &turn.backend, model: &turn.model };
        let counts = turn.counts;
        match (counts.prompt, counts.cached) {
            (Some(prompt), Some(cached)) => tokens(source, turn.purpose, prompt, cached),
            (Some(prompt), None) => counter!(UNREPORTED_TOKENS, &source.labels()).increment(prompt as u64),
            (None, _) => {}
        }
        counter!(GENERATED_TOKENS, &source.and("purpose", turn.purpose.name()))
            .increment(counts.generated.unwrap_or(0) as u64);
        self.gain(turn);
        if turn.purpose != Purpose::Client {
            return tracing::info!("{}, for a summary or recall", log_line(turn));
        }
        counter!(REQUESTS, &source.and("outcome", turn.outcome.name())).increment(1);
        turn.first_token.inspect(|seconds| histogram!(FIRST_TOKEN, &source.labels()).record(*seconds));
        histogram!(DURATION, &source.labels()).record(turn.duration);
        turn.miss.iter().for_each(|miss| counter!(MISSES, "reason" => miss.reason.name()).increment(1));
        // Histogram samples pile up until they are scraped, and nobody may be scraping.
        if self.turns.fetch_add(1, Ordering::Relaxed).is_multiple_of(256) {
            self.handle.run_upkeep();
        }
        tracing::info!("{}", log_line(turn));
    }
}

fn log_line(turn: &Turn) -> String {
    let cached = match (turn.counts.cached, turn.counts.prompt) {
        (Some(cached), Some(total)) => format!("{cached} of {total} tokens cached ({}%)", 100 * cached / total.max(1)),
        (None, Some(total)) => format!("unknown of {total} tokens cached"),
        _ => "no token counts".into(),
    };
    let seconds = |seconds: Seconds| format!("first token in {seconds:.2}s");
    let ending = format!("{} after {:.2}s", turn.outcome.name(), turn.duration);
    let miss = turn.miss.as_ref().map(|miss| format!("miss: {}", miss.reason.name().replace('_', " ")));
    let queued = turn.queued.map(|seconds| format!("{seconds:.2}s of that queueing"));
    let parts = [Some(cached), turn.first_token.map(seconds), queued, Some(ending), miss];
    let parts: Vec<String> = parts.into_iter().flatten().chain(turn.changes.iter().cloned()).collect();
    format!("conversation {}: {}", turn.conversation.0.short(), parts.join(", "))
}

/// Starts a model's series at zero. Its first request is often its costliest, and `rate()` would not see it.
pub fn introduce(source: Source<'_>) {
    [Purpose::Client, Purpose::Warm, Purpose::Compact].into_iter().for_each(|purpose| tokens(source, purpose, 0, 0));
    let labelled = [
        (GENERATED_TOKENS, "purpose", &[Purpose::Client, Purpose::Compact].map(Purpose::name)[..]),
        (
            REQUESTS,
            "outcome",
            &[Outcome::Complete, Outcome::Cut, Outcome::Cancelled, Outcome::Refused].map(Outcome::name),
        ),
        (SPARED_TOKENS, "cause", &Means::ALL.map(Means::name)),
        (SNAPSHOTS, "operation", &["save", "restore", "failed", "rejected"]),
        (SNAPSHOT_BYTES, "operation", &["save", "restore"]),
    ];
    for (name, label, values) in labelled {
        values.iter().for_each(|value| counter!(name, &source.and(label, value)).increment(0));
    }
    for name in [UNREPORTED_TOKENS, ADDED_TOKENS, SURPRISES, WARMED, WARMED_USED, RESTARTS] {
        counter!(name, &source.labels()).increment(0);
    }
    [FIRST_TOKEN, DURATION, WARMING_TIME].into_iter().for_each(|name| drop(histogram!(name, &source.labels())));
}

pub fn file_snapshot(is_covered: bool, seconds: Seconds) {
    histogram!(FILE_SNAPSHOT, "outcome" => if is_covered { "covered" } else { "not_covered" }).record(seconds);
}

pub fn tokens(source: Source<'_>, purpose: Purpose, prompt: usize, cached: usize) {
    let labels = source.and("purpose", purpose.name());
    counter!(PROMPT_TOKENS, &labels).increment(prompt as u64);
    counter!(CACHED_TOKENS, &labels).increment(cached as u64);
}

pub fn warming(source: Source<'_>, cause: &'static str, outcome: &'static str, placed: usize, seconds: Seconds) {
    counter!(WARMINGS, &[&source.and("cause", cause)[..], &[("outcome", outcome.into())]].concat()).increment(1);
    histogram!(WARMING_TIME, &source.labels()).record(seconds);
    counter!(WARMED, &source.labels()).increment(placed as u64);
    warmed_used(source, 0);
}

pub fn warmed_used(source: Source<'_>, tokens: usize) {
    counter!(WARMED_USED, &source.labels()).increment(tokens as u64);
}

pub fn fold(kind: &'static str, saved: usize) {
    counter!(FOLDS, "kind" => kind).increment(1);
    counter!(FOLDED_TOKENS, "kind" => kind).increment(saved as u64);
}

pub fn fold_failed() {
    counter!(FOLD_FAILURES).increment(1);
}

pub fn surprises(source: Source<'_>, count: u64) {
    counter!(SURPRISES, &source.labels()).increment(count);
}

pub fn snapshots(source: Source<'_>, operation: &'static str, count: u64, bytes: u64) {
    let labels = source.and("operation", operation);
    counter!(SNAPSHOTS, &labels).increment(count);
    if bytes > 0 {
        counter!(SNAPSHOT_BYTES, &labels).increment(bytes);
    }
}

pub fn snapshot_disk(source: Source<'_>, bytes: u64) {
    gauge!(SNAPSHOT_DISK, &source.labels()).set(bytes as f64);
}

pub fn backend_up(backend: &str, is_up: bool) {
    gauge!(BACKEND_UP, "backend" => backend.to_owned()).set(u8::from(is_up));
}

pub fn restart(source: Source<'_>) {
    counter!(RESTARTS, &source.labels()).increment(1);
}

pub fn store_error() {
    counter!(STORE_ERRORS).increment(1);
}

impl Source<'_> {
    fn labels(self) -> [(&'static str, String); 2] {
        [("backend", self.backend.to_owned()), ("model", self.model.to_owned())]
    }

    fn and(self, name: &'static str, value: &str) -> [(&'static str, String); 3] {
        let [backend, model] = self.labels();
        [backend, model, (name, value.to_owned())]
    }
}
