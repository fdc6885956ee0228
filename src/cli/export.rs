//! `keepwarm export`

use reqwest::Method;

use super::remote::Remote;
use super::screen::print_json;
use crate::wire::ChatRequest;

/// Print the messages up to a node as JSON, for another client
#[derive(clap::Args)]
#[command(after_help = "Example: keepwarm export 3fa9 > messages.json")]
pub struct Export {
    /// A node, or a conversation for its latest node, by the start of its id
    #[arg(default_value = "latest")]
    id: String,
    /// Print a whole request, with the model, the tools and the template's options
    #[arg(long)]
    request: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Export {
    pub async fn run(self) -> anyhow::Result<()> {
        let response = self.remote.send(self.remote.request(Method::GET, &["nodes", &self.id, "export"])?).await?;
        let request = ChatRequest::parse(response.bytes().await?)?;
        let json = request.raw("messages").filter(|_| !self.request).unwrap_or(request.body());
        Ok(print_json(&String::from_utf8_lossy(json))?)
    }
}
