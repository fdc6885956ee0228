//! Shares a prompt's token count out among its messages, and finds where a fold may end.

use super::results;
use crate::view::{Item, View};
use crate::wire::Role;

/// What an image counts as, in place of its bytes.
const IMAGE_BYTES: usize = 4000;

pub struct Scale {
    /// The tokens before each item, the head's included, and then the whole.
    before: Vec<usize>,
    /// The items before which the view can be cut, with no call parted from its result.
    cuts: Vec<usize>,
    pub bytes_per_token: f64,
}

impl Scale {
    /// `has_open_calls` says that the view ends with tool calls whose results are still to come.
    pub fn new(view: &View<'_>, tokens: usize, has_open_calls: bool) -> Self {
        let request = view.request;
        let head = request.head().iter().map(|message| request.bytes_of(message).len()).sum::<usize>()
            + request.raw("tools").map_or(0, <[u8]>::len);
        let sizes = view.items.iter().map(|item| match item.original {
            Some(message) if message.has_media => message.weight + IMAGE_BYTES,
            _ => view.bytes_of(item).len(),
        });
        let mut bytes = vec![head];
        sizes.for_each(|size| bytes.push(bytes[bytes.len() - 1] + size));
        let bytes_per_token = bytes[view.items.len()].max(1) as f64 / tokens.max(1) as f64;
        let results = results(request);
        let is_output = |item: &Item<'_>| item.original.is_some() && results[item.range.start];
        let is_cut = |index: &usize| match view.items.get(*index) {
            Some(item) => {
                matches!(item.role, Role::User | Role::Assistant) && !item.range.is_empty() && !is_output(item)
            }
            None => !has_open_calls,
        };
        Self {
            before: bytes.into_iter().map(|bytes| (bytes as f64 / bytes_per_token) as usize).collect(),
            cuts: (1..=view.items.len()).filter(is_cut).collect(),
            bytes_per_token,
        }
    }

    pub fn before(&self, item: usize) -> usize {
        self.before[item]
    }

    pub fn from(&self, item: usize) -> usize {
        self.before[self.before.len() - 1] - self.before[item]
    }

    pub fn cuts(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.cuts.iter().copied()
    }

    /// Where a tail of about `tokens` begins. An unanswered message or result always stays, and so do notes beside it of
    /// up to `most`. `None` if that leaves nothing new to fold.
    pub fn tail_start(&self, view: &View<'_>, tokens: usize, most: usize) -> Option<usize> {
        let end = view.items.len();
        let last = view.items.iter().rfind(|item| item.role != Role::System)?;
        let newest = self.cuts().rfind(|cut| *cut < end);
        let must_stay = match last.role {
            Role::User => last.original.is_some(),
            Role::Tool => true,
            _ => false,
        };
        // A client may put a note of its own after the prompt.
        let is_unanswered =
            |item: &&Item<'_>| item.original.is_some() && matches!(item.role, Role::User | Role::System);
        let asked = end - view.items.iter().rev().take_while(is_unanswered).count();
        let newest = self.cuts().find(|cut| (asked..end).contains(cut) && self.from(*cut) <= most).or(newest);
        let latest = if must_stay { newest? } else { self.cuts().next_back()? };
        let start = self.cuts().find(|cut| self.from(*cut) <= tokens).unwrap_or(latest).min(latest);
        view.items[..start].iter().any(|item| item.original.is_some()).then_some(start)
    }
}
