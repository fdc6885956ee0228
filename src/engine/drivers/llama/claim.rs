//! A client's request as one of the planner's jobs.

use std::collections::HashMap;

use reqwest::header::{CONNECTION, HeaderMap, HeaderValue};
use serde_json::value::RawValue;

use super::job::OpenJob;
use crate::engine::drivers::{Claim, ClaimReport, Driver};
use crate::engine::{Call, Work};
use crate::plan::{Ask, Ending, Outlook, Prompt, Unaided};
use crate::wire::Counts;

impl Claim for OpenJob {
    fn controls(&self) -> &[(&'static str, String)] {
        &self.controls
    }

    /// llama-server drops the connection after a stream without saying so, which would fail the next request.
    fn headers(&self, work: &Work) -> HeaderMap {
        let may_stream = !matches!(work, Work::Chat(chat) if !chat.streams());
        may_stream.then(|| (CONNECTION, HeaderValue::from_static("close"))).into_iter().collect()
    }

    fn outlook(&self) -> Option<Outlook> {
        self.llama.planner.lock().outlook(&self.job)
    }

    fn expect(&mut self, ending: Ending) {
        self.ending = ending;
    }

    fn read_ahead(&mut self) -> Option<&mut usize> {
        Some(&mut self.job.read)
    }

    fn bare_read(&self, turn: &Unaided<'_>) -> Option<usize> {
        self.llama.planner.lock().bare_read(&self.job, turn)
    }

    fn report(&self, counts: Counts) -> ClaimReport {
        let planner = self.llama.planner.lock();
        let (foreign_uses, is_fresh) = (planner.foreign_uses, planner.was_met_unused);
        drop(planner);
        ClaimReport {
            epoch: self.llama.epoch(),
            held: self.job.held,
            cached: counts.cached,
            restored: self.job.restored,
            foreign_uses,
            is_fresh,
            was_surprised: self.job.surprises > 0,
            habits: self.job.prompt().and_then(|prompt| prompt.habits.get().copied()),
            changes: self.job.notes.clone(),
        }
    }
}

/// What the planner needs to know of work that takes a slot.
pub fn ask(call: &Call) -> Ask {
    let slot = |id: Option<i64>| usize::try_from(id?).ok();
    match &call.work {
        Work::Inference(body) | Work::Question(body) => {
            // Each field by itself, so that an odd one hides no other.
            let fields: HashMap<String, &RawValue> = serde_json::from_slice(body).unwrap_or_default();
            let number = |name: &str| Some(fields.get(name)?.get().parse::<f64>().ok()? as i64);
            Ask {
                prompt: Prompt::unknown_under(fields.get("lora").map(|lora| lora.get().as_bytes())),
                bytes: body.len(),
                width: number("n_cmpl").or(number("n")).unwrap_or(1).max(1) as usize,
                max_tokens: None,
                pin: slot(number("id_slot")),
            }
        }
        Work::Chat(request) => {
            let pin = slot(request.get("id_slot"));
            let prompt = match request.get("cache_prompt") {
                Some(false) => Prompt::unknown_under(request.raw("lora")),
                _ => Prompt::beside(request.clone(), call.aside),
            };
            call.conversation.inspect(|id| _ = prompt.owner.set(*id));
            Ask { prompt, bytes: request.body().len(), width: request.choices(), max_tokens: request.max_tokens(), pin }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{Value, json};

    use super::*;
    use crate::wire::ChatRequest;

    fn chat(field: &str, value: Value) -> Call {
        let body = json!({"messages": [{"role": "user", "content": "hello"}], field: value});
        Call::own(Arc::new(ChatRequest::parse(body.to_string()).unwrap()), None)
    }

    #[test]
    fn a_request_that_turns_the_cache_off_is_not_planned_for() {
        let is_planned = |field, value| ask(&chat(field, value)).prompt.request.is_some();
        assert!(is_planned("id_slot", json!(-1)) && is_planned("cache_prompt", json!(true)));
        assert!(!is_planned("cache_prompt", json!(false)));
    }

    #[test]
    fn an_adapter_is_known_by_its_meaning_on_any_route() {
        let adapter = |lora: Value| ask(&chat("lora", lora)).prompt.adapter;
        let work = Work::Inference(r#"{"prompt": "hello", "lora": [ {"scale": 1, "id": 0} ]}"#.into());
        assert_eq!(ask(&Call { work, ..chat("n", json!(1)) }).prompt.adapter, adapter(json!([{"id": 0, "scale": 1}])));
        assert_ne!(adapter(json!([{"id": 0, "scale": 1}])), adapter(json!([{"id": 0, "scale": 0.5}])));
        assert_eq!(adapter(json!([])), None);
    }

    #[test]
    fn work_that_is_not_understood_still_takes_its_slots() {
        let work = Work::Inference(r#"{"prompt": "hello", "id_slot": 2, "n": "one", "n_cmpl": 3}"#.into());
        let asked = ask(&Call { work, ..chat("n", json!(1)) });
        assert_eq!((asked.pin, asked.width), (Some(2), 3));
    }
}
