//! Removes conversations for good, on order or after the retention period.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::clock;
use crate::conversation::{Error, Tenant};
use crate::digest::Digest;
use crate::plan::Gone;
use crate::store::{self, Choice, Named, Pending, Reason, Removed, StoreError};
use crate::tree::ConversationId;

const RAREST_SWEEP: Duration = Duration::from_secs(3600);
const MOST_NAMED: usize = 12;
const TRIES_AGAIN: &str = "keepwarm tries again when it next starts or forgets.";

#[derive(Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ForgetOrder {
    /// Conversations, or nodes of them. Each goes whole, with its requests for titles, summaries and sub-agents.
    pub ids: Vec<String>,
    /// Every conversation and every kept prefix.
    pub all: bool,
    /// Only list the conversations that would go.
    pub dry_run: bool,
}

#[derive(Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Forgotten {
    pub conversations: Vec<Named>,
    /// How many were removed.
    pub messages: usize,
    /// The kept prefixes that were removed.
    pub kept: Vec<Digest>,
    /// The watched folders whose snapshots of these conversations go too.
    pub folders: BTreeSet<String>,
    /// What could not be removed, a sentence for each.
    pub remains: Vec<String>,
}

pub async fn on_order(tenant: Arc<Tenant>, ForgetOrder { ids, all, dry_run }: ForgetOrder) -> Result<Forgotten, Error> {
    if all != ids.is_empty() {
        return Err(Error::BadInput("give either `ids` or `all`".into()));
    }
    let Choice { chosen, bystanders, strays } =
        if all { tenant.store.choose_all().await? } else { tenant.store.choose(ids).await? };
    let mut folders = BTreeSet::new();
    for id in chosen.iter().map(|named| named.id) {
        folders.extend(tenant.store.run(move |db| store::folders_of(db, id)).await?);
    }
    if dry_run {
        return Ok(Forgotten { conversations: chosen, folders, ..Forgotten::default() });
    }
    let ids = chosen.iter().map(|named| named.id).chain(strays).collect();
    let has_company = all && tenant.account.has_company(&tenant.settings.server);
    // In a task of its own, so that a caller who hangs up does not leave it half done.
    let work = tokio::spawn(async move { tenant.forget(ids, if all { Reason::All } else { Reason::Named }).await });
    let (_, mut done) = work.await.map_err(|_| StoreError::Busy)??;
    if !bystanders.is_empty() {
        let (count, named) = (bystanders.len(), bystanders.iter().take(MOST_NAMED).map(|id| id.0.short()));
        done.remains.push(format!(
            "Side requests of the same time, which may quote it or belong to another conversation ({count}): {}.",
            named.collect::<Vec<_>>().join(" ")
        ));
    }
    done.remains.extend(has_company.then(|| "The conversations of any other API key, past or present.".into()));
    done.remains
        .push("What an engine keeps in its own memory, until that is overwritten or the engine restarts.".into());
    Ok(Forgotten { conversations: chosen, folders, ..done })
}

impl Tenant {
    /// Finishes any forgetting that was cut short, and then forgets what has outlived `server.retention`.
    pub async fn expire(self: Arc<Self>) {
        self.resume().await.iter().for_each(|remains| tracing::warn!("left over from forgetting: {remains}"));
        let Some(retention) = self.settings.server.retention else { return };
        loop {
            if let Err(error) = self.forget_unused_since(clock::now() - retention.as_seconds()).await {
                tracing::warn!("cannot forget what is older than server.retention: {error}");
            }
            clock::sleep_until(Some(clock::now() + (retention.0 / 10).min(RAREST_SWEEP).as_secs_f64())).await;
        }
    }

    /// Gives what remains.
    async fn resume(&self) -> Vec<String> {
        let _alone = self.forgetting.lock().await;
        match self.store.pending().await {
            Ok(Pending { conversations, kept }) if conversations.len() + kept.len() > 0 => {
                tracing::info!("going on with a forgetting that was cut short");
                self.finish(0, false).await.map_or_else(|error| vec![error.to_string()], |done| done.remains)
            }
            _ => self.scrub().await.into_iter().collect(),
        }
    }

    async fn forget_unused_since(&self, time: clock::Seconds) -> Result<(), Error> {
        let mut old = self.store.unused_since(time).await?;
        let busy = self.running.busy();
        old.retain(|id| !busy.contains(id));
        if !old.is_empty() {
            let (count, done) = self.forget(old, Reason::UnusedSince(time)).await?;
            done.remains.iter().for_each(|remains| tracing::info!("not forgotten: {remains}"));
            tracing::info!("forgot conversations that were older than server.retention: {count}");
        }
        Ok(())
    }

    /// Also gives how many of them went.
    async fn forget(&self, ids: Vec<ConversationId>, reason: Reason) -> Result<(usize, Forgotten), Error> {
        let _alone = self.forgetting.lock().await;
        // In this order, a request is either seen running or its turn has been written.
        let _paused = self.running.pause(&ids.iter().copied().collect()).await.map_err(Error::Running)?;
        let mut hidden = HashSet::new();
        let begun = self.store.begin_forgetting(&ids, reason, &mut hidden).await;
        self.memory.forget(&hidden);
        self.previous.forget(&hidden);
        self.logs.forget(&hidden);
        self.agents.forget();
        self.files.forget(&hidden);
        self.recents.clear();
        begun?;
        Ok((hidden.len(), self.finish(hidden.len(), reason == Reason::All).await?))
    }

    /// Removes all that has been hidden, of which `count` conversations were hidden just now.
    async fn finish(&self, count: usize, is_all: bool) -> Result<Forgotten, StoreError> {
        let (removal, mut remains) = (self.store.remove_forgotten().await, Vec::new());
        let is_removed = removal.is_ok();
        let Removed { messages, shared, folders } = removal.unwrap_or_else(|error| {
            remains.push(format!("Some of its text, hidden but not yet removed ({error}). {TRIES_AGAIN}"));
            Removed::default()
        });
        let Pending { conversations, kept } = self.store.pending().await?;
        let owners = conversations.iter().map(|id| id.0).chain(kept.iter().copied()).collect();
        let engines = self.fleet.forget(&Gone { owners, is_everything: is_all && self.account.is_alone() }).await;
        remains.extend(engines.unwrap_or_else(|error| vec![format!("Its tokens in the list of snapshots: {error}.")]));
        remains.extend(self.scrub().await);
        // What was begun earlier may no longer say which folders it had.
        let watched = (is_all || conversations.len() > count).then(|| self.files.watched()).into_iter().flatten();
        for folder in BTreeSet::from_iter(watched.map(|one| one.folder).chain(folders)) {
            remains.extend(self.forget_files(folder).await);
        }
        let set_aside = self.store.run(|db| Ok(store::set_aside(db))).await?;
        remains.extend(set_aside.iter().map(|file| format!("Whatever the damaged database {} holds.", file.display())));
        remains.extend((shared > 0).then(|| format!("Messages that another conversation has too: {shared}.")));
        if is_removed {
            // If this fails, the next forgetting only finds nothing left of these.
            _ = self.store.end_forgetting().await;
        }
        Ok(Forgotten { messages, kept, remains, ..Forgotten::default() })
    }

    /// Gives what remains.
    async fn scrub(&self) -> Option<String> {
        let error = self.store.scrub().await.and(self.fleet.scrub().await).err()?;
        Some(format!("Text in the database's free space, as it could not be overwritten ({error}). {TRIES_AGAIN}"))
    }
}
