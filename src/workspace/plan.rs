//! Decides what a restore changes, and what it must leave alone for want of a copy.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::change::{FileChange, summarise};
use super::entry::{Kind, Name, Pair};
use crate::digest::Digest;

const NO_COPY_NOW: &str = "it is ignored, over 2 MiB or unreadable, so keepwarm has no copy of it as it is now";
const NO_COPY_THEN: &str = "it was ignored, over 2 MiB or unreadable then, so keepwarm has no copy to put back";
const IN_THE_WAY: &str = "something that keepwarm has no copy of is in the way";

/// As JSON it is its moves alone, and part of the stored format.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Vec<(Name, Pair)>", into = "Vec<(Name, Pair)>")]
pub struct Plan {
    /// Each side is a file, a link, a folder or nothing.
    pub(super) moves: BTreeMap<Name, Pair>,
    pub untouched: Vec<Untouched>,
}

/// A path that stays as it is, although it differs.
#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Untouched {
    pub path: String,
    pub reason: String,
}

impl Plan {
    pub(super) fn new(root: &Path, mut pairs: BTreeMap<Name, Pair>) -> Self {
        let mut plan = Self::default();
        // What was inside these is not known, so nothing in them can be called new.
        let unknown_then: HashSet<Name> = names(&pairs, |_, (_, to)| to.is_some_and(Kind::is_unknown));
        let is_inside = |name: &Name, folders: &HashSet<Name>| name.ancestors().any(|folder| folders.contains(&folder));
        pairs.retain(|name, _| !is_inside(name, &unknown_then));
        let staying = names(&pairs, |name, (from, _)| {
            from.is_some_and(|from| from.is_unknown() || from == Kind::Shell || unknown_then.contains(name))
        });
        let holding: HashSet<Name> = staying.iter().flat_map(Name::ancestors).collect();
        let unknown_now: HashSet<Name> = names(&pairs, |_, (from, _)| from.is_some_and(Kind::is_unknown));
        let on_disk = |name: &Name| root.join(name.as_path()).symlink_metadata().ok().map(|facts| facts.is_dir());

        let mut blocked = HashSet::new();
        for (name, mut pair) in pairs {
            let (from, to) = pair.kinds();
            let is_unseen = unknown_now.contains(&name) || is_inside(&name, &unknown_now);
            let is_full = from == Some(Kind::Shell) || holding.contains(&name);
            let trouble = match (from, to) {
                _ if is_inside(&name, &blocked) => continue,
                (Some(Kind::Ignored | Kind::Shell), Some(Kind::Ignored)) => continue,
                (Some(Kind::Skipped), _) => Some(NO_COPY_NOW),
                (_, Some(Kind::Ignored | Kind::Skipped)) => Some(NO_COPY_THEN),
                // Either a folder stays a folder, or a file makes way for ignored things that are gone.
                (from, Some(Kind::Shell)) if from.is_some_and(Kind::has_copy) => {
                    pair.to = None;
                    None
                }
                (_, Some(Kind::Shell)) | (Some(Kind::Ignored), None) => continue,
                (_, None) if is_full => continue,
                (Some(Kind::Shell), Some(Kind::Folder(_))) => continue,
                (_, Some(to)) if is_unseen => match on_disk(&name) {
                    Some(true) if to.is_folder() => continue,
                    Some(_) => Some(NO_COPY_NOW),
                    None => None,
                },
                (_, Some(to)) if is_full && !to.is_folder() => Some(IN_THE_WAY),
                _ => None,
            };
            if let Some(reason) = trouble {
                plan.untouched.push(Untouched { path: name.to_string(), reason: reason.into() });
                blocked.insert(name);
            } else {
                plan.moves.insert(name, pair);
            }
        }
        plan
    }

    pub fn changes(&self) -> Vec<FileChange> {
        summarise(&self.moves).into_iter().map(|(change, _)| change).collect()
    }

    /// The same for two plans that do the same.
    pub fn digest(&self) -> Digest {
        Digest::of(format!("{:?}", self.moves))
    }
}

impl From<Vec<(Name, Pair)>> for Plan {
    fn from(moves: Vec<(Name, Pair)>) -> Self {
        Self { moves: moves.into_iter().collect(), untouched: Vec::new() }
    }
}

impl From<Plan> for Vec<(Name, Pair)> {
    fn from(plan: Plan) -> Self {
        plan.moves.into_iter().collect()
    }
}

fn names(pairs: &BTreeMap<Name, Pair>, wanted: impl Fn(&Name, (Option<Kind>, Option<Kind>)) -> bool) -> HashSet<Name> {
    pairs.iter().filter(|(name, pair)| wanted(name, pair.kinds())).map(|(name, _)| name.clone()).collect()
}
