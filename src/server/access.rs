//! API keys. Each key has an `App` and a database of its own, so no query can reach another's conversations.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use axum::Router;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method};
use axum::middleware::Next;
use axum::response::Response;
use tower_service::Service;

use super::{App, Refusal};
use crate::config::{self, Config};
use crate::digest::Digest;
use crate::store::Store;
use crate::tree::ConversationId;

/// The key of this name has the conversations from before there were keys.
const DEFAULT: &str = "default";
/// The folder, in the data directory, of the other keys' databases.
const KEYS: &str = "keys";

pub struct Tenant {
    /// Roots its node ids. Empty for the default one.
    pub name: String,
    /// A hash, so that the time that a comparison takes tells nothing of the key.
    key: Option<Digest>,
    pub is_owner: bool,
}

/// Lets only the machine's owner through.
pub struct Owner;

impl Tenant {
    /// Never empty. `main` is the store in `data_dir` itself.
    pub fn all(config: &Config, data_dir: &Path, main: &Arc<Store>) -> anyhow::Result<Vec<(Self, Arc<Store>)>> {
        if config.keys.is_empty() {
            let is_owner = config.server.listen.is_loopback();
            return Ok(vec![(Self { name: String::new(), key: None, is_owner }, main.clone())]);
        }
        let tenants = config.keys.iter().map(|(name, settings)| {
            let tenant = Self { name: String::new(), key: Some(Digest::of(&settings.key.0)), is_owner: settings.owner };
            if name == DEFAULT {
                return Ok((tenant, main.clone()));
            }
            let folder = data_dir.join(KEYS).join(name);
            let store = Store::open(&folder).with_context(|| format!("cannot use {}", folder.display()))?;
            Ok((Self { name: name.clone(), ..tenant }, Arc::new(store)))
        });
        tenants.collect()
    }

    /// Those that have a database, but no key in the config. No request is given to them.
    pub fn dormant(config: &Config, data_dir: &Path, main: &Arc<Store>) -> Vec<(Self, Arc<Store>)> {
        let tenant = |name: &str| Self { name: name.into(), key: Some(Digest::random()), is_owner: false };
        let has_main = config.keys.is_empty() || config.keys.contains_key(DEFAULT);
        let mut dormant = Vec::from_iter((!has_main).then(|| (tenant(""), main.clone())));
        for folder in data_dir.join(KEYS).read_dir().into_iter().flatten().flatten() {
            let name = folder.file_name().to_string_lossy().into_owned();
            if !config.keys.contains_key(&name) && Store::is_in(&folder.path()) {
                match Store::open(&folder.path()) {
                    Ok(store) => dormant.push((tenant(&name), Arc::new(store))),
                    Err(error) => tracing::warn!("cannot use {}: {error}", folder.path().display()),
                }
            }
        }
        dormant
    }

    /// Whether there are, or have been, other keys.
    pub fn has_company(&self, config: &config::Server) -> bool {
        !self.is_alone() || config.data_dir().is_some_and(|folder| folder.join(KEYS).exists())
    }

    /// There are no keys, so whatever the engines hold is its own.
    pub fn is_alone(&self) -> bool {
        self.key.is_none()
    }

    fn admits(&self, headers: &HeaderMap) -> bool {
        let Some(key) = self.key else { return true };
        let text = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
        let bearer = text(AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
        let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, given)| given);
        bearer.into_iter().chain(text("x-api-key")).any(|given| Digest::of(given.trim()) == key)
    }
}

/// Gives each request to its key's app. One with no known key goes to the first, whose [`check`] refuses it.
pub fn router(apps: &[Arc<App>]) -> Router {
    if let [only] = apps {
        return only.clone().router();
    }
    let routers: Arc<[_]> = apps.iter().map(|app| (app.clone(), app.clone().router())).collect();
    Router::new().fallback(async move |request: Request| {
        let (_, router) = routers.iter().find(|(app, _)| app.tenant.admits(request.headers())).unwrap_or(&routers[0]);
        router.clone().call(request).await
    })
}

pub async fn check(State(app): State<Arc<App>>, request: Request, next: Next) -> Result<Response, Refusal> {
    // The page's own files hold no data, and it has to load before it can ask for a key.
    let path = request.uri().path();
    let is_public = matches!(*request.method(), Method::GET | Method::HEAD)
        && (matches!(path, "/" | "/health") || path.starts_with("/page/"));
    if is_public || app.tenant.admits(request.headers()) { Ok(next.run(request).await) } else { Err(Refusal::NoKey) }
}

impl FromRequestParts<Arc<App>> for Owner {
    type Rejection = Refusal;

    async fn from_request_parts(_: &mut Parts, app: &Arc<App>) -> Result<Self, Refusal> {
        app.tenant.is_owner.then_some(Self).ok_or(Refusal::NotOwner)
    }
}

impl App {
    /// Hides the id of another key's conversation. The engines are shared, and so is what they say of their work.
    pub(super) fn hide_foreign(&self, conversation: &mut Option<Digest>) {
        let is_own = |id: ConversationId| self.previous.knows(id) || self.store.home(id).is_some();
        *conversation = conversation.filter(|id| self.tenant.key.is_none() || is_own(ConversationId(*id)));
    }
}
