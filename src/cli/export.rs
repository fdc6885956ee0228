//! `keepwarm export`

use reqwest::Method;

use super::screen::print_json;
use super::target::Target;
use crate::wire::ChatRequest;

/// Print the messages up to a node as JSON, for another client
#[derive(clap::Args)]
#[command(after_help = "Example: keepwarm export 3fa9 > messages.json")]
pub struct Export {
    /// Print a whole request, with the model, the tools and the template's options
    #[arg(long)]
    request: bool,
    #[command(flatten)]
    target: Target,
}

impl Export {
    pub async fn run(self) -> anyhow::Result<()> {
        let response = self
            .target
            .remote
            .send(self.target.remote.request(Method::GET, &["nodes", &self.target.name(), "export"])?)
            .await?;
        let request = ChatRequest::parse(response.bytes().await?)?;
        let json = request.raw("messages").filter(|_| !self.request).unwrap_or(request.body());
        Ok(print_json(&String::from_utf8_lossy(json))?)
    }
}
