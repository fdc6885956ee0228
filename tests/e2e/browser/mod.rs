//! The page in headless Chromium. `scripts/test` runs these.

mod actions;
mod branch;
mod files;
mod overview;
mod place;
mod tree;
mod trouble;

use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::harness::{Browser, Inbox, Mock, Port, Proxy, assistant, completion, user};

/// keepwarm on a mock, reached as through an SSH tunnel: on another port than its own.
struct Site {
    proxy: Proxy,
    engine: Mock,
    url: String,
    _tunnel: JoinSet<()>,
}

impl Site {
    async fn start() -> Self {
        Self::start_with(&["--set", "compaction.keep_tokens=40"]).await
    }

    async fn start_with(args: &[&str]) -> Self {
        let (engine, port) = (Mock::start(), Port::reserve());
        let proxy = Proxy::start(&engine.url, args).await;
        let (url, listener, target) = (port.url(), port.listen(), proxy.url.trim_start_matches("http://").to_owned());
        let tunnel = async move {
            let mut links = JoinSet::new();
            while let Ok((mut near, _)) = listener.accept().await {
                let Ok(mut far) = TcpStream::connect(&target).await else { continue };
                links.spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
            }
        };
        Self { proxy, engine, url, _tunnel: JoinSet::from_iter([tunnel]) }
    }

    /// Sends the history with one more question, and adds both that and the reply to it.
    async fn say(&self, history: &mut Vec<Value>, question: &str) {
        history.push(user(question));
        let answer = self.proxy.chat(&json!({"model": "local", "messages": history})).await;
        history.push(assistant(&answer.content()));
    }

    async fn browse_latest(&self) -> Browser {
        let mut browser = Browser::open(&self.url).await;
        browser.click(".conversations", "").await;
        browser.sees(".tree", "#1").await;
        browser
    }
}

/// Sends the messages, has the engine answer with these counts, and gives the reply.
async fn counted(proxy: &Proxy, inbox: &mut Inbox, messages: &[Value], (cached, prompt): (u64, u64)) -> Value {
    let reply = assistant(&format!("A reply of some length, which follows {}", json!(messages.last())));
    let mut whole = completion(std::slice::from_ref(&reply));
    whole["usage"] = json!({"prompt_tokens": prompt, "prompt_tokens_details": {"cached_tokens": cached}});
    let asking = proxy.begin(&json!({"model": "local", "messages": messages}));
    inbox.next().await.answer(200, &whole);
    asking.await.unwrap().ok();
    reply
}
