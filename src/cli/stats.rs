//! `keepwarm stats`

use std::collections::BTreeMap;

use bytesize::ByteSize;
use reqwest::Method;

use super::remote::Remote;
use super::text::{share, table};
use crate::store;

/// Print hit rates and totals over everything stored
#[derive(clap::Args)]
#[command(after_help = "Example: keepwarm stats --json")]
pub struct Stats {
    #[command(flatten)]
    remote: Remote,
}

impl Stats {
    pub async fn run(self) -> anyhow::Result<()> {
        self.remote.print(self.remote.request(Method::GET, &["stats"])?, render).await
    }
}

fn render(stats: store::Stats) -> String {
    let summary = format!(
        "Conversations: {}. Messages: {}. Store: {}.",
        stats.conversations,
        stats.nodes,
        ByteSize(stats.store_bytes)
    );
    let rows = stats.models.into_iter().map(|row| {
        let read = row.prompt_tokens.saturating_sub(row.cached_tokens);
        let counts = [row.turns, row.prompt_tokens, read, row.generated_tokens].map(|count| count.to_string());
        let [turns, prompt, read, generated] = counts;
        let first_token = row.mean_first_token_seconds.map(|seconds| format!("{seconds:.2}s")).unwrap_or_default();
        [
            row.backend,
            row.model,
            turns,
            share(row.cached_tokens, row.prompt_tokens),
            prompt,
            read,
            generated,
            first_token,
        ]
    });
    let table = table(["BACKEND", "MODEL", "TURNS", "CACHED", "PROMPT", "READ", "GENERATED", "MEAN FIRST TOKEN"], rows);
    format!("{summary}\n\n{table}\n\nTurns: {}.\nMisses: {}.", tally(&stats.outcomes), tally(&stats.misses))
}

fn tally(counts: &BTreeMap<String, u64>) -> String {
    let parts: Vec<_> = counts.iter().map(|(name, count)| format!("{count} {}", name.replace('_', " "))).collect();
    if parts.is_empty() { "none".into() } else { parts.join(", ") }
}
