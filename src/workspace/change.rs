//! The difference between two snapshots, for people to read.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::entry::{Entry, Kind, Name, Pair};
use super::{Repository, SnapshotId, WorkspaceError};

/// After this long a diff is still right, but may not be the shortest.
const DIFF_TIME: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct FileChange {
    /// A folder's ends with a slash. Bytes that are not text are escaped.
    pub path: String,
    pub action: Action,
    /// Such as the old name, or the change of mode.
    pub detail: Option<String>,
    /// The hunks of a unified diff, if they were asked for and the file is text.
    pub diff: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = FileAction)]
pub enum Action {
    Added,
    Changed,
    Deleted,
    Renamed,
}

impl Repository {
    /// Whether anything that is covered differs. A large log that grows is no edit.
    pub fn is_edit(&self, from: &SnapshotId, to: &SnapshotId) -> Result<bool, WorkspaceError> {
        let mut pairs = self.compare(from, to)?;
        pairs.retain(|_, pair| pair.kinds() != (Some(Kind::Skipped), Some(Kind::Skipped)));
        Ok(!summarise(&pairs).is_empty())
    }

    pub fn changes(
        &self,
        from: &SnapshotId,
        to: &SnapshotId,
        with_diffs: bool,
    ) -> Result<Vec<FileChange>, WorkspaceError> {
        let mut changes = summarise(&self.compare(from, to)?);
        if with_diffs && !changes.is_empty() {
            let mut reader = self.reader()?;
            let mut text = |entry: &Option<Entry>| match entry.as_ref().filter(|entry| entry.kind.has_copy()) {
                Some(entry) => reader.read(&entry.blob).map(|bytes| (!bytes.contains(&0)).then_some(bytes)),
                None => Ok(Some(Vec::new())),
            };
            for (change, pair) in &mut changes {
                match text(&pair.from)?.zip(text(&pair.to)?) {
                    Some((old, new)) => change.diff = Some(hunks(&old, &new)).filter(|hunks| !hunks.is_empty()),
                    None => change.detail = change.detail.take().or(Some("binary".into())),
                }
            }
        }
        Ok(changes.into_iter().map(|(change, _)| change).collect())
    }
}

fn hunks(old: &[u8], new: &[u8]) -> String {
    let (old, new) = (String::from_utf8_lossy(old), String::from_utf8_lossy(new));
    similar::TextDiff::configure().timeout(DIFF_TIME).diff_lines(old.as_ref(), new.as_ref()).unified_diff().to_string()
}

/// Each change, with the two versions to compare. Ignored things are left out, and so is a folder that comes or goes
/// with its contents.
pub(super) fn summarise(pairs: &BTreeMap<Name, Pair>) -> Vec<(FileChange, Pair)> {
    let parents: HashSet<Name> = pairs.keys().flat_map(Name::ancestors).collect();
    let is_ignored = |pair: &Pair| [pair.kinds().0, pair.kinds().1].contains(&Some(Kind::Ignored));
    let is_shown = |(name, pair): &(&Name, &Pair)| {
        let is_idle = |kind: Option<Kind>| kind.is_none_or(Kind::is_folder);
        let is_implied = match pair.kinds() {
            (Some(Kind::Folder(_)), Some(Kind::Folder(_))) => false,
            (from, to) => is_idle(from) && is_idle(to) && (parents.contains(name) || from.and(to).is_some()),
        };
        !is_implied && !is_ignored(pair) && !name.ancestors().any(|folder| pairs.get(&folder).is_some_and(is_ignored))
    };
    let shown: Vec<_> = pairs.iter().filter(is_shown).collect();

    let mut gone = HashMap::<&str, Vec<&Name>>::new();
    for (name, pair) in shown.iter().rev() {
        if let (Some(from), None) = (pair.from.as_ref().filter(|from| from.kind.has_copy()), &pair.to) {
            gone.entry(&from.blob).or_default().push(name);
        }
    }
    let mut origins = HashMap::new();
    for (name, pair) in &shown {
        if let (None, Some(to)) = (&pair.from, pair.to.as_ref().filter(|to| to.kind.has_copy())) {
            origins.extend(gone.get_mut(to.blob.as_str()).and_then(Vec::pop).map(|origin| (*name, origin)));
        }
    }
    let moved: HashSet<_> = origins.values().copied().collect();
    let changes = shown.iter().filter(|(name, _)| !moved.contains(name)).map(|(name, pair)| {
        let origin = origins.get(name);
        let pair = Pair { from: origin.map_or(*pair, |origin| &pairs[*origin]).from.clone(), to: pair.to.clone() };
        let (from, to) = pair.kinds();
        let action = match (from, to) {
            _ if origin.is_some() => Action::Renamed,
            (None, _) => Action::Added,
            (_, None) => Action::Deleted,
            _ => Action::Changed,
        };
        let details: Vec<_> = origin.map(|origin| format!("from {origin}")).into_iter().chain(detail(&pair)).collect();
        let path = format!("{name}{}", if to.or(from).is_some_and(Kind::is_folder) { "/" } else { "" });
        let change = FileChange { path, action, detail: (!details.is_empty()).then(|| details.join(", ")), diff: None };
        (change, if [from, to].contains(&Some(Kind::Skipped)) { Pair::default() } else { pair })
    });
    changes.collect()
}

fn detail(pair: &Pair) -> Option<String> {
    let (from, to) = pair.kinds();
    let is_edited = pair.from.as_ref().zip(pair.to.as_ref()).is_some_and(|(from, to)| from.blob != to.blob);
    let word = |kind| match kind {
        Kind::Link => "symbolic link",
        Kind::Folder(_) | Kind::Shell => "folder",
        _ => "file",
    };
    match (from, to) {
        (Some(Kind::Skipped), _) | (_, Some(Kind::Skipped)) => Some("over 2 MiB or unreadable, so not covered".into()),
        (Some(Kind::File(old)), Some(Kind::File(new))) | (Some(Kind::Folder(old)), Some(Kind::Folder(new))) => {
            (old != new).then(|| format!("{}mode {old:o} to {new:o}", if is_edited { "content, and " } else { "" }))
        }
        (Some(old), Some(new)) if word(old) != word(new) => Some(format!("{} to {}", word(old), word(new))),
        _ => (to.or(from) == Some(Kind::Link)).then(|| word(Kind::Link).into()),
    }
}

impl std::fmt::Display for FileChange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:8}{}", format!("{:?}", self.action).to_lowercase(), self.path)?;
        self.detail.iter().try_for_each(|detail| write!(f, " ({detail})"))
    }
}
