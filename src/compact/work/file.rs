//! The files that a history's steps have read and changed.

use std::collections::HashMap;

use super::listing::{self, Listing};
use super::{Deed, File, Step};

/// Whoever reads no more lines than this at once is after those very lines.
const NARROW: f32 = 60.0;
/// A command with one of these may change any file that it names.
const REWRITING: [&str; 10] = ["sed -i", "perl ", "patch ", "mv ", "cp ", "rm ", " >", "write", "fmt", "format"];
/// And one that starts with one of these, any at all.
const SWEEPING: [&str; 9] = [
    "git reset",
    "git checkout",
    "git restore",
    "git stash",
    "git pull",
    "git merge",
    "git rebase",
    "git switch",
    "edit ",
];
/// Only so many files of one name are told apart by the ends of their paths.
const MOST_NAMESAKES: usize = 32;

#[derive(Default)]
pub struct Files {
    pub all: Vec<File>,
    by_path: HashMap<String, usize>,
    by_name: HashMap<String, Vec<usize>>,
}

impl Files {
    /// `weight` is less for an older step.
    pub fn take_in(&mut self, step: &Step, weight: f32) {
        let Some(output) = step.output.as_ref().map(|output| output.text.as_str()) else {
            // What was taken out of the conversation must not come back, but its effects remain.
            return step.deeds.iter().filter_map(Deed::changed_path).for_each(|path| self.file(path).passages.clear());
        };
        let is_done = !step.is_refused();
        for deed in &step.deeds {
            match deed {
                Deed::Run(command) if step.deeds.len() == 1 => self.doubt(command),
                Deed::Edit { path, old, .. } if !is_done => self.file(path).warm_near(old, weight),
                _ if !is_done => {}
                Deed::Read { path, extent } => {
                    self.show(Some(path), listing::read(output, *extent), weight, extent.is_whole)
                }
                Deed::Search { path } => self.show(path.as_deref(), listing::found(output), weight, false),
                Deed::Write { path, text } => {
                    let whole = Listing { path: None, from: Some(1), lines: text.lines().collect() };
                    self.show(Some(path), vec![whole], weight, true);
                    self.file(path).is_in_work = true;
                }
                Deed::Edit { path, old, new } => self.file(path).edit(old, new, weight),
                Deed::Replace { path, old, new } => self.file(path).replace_everywhere(old, new, weight),
                Deed::Change { path } => self.file(path).passages.clear(),
                Deed::Run(_) | Deed::Look => {}
            }
        }
        if let ([Deed::Edit { path, .. } | Deed::Change { path }], true) = (&step.deeds[..], is_done) {
            self.show(Some(path), listing::found(output), weight / 2.0, false);
        }
    }

    /// Of a step that the model still sees: it says where the work is, and changes no text.
    pub fn look_ahead(&mut self, step: &Step, weight: f32) {
        for deed in &step.deeds {
            match deed {
                Deed::Edit { path, old, .. } => self.file(path).warm_near(old, weight),
                Deed::Write { path, .. } | Deed::Change { path } => self.file(path).passages.clear(),
                Deed::Read { path, .. } | Deed::Search { path: Some(path) } => self.file(path).heat += weight,
                _ => {}
            }
        }
    }

    fn show(&mut self, asked: Option<&str>, listings: Vec<Listing<'_>>, weight: f32, is_whole: bool) {
        let count = listings.len() as f32;
        for (index, Listing { path, from, lines }) in listings.into_iter().enumerate() {
            let Some(file) = path.or(asked).map(|path| self.file(path)) else { continue };
            file.is_in_work |= index == 0 && file.heat > 0.0;
            file.heat += weight / count;
            file.replace(from, &lines, weight * (NARROW / lines.len() as f32).min(1.0).sqrt(), is_whole && index == 0);
        }
    }

    fn doubt(&mut self, command: &str) {
        if command.split(['&', ';', '\n']).any(|part| SWEEPING.iter().any(|verb| part.trim_start().starts_with(verb))) {
            self.all.iter_mut().for_each(|file| file.is_doubtful = true);
        } else if REWRITING.iter().any(|verb| command.contains(verb)) {
            let words = command.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c));
            let named =
                words.filter_map(|name| self.by_name.get(name)).flat_map(|all| all.iter().rev().take(MOST_NAMESAKES));
            named.for_each(|index| self.all[*index].is_doubtful = true);
        }
    }

    /// Agents name a file now from the root and now from their folder.
    fn file(&mut self, path: &str) -> &mut File {
        let path = path.trim().trim_start_matches("./");
        let index = self.by_path.get(path).copied().or_else(|| self.otherwise_named(path)).unwrap_or_else(|| {
            self.by_name.entry(path.rsplit('/').next().unwrap_or(path).into()).or_default().push(self.all.len());
            self.all.push(File::default());
            self.all.len() - 1
        });
        self.by_path.insert(path.into(), index);
        let file = &mut self.all[index];
        file.alias = file.alias.take().or((!path.starts_with('/')).then(|| path.into()));
        if file.path.is_empty() || path.starts_with('/') {
            file.path = path.into();
        }
        file
    }

    /// The one file that has so far been named only in the other way.
    fn otherwise_named(&self, path: &str) -> Option<usize> {
        let namesakes = self.by_name.get(path.rsplit('/').next()?)?.iter().rev().take(MOST_NAMESAKES);
        let is_same = |File { path: known, alias, .. }: &File| {
            let (whole, end) = if path.starts_with('/') { (path, known.as_str()) } else { (known.as_str(), path) };
            let folder = whole.strip_suffix(end).filter(|folder| folder.starts_with('/') && folder.ends_with('/'));
            // A file that has been named in a folder above shows that this is not the agent's.
            let is_above = |other: &File, folder: &str| {
                let own = other.path.rsplit_once('/').map_or("", |(own, _)| own);
                own.starts_with('/')
                    && folder.strip_prefix(own).is_some_and(|rest| rest.len() > 1 && rest.starts_with('/'))
            };
            (path.starts_with('/') || alias.is_none())
                && folder
                    .is_some_and(|folder| !self.all.iter().take(MOST_NAMESAKES).any(|other| is_above(other, folder)))
        };
        let found = Vec::from_iter(namesakes.filter(|index| is_same(&self.all[**index])));
        (found.len() == 1).then(|| *found[0])
    }
}
