//! Removes conversations for good, on order or after the retention period.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::clock;
use crate::conversation::{Error, Tenant};
use crate::digest::Digest;
use crate::plan::Gone;
use crate::store::{self, Choice, KeptToo, Named, StoreError};
use crate::tree::ConversationId;

/// Each sweep that finds something rewrites the database.
const RAREST_SWEEP: Duration = Duration::from_secs(3600);
const MOST_NAMED: usize = 12;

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
    let choose = move |db: &_| match all {
        // A log may outlive its conversation's turns, as when a damaged database was replaced.
        true => Ok((Choice::all(db)?, store::unused_since(db, f64::MAX)?)),
        false => Ok((Choice::of(db, &ids)?, Vec::new())),
    };
    let (Choice { chosen, bystanders }, strays) = tenant.store.run(choose).await?;
    let folders = chosen.iter().filter_map(|named| tenant.store.folder_of(named.id).ok()?).collect();
    if dry_run {
        return Ok(Forgotten { conversations: chosen, folders, ..Forgotten::default() });
    }
    let ids = chosen.iter().map(|named| named.id).chain(strays).collect();
    let has_company = all && tenant.account.has_company(&tenant.settings.server);
    // In a task of its own, so that a caller who hangs up does not leave it half done.
    let work = tokio::spawn(async move { tenant.forget(ids, if all { KeptToo::All } else { KeptToo::Quoting }).await });
    let mut done = work.await.map_err(|_| StoreError::Busy)??;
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
        self.scrub().await.inspect(|remains| tracing::warn!("left over from forgetting: {remains}"));
        let Some(retention) = self.settings.server.retention else { return };
        loop {
            if let Err(error) = self.forget_unused_since(clock::now() - retention.as_seconds()).await {
                tracing::warn!("cannot forget what is older than server.retention: {error}");
            }
            clock::sleep_until(Some(clock::now() + (retention.0 / 10).min(RAREST_SWEEP).as_secs_f64())).await;
        }
    }

    async fn forget_unused_since(&self, time: clock::Seconds) -> Result<(), Error> {
        // In this order, a request is either seen running or its turn has been written.
        let busy = self.running.busy();
        let old = self.store.run(move |db| store::unused_since(db, time)).await?;
        let old: HashSet<_> = old.into_iter().filter(|id| !busy.contains(id)).collect();
        if !old.is_empty() {
            let (count, done) = (old.len(), self.forget(old, KeptToo::None).await?);
            done.remains.iter().for_each(|remains| tracing::info!("not forgotten: {remains}"));
            tracing::info!("forgot conversations that were older than server.retention: {count}");
        }
        Ok(())
    }

    async fn forget(&self, ids: HashSet<ConversationId>, kept: KeptToo) -> Result<Forgotten, Error> {
        let _paused = self.running.pause(&ids).await.map_err(Error::Running)?;
        let (list, is_quiet) = (Vec::from_iter(ids.iter().copied()), self.running.busy().is_empty());
        let remove = move |db: &_| Ok((store::forget(db, &list, kept, is_quiet)?, store::set_aside(db)));
        let (removed, set_aside) = self.store.run(remove).await?;
        self.memory.forget(&ids);
        self.previous.forget(&ids);
        self.logs.forget(&ids);
        self.agents.forget();
        self.recents.clear();

        let owners = ids.iter().map(|id| id.0).chain(removed.kept.iter().copied()).collect();
        let engines =
            self.fleet.forget(&Gone { owners, is_everything: kept == KeptToo::All && self.account.is_alone() }).await;
        let mut remains =
            engines.unwrap_or_else(|error| vec![format!("Its tokens in the list of snapshots: {error}.")]);
        remains.extend(self.scrub().await);
        let watched = (kept == KeptToo::All).then(|| self.files.watched()).into_iter().flatten();
        for folder in BTreeSet::from_iter(watched.map(|one| one.folder).chain(removed.folders)) {
            remains.extend(self.forget_files(folder).await);
        }
        remains.extend(set_aside.iter().map(|file| format!("Whatever the damaged database {} holds.", file.display())));
        if removed.shared > 0 {
            remains.push(format!("Messages that another conversation has too: {}.", removed.shared));
        }
        Ok(Forgotten { messages: removed.messages, kept: removed.kept, remains, ..Forgotten::default() })
    }

    /// Gives what remains.
    async fn scrub(&self) -> Option<String> {
        let error = self.store.run(store::scrub).await.and(self.fleet.scrub().await).err()?;
        Some(format!(
            "Text in the database's free space, as it could not be rewritten ({error}). keepwarm tries again when it \
             next starts or forgets."
        ))
    }
}
