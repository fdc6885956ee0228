//! How commands reach the running server.

use std::io::Write;

use anyhow::{Context, bail};
use reqwest::{Method, RequestBuilder, Response};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::text::harmless;
use crate::config::{BaseUrl, DEFAULT_PORT};
use crate::engine::http_client;

#[derive(clap::Args)]
pub struct Remote {
    /// The running keepwarm
    #[arg(long, env = "KEEPWARM_URL", default_value_t = BaseUrl::loopback(DEFAULT_PORT))]
    url: BaseUrl,
    /// Its API key, if it has keys
    #[arg(long, env = "KEEPWARM_KEY", hide_env_values = true)]
    key: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Remote {
    /// `route` is a list of path segments under the admin API.
    pub fn request(&self, method: Method, route: &[&str]) -> anyhow::Result<RequestBuilder> {
        let mut url = url::Url::parse(&self.url.join("/keepwarm/v1"))?;
        url.path_segments_mut().ok().context("the URL has no path")?.extend(route);
        let request = http_client(&self.url).build()?.request(method, url);
        Ok(self.key.iter().fold(request, RequestBuilder::bearer_auth))
    }

    pub async fn send(&self, request: RequestBuilder) -> anyhow::Result<Response> {
        let url = &self.url;
        let response = request.send().await.ok().with_context(|| {
            format!("no keepwarm answers at {url}. Start one with `keepwarm serve`, or name yours with --url or KEEPWARM_URL")
        })?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (status, body) = (response.status(), response.json::<Value>().await.unwrap_or_default());
        match body["error"]["message"].as_str() {
            Some(message) => bail!("{message}"),
            None => bail!("{url} answered {status}; is that keepwarm's address?"),
        }
    }

    /// Prints the answer as JSON, or as `render` puts it.
    pub async fn print<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
        render: impl FnOnce(T) -> String,
    ) -> anyhow::Result<()> {
        let body = self.send(request).await?.text().await?;
        let answer =
            serde_json::from_str(&body).with_context(|| format!("{} did not answer as keepwarm does", self.url))?;
        let rendered = render(answer);
        let text = if self.json { body } else { harmless(&rendered) };
        Ok(writeln!(std::io::stdout(), "{}", text.trim_end())?)
    }
}
