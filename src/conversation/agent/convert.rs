//! Answers an agent's request for a summary by appending its instruction to the cached conversation.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;

use super::is_allowed;
use crate::agent::{Quotation, SummaryRequest, best};
use crate::clock::Seconds;
use crate::compact::{appended, usable_summary};
use crate::conversation::consult::consult;
use crate::conversation::{History, Tenant};
use crate::engine::Call;
use crate::steady::SteadyRequest;
use crate::store::{self, Replay};
use crate::wire::{ChatRequest, Role, json_array};

/// The two requests of a pair are sent together, and arrive within this time of each other.
const PAIR_GAP: Duration = Duration::from_millis(300);

/// A branch that the request may be about.
struct Source {
    history: History,
    quotation: Option<Quotation>,
}

pub struct Converted {
    pub summary: String,
    pub is_cut: bool,
    /// The tokens that the engine has not had to read, and the time that each would have taken.
    pub spared: usize,
    pub pace: Option<Seconds>,
    /// What was done, for the turn's record.
    pub change: String,
}

/// `own` is the request's own history. Gives the branches that it may be about, and the summary or why there is none.
pub async fn convert(own: &History, asked: &SummaryRequest) -> (Vec<History>, Result<Converted, String>) {
    let (History { tenant, request, call, .. }, arrived) = (own, Instant::now());
    if asked.is_second_of_pair() {
        *tenant.agents.last_pair.lock() = Some(arrived);
    }
    if asked.pattern.with_tools && request.has_tools() {
        return (Vec::from_iter(continued(own).await), Err("it goes on from the cached prompt as it is".into()));
    }
    let sources = match asked.transcript {
        Some(_) => quoted(tenant, asked, call).await,
        None => Vec::from_iter(carried(own).await),
    };
    tenant.running.make_way();
    let converted = match &sources[..] {
        [only] => only.convert(asked, request, arrived).await,
        [] => Err("no recent conversation matches it".into()),
        _ => Err("several branches match it".into()),
    };
    (sources.into_iter().map(|source| source.history).collect(), converted)
}

/// The live leaves that a transcript fits best.
async fn quoted(tenant: &Arc<Tenant>, asked: &SummaryRequest, call: &Call) -> Vec<Source> {
    let name = tenant.account.name.clone();
    let leaves = tenant.store.run(move |db| store::leaves(db, &name)).await.unwrap_or_default();
    let histories = join_all(leaves.into_iter().map(|leaf| history_at(tenant, leaf, call))).await;
    let matches = histories.into_iter().filter_map(|history| {
        let summaries = history.standing().summaries;
        let summaries: Vec<&str> = summaries.iter().map(|summary| summary.text.as_str()).collect();
        Quotation::of(asked, &history.request, &summaries).map(|found| (history, found))
    });
    best(matches.collect()).into_iter().map(|(history, found)| Source { history, quotation: Some(found) }).collect()
}

/// The request's own history without the instruction, under the tools and options that its newest reply was asked with.
async fn carried(own: &History) -> Option<Source> {
    let History { tenant, request, path, call, .. } = own;
    let reply = request.history().iter().rposition(|message| message.role == Role::Assistant)?;
    let known = tenant.replay(own.address(reply).to_string()).await;
    let known = if known.is_ok() { known } else { tenant.replay(own.conversation.to_string()).await }.ok()?;
    let (_, messages) = request.messages().split_last()?;
    let messages = json_array(messages.iter().map(|message| request.bytes_of(message)));
    let request = ChatRequest::parse(known.request.with_fields(&[("messages", messages)])).ok()?;
    let steady = if request.continues(&known.steady.client) {
        known.steady
    } else {
        SteadyRequest::as_it_came(Arc::new(request.clone()))
    };
    let replay = Replay { request, steady, nodes: path.nodes.clone(), ..known };
    Some(Source { history: history_at(tenant, replay, call).await, quotation: None })
}

/// The branch that the request has left. The agent may have dropped the newest steps from it, to keep them as they are.
async fn continued(own: &History) -> Option<History> {
    let reply = own.request.history().iter().rposition(|message| message.role == Role::Assistant)?;
    let leaf = own.tenant.replay(own.conversation.to_string()).await.ok();
    match leaf.filter(|leaf| leaf.nodes.get(reply) == Some(&own.path.nodes[reply]) && leaf.nodes.len() >= own.tip()) {
        Some(leaf) => Some(history_at(&own.tenant, leaf, &own.call).await),
        None => carried(own).await.map(|source| source.history),
    }
}

/// It reaches the leaf's backend with the client's key.
async fn history_at(tenant: &Arc<Tenant>, leaf: Replay, call: &Call) -> History {
    let mut history = History::at(tenant.clone(), leaf).await;
    (history.call.headers, history.call.conversation) = (call.headers.clone(), Some(history.conversation.0));
    history
}

impl Source {
    /// The error says why the original has to go.
    async fn convert(
        &self,
        asked: &SummaryRequest,
        original: &ChatRequest,
        arrived: Instant,
    ) -> Result<Converted, String> {
        let part = self.quotation.as_ref().filter(|_| asked.is_of_part).map(|quotation| {
            let later = self.history.request.history()[quotation.reach + 1..].iter();
            self.history.up_to(quotation.reach + later.take_while(|message| message.role == Role::Tool).count())
        });
        let history = part.as_ref().unwrap_or(&self.history);
        if !is_allowed(&history.settings, history.tenant.agents.settings.convert) {
            return Err("that is turned off".into());
        } else if asked.pattern.pair.is_some() && self.may_be_paired(arrived).await {
            return Err("it may be one of a pair for a split turn".into());
        } else if original.choices() > 1 || original.raw("response_format").is_some() {
            return Err("it asks for more than one plain text".into());
        }
        let backend = history.backend().ok_or("its conversation's backend is gone")?;
        let label = |request: &ChatRequest| backend.label(request.get("model"));
        if original.raw("model") != history.request.raw("model") && label(original) != label(&history.request) {
            return Err("it is for another model".into());
        }
        let instruction = asked.instruction(self.quotation.as_ref().map_or("", |quotation| &quotation.unseen));
        let (base, budget) = (history.shown(&history.standing()), history.budget());
        let habits = backend.habits(&history.call, &base).await;
        let converted = appended(&base, &instruction, 1, habits, backend.has_read_ahead(history.conversation.0));
        let converted = ChatRequest::parse(converted).map_err(|error| error.to_string())?;

        let room = budget.context.saturating_sub(backend.count(&history.call, &converted).await);
        let wanted = original.max_tokens();
        if room < wanted.map_or(budget.summary, |wanted| wanted.min(budget.summary)) {
            return Err(format!("the conversation leaves only {room} tokens for the summary"));
        }
        let cost =
            backend.would_read(&history.call, &converted).await.ok_or("the engine cannot say what it would read")?;
        // The original may hold something that the engine takes only once it is mended.
        let usual = backend.would_read(&history.call, original).await.unwrap_or(original.size() / 4);
        if cost >= usual {
            return Err(format!("the engine would read {cost} tokens instead of {usual}"));
        }

        // Twice the usual, because the agent sets no limit and the model's reasoning counts too.
        let limit = wanted.unwrap_or(2 * budget.summary).min(room);
        let reply = consult(history, &base, &instruction, limit, original.sampler())
            .await
            .map_err(|error| error.to_string())?;
        let summary = usable_summary(&reply)?;
        if reply.is_cut() && wanted != Some(limit) {
            return Err(format!("the summary was cut off at {limit} tokens"));
        }
        let id = history.conversation.0.short();
        let change = format!("appended to conversation {id}, to read about {cost} tokens instead of {usual}");
        Ok(Converted { summary, is_cut: reply.is_cut(), spared: usual - cost, pace: backend.pace(), change })
    }

    /// The first of a pair looks like any other request. It is known by where it stops, or by the second's coming.
    async fn may_be_paired(&self, arrived: Instant) -> bool {
        let has_come =
            || self.history.tenant.agents.last_pair.lock().is_some_and(|second| second + PAIR_GAP >= arrived);
        if has_come() || self.quotation.as_ref().is_some_and(|quotation| quotation.stops_before_long_turn) {
            return true;
        }
        tokio::time::sleep_until((arrived + PAIR_GAP).into()).await;
        has_come()
    }
}
