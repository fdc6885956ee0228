//! How commands reach the running server.

use std::io::ErrorKind;

use anyhow::{Context, anyhow};
use reqwest::{Method, RequestBuilder, Response};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::exit::Cause;
use super::progress;
use super::screen::{Screen, print_json};
use crate::config::{BaseUrl, DEFAULT_PORT};
use crate::engine::http_client;

#[derive(clap::Args)]
pub struct Remote {
    /// The running keepwarm
    #[arg(long, env = "KEEPWARM_URL", default_value_t = BaseUrl::loopback(DEFAULT_PORT))]
    pub url: BaseUrl,
    /// Its API key, if it has keys
    #[arg(long, env = "KEEPWARM_KEY", hide_env_values = true)]
    key: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("the last rewind took the files back too")]
pub struct FilesRewound;

impl Remote {
    pub fn at(url: BaseUrl, key: Option<String>) -> Self {
        Self { url, key, json: false }
    }

    /// For a route outside the admin API.
    pub fn asking(&self, route: &str) -> anyhow::Result<RequestBuilder> {
        self.with_key(Method::GET, self.url.join(route).parse()?)
    }

    /// `route` is a list of path segments under the admin API.
    pub fn request(&self, method: Method, route: &[&str]) -> anyhow::Result<RequestBuilder> {
        let mut url = url::Url::parse(&self.url.join("/keepwarm/v1"))?;
        url.path_segments_mut().ok().context("the URL has no path")?.extend(route);
        self.with_key(method, url)
    }

    fn with_key(&self, method: Method, url: url::Url) -> anyhow::Result<RequestBuilder> {
        let request = http_client(&self.url).build()?.request(method, url);
        Ok(self.key.iter().fold(request, RequestBuilder::bearer_auth))
    }

    /// Shows the engine's progress on a terminal until the answer begins.
    pub async fn send(&self, request: RequestBuilder) -> anyhow::Result<Response> {
        let url = &self.url;
        let response = self.waiting(request.send()).await.map_err(|error| {
            Cause::NoServer.error(match error.is_connect() {
                true if is_walled_in(&error) => format!(
                    "this command runs in a sandbox with no network, so it cannot reach keepwarm at {url}. An agent can \
                     use keepwarm's MCP tools instead, which `keepwarm launch` gives it; a person can type ::recall"
                ),
                true => format!(
                    "no keepwarm answers at {url}. Start one with `keepwarm serve`, or name yours with --url or KEEPWARM_URL"
                ),
                false => format!("{url} broke off the connection. If that is keepwarm's address, see its log"),
            })
        })?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (status, body) = (response.status(), response.json::<Value>().await.unwrap_or_default());
        if body["error"]["code"] == "files_rewound" {
            return Err(FilesRewound.into());
        }
        // An engine's own errors have a number for a code, and its 404 means that the address is not keepwarm's.
        let is_foreign = status == 404 && !body["error"]["code"].is_string();
        Err(match (body["error"]["message"].as_str().filter(|_| !is_foreign), Cause::of_status(status.as_u16())) {
            (Some(message), Some(Cause::Engine)) => {
                Cause::Engine.error(format!("{message}. `keepwarm doctor` checks the engine"))
            }
            (Some(message), Some(cause)) => cause.error(message),
            (Some(message), None) => anyhow!("{message}"),
            (None, _) => Cause::NoServer.error(format!(
                "{url} answered {status}. --url and KEEPWARM_URL take keepwarm's address, not the engine's"
            )),
        })
    }

    pub async fn waiting<T>(&self, work: impl Future<Output = T>) -> T {
        let look = async || self.request(Method::GET, &["activity"]).ok()?.send().await.ok()?.json().await.ok();
        progress::during(work, async || look().await.unwrap_or_default()).await
    }

    /// Prints the answer as JSON, or as `render` puts it.
    pub async fn print<T: DeserializeOwned, S: Into<Screen>>(
        &self,
        request: RequestBuilder,
        render: impl FnOnce(T) -> S,
    ) -> anyhow::Result<()> {
        let body = self.send(request).await?.text().await?;
        let answer = serde_json::from_str(&body).map_err(|_| {
            Cause::NoServer.error(format!(
                "{} did not answer as this keepwarm does. Check the address, or restart it if you have upgraded",
                self.url
            ))
        })?;
        let screen = render(answer).into();
        Ok(if self.json { print_json(&body) } else { screen.print() }?)
    }
}

/// Codex says so in a variable. Other sandboxes forbid sockets, or have no route even to loopback.
fn is_walled_in(error: &reqwest::Error) -> bool {
    let causes = std::iter::successors(Some(error as &(dyn std::error::Error + 'static)), |error| error.source());
    let kind = causes.filter_map(|cause| cause.downcast_ref::<std::io::Error>()).last().map(std::io::Error::kind);
    let is_local =
        error.url().and_then(|url| url.as_str().parse::<BaseUrl>().ok()).is_some_and(|url| url.is_loopback());
    std::env::var_os("CODEX_SANDBOX_NETWORK_DISABLED").is_some()
        || kind == Some(ErrorKind::PermissionDenied)
        || (is_local && kind == Some(ErrorKind::NetworkUnreachable))
}
