//! Which watched folder a request's step is made in: the one that its agent says it works in.

use std::num::NonZeroUsize;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use lru::LruCache;
use parking_lot::Mutex;

use super::aside;
use crate::agent::Workplace;
use crate::conversation::History;
use crate::digest::Digest;
use crate::store::Watched;
use crate::wire::{ChatRequest, Role, read_json};

const TEXTS: NonZeroUsize = NonZeroUsize::new(16_384).expect("not zero");
/// For the disk to say what a path leads to. A request waits for that.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    /// By its real path.
    Watched(String),
    Unwatched(String),
    /// Why it is.
    Unclear(String),
}

/// What recent messages and lists of tools state, so that each is read once.
pub struct Statements(Mutex<LruCache<Digest, Vec<Workplace>>>);

impl Default for Statements {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(TEXTS)))
    }
}

impl Statements {
    /// Those of the newest message that makes any. The tools and the head are written at the same time as the
    /// messages before the first reply, so they count with those, and yield to a later one.
    fn of(&self, request: &ChatRequest) -> Vec<Workplace> {
        let cached = |key, read: &dyn Fn() -> Vec<Workplace>| {
            let known = self.0.lock().get(&key).cloned();
            known.unwrap_or_else(|| {
                let found = read();
                self.0.lock().put(key, found.clone());
                found
            })
        };
        let (messages, head) = (request.messages(), request.head().len());
        let in_message =
            |at: usize| cached(messages[at].spelling, &|| Workplace::in_message(&request.value_of(&messages[at])));
        let spoken = (head..messages.len()).rev().filter(|at| matches!(messages[*at].role, Role::System | Role::User));
        let (at, mut said) =
            spoken.map(|at| (at, in_message(at))).find(|(_, said)| !said.is_empty()).unwrap_or_default();
        if messages[..at].iter().all(|message| message.role != Role::Assistant) {
            let tools =
                || Workplace::in_tools(&read_json(request.raw("tools").unwrap_or_default()).unwrap_or_default());
            said.extend((0..head).flat_map(in_message).chain(cached(request.tools(), &tools)));
        }
        said
    }
}

async fn statements(history: &History) -> Vec<Workplace> {
    let (tenant, request) = (Arc::clone(&history.tenant), history.request.clone());
    tokio::task::spawn_blocking(move || tenant.files.statements.of(&request)).await.unwrap_or_default()
}

/// A link holds for as long as the agent says what it said when the link was made. Empty if it says nothing.
fn link_key(said: &[Workplace]) -> String {
    let paths: std::collections::BTreeSet<_> = said.iter().map(Workplace::shortest).collect();
    Vec::from_iter(paths).join("\n")
}

pub async fn said_in(history: &History) -> String {
    link_key(&statements(history).await)
}

impl Place {
    /// Of the step that follows this history.
    pub async fn of(history: &History) -> Self {
        let (files, said) = (&history.tenant.files, statements(history).await);
        let (watched, link) =
            (files.watched(), files.links.lock().get(&(history.conversation, link_key(&said))).cloned());
        if let Some(folder) = link {
            return if files.find(&folder).is_ok() { Self::Watched(folder) } else { Self::Unwatched(folder) };
        }
        let is_plain =
            |one: &Workplace| watched.iter().any(|known| Path::new(&known.folder) == Path::new(&one.readings()[0]));
        let paths = match said.iter().all(is_plain) {
            true => said.iter().map(|one| PathBuf::from(&one.readings()[0])).collect(),
            false => match tokio::time::timeout(PATIENCE, aside(move || Ok(said.iter().map(locate).collect()))).await {
                Ok(Ok(paths)) => paths,
                _ => return Self::Unclear("the disk did not say in time where its agent's folder is".into()),
            },
        };
        Self::among(paths, &watched)
    }

    fn among(paths: Vec<PathBuf>, watched: &[Watched]) -> Self {
        let place_of = |path: &PathBuf| {
            let names = watched.iter().flat_map(|one| [(&one.folder, one), (&one.alias, one)]);
            let around = names.filter(|(name, _)| {
                path.starts_with(name) && !path.components().any(|part| part == Component::ParentDir)
            });
            match around.max_by_key(|(name, _)| name.len()) {
                Some((_, innermost)) => Self::Watched(innermost.folder.clone()),
                None => Self::Unwatched(path.display().to_string()),
            }
        };
        let Some(first) = paths.first() else { return Self::Unclear("its agent does not say where it works".into()) };
        match paths.iter().find(|other| place_of(other) != place_of(first)) {
            Some(other) => Self::Unclear(format!("its agent names both {} and {}", first.display(), other.display())),
            None => place_of(first),
        }
    }

    /// The watched folder, or why there is none and how to name one.
    pub fn folder(&self, history: &History) -> Result<&str, String> {
        let why = match self {
            Self::Watched(folder) => return Ok(folder),
            Self::Unwatched(path) => format!("it works in {path}, which is not watched"),
            Self::Unclear(why) => why.clone(),
        };
        let id = history.conversation.0.short();
        Err(format!("conversation {id} has no watched folder: {why}; `keepwarm watch DIR --link {id}` gives it one"))
    }

    /// Whether it is known to lie outside this folder.
    pub fn is_outside(&self, folder: &str) -> bool {
        matches!(self, Self::Watched(path) | Self::Unwatched(path) if !Path::new(path).starts_with(folder))
    }
}

/// The real path of the longest reading that is a folder here.
fn locate(said: &Workplace) -> PathBuf {
    let expand = |path: &str| match path.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => path.into(),
    };
    let folders = said.readings().iter().map(|path| expand(path)).filter(|path| path.is_absolute() && path.is_dir());
    folders.filter_map(|path| path.canonicalize().ok()).next().unwrap_or_else(|| expand(said.shortest()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each message is a role and the folder that it states, if any.
    fn said(messages: &[(&str, &str)]) -> String {
        let message =
            |(role, folder): &(&str, &str)| json!({"role": role, "content": format!("<env>cwd: {folder}</env>")});
        let body = json!({"messages": messages.iter().map(message).collect::<Vec<_>>()});
        link_key(&Statements::default().of(&ChatRequest::parse(body.to_string()).unwrap()))
    }

    #[test]
    fn a_statement_after_a_reply_replaces_those_of_the_opening_which_count_together() {
        assert_eq!(said(&[("system", "/a"), ("user", ""), ("assistant", "/b"), ("tool", "/b")]), "/a");
        assert_eq!(said(&[("system", "/a"), ("user", "/a"), ("assistant", ""), ("user", "/b"), ("user", "")]), "/b");
        assert_eq!(said(&[("system", "/b"), ("user", "/a"), ("assistant", ""), ("user", "")]), "/a\n/b");
    }

    #[test]
    fn a_path_belongs_to_the_innermost_watched_folder_around_it() {
        let watched = [("/a", "/a"), ("/a/in", "/link")].map(|(folder, alias)| Watched {
            folder: folder.into(),
            alias: alias.into(),
            is_configured: false,
        });
        let place = |paths: &[&str]| Place::among(paths.iter().map(PathBuf::from).collect(), &watched);
        assert_eq!(place(&["/a/", "/a/in copy"]), Place::Watched("/a".into()));
        assert_eq!(place(&["/a/in/src", "/link/src"]), Place::Watched("/a/in".into()));
        for path in ["/a copy", "/a/../b", "/"] {
            assert_eq!(place(&[path]), Place::Unwatched(path.into()));
        }
        assert!(matches!([place(&[]), place(&["/a", "/b"])], [Place::Unclear(_), Place::Unclear(_)]));
    }
}
