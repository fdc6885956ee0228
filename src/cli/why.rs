//! `keepwarm why`

use reqwest::Method;

use super::remote::Remote;
use crate::store::{Explanations, cost};

/// Explain a conversation's cache misses: the cause, the text that changed, the cost, and what to do
#[derive(clap::Args)]
#[command(after_help = "Example: keepwarm why 3fa9 --all")]
pub struct Why {
    /// A conversation or one of its nodes, by the start of its id
    #[arg(default_value = "latest")]
    id: String,
    /// Print every miss, not only the three costliest
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Why {
    pub async fn run(self) -> anyhow::Result<()> {
        let request = self.remote.request(Method::GET, &["conversations", &self.id, "why"])?;
        self.remote.print(request, |found| render(&found, if self.all { usize::MAX } else { 3 })).await
    }
}

fn render(Explanations { conversation, misses }: &Explanations, most: usize) -> String {
    let id = conversation.0.short();
    if misses.is_empty() {
        return format!("conversation {id}: no miss is on record");
    }
    let (count, tokens) = (misses.len(), misses.iter().map(|miss| miss.tokens).sum());
    let seconds = misses.iter().filter_map(|miss| miss.seconds).reduce(|sum, seconds| sum + seconds);
    let mut out =
        format!("conversation {id}: {count} miss{}, {}\n", if count == 1 { "" } else { "es" }, cost(tokens, seconds));
    let mut by_cost = Vec::from_iter(misses);
    by_cost.sort_by_key(|miss| std::cmp::Reverse((miss.is_avoidable, miss.tokens)));
    out.extend(by_cost.into_iter().take(most).map(|miss| format!("\n{miss}")));
    out.extend((count > most).then(|| format!("\n{} more with --all\n", count - most)));
    out
}
