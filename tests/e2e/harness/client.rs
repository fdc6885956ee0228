//! An HTTP client of one server, be it keepwarm or an engine.

use std::collections::BTreeMap;

use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Body, Method, RequestBuilder, Response, StatusCode};
use serde_json::Value;

use super::soon;

pub const CHAT: &str = "/v1/chat/completions";

#[derive(Clone)]
pub struct Client {
    /// Without `/v1`.
    pub url: String,
    http: reqwest::Client,
}

/// A response, read to its end.
#[derive(Debug)]
pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub text: String,
    /// Null if the body is not JSON.
    pub json: Value,
}

impl Client {
    pub fn new(url: String) -> Self {
        #[allow(deprecated, reason = "reqwest needs a provider even for plain HTTP, and the crate has only this one")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // With no pool, dropping a request is a hang-up and a restarted server meets no stale connection.
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0).build().unwrap();
        Self { url, http }
    }

    pub fn request(&self, method: Method, route: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{route}", self.url))
    }

    pub fn posting(&self, route: &str, body: impl Into<Body>) -> RequestBuilder {
        self.request(Method::POST, route).header(CONTENT_TYPE, "application/json").body(body)
    }

    pub async fn get(&self, route: &str) -> Answer {
        Answer::to(self.request(Method::GET, route)).await
    }

    pub async fn post(&self, route: &str, body: &Value) -> Answer {
        Answer::to(self.posting(route, body.to_string())).await
    }

    /// A chat request that must succeed.
    pub async fn chat(&self, body: &Value) -> Answer {
        self.post(CHAT, body).await.ok()
    }

    /// A chat request that goes on in the background. Aborting the task hangs up.
    pub fn begin(&self, body: &Value) -> tokio::task::JoinHandle<Answer> {
        tokio::spawn(Answer::to(self.posting(CHAT, body.to_string())))
    }

    /// A chat request, up to the response's headers.
    pub async fn open(&self, body: &Value) -> Response {
        soon("the headers have arrived", self.posting(CHAT, body.to_string()).send()).await.unwrap()
    }

    /// The sum over the Prometheus series of this name that have all these labels.
    pub async fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let page = self.get("/metrics").await.ok().text;
        let samples = page.lines().filter(|line| line.split(['{', ' ']).next() == Some(name));
        samples
            .filter(|line| labels.iter().all(|(label, value)| line.contains(&format!("{label}=\"{value}\""))))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }
}

impl Answer {
    pub async fn to(request: RequestBuilder) -> Self {
        Self::read(request).await.unwrap()
    }

    /// `None` if the connection fails.
    pub async fn if_any(request: RequestBuilder) -> Option<Self> {
        Self::read(request).await.ok()
    }

    async fn read(request: RequestBuilder) -> reqwest::Result<Self> {
        let response = soon("the server answers", request.send()).await?;
        let (status, headers) = (response.status(), response.headers().clone());
        let text = soon("the body has arrived", response.text()).await?;
        Ok(Self { status, headers, json: serde_json::from_str(&text).unwrap_or_default(), text })
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(self.status.is_success(), "{}: {}", self.status, self.text);
        self
    }

    /// The message of an error, which must have this status and OpenAI's shape.
    #[track_caller]
    pub fn error(&self, status: u16) -> &str {
        assert_eq!(self.status, status, "{}", self.text);
        assert!(self.json["error"]["type"].is_string(), "{}", self.text);
        self.json["error"]["message"].as_str().unwrap()
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).unwrap_or_else(|| panic!("no {name} in {:?}", self.headers)).to_str().unwrap()
    }

    /// The whole response, or each event of a stream.
    pub fn pages(&self) -> Vec<Value> {
        let events = self.text.lines().filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok());
        if self.json.is_null() { events.collect() } else { vec![self.json.clone()] }
    }

    /// The first choice's text, streamed or not.
    pub fn content(&self) -> String {
        let piece = |page: &Value| {
            let choice = &page["choices"][0];
            choice["message"]["content"].as_str().or(choice["delta"]["content"].as_str()).map(String::from)
        };
        self.pages().iter().filter_map(piece).collect()
    }

    /// Of a reply that was not streamed: the prompt's tokens, less those that the engine says were cached.
    pub fn uncached(&self) -> usize {
        let usage = &self.json["usage"];
        let count = |value: &Value| value.as_u64().unwrap() as usize;
        count(&usage["prompt_tokens"]) - count(&usage["prompt_tokens_details"]["cached_tokens"])
    }

    /// The probabilities of the likeliest first tokens.
    pub fn odds(&self) -> BTreeMap<String, f64> {
        let pages = self.pages();
        let top = pages.iter().find_map(|page| page["choices"][0]["logprobs"]["content"][0]["top_logprobs"].as_array());
        let top = top.unwrap_or_else(|| panic!("no logprobs in {}", self.text));
        top.iter().map(|entry| (entry["token"].to_string(), entry["logprob"].as_f64().unwrap().exp())).collect()
    }
}

/// What is left of a body, and whether it ended properly as opposed to being broken off.
pub async fn read_to_end(mut response: Response) -> (Vec<u8>, bool) {
    let mut bytes = Vec::new();
    loop {
        match soon("the body goes on or ends", response.chunk()).await {
            Ok(Some(chunk)) => bytes.extend(chunk),
            ending => return (bytes, ending.is_ok()),
        }
    }
}
