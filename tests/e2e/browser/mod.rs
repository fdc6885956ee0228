//! The page in headless Chromium. `scripts/test` runs these.

mod actions;
mod files;
mod overview;
mod tree;

use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::harness::{Browser, Mock, Port, Proxy, assistant, user};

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
