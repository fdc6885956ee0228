//! The three APIs, for tests that hold for each.

use reqwest::{RequestBuilder, Response};
use serde_json::{Value, json};

use super::{Answer, CHAT, Client, soon};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Chat,
    Messages,
    Responses,
}

/// Reads a stream as it comes.
pub struct Listener {
    pub response: Response,
    pub heard: String,
}

impl Api {
    pub const ALL: [Self; 3] = [Self::Chat, Self::Messages, Self::Responses];
    pub const TRANSLATED: [Self; 2] = [Self::Messages, Self::Responses];

    pub fn route(self) -> &'static str {
        match self {
            Self::Chat => CHAT,
            Self::Messages => "/v1/messages?beta=true",
            Self::Responses => "/v1/responses",
        }
    }

    /// All three take plain messages in one form.
    pub fn body(self, history: &[Value], stream: bool) -> Value {
        let [list, limit] =
            if self == Self::Responses { ["input", "max_output_tokens"] } else { ["messages", "max_tokens"] };
        json!({"model": "local", list: history, limit: 4, "temperature": 0, "stream": stream})
    }

    pub fn posting(self, client: &Client, history: &[Value], stream: bool) -> RequestBuilder {
        client.posting(self.route(), self.body(history, stream).to_string())
    }

    pub async fn ask(self, client: &Client, history: &[Value], stream: bool) -> Answer {
        Answer::to(self.posting(client, history, stream)).await
    }

    /// What a client adds to its history for a reply that was not streamed.
    pub fn echo(self, answer: &Answer) -> Vec<Value> {
        match self {
            Self::Chat => vec![answer.json["choices"][0]["message"].clone()],
            Self::Messages => vec![json!({"role": "assistant", "content": answer.json["content"]})],
            Self::Responses => answer.json["output"].as_array().unwrap().clone(),
        }
    }

    /// Occurs in a stream only if its reply is whole.
    pub fn last_word(self) -> &'static str {
        match self {
            Self::Chat => "data: [DONE]",
            Self::Messages => "event: message_stop",
            Self::Responses => "event: response.completed",
        }
    }
}

impl Listener {
    pub async fn to(request: RequestBuilder) -> Self {
        Self { response: soon("the headers have arrived", request.send()).await.unwrap(), heard: String::new() }
    }

    /// Reads on until the text has come this many more times.
    pub async fn hear(&mut self, text: &str, times: usize) {
        let wanted = self.heard.matches(text).count() + times;
        let listen = async {
            while self.heard.matches(text).count() < wanted {
                let chunk = self.response.chunk().await.unwrap();
                self.heard += &String::from_utf8_lossy(&chunk.unwrap_or_else(|| panic!("no {text} in {}", self.heard)));
            }
        };
        soon(&format!("the stream says {text}"), listen).await;
    }

    /// The whole stream.
    pub async fn finish(self) -> String {
        self.heard + &soon("the stream ends", self.response.text()).await.unwrap()
    }
}
