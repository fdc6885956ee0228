//! `keepwarm ls`

use reqwest::Method;

use super::remote::Remote;
use super::screen::Screen;
use super::text::{share, table};
use crate::clock::{self, Seconds};
use crate::store::ConversationRow;

/// List conversations, newest first
#[derive(clap::Args)]
#[command(after_help = "Example: keepwarm ls --limit 5")]
pub struct Ls {
    /// How many to list
    #[arg(long, short = 'n', default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    #[command(flatten)]
    remote: Remote,
}

impl Ls {
    pub async fn run(self) -> anyhow::Result<()> {
        let request = self.remote.request(Method::GET, &["conversations"])?.query(&[("limit", self.limit)]);
        self.remote.print(request, render).await
    }
}

fn render(conversations: Vec<ConversationRow>) -> Screen {
    if conversations.is_empty() {
        return "No conversations yet. Point an agent at the base URL that `keepwarm serve` printed.".to_owned().into();
    }
    let rows = conversations.into_iter().map(|row| {
        let title = if row.kind == "chat" { row.title } else { format!("({}) {}", row.kind, row.title) };
        let cached = share(row.cached_tokens, row.prompt_tokens);
        [
            row.id.0.short(),
            age(clock::now() - row.updated),
            row.messages.to_string(),
            row.turns.to_string(),
            cached,
            row.model,
            title,
        ]
    });
    let mut screen = Screen::default();
    screen.table(&table(["ID", "UPDATED", "MESSAGES", "TURNS", "CACHED", "MODEL", "TITLE"], rows));
    screen
}

fn age(seconds: Seconds) -> String {
    let (size, unit) = [(86_400.0, "d"), (3600.0, "h"), (60.0, "m")]
        .into_iter()
        .find(|(size, _)| seconds >= *size)
        .unwrap_or((1.0, "s"));
    format!("{}{unit} ago", (seconds / size) as u64)
}
