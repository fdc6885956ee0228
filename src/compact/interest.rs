//! Ranks the names and paths of a history by how likely the agent is to use them next: by how lately and how often each
//! has come up, and by whether the agent used it or only saw it.

use std::collections::{HashMap, HashSet};

use super::work::{Files, Work};

/// A text is not read past this many bytes.
const LONGEST_TEXT: usize = 256 << 10;
const LONGEST_NAME: usize = 120;
/// A step counts half with this many after it.
const HALF_AGE: f32 = 10.0;
/// What a name counts in a call and in a sentence, against one in a result or a file.
const USED: f32 = 3.0;
const SAID: f32 = 2.0;
/// Each name of a text with more than this many counts less.
const CROWD: f32 = 50.0;
/// How many times more that counts which bears wholly on the work at hand.
const AT_HAND: f32 = 3.0;
const DEFINING: [&str; 12] =
    ["def", "class", "fn", "func", "function", "const", "let", "var", "interface", "type", "struct", "enum"];

#[derive(Default)]
pub struct Interest<'a> {
    pub names: HashMap<&'a str, Name>,
    /// Of the names in the messages that the model still sees, and in the person's newest.
    focus: HashSet<&'a str>,
}

#[derive(Clone, Copy)]
pub struct Name {
    pub weight: f32,
    pub origin: Origin,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// By its place among the files.
    File(usize),
    /// By its position in the history.
    Message(usize),
}

/// What a step counts for, with so many after it.
pub fn recency(age: usize) -> f32 {
    1.0 / (1.0 + age as f32 / HALF_AGE)
}

impl<'a> Interest<'a> {
    /// `kept` is the work that the model still sees. It says what matters now, and adds no name.
    pub fn of(folded: &'a Work, kept: &'a Work, files: &'a Files) -> Self {
        let mut interest = Self::default();
        let age = |at: usize| folded.remarks.len() - folded.remarks.partition_point(|(reply, _)| *reply <= at);
        // A step with no output has been taken out of the conversation.
        for (step, output) in folded.steps.iter().filter_map(|step| Some((step, step.output.as_ref()?))) {
            let used = step.call.arguments.iter().flat_map(|(_, text)| names_in(text));
            interest.add(used, recency(age(step.at)) * USED, Origin::Message(step.at));
            interest.add(names_in(&output.text), recency(age(output.at)), Origin::Message(output.at));
        }
        for (at, text) in folded.prompts.iter().chain(&folded.remarks) {
            interest.add(names_in(text), recency(age(*at)) * SAID, Origin::Message(*at));
        }
        let mut by_heat = Vec::from_iter(files.all.iter().enumerate());
        by_heat.sort_by(|a, b| a.1.heat.total_cmp(&b.1.heat));
        for (index, file) in by_heat {
            let (texts, heat) = (|| file.lines().map(|line| line.text.as_str()), file.heat.sqrt());
            interest.add(texts().flat_map(names_in), heat, Origin::File(index));
            interest.add(texts().filter_map(defined_in), heat, Origin::File(index));
        }

        let asked = folded.prompts.iter().chain(&kept.prompts).next_back().into_iter().chain(folded.prompts.first());
        let said = asked.chain(&kept.remarks).map(|(_, text)| text.as_str());
        let used = kept.steps.iter().flat_map(|step| &step.call.arguments).map(|(_, text)| text.as_str());
        interest.favour_kin(said.clone().chain(used.clone()));
        interest.focus = said.chain(used).flat_map(names_in).collect();
        interest
    }

    /// A factor for a text, by the share of its names that are in the work at hand.
    pub fn bearing(&self, text: &str) -> f32 {
        let names: HashSet<_> = names_in(text).collect();
        1.0 + AT_HAND * names.iter().filter(|name| self.focus.contains(*name)).count() as f32 / (names.len() + 2) as f32
    }

    /// One among a thousand in a listing says less than one among ten.
    fn add(&mut self, names: impl Iterator<Item = &'a str>, weight: f32, origin: Origin) {
        let names: HashSet<_> = names.collect();
        let weight = weight / (1.0 + names.len() as f32 / CROWD).sqrt();
        for name in names {
            let known = self.names.entry(name).or_insert(Name { weight: 0.0, origin });
            known.weight += weight;
            known.origin = match (known.origin, origin) {
                (Origin::Message(old), Origin::Message(new)) => Origin::Message(old.max(new)),
                _ => origin,
            };
        }
    }

    /// Raises the names that are made of these texts' words, as far as few other names are.
    fn favour_kin(&mut self, texts: impl Iterator<Item = &'a str>) {
        let words: HashSet<String> =
            texts.flat_map(|text| parts(&text[..text.floor_char_boundary(LONGEST_TEXT)])).collect();
        let mut counts = HashMap::<String, f32>::new();
        self.names.keys().flat_map(|name| parts(name)).for_each(|part| *counts.entry(part).or_default() += 1.0);
        let all = self.names.len() as f32;
        for (name, known) in &mut self.names {
            let rarities = parts(name).map(|part| ((1.0 + all / counts[&part]).ln(), words.contains(&part)));
            let (shared, whole) = rarities.fold((0.0, 0.1), |(shared, whole), (rarity, is_shared)| {
                (shared + if is_shared { rarity } else { 0.0 }, whole + rarity)
            });
            known.weight *= 1.0 + AT_HAND * shared / whole;
        }
    }
}

/// Paths, and the words that nobody could guess: those of several parts, versions and hashes.
pub fn names_in(text: &str) -> impl Iterator<Item = &str> {
    let text = &text[..text.floor_char_boundary(LONGEST_TEXT)];
    let runs = text.split(|c: char| !c.is_alphanumeric() && !"_./-@".contains(c));
    let names = runs.map(|run| run.trim_end_matches(['.', '-'])).filter(|run| run.len() > 3).flat_map(|run| {
        let is_whole = is_path(run) || is_version(run);
        run.split(move |c: char| !is_whole && "./-@".contains(c)).filter(move |word| is_whole || is_name(word))
    });
    names.filter(|name| name.len() <= LONGEST_NAME)
}

fn is_path(run: &str) -> bool {
    let Some((stem, ending)) = run.rsplit_once('.').filter(|(stem, _)| !stem.is_empty()) else { return false };
    let is_ending = ending.starts_with(|c: char| c.is_ascii_lowercase())
        && !ending.contains(|c: char| !c.is_ascii_lowercase() && !c.is_ascii_digit());
    // Without a folder, `self.name` would pass for one.
    is_ending
        && (ending.len() <= 2
            || (ending.len() <= 5 && stem.contains(['/', '-']))
            || ["json", "toml", "yaml", "yml", "html", "css", "txt", "tsx", "jsx", "cpp", "java"].contains(&ending))
}

fn is_version(run: &str) -> bool {
    run.matches('.').count() == 2 && run.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
}

fn is_name(word: &str) -> bool {
    let has_hump = word.as_bytes().windows(2).any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
    let is_hash = word.len() >= 6
        && word.bytes().all(|byte| byte.is_ascii_hexdigit())
        && word.contains(|c: char| c.is_ascii_digit());
    word.len() > 4 && (has_hump || word.trim_matches('_').contains('_') || is_hash)
}

fn defined_in(line: &str) -> Option<&str> {
    let words = line.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    words.take(5).skip_while(|word| !DEFINING.contains(word)).nth(1).filter(|name| is_name(name))
}

/// The words of a text, and of each name in it, in lower case.
fn parts(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| !c.is_ascii_alphabetic()).map(str::as_bytes);
    let parts = words.flat_map(|word| word.chunk_by(|one, next| one.is_ascii_uppercase() || next.is_ascii_lowercase()));
    parts.filter(|part| part.len() > 2).map(|part| String::from_utf8_lossy(part).to_lowercase())
}
