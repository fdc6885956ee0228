//! `keepwarm import`

use std::path::PathBuf;

use reqwest::Method;

use super::file;
use super::remote::Remote;
use crate::pipeline::Imported;
use crate::wire::ChatRequest;

/// Take in a Chat, Messages or Responses request, or its messages, as a conversation
#[derive(clap::Args)]
#[command(after_help = "Example: keepwarm import messages.json")]
pub struct Import {
    /// A JSON file, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    remote: Remote,
}

impl Import {
    pub async fn run(self) -> anyhow::Result<()> {
        let body = file::request(&self.file, ChatRequest::from_json)?.body().clone();
        let render = |done: Imported| {
            let (conversation, node) = (done.conversation.0.short(), done.node.0.short());
            format!("Imported {} messages into conversation {conversation}, up to node {node}.", done.messages)
        };
        self.remote.print(self.remote.request(Method::POST, &["import"])?.body(body), render).await
    }
}
