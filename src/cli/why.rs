//! `keepwarm why`

use reqwest::Method;

use super::remote::Remote;
use crate::store::{Explanation, Explanations};

/// Explain a conversation's cache misses: the cause, the text that changed, the cost, and what to do
#[derive(clap::Args)]
#[command(after_help = "Example: keepwarm why 3fa9 --all")]
pub struct Why {
    /// A conversation or one of its nodes, by the start of its id
    #[arg(default_value = "latest")]
    id: String,
    /// Print every miss, not only the newest three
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
    out.extend(misses.iter().take(most).map(paragraph));
    out.extend((count > most).then(|| format!("\n{} more with --all\n", count - most)));
    out
}

fn paragraph(miss: &Explanation) -> String {
    let (reason, node) = (miss.reason.replace('_', " "), miss.node.0.short());
    let mut out = format!("\n{reason} at {node}: {}\n  {}\n", cost(miss.tokens, miss.seconds), miss.explanation);
    if let Some(difference) = &miss.difference {
        let against = if miss.reason == "first_sight" { " from the most similar conversation" } else { "" };
        out += &format!("  It first differs{against} in {}:\n", difference.place);
        out.extend(difference.before.lines().map(|line| format!("    - {line}\n")));
        out.extend(difference.after.lines().map(|line| format!("    + {line}\n")));
    }
    out + &format!("  What to do: {}\n", miss.advice)
}

fn cost(tokens: u64, seconds: Option<f64>) -> String {
    seconds.map_or(format!("{tokens} tokens read"), |seconds| format!("{tokens} tokens read in {seconds:.1}s"))
}
