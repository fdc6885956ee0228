//! What the tests are built from. Everything listens on loopback, and ends when its handle is dropped.

mod api;
mod browser;
mod chat;
mod client;
mod compactor;
mod histories;
mod llama;
mod mock;
mod port;
mod process;
mod prometheus;
mod proxy;
mod rig;
mod router;
mod scripted;
mod stand_in;
mod swap;
mod tap;
mod tls;
mod traces;
mod wait;

pub use self::api::{Api, Listener};
pub use self::browser::Browser;
pub use self::chat::{Chat, assistant, calling, hello, result, user, with};
pub use self::client::{Answer, CHAT, Client, read_to_end};
pub use self::compactor::{Compactor, DEMAND, with_tools};
pub use self::histories::{FORMS, assert_no_session_gets_stuck};
pub use self::llama::{Engine, Model, STEADY_FLAGS, llama_server, testbed};
pub use self::mock::{Inbox, Mock, completion, delta, event};
pub use self::port::Port;
pub use self::process::{Process, is_running, signal};
pub use self::prometheus::{Prometheus, in_repository, promtool};
pub use self::proxy::{Home, Proxy};
pub use self::rig::{Rig, Turn};
pub use self::router::Router;
pub use self::scripted::{Checks, Script, Scripted};
pub use self::stand_in::StandIn;
pub use self::swap::Swap;
pub use self::tap::{Passed, Tap};
pub use self::tls::{REMOTE_HOST, TlsFront};
pub use self::traces::{assert_gone, files_with};
pub use self::wait::{eventually, soon};

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
