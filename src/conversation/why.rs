//! Puts each miss into words, with advice that holds for this engine and these settings as they are now.

use super::Tenant;
use crate::config::{Hold, PrefixMode};
use crate::engine::Abilities;
use crate::store::Explanation;
use crate::tree::MissReason;

const NOTHING: &str = "Nothing is needed: it is read once.";

struct Situation {
    engine: Abilities,
    /// `None` with an exact prefix.
    hold: Option<Hold>,
    has_kept_prefix: bool,
}

impl Tenant {
    pub fn explain<'a>(&self, misses: impl IntoIterator<Item = &'a mut Explanation>) {
        let has_kept_prefix = self.fleet.kept().iter().any(|line| self.keeps(line));
        for miss in misses {
            let backend = self.fleet.backends.iter().find(|backend| backend.name == miss.backend);
            let is_steady = self.settings.for_model(|| vec![miss.model.clone()]).prefix_mode == PrefixMode::Steady;
            let situation = Situation {
                engine: backend.map(|backend| backend.abilities(&miss.model)).unwrap_or_default(),
                hold: is_steady.then_some(self.previous.patterns.hold),
                has_kept_prefix,
            };
            if let Some(reason) = MissReason::named(&miss.reason) {
                let place = miss.difference.as_ref().map(|difference| difference.place.as_str());
                (miss.explanation, miss.advice) =
                    (cause(reason, place.is_some()).into(), situation.advice(reason, place));
            }
        }
    }
}

fn cause(reason: MissReason, has_difference: bool) -> &'static str {
    match reason {
        MissReason::FirstSight if has_difference => {
            "The conversation is new, and its head nearly matches one that the engine has read."
        }
        MissReason::FirstSight => "The conversation or its branch is new, and the engine held little of its start.",
        MissReason::HeadChanged => {
            "The client changed the system prompt, the model or an option that reaches the template."
        }
        MissReason::ToolsChanged => "The client changed its tools, which come at the start of the prompt.",
        MissReason::HistoryEdited => "The client rewrote an earlier message.",
        MissReason::Folded => "A fold was made or undone, so the prompt after it is new.",
        MissReason::TemplateRewrote => {
            "A user message came, and the chat template then wrote the replies before it otherwise."
        }
        MissReason::ReplyReread if has_difference => "The client sent the last reply back in another form than it got.",
        MissReason::ReplyReread => {
            "The last reply came back unchanged, but the template or the tokenizer makes other tokens of it than the \
             model wrote."
        }
        MissReason::EngineRestarted => "The engine restarted, slept or changed its model, and lost what it held.",
        MissReason::NoCheckpoint => "The engine held this prefix, but this model can go back only to a checkpoint.",
        MissReason::Evicted => "The prompt had not changed, but other work had taken its place in the engine.",
        MissReason::Unexplained => {
            "The engine read text again that it had been given, and nothing that keepwarm saw explains that."
        }
    }
}

impl Situation {
    /// `place` is where the prompt first differed.
    fn advice(&self, reason: MissReason, place: Option<&str>) -> String {
        let Abilities { snapshots, save_after, disk, .. } = &self.engine;
        let switch = |name: &str, is_on: fn(Hold) -> bool| match self.hold {
            None => Some("Set `prefix.mode = \"steady\"`, which holds back many such changes.".to_owned()),
            Some(hold) => {
                (!is_on(hold)).then(|| format!("Turn on `prefix.hold.{name}`, which holds back many such changes."))
            }
        };
        let warming = (self.engine.can_warm && !self.engine.warms)
            .then(|| "Turn on `warming.enabled`, and this is read during a pause, if there is one.".to_owned());
        let lack = snapshots.as_ref().and_then(|snapshots| snapshots.as_ref().err());
        let lack = lack.map(|lack| format!("There are no snapshots: {lack}."));
        let (change, otherwise) = match reason {
            MissReason::FirstSight if place.is_some() => {
                let stamp = " If it means nothing to the model, add a pattern for it to `prefix.volatile.stamp`, which \
                             replaces the built-in one, and keep the head.";
                let advice = "Make that line the same in every session, or move it to the end of the system prompt.";
                (None, [advice, if self.hold.is_some() { stamp } else { "" }].concat())
            }
            MissReason::FirstSight if self.engine.can_warm => {
                let first = if self.engine.warms { "" } else { "turn on `warming.enabled`, and " };
                let which = if self.has_kept_prefix { " that are not kept yet" } else { "" };
                let advice = format!(
                    "New text must be read once. If the agent has long tools or system prompts{which}, {first}run \
                     `keepwarm warm --head --keep`, which keeps them ready for new conversations."
                );
                (None, advice)
            }
            MissReason::FirstSight => (None, NOTHING.into()),
            MissReason::HeadChanged if place.is_some_and(|place| place.starts_with("the options")) => {
                (None, "Change the model and its options between conversations, or just after a compaction.".into())
            }
            MissReason::HeadChanged => (
                switch("values", |hold| hold.values),
                "If that line changes often and is no instruction, add a pattern for it to `prefix.volatile`. Otherwise \
                 make such changes between conversations."
                    .into(),
            ),
            MissReason::ToolsChanged => (
                snapshots.as_ref().and_then(|_| switch("tools", |hold| hold.tools)),
                "Connect MCP servers before the first message, and switch an agent's mode early or after a compaction.".into(),
            ),
            MissReason::HistoryEdited => (
                switch("dropped", |hold| hold.dropped).or_else(|| switch("moved", |hold| hold.moved)),
                "An edit must be read from there on. If the agent made it to save room, let keepwarm compact instead.".into(),
            ),
            MissReason::Folded => (warming, NOTHING.into()),
            MissReason::TemplateRewrote => (
                warming,
                "If the template has an option to keep reasoning, such as `preserve_thinking`, set that in the client's \
                 `chat_template_kwargs`."
                    .into(),
            ),
            MissReason::ReplyReread if place.is_some() => (None, "Have the client send replies back as it got them.".into()),
            MissReason::ReplyReread => (warming, "If this happens at most turns, try the chat template that came with the model, or a newer one.".into()),
            MissReason::EngineRestarted if snapshots.is_some() => {
                let shorten = save_after.iter().map(|after| format!(" A shorter `cache.save_after` than {after} loses less."));
                let run = " If `keepwarm serve --model` runs the engine, it is saved before it stops.";
                let run = self.engine.could_be_run.then(|| run.to_owned());
                (lack, ["Its newest part had not been saved.".into()].into_iter().chain(shorten).chain(run).collect())
            }
            MissReason::EngineRestarted => (warming, "This engine cannot save its cache, so keep it running.".into()),
            MissReason::NoCheckpoint => {
                (lack, "A first fork goes back to the checkpoint before it. More `--ctx-checkpoints` leave them closer.".into())
            }
            MissReason::Evicted if snapshots.is_some() => (
                lack.map(|lack| format!("{lack} More `--cache-ram` helps too.")),
                format!(
                    "Give llama-server more `--cache-ram`, or raise `cache.disk`, which is {disk}. Send every client \
                     through keepwarm, so that it can save what they displace."
                ),
            ),
            MissReason::Evicted => (None, "Give the engine more room for its cache, or run fewer conversations at once.".into()),
            MissReason::Unexplained => (
                None,
                "Look for another program that uses the engine directly, and run `keepwarm doctor` to test its cache.".into(),
            ),
        };
        change.unwrap_or(otherwise)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all_advice(engine: Abilities, hold: Option<Hold>) -> String {
        let situation = Situation { engine, hold, has_kept_prefix: false };
        MissReason::ALL.map(|reason| situation.advice(reason, None)).join("\n")
    }

    #[test]
    fn the_switch_that_is_off_is_named() {
        let advice = all_advice(Abilities::default(), Some(Hold { moved: false, ..Hold::default() }));
        assert!(advice.contains("prefix.hold.moved") && !advice.contains("prefix.hold.dropped"), "{advice}");
    }

    #[test]
    fn nothing_is_advised_that_is_so_already_or_that_the_engine_lacks() {
        let good = Abilities { snapshots: Some(Ok(())), can_warm: true, warms: true, ..Abilities::default() };
        let advice = all_advice(good.clone(), Some(Hold::default()));
        assert!(
            ["--slot-save-path", "warming", "prefix.mode", "save_after", "serve --model"]
                .iter()
                .all(|words| !advice.contains(words)),
            "{advice}"
        );

        let poor = Abilities { snapshots: Some(Err("add `--slot-save-path`".into())), warms: false, ..good };
        let advice = all_advice(poor, None);
        assert!(["--slot-save-path", "warming.enabled", "prefix.mode"].iter().all(|words| advice.contains(words)));

        let advice = all_advice(Abilities::default(), Some(Hold::default()));
        assert!(
            ["llama-server", "warm --head", "cache.save_after"].iter().all(|words| !advice.contains(words)),
            "{advice}"
        );
    }
}
