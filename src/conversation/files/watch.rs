//! Starting and ending the watch on a folder.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::place::said_in;
use super::{FilesError, aside, describe};
use crate::conversation::{Error, History, Tenant};
use crate::store::Watched;
use crate::tree::ConversationId;

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WatchOrder {
    /// An absolute path on keepwarm's machine.
    pub folder: String,
    /// A conversation or a node, by the start of its id or `latest`. Its steps belong to this folder for as long as its
    /// agent says of its working directory what it says there.
    pub link: Option<String>,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct WatchReport {
    pub folder: String,
    /// How many files are covered now.
    pub files: usize,
    /// How many are over 2 MiB or unreadable.
    pub skipped: usize,
    pub linked: Option<ConversationId>,
}

/// Answers once the first snapshot is made.
pub async fn watch(tenant: &Arc<Tenant>, WatchOrder { folder: given, link }: WatchOrder) -> Result<WatchReport, Error> {
    if !Path::new(&given).is_absolute() {
        return Err(Error::BadInput(format!("{given:?} is not an absolute path")));
    }
    let data_dir = tenant.files.data_dir.clone();
    let wanted = aside(move || describe(given.as_ref(), &data_dir, false)).await;
    let wanted = wanted.map_err(|error| Error::BadInput(format!("cannot watch {error}")))?;
    let link = match link {
        Some(id) => {
            let history = History::open(tenant, id).await?;
            Some((history.conversation, said_in(&history).await))
        }
        None => None,
    };
    let (linked, row) = (link.as_ref().map(|(conversation, _)| *conversation), link.clone());
    let (folder, path) = (tenant.files.folder(&wanted.folder), wanted.folder.clone());
    let _turn = folder.turn().await?;
    let (files, skipped) = folder.work(|workspace| workspace.snapshot().map(|_| workspace.census())).await?;

    // Its real path does not replace a name that it was given before.
    let known = tenant.files.find(&path).ok().filter(|known| known.is_configured || wanted.alias == path);
    let wanted = known.unwrap_or(wanted);
    let stored = tenant.store.run(move |db| {
        (!wanted.is_configured).then(|| wanted.add(db)).transpose()?;
        row.map(|(conversation, said)| wanted.link(db, conversation, &said)).transpose()?;
        Ok(wanted)
    });
    let stored = stored.await?;
    tenant.files.links.lock().extend(link.map(|key| (key, path.clone())));
    let mut watched = tenant.files.watched.write();
    watched.retain(|other| other.folder != path);
    watched.push(stored);
    Ok(WatchReport { folder: path, files, skipped, linked })
}

pub async fn unwatch(tenant: &Tenant, folder: String) -> Result<Watched, Error> {
    let given = folder.clone();
    let real = aside(move || Ok(Path::new(&given).canonicalize()?.to_string_lossy().into_owned())).await;
    let one = real.and_then(|real| tenant.files.find(&real)).or_else(|_| tenant.files.find(&folder))?;
    if one.is_configured {
        return Err(FilesError::Refused(format!("{} is in the config; take it out of files.watch", one.folder)).into());
    }
    let one = tenant.store.run(move |db| one.remove(db).map(|()| one)).await?;
    tenant.files.watched.write().retain(|other| other.folder != one.folder);
    tenant.forget_files(one.folder.clone()).await.inspect(|remains| tracing::warn!("not removed: {remains}"));
    Ok(one)
}
