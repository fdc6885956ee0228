//! Gets at what folds hide: by search, by handle, or by asking the model on the unfolded history.

mod ask;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::ask::answer;
use crate::conversation::{Error, FoldError, History, Tenant};
use crate::tree::Address;
use crate::view::{Answer, Standing};
use crate::wire::searchable;
use crate::{cap, store};

const MOST_HITS: usize = 8;
const EXCERPT_BYTES: usize = 600;
/// What is read goes back into a context that has just been compacted.
const MOST_READ_BYTES: usize = 16_000;
/// The lines and bytes for a passage's heading and for the handle of the next page.
const FRAME: (usize, usize) = (3, 100);

/// Exactly one of `search`, `read`, `ask` and `answers`.
#[derive(Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Inquiry {
    /// A conversation, a node or `CONVERSATION.NODE`. Left out, the latest conversation.
    pub id: Option<String>,
    /// The conversation in which `id` or the handle's node is meant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation: Option<String>,
    pub search: Option<String>,
    /// A handle: `ID:N` or `ID:FROM-TO`, and `+BYTES` to go on within the first message.
    pub read: Option<String>,
    pub ask: Option<String>,
    /// List the questions that have been answered.
    pub answers: bool,
}

#[derive(Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Recalled {
    pub passages: Vec<Passage>,
    /// The handle of what did not fit.
    pub more: Option<String>,
    pub answers: Vec<Answer>,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct Passage {
    pub handle: String,
    pub role: String,
    pub text: String,
}

struct Handle {
    /// Of a node at or after the messages, usually with its conversation's.
    id: String,
    first: usize,
    last: usize,
    skip: usize,
}

pub async fn inquire(tenant: &Arc<Tenant>, inquiry: Inquiry) -> Result<Recalled, Error> {
    let conversation = inquiry.conversation;
    let open = async |id: Option<String>| {
        let name = Address::qualify(conversation.as_deref(), id.as_deref().unwrap_or("latest"));
        let replay = tenant.store.run(move |db| store::replay(db, store::resolve_surely(db, &name)?)).await?;
        Ok::<_, Error>(History::at(tenant.clone(), replay).await)
    };
    Ok(match (inquiry.search, inquiry.read, inquiry.ask, inquiry.answers) {
        (Some(words), None, None, false) => {
            let history = open(inquiry.id).await?;
            search(&history, &history.standing(), &words).await?
        }
        (None, Some(handle), None, false) => {
            let bad = || Error::BadInput(format!("{handle:?} is not a handle; one looks like b17cf6f0.3fa91c07:12-20"));
            let handle = Handle::parse(&handle).ok_or_else(bad)?;
            read(&open(Some(handle.id.clone())).await?, &handle)?
        }
        (None, None, Some(question), false) => {
            tenant.running.make_way();
            let ask = async move |history: History| answer(&history, &history.standing(), question).await;
            Recalled::of(vec![open(inquiry.id).await?.exclusively(ask).await?])
        }
        (None, None, None, true) => Recalled::of(open(inquiry.id).await?.standing().answers),
        _ => return Err(Error::BadInput("give exactly one of `search`, `read`, `ask` and `answers`".into())),
    })
}

impl Recalled {
    fn of(answers: Vec<Answer>) -> Self {
        Self { answers, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.passages.is_empty() && self.answers.is_empty()
    }
}

/// For `::recall`, which takes the command line's flags. Call within [`History::exclusively`].
pub async fn typed(history: &History, standing: &Standing, typed: &str) -> Result<Recalled, FoldError> {
    match typed.split_once(char::is_whitespace).unwrap_or((typed, "")) {
        ("--ask", question) => Ok(Recalled::of(vec![answer(history, standing, question.trim().into()).await?])),
        ("--answers", _) => Ok(Recalled::of(standing.answers.clone())),
        ("--read", handle) => search(history, standing, handle).await,
        _ => search(history, standing, typed).await,
    }
}

/// A handle on this path is read instead.
async fn search(history: &History, standing: &Standing, words: &str) -> Result<Recalled, FoldError> {
    let is_here = |handle: &Handle| {
        let (_, start) = Address::split(&handle.id);
        history.path.nodes.iter().any(|node| node.to_string().starts_with(start))
    };
    if let Some(handle) = Handle::parse(words).filter(is_here) {
        return read(history, &handle);
    } else if words.trim().is_empty() {
        return Err(FoldError::Refused("say what to look for, as in ::recall the migration error".into()));
    } else if standing.folds.is_empty() && standing.caps.is_empty() {
        return Err(FoldError::Refused("nothing in this conversation is folded, so the model sees all of it".into()));
    }
    let excerpted = |at: usize| passage(history, at, |text| excerpt(text, words));
    Ok(Recalled {
        passages: hits(history, standing, words).await?.into_iter().map(excerpted).collect(),
        ..Recalled::default()
    })
}

/// Positions in the history, best first.
pub async fn hits(history: &History, standing: &Standing, words: &str) -> Result<Vec<usize>, FoldError> {
    let folded = standing.visible().into_iter().flat_map(|fold| fold.range.clone());
    let folded = folded.chain(standing.caps.keys().copied());
    let is_said =
        |at: &usize| !history.request.history()[*at].is_command && !history.request.history()[*at].is_own_answer;
    let (within, words): (BTreeSet<_>, _) = (folded.filter(is_said).collect(), words.to_owned());
    let request = history.request.clone();
    let texts = within.into_iter().map(move |at| (at, searchable(&request.value_of(&request.history()[at]))));
    let found = tokio::task::spawn_blocking(move || store::search(texts, &words, MOST_HITS)).await;
    Ok(found.map_err(|_| FoldError::Failed("keepwarm is stopping".into()))??)
}

fn read(history: &History, Handle { id, first, last, skip }: &Handle) -> Result<Recalled, FoldError> {
    let count = history.path.nodes.len();
    if !(1..=*last).contains(first) || *last > count {
        return Err(FoldError::Refused(format!("the messages up to {id} are numbered 1 to {count}")));
    }
    // A page comes back as a tool result, and must not be cut again.
    let (lines, bytes) = cap::room(history.settings.caps.tool_output);
    let (mut lines, mut room) =
        (lines.saturating_sub(FRAME.0).max(1), bytes.saturating_sub(FRAME.1).clamp(FRAME.1, MOST_READ_BYTES));
    let mut recalled = Recalled::default();
    for number in *first..=*last {
        let mut rest = None;
        let passage = passage(history, number - 1, |text| {
            let start = text.floor_char_boundary(if number == *first { *skip } else { 0 });
            let length: usize = text[start..].split_inclusive('\n').take(lines).map(str::len).sum();
            let end = text.floor_char_boundary(start + length.min(room));
            rest = (end < text.len()).then_some(end);
            text[start..end].into()
        });
        room = room.saturating_sub(passage.text.len() + FRAME.1 / 2);
        lines = lines.saturating_sub(passage.text.lines().count() + 1);
        recalled.passages.extend((!passage.text.is_empty() || rest.is_none()).then_some(passage));
        if let Some(rest) = rest {
            recalled.more = Some(format!("{}:{number}-{last}+{rest}", history.address(last - 1).short()));
            break;
        }
    }
    Ok(recalled)
}

fn passage(history: &History, at: usize, part: impl FnOnce(&str) -> String) -> Passage {
    let message = history.message(at);
    let role = message["role"].as_str().unwrap_or_default().into();
    Passage { handle: handle_of(history.address(at), at), role, text: part(&searchable(&message)) }
}

/// For the one message at this position.
pub fn handle_of(address: Address, at: usize) -> String {
    format!("{}:{}", address.short(), at + 1)
}

impl Handle {
    fn parse(text: &str) -> Option<Self> {
        let is_id = |id: &str| id.len() >= 4 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        let (id, numbers) = text.trim().split_once(':').filter(|(id, _)| id.split(Address::SEPARATOR).all(is_id))?;
        let (numbers, skip) = numbers.split_once('+').unwrap_or((numbers, "0"));
        let (first, last) = numbers.split_once('-').unwrap_or((numbers, numbers));
        Some(Self {
            id: id.to_lowercase(),
            first: first.parse().ok()?,
            last: last.parse().ok()?,
            skip: skip.parse().ok()?,
        })
    }
}

/// The part of a text around the whole query, or else around its longest word that occurs there.
fn excerpt(text: &str, words: &str) -> String {
    let (lower, words) = (text.to_ascii_lowercase(), words.trim().to_ascii_lowercase());
    let mut terms: Vec<&str> =
        [words.as_str()].into_iter().chain(words.split(|c: char| !c.is_alphanumeric())).collect();
    terms.sort_by_key(|term| std::cmp::Reverse(term.len()));
    let found = terms.iter().find_map(|term| lower.find(term)).unwrap_or(0);
    let start = text.floor_char_boundary(found.saturating_sub(EXCERPT_BYTES / 3));
    let end = text.floor_char_boundary(start + EXCERPT_BYTES);
    format!("{}{}{}", if start > 0 { "…" } else { "" }, &text[start..end], if end < text.len() { "…" } else { "" })
}

impl fmt::Display for Recalled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let passages = self.passages.iter().map(|Passage { handle, role, text }| format!("{handle} ({role}): {text}"));
        let answers = self.answers.iter().map(|Answer { question, answer }| format!("Q: {question}\nA: {answer}"));
        let parts: Vec<_> =
            passages.chain(answers).chain(self.more.iter().map(|more| format!("(There is more at {more}.)"))).collect();
        f.write_str(&if parts.is_empty() { "Nothing was found.".into() } else { parts.join("\n\n") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handle_names_a_node_a_range_and_a_place_to_go_on_from() {
        let parse = |text| Handle::parse(text).map(|Handle { id, first, last, skip }| (id, first, last, skip));
        assert_eq!(parse(" 3FA91c07:12 "), Some(("3fa91c07".into(), 12, 12, 0)));
        assert_eq!(parse("b17c.3fa9:12-20+700"), Some(("b17c.3fa9".into(), 12, 20, 700)));
        for text in ["3fa:1", "main.rs:12", ".3fa9:1", "3fa91c07", "3fa91c07:1-", "3fa91c07:1+x"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }

    #[test]
    fn an_excerpt_lies_around_the_longest_word_that_occurs() {
        let text = format!("the start {0} the Migration failed {0}", "é".repeat(EXCERPT_BYTES));
        let found = excerpt(&text, "the migration vanished");
        assert!(found.contains("the Migration failed") && found.starts_with('…') && found.ends_with('…'), "{found}");
        assert_eq!(excerpt("short", "absent"), "short");
    }
}
