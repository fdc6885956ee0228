//! The agents that `keepwarm launch` is running. Each one's head is kept warm for as long as it runs.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{History, Tenant};
use crate::clock::{self, Seconds};
use crate::config::Config;
use crate::digest::Digest;
use crate::store::Notes;
use crate::warm::Line;
use crate::wire::{ChatRequest, stand_in};

/// The request header that names the launch from which a request comes.
pub const HEADER: &str = "x-keepwarm-launch";

const PAUSE: Seconds = 0.05;

pub struct Launches {
    /// By name: the agent's, a dot, and what stands for its folder.
    running: Mutex<HashMap<String, Launch>>,
    pub count: watch::Sender<usize>,
    /// Ends every lease, as the server waits for its replies before it stops.
    pub closing: CancellationToken,
    model_file: Option<String>,
}

#[derive(Default)]
struct Launch {
    holders: usize,
    head: Option<Head>,
    /// The head is from this launch, and not from an earlier one.
    is_current: bool,
}

struct Head {
    line: Line,
    /// The person keeps it for good.
    stays: bool,
}

#[derive(Serialize, serde::Deserialize, utoipa::ToSchema)]
pub struct LaunchList {
    /// One name for each agent that is running under this key.
    pub launches: Vec<String>,
    /// The name of the file on which this keepwarm runs llama-server.
    pub model_file: Option<String>,
}

/// A launch counts as running until this is dropped.
pub struct Lease {
    tenant: Arc<Tenant>,
    name: String,
}

impl Launches {
    pub fn new(config: &Config) -> Self {
        let file = config.engine.model.as_ref().and_then(|model| model.0.file_name());
        let model_file = file.map(|name| name.to_string_lossy().into_owned());
        Self { running: Mutex::default(), count: watch::Sender::new(0), closing: CancellationToken::new(), model_file }
    }

    pub fn list(&self) -> LaunchList {
        let running = self.running.lock();
        let launches = running.iter().flat_map(|(name, launch)| vec![name.clone(); launch.holders]).collect();
        LaunchList { launches, model_file: self.model_file.clone() }
    }
}

impl Lease {
    pub fn take(tenant: Arc<Tenant>, name: String) -> Self {
        tenant.launches.running.lock().entry(name.clone()).or_default().holders += 1;
        tenant.launches.count.send_modify(|count| *count += 1);
        Self { tenant, name }
    }

    /// Warms the head that the agent had when it last ran, if possible in the same folder. It ends when that has.
    pub async fn warm_head(&self) -> Option<()> {
        let Self { tenant, name } = self;
        let (notes, mut history) = (notes(tenant), None);
        // The engine may have been started together with this launch.
        while tenant.fleet.backends.iter().all(|backend| backend.is_down() || backend.is_untried()) {
            clock::sleep_until(Some(clock::now() + PAUSE)).await;
        }
        for key in keys(name) {
            for conversation in notes.get::<Digest>(&key).await {
                history = history.or(History::open(tenant, conversation.to_string()).await.ok());
            }
        }
        let line = keep(tenant, name, &history?.steady.request, false)?;
        // In a task of its own, because a restore must be followed by its check even if the caller has gone.
        let (tenant, stop) = (tenant.clone(), tenant.launches.closing.child_token());
        let _on_hang_up = stop.clone().drop_guard();
        crate::aside::spawn(async move { drop(tenant.fleet.warm(&line, None, &stop).await) }).await.ok()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut running = self.tenant.launches.running.lock();
        let is_last = running.get_mut(&self.name).is_some_and(|launch| {
            launch.holders -= 1;
            launch.holders == 0
        });
        let head = is_last.then(|| running.remove(&self.name)?.head).flatten();
        release(&self.tenant, &running, head);
        self.tenant.launches.count.send_modify(|count| *count -= 1);
    }
}

/// The launch from which the request comes.
pub fn of(history: &History) -> Option<&str> {
    history.call.headers.get(HEADER)?.to_str().ok()
}

/// Takes in a turn of the person's that an engine has answered.
pub fn note_turn(history: &History, is_new: bool) {
    let (tenant, Some(name)) = (&history.tenant, of(history)) else { return };
    let is_open = tenant.launches.running.lock().get(name).is_some_and(|launch| is_new || !launch.is_current);
    if is_open && let Some(line) = keep(tenant, name, &history.steady.request, true) {
        keys(name).iter().for_each(|key| notes(tenant).put(key, history.conversation.0));
        tenant.fleet.adopt(&line, None);
    }
}

/// Makes the request's head the launch's, unless that has a better one. A smaller head is a side request's.
fn keep(tenant: &Arc<Tenant>, name: &str, request: &ChatRequest, is_current: bool) -> Option<Line> {
    let head = lasting_head(tenant, request)?;
    let mut line = Line { is_kept: true, ..tenant.line_of(head, clock::now()) };
    let mut running = tenant.launches.running.lock();
    let twin = running.values().flat_map(|launch| &launch.head).find(|head| head.line.id == line.id);
    let stays = twin.map_or_else(|| tenant.fleet.kept().iter().any(|kept| kept.id == line.id), |twin| twin.stays);
    line = twin.map_or(line, |twin| twin.line.clone());
    let launch = running.get_mut(name)?;
    let is_better =
        |old: &Head| is_current && (!launch.is_current || 10 * line.request.size() > 9 * old.line.request.size());
    launch.head.as_ref().is_none_or(is_better).then_some(())?;
    launch.is_current = is_current;
    let old = launch.head.replace(Head { line: line.clone(), stays });
    release(tenant, &running, old);
    Some(line)
}

/// A clock in its second half will have moved on by the next session, and a hybrid model could not go back to before it. A
/// line is read only up to a stand-in, so one takes the clock's place.
fn lasting_head(tenant: &Tenant, request: &ChatRequest) -> Option<ChatRequest> {
    let (last, before) = request.head().split_last()?;
    let (text, mut json) = (request.text_of(last), String::from_utf8_lossy(request.bytes_of(last)).into_owned());
    let has_time = |text: &str| text.as_bytes().windows(3).any(|w| matches!(w, [b'0'..=b'9', b':', b'0'..=b'9']));
    let lines = tenant.previous.patterns.lines(&text);
    let clock = lines.iter().find(|line| line.topic.is_some() && has_time(line.text)).map(|line| line.text.trim());
    let size = request.size() - request.size_from(before.len() + 1);
    if let Some(at) = clock
        .and_then(|clock| Some(json.find(clock)? + clock.find(|c: char| c.is_ascii_digit())?))
        .filter(|at| 2 * (json.len() - at) < size)
    {
        json.insert_str(at, stand_in::text());
    }
    ChatRequest::parse(request.rebuilt(before.len(), &[json], &[])).ok()
}

fn release(tenant: &Arc<Tenant>, running: &HashMap<String, Launch>, head: Option<Head>) {
    let is_used = |id| running.values().flat_map(|launch| &launch.head).any(|other| other.line.id == id);
    if let Some(Head { line, .. }) = head.filter(|head| !head.stays && !is_used(head.line.id)) {
        let fleet = tenant.fleet.clone();
        tenant.running.spawn(async move { fleet.release(line.id).await });
    }
}

/// They hold only the id of a conversation, so forgetting that leaves nothing here.
fn notes(tenant: &Tenant) -> Notes {
    Notes::new(tenant.store.clone(), "launches".into(), &[])
}

/// The agent in its folder, and the agent anywhere.
fn keys(name: &str) -> [String; 2] {
    [name, name.split('.').next().unwrap_or(name)].map(|key| Digest::of(key).to_string())
}
