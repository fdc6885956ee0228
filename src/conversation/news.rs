//! Tells the model of changes to messages that it no longer sees. Each note goes with the next user message.

use std::collections::{BTreeSet, HashMap};

use super::History;
use crate::digest::Digest;
use crate::steady::News;
use crate::view::{Action, Entry, Standing};
use crate::wire::Role;

/// Agents put their context in this many messages, after any examples.
const OPENING: usize = 32;

/// By message and subject: where the latest news was anchored, and its text.
type Latest<'a> = HashMap<(usize, Digest), (usize, &'a str)>;

/// Of what has changed since the branch's last request.
pub(super) fn tell(history: &History, news: &[News]) {
    if news.is_empty() {
        return;
    }
    let (standing, log) = (history.standing(), history.log());
    let (latest, taken_out) = (latest(history, &log), standing.uncondensed());
    // The words of what a tangent or a rewind has taken out stay out.
    for news in news.iter().filter(|news| standing.hides(news.of) && (news.is_value() || !taken_out.hides(news.of))) {
        if latest.get(&(news.of, news.subject)).is_none_or(|(_, told)| *told != news.text) {
            add(history, news);
        }
    }
}

/// Makes sure that the last value which the model reads of a folded volatile line is the newest. A fold hides the notes
/// in its range, its summary may be older than they are, and an edit drops others. Call once the folds are settled.
pub fn retell(history: &History, standing: &Standing) {
    let (History { request, path, tenant, .. }, messages) = (history, history.request.history());
    if standing.folds.is_empty() || messages[history.tip()].role != Role::User {
        return;
    }
    let log = history.log();
    let latest = latest(history, &log);
    let hidden_before =
        standing.visible().first().filter(|fold| fold.range.start == 0).map_or(0, |fold| fold.range.end);
    let is_revised = |at: &usize| {
        let parent = at.checked_sub(1).map_or(path.root, |parent| path.nodes[parent]);
        path.is_revised && messages[*at].role != Role::Tool && parent.child(&messages[*at]) != path.nodes[*at]
    };
    let noted = latest.keys().map(|(of, _)| *of).chain(standing.updates.iter().filter_map(|update| update.place));
    let changed: BTreeSet<_> = (0..messages.len().min(OPENING)).filter(is_revised).chain(noted).collect();
    for of in changed.into_iter().filter(|of| standing.hides(*of)) {
        let is_held = standing.updates.iter().any(|update| update.place == Some(of));
        for news in News::of_all_topics(of, &request.text_of(&messages[of]), &tenant.previous.patterns) {
            let update = standing.updates.iter().rev().find_map(|update| Some((update.at, news.is_told_by(update)?)));
            let told =
                latest.get(&(of, news.subject)).map(|(at, text)| (*at, *at >= hidden_before && *text == news.text));
            if !update.into_iter().chain(told).max_by_key(|(at, _)| *at).map_or(is_held, |(_, is_newest)| is_newest) {
                add(history, &news);
            }
        }
    }
}

fn latest<'a>(history: &History, log: &'a [Entry]) -> Latest<'a> {
    let news = log.iter().filter(|entry| entry.is_on(&history.path.nodes)).filter_map(|entry| match &entry.action {
        Action::News { of, subject, text } => Some(((*of, *subject), (entry.at, text.as_str()))),
        _ => None,
    });
    news.collect()
}

fn add(history: &History, News { of, subject, text, .. }: &News) {
    let news = Action::News { of: *of, subject: *subject, text: text.clone() };
    history.log.keep(Entry::new(&history.path, history.tip(), news));
}
