//! The HTTP connection to one backend.

use std::time::Duration;

use bytes::Bytes;
use bytesize::ByteSize;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Body, Certificate, Client, ClientBuilder, Method, RequestBuilder, Response, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::activity::Reporter;
use crate::config::{self, BaseUrl};

/// The headers in which clients send a key.
const KEY_HEADERS: [HeaderName; 2] = [AUTHORIZATION, HeaderName::from_static("x-api-key")];
/// For questions that an engine answers without waiting for its model. Other waits end only if it hangs.
pub const QUICK: Duration = Duration::from_secs(5);
/// An answer that is not streamed is held in memory, so one with no end must be given up.
const LARGEST_ANSWER: ByteSize = ByteSize::mib(256);

#[derive(Clone)]
pub struct Link {
    pub url: BaseUrl,
    client: Client,
    key: HeaderMap,
    has_own_key: bool,
    /// Where the work that uses this link shows its progress.
    pub reporter: Reporter,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum EngineError {
    /// The request never reached the engine.
    #[error("is not reachable ({0})")]
    Down(String),
    #[error("is still loading its model")]
    Loading,
    /// The request may have reached it.
    #[error("broke off the connection ({0})")]
    Broken(String),
    #[error("did not answer in time")]
    Slow,
    #[error("has frozen: it answered nothing for {} (`server.frozen_after`)", humantime::format_duration(*.0))]
    Frozen(Duration),
    #[error("sent nothing for {} (`server.engine_timeout`)", humantime::format_duration(*.0))]
    TimedOut(Duration),
    #[error("refused the API key; set `api_key` for this backend, or give it to the agent")]
    Denied,
    #[error("answered {0}: “{1}”")]
    Status(StatusCode, String),
    #[error("gave an answer that makes no sense")]
    Garbled,
    #[error("broke off in the middle of the reply")]
    Unfinished,
    #[error("gave an answer of more than {LARGEST_ANSWER}")]
    Endless,
    /// Its driver has found that out beforehand. The text is for the client.
    #[error("would cut the prompt without a word")]
    WouldCut(String),
    #[error("does not give the token probabilities by which work on its cache is checked")]
    Unverifiable,
}

/// A client that goes straight to loopback addresses, whatever the proxy variables say.
pub fn http_client(url: &BaseUrl) -> ClientBuilder {
    // An error only means that it is installed already.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but the other provider is a large C build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut builder = Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(3))
        .tcp_keepalive(Duration::from_secs(30))
        // Engines close idle connections after five seconds, and some spend a thread on each.
        .pool_idle_timeout(Duration::from_secs(3))
        .pool_max_idle_per_host(2);
    if url.is_loopback() {
        builder = builder.no_proxy();
        if !url.is_tls() {
            builder = builder.tls_certs_only([]);
        }
    }
    builder
}

impl Link {
    pub fn new(backend: &config::Backend) -> anyhow::Result<Self> {
        use anyhow::Context;

        let mut builder = http_client(&backend.url);
        if let Some(config::Location(file)) = &backend.ca_file {
            let pem = std::fs::read(file).with_context(|| format!("cannot read ca_file {}", file.display()))?;
            let certificates = Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
            builder = builder
                .tls_certs_merge(certificates.with_context(|| format!("{} holds no PEM certificate", file.display()))?);
        }
        let mut key = HeaderMap::new();
        if let Some(secret) = &backend.api_key {
            let mut value = HeaderValue::try_from(format!("Bearer {}", secret.0))?;
            value.set_sensitive(true);
            key.insert(AUTHORIZATION, value);
        }
        Ok(Self {
            url: backend.url.clone(),
            client: builder.build()?,
            has_own_key: !key.is_empty(),
            key,
            reporter: Reporter::default(),
        })
    }

    pub fn reporting_to(self, reporter: Reporter) -> Self {
        Self { reporter, ..self }
    }

    /// This link with the client's key, unless the backend has its own.
    pub fn on_behalf_of(&self, headers: &HeaderMap) -> Self {
        let mut link = self.clone();
        if !self.has_own_key {
            link.key =
                KEY_HEADERS.into_iter().filter_map(|name| Some((name.clone(), headers.get(name)?.clone()))).collect();
        }
        link
    }

    pub fn request(&self, method: Method, route: &str) -> RequestBuilder {
        self.client.request(method, self.url.join(route)).headers(self.key.clone())
    }

    /// A client's request, with the key that this link uses in place of the client's.
    pub fn forward(&self, method: Method, route: &str, mut headers: HeaderMap) -> RequestBuilder {
        KEY_HEADERS.iter().for_each(|name| drop(headers.remove(name)));
        self.request(method, route).headers(headers)
    }

    pub fn post(&self, route: &str, json: Vec<u8>) -> RequestBuilder {
        self.request(Method::POST, route).header(CONTENT_TYPE, "application/json").body(json)
    }

    pub async fn ask<T: DeserializeOwned>(&self, route: &str) -> Result<T, EngineError> {
        fetch(self.request(Method::GET, route).timeout(QUICK)).await
    }

    /// Puts a question that needs no model. Any answer is a sign of life, and so is a refused connection.
    pub async fn is_silent_for(&self, limit: Duration) -> bool {
        let sign_of_life = async {
            // Connecting times out once a frozen server's backlog is full.
            while self.request(Method::GET, "/v1/models").send().await.is_err_and(|error| error.is_timeout()) {}
        };
        tokio::time::timeout(limit, sign_of_life).await.is_err()
    }
}

pub fn carries_key(headers: &HeaderMap) -> bool {
    KEY_HEADERS.iter().any(|name| headers.contains_key(name))
}

pub async fn fetch<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, EngineError> {
    serde_json::from_slice(&whole(send(request).await?).await?).map_err(|_| EngineError::Garbled)
}

pub async fn whole(mut response: Response) -> Result<Bytes, EngineError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if (body.len() + chunk.len()) as u64 > LARGEST_ANSWER.as_u64() {
            return Err(EngineError::Endless);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body.into())
}

/// A response of which only the status, the headers and the body are known.
pub fn response(status: StatusCode, headers: HeaderMap, body: impl Into<Body>) -> Response {
    let mut response = http::Response::new(body.into());
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    response.into()
}

/// `None` for a route that the server does not have, or answers in another shape.
pub fn optional<T>(answer: Result<T, EngineError>) -> Result<Option<T>, EngineError> {
    match answer {
        Err(EngineError::Status(..) | EngineError::Garbled) => Ok(None),
        answer => answer.map(Some),
    }
}

/// The same, for a route that an unknown server may also keep behind a key of its own.
pub fn if_shown<T>(answer: Result<T, EngineError>) -> Result<Option<T>, EngineError> {
    if matches!(answer, Err(EngineError::Denied)) { Ok(None) } else { optional(answer) }
}

/// Any status but success is an error.
pub async fn send(request: RequestBuilder) -> Result<Response, EngineError> {
    let response = request.send().await?;
    match response.status() {
        status if status.is_success() => Ok(response),
        status => Err(EngineError::from_answer(status, &whole(response).await?)),
    }
}

impl EngineError {
    pub fn from_answer(status: StatusCode, body: &[u8]) -> Self {
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let message = body["error"]["message"].as_str().or(body["message"].as_str()).unwrap_or_default();
        match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Self::Denied,
            StatusCode::SERVICE_UNAVAILABLE if message.starts_with("Loading model") => Self::Loading,
            _ => Self::Status(status, message.into()),
        }
    }

    /// Whether the same question may well be answered later.
    pub fn is_passing(&self) -> bool {
        self.is_outage() || matches!(self, Self::Status(status, _) if matches!(status.as_u16(), 429 | 502..=504))
    }

    /// Whether the engine itself is out of service, as opposed to refusing one thing.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Down(_) | Self::Loading | Self::Broken(_) | Self::Frozen(_))
    }
}

impl From<reqwest::Error> for EngineError {
    fn from(error: reqwest::Error) -> Self {
        let chain = std::iter::successors(Some(&error as &(dyn std::error::Error + 'static)), |error| error.source());
        let root = chain.last();
        if let Some(own) = root.and_then(|root| root.downcast_ref::<Self>()) {
            return own.clone();
        }
        let cause = root.map(ToString::to_string).unwrap_or_default();
        match error {
            error if error.is_connect() => Self::Down(cause),
            error if error.is_timeout() => Self::Slow,
            _ => Self::Broken(cause),
        }
    }
}
