//! Settings that are more than a string or a number, checked as they are read.

use std::fmt;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::de::{Error, IntoDeserializer};
use serde::{Deserialize, Deserializer};
use url::Url;

/// `"500ms"`, `"2m"` or `"5 Minutes"`. Case matters only in `"3M"`, which is months.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span(pub Duration);

/// `"64 GiB"`, or a number of bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size(pub u64);

/// An engine's root, with no `/v1` and no trailing slash.
#[derive(Clone, Debug, PartialEq)]
pub struct BaseUrl(Url);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Address(pub SocketAddr);

/// A path in which a leading `~` is the home directory.
#[derive(Clone, Debug, PartialEq)]
pub struct Location(pub PathBuf);

/// A key. It is never shown, and is valid in an HTTP header.
#[derive(Clone, PartialEq)]
pub struct Secret(pub String);

impl Span {
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    pub fn as_seconds(self) -> f64 {
        self.0.as_secs_f64()
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
        let span = humantime::parse_duration(text).or_else(|_| humantime::parse_duration(&with_plain_units(text)));
        let span = span.map(|span| Self(span.min(LONGEST)));
        span.map_err(|_| format!("{text:?} is not a length of time; write it like \"500ms\", \"2m\" or \"1 hour\""))
    }
}

/// In lower case, but for an `M` that stands for months. Beside hours or seconds, as in `1H30M`, it does not.
fn with_plain_units(text: &str) -> String {
    let letters: Vec<char> = text.trim().chars().collect();
    let words = letters.chunk_by(|a, b| a.is_alphabetic() == b.is_alphabetic()).map(String::from_iter);
    let is_on_clock = words.clone().any(|word| word.starts_with(['h', 'H', 's', 'S']));
    let plain = words.map(|word| match word.to_lowercase() {
        _ if word == "M" && !is_on_clock => word,
        lower if lower.starts_with("millisec") => "ms".into(),
        lower => lower,
    });
    plain.collect()
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let size = text.trim().parse::<bytesize::ByteSize>().ok();
        let size = size.map(|size| Self(size.0.min(1 << 60)));
        size.ok_or_else(|| format!("{text:?} is not a size; write it like \"500 MB\" or \"64 GiB\""))
    }
}

impl FromStr for BaseUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let whole = match text.parse::<u16>() {
            Ok(port) => return Ok(Self::loopback(port)),
            Err(_) if text.contains("://") => text.to_owned(),
            Err(_) => format!("http://{text}"),
        };
        let url = Url::parse(&whole).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url =
            url.ok_or_else(|| format!("{text:?} is not an engine's URL; write it like \"http://127.0.0.1:8080\""))?;
        if !url.username().is_empty() || url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
            return Err("an engine's URL takes no user, password, `?` or `#`; give a key as `api_key`".into());
        }
        let path = url.path().trim_end_matches('/').trim_end_matches("/chat/completions");
        let path = path.strip_suffix("/v1").unwrap_or(path).to_owned();
        url.set_path(&path);
        Ok(Self(url))
    }
}

impl BaseUrl {
    pub fn loopback(port: u16) -> Self {
        format!("127.0.0.1:{port}").parse().expect("a loopback address with any port is a URL")
    }

    /// `route` starts with a slash.
    pub fn join(&self, route: &str) -> String {
        format!("{self}{route}")
    }

    /// The host, port and path: a backend's name in logs and metrics.
    pub fn name(&self) -> &str {
        self.0[url::Position::BeforeHost..].trim_end_matches('/')
    }

    pub fn is_loopback(&self) -> bool {
        match self.0.host() {
            Some(url::Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
            Some(url::Host::Ipv6(address)) => address.to_canonical().is_loopback() || address.is_unspecified(),
            Some(url::Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
            None => false,
        }
    }

    pub fn is_tls(&self) -> bool {
        self.0.scheme() == "https"
    }
}

impl fmt::Display for BaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str().trim_end_matches('/'))
    }
}

impl Address {
    /// By which this machine reaches it.
    pub fn url(self) -> BaseUrl {
        let Self(mut address) = self;
        if address.ip().is_unspecified() {
            address.set_ip(std::net::Ipv4Addr::LOCALHOST.into());
        }
        address.to_string().parse().unwrap_or_else(|_| BaseUrl::loopback(address.port()))
    }

    pub fn is_loopback(self) -> bool {
        self.0.ip().to_canonical().is_loopback()
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let whole = if text.parse::<u16>().is_ok() { format!("127.0.0.1:{text}") } else { text.to_owned() };
        let address = whole.replace("localhost:", "127.0.0.1:").to_socket_addrs().ok().and_then(|mut all| all.next());
        address.map(Self).ok_or_else(|| format!("{text:?} is not an address; write it like \"127.0.0.1:8090\""))
    }
}

impl FromStr for Location {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let path = PathBuf::from(text);
        match (path.strip_prefix("~"), std::env::home_dir()) {
            _ if text.is_empty() => Err("a path cannot be empty".into()),
            (Ok(rest), Some(home)) => Ok(Self(home.join(rest))),
            (Ok(_), None) => Err(format!("there is no home directory for {text:?}; write the whole path")),
            (Err(_), _) => Ok(Self(path)),
        }
    }
}

impl FromStr for Secret {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_valid = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic());
        is_valid.then(|| Self(text.into())).ok_or_else(|| "a key is one or more visible ASCII characters".into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(hidden)")
    }
}

/// One of an enum's names, in any case and spacing.
pub fn choice<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<T, D::Error> {
    let name: String = String::deserialize(deserializer)?.to_lowercase().split_whitespace().collect();
    T::deserialize(name.into_deserializer())
}

pub fn some_choice<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    choice(deserializer).map(Some)
}

/// Numbers are read as their text too, so that `5` for a length of time gets the same advice as `"5"`.
macro_rules! read_from_text {
    ($($name:ty),*) => {$(
        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                match toml::Value::deserialize(deserializer)? {
                    toml::Value::String(text) => text.parse(),
                    number @ (toml::Value::Integer(_) | toml::Value::Float(_)) => number.to_string().parse(),
                    other => Err(format!("expected a string in quotes, found a {}", other.type_str())),
                }
                .map_err(D::Error::custom)
            }
        }
    )*};
}

read_from_text!(Span, Size, BaseUrl, Address, Location, super::Threshold, super::Detail);

/// Not from a number, which would not keep its spelling.
impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer).map_err(|_| D::Error::custom("write a key in quotes"))?;
        text.parse().map_err(D::Error::custom)
    }
}
