//! `keepwarm recall`

use reqwest::Method;

use super::remote::Remote;
use crate::conversation::recall::{Inquiry, Recalled};

/// Search, read or ask about the messages that folds hide
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keepwarm recall migration error
  keepwarm recall --read b17cf6f0.3fa91c07:12-20
  keepwarm recall --ask 'Which port did we settle on?'")]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub struct Recall {
    /// Words to search for
    #[arg(group = "what")]
    words: Vec<String>,
    /// Read the messages with this handle, as a fold or a search gives it
    #[arg(long, value_name = "HANDLE", group = "what")]
    read: Option<String>,
    /// Have the model answer this from the unfolded history, on a side branch
    #[arg(long, value_name = "QUESTION", group = "what")]
    ask: Option<String>,
    /// List the questions that have been answered
    #[arg(long, group = "what")]
    answers: bool,
    /// A conversation, a node or CONVERSATION.NODE, by the starts of their ids [default: the latest conversation]
    #[arg(long = "in", value_name = "ID")]
    id: Option<String>,
    /// The conversation in which that node, or the handle's, is meant
    #[arg(long)]
    conversation: Option<String>,
    #[command(flatten)]
    remote: Remote,
}

impl Recall {
    pub async fn run(self) -> anyhow::Result<()> {
        let search = (!self.words.is_empty()).then(|| self.words.join(" "));
        let Self { id, conversation, read, ask, answers, .. } = self;
        let inquiry = Inquiry { id, conversation, search, read, ask, answers };
        self.remote
            .print(self.remote.request(Method::POST, &["recall"])?.json(&inquiry), |recalled: Recalled| {
                recalled.to_string()
            })
            .await
    }
}
