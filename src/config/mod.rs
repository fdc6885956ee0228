//! Typed settings. Whatever this module hands out is valid.

mod agent;
mod caps;
mod check;
mod compaction;
mod files;
mod keys;
mod load;
mod prefix;
mod slips;
#[cfg(test)]
mod tests;
mod value;

use std::collections::{BTreeMap, HashMap};
use std::net::{Ipv4Addr, SocketAddr};
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use serde::Deserialize;

pub use self::agent::{AgentCompaction, Pattern, Words};
pub use self::caps::{Image, ToolOutput};
pub use self::compaction::{Compaction, Detail, Model, Strategy, Threshold};
pub use self::files::Files;
pub use self::load::load;
pub use self::prefix::{Hold, Prefix, PrefixMode};
pub use self::value::{Address, BaseUrl, Location, Secret, Size, Span};

pub const DEFAULT_PORT: u16 = 8090;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub server: Server,
    #[serde(deserialize_with = "keys::checked")]
    pub keys: BTreeMap<String, keys::Key>,
    pub backends: Vec<Backend>,
    pub engine: Engine,
    pub cache: Cache,
    pub warming: Warming,
    pub prefix: Prefix,
    pub compaction: Compaction,
    pub files: Files,
    pub agent_compaction: AgentCompaction,
    pub tool_output: ToolOutput,
    pub image: Image,
    pub models: HashMap<String, Model>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    pub listen: Address,
    pub open: bool,
    pub data_dir: Option<Location>,
    #[serde(deserialize_with = "check::retention")]
    pub retention: Option<Span>,
    pub engine_wait: Span,
    #[serde(deserialize_with = "check::frozen_after")]
    pub frozen_after: Span,
    #[serde(deserialize_with = "check::engine_timeout")]
    pub engine_timeout: Option<Span>,
    #[serde(deserialize_with = "check::keep_alive")]
    pub keep_alive: Span,
    #[serde(deserialize_with = "check::body")]
    pub max_body: Size,
    #[serde(deserialize_with = "check::depth")]
    pub max_depth: usize,
    pub max_messages: NonZeroU32,
    pub max_values: NonZeroUsize,
    pub max_message_values: NonZeroUsize,
    pub max_queue: NonZeroU32,
    #[serde(deserialize_with = "check::client_timeout")]
    pub client_timeout: Span,
    #[serde(deserialize_with = "check::hosts")]
    pub allowed_hosts: Vec<String>,
    #[serde(deserialize_with = "check::origins")]
    pub allowed_origins: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Backend {
    pub url: BaseUrl,
    pub api_key: Option<Secret>,
    #[serde(default, deserialize_with = "value::some_choice")]
    pub kind: Option<Kind>,
    pub context: Option<NonZeroUsize>,
    pub tokenizer: Option<Location>,
    pub ram_cache: Option<Size>,
    pub shared_pool: Option<bool>,
    pub slot_dir: Option<Location>,
    pub ca_file: Option<Location>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[serde(rename = "llama.cpp", alias = "llamacpp", alias = "llama")]
    Llama,
    #[serde(rename = "llama-swap", alias = "llamaswap")]
    LlamaSwap,
    Sglang,
    Vllm,
    Ollama,
    Generic,
}

/// A llama-server that keepwarm runs itself.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Engine {
    pub model: Option<Location>,
    pub program: Option<Location>,
    pub args: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cache {
    pub save_after: Span,
    pub disk: Size,
    pub daily_writes: Size,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Warming {
    pub enabled: bool,
    #[serde(deserialize_with = "check::interval")]
    pub interval: Span,
    pub duration: Span,
    pub prompt: Option<String>,
    pub wake: bool,
    pub keep: Vec<Location>,
}

impl Default for Server {
    fn default() -> Self {
        Self {
            listen: Address(SocketAddr::from((Ipv4Addr::LOCALHOST, DEFAULT_PORT))),
            open: false,
            data_dir: None,
            retention: None,
            engine_wait: Span::seconds(10),
            frozen_after: Span::seconds(120),
            engine_timeout: None,
            keep_alive: Span::seconds(15),
            max_body: Size(64 << 20),
            max_depth: 100,
            max_messages: NonZeroU32::new(50_000).expect("not zero"),
            max_values: NonZeroUsize::new(2_000_000).expect("not zero"),
            max_message_values: NonZeroUsize::new(100_000).expect("not zero"),
            max_queue: NonZeroU32::new(256).expect("not zero"),
            client_timeout: Span::seconds(60),
            allowed_hosts: Vec::new(),
            allowed_origins: Vec::new(),
        }
    }
}

impl Default for Cache {
    /// A 27B hybrid model's snapshot is about 7 GiB at 120k tokens: eight of them on disk, and some thirty a day.
    fn default() -> Self {
        Self { save_after: Span::seconds(120), disk: Size(64 << 30), daily_writes: Size(256 << 30) }
    }
}

impl Default for Warming {
    fn default() -> Self {
        let (interval, duration) = (Span::seconds(300), Span::seconds(3600));
        Self { enabled: true, interval, duration, prompt: None, wake: false, keep: Vec::new() }
    }
}

impl Server {
    pub fn data_dir(&self) -> Option<PathBuf> {
        self.data_dir.clone().map(|folder| folder.0).or_else(|| user_folder("XDG_DATA_HOME", ".local/share"))
    }
}

impl Backend {
    pub fn at(url: BaseUrl) -> Self {
        Self {
            url,
            api_key: None,
            kind: None,
            context: None,
            tokenizer: None,
            ram_cache: None,
            shared_pool: None,
            slot_dir: None,
            ca_file: None,
        }
    }
}

fn user_folder(variable: &str, under_home: &str) -> Option<PathBuf> {
    let named = std::env::var_os(variable).map(PathBuf::from).filter(|folder| folder.is_absolute());
    Some(named.or_else(|| Some(std::env::home_dir()?.join(under_home)))?.join("keepwarm"))
}
