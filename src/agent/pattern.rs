//! Knows an agent's request for a summary by its opening words, and takes it apart.

use crate::config::{Pattern, Words};
use crate::wire::{ChatRequest, Role, after_tags};

pub struct Table(Vec<Pattern>);

/// A request for a summary.
pub struct SummaryRequest {
    pub pattern: Pattern,
    /// `None` if the history came as messages.
    pub transcript: Option<String>,
    /// The model may be shown no later message than the transcript has.
    pub is_of_part: bool,
    /// All that the agent says before the transcript, and after it.
    pub(super) around: [String; 2],
}

impl Table {
    pub fn new(configured: &[Pattern]) -> Self {
        let words = |text: &str| Words(text.into());
        let row = |name, opening| Pattern {
            name: words(name),
            opening: words(opening),
            transcript: None,
            person: None,
            pair: None,
            with_tools: false,
            resumption: None,
        };
        let flattened = |name, opening, tag: &str, person| Pattern {
            transcript: Some([Words(format!("<{tag}>")), Words(format!("</{tag}>"))]),
            person: Some(words(person)),
            ..row(name, opening)
        };
        let built_in = [
            flattened("opencode", "You are a context summarization agent", "conversation", "[User]:"),
            Pattern {
                pair: Some(words("This is the PREFIX of a turn")),
                ..flattened("pi", "You are a context summarization assistant", "conversation", "[User]:")
            },
            flattened("OpenHands", "You are maintaining a context-aware state summary", "EVENT", "user:"),
            row("Codex", "You are performing a CONTEXT CHECKPOINT COMPACTION"),
            Pattern {
                with_tools: true,
                resumption: Some(words("This session is being continued")),
                ..row("Claude Code", "CRITICAL: Respond with TEXT ONLY")
            },
            Pattern { with_tools: true, ..row("qwen-code", "You are the component that summarizes") },
        ];
        Self(configured.iter().cloned().chain(built_in).collect())
    }

    /// A request that offers tools is the agent at work, unless its pattern says otherwise.
    pub fn recognise(&self, request: &ChatRequest) -> Option<SummaryRequest> {
        let messages = request.messages();
        if request.has_tools() {
            return self.with_tools(request);
        }
        let last = messages.last().filter(|last| last.role == Role::User)?;
        let is_flat = messages.iter().all(|message| matches!(message.role, Role::System | Role::User));
        let ends = [request.text_of(if is_flat { &messages[0] } else { last }), request.text_of(last)];
        let mut rows = self.0.iter().filter(|row| ends.iter().any(|text| text.starts_with(&row.opening.0)));
        rows.find_map(|row| {
            let Some([Words(start), Words(end)]) = &row.transcript else {
                let around = [String::new(), ends[1].clone()];
                return (!is_flat).then(|| SummaryRequest {
                    pattern: row.clone(),
                    transcript: None,
                    is_of_part: false,
                    around,
                });
            };
            let (before, rest) = ends[1].split_once(start).filter(|_| is_flat)?;
            let (transcript, after) = rest.rsplit_once(end)?;
            let earlier = messages[..messages.len() - 1].iter().map(|message| request.text_of(message) + "\n\n");
            let around = [earlier.collect::<String>() + before, after.into()];
            Some(SummaryRequest {
                pattern: row.clone(),
                transcript: Some(transcript.into()),
                is_of_part: false,
                around,
            })
        })
    }

    /// The instruction may be a part of a prompt, and remarks may follow it.
    fn with_tools(&self, request: &ChatRequest) -> Option<SummaryRequest> {
        let last =
            request.history().iter().rfind(|message| !message.is_remark).filter(|last| last.role == Role::User)?;
        request.history().iter().any(|message| message.role == Role::Assistant).then_some(())?;
        let message = request.value_of(last);
        let text = message["content"].as_str().or_else(|| message["content"].as_array()?.last()?["text"].as_str())?;
        let row = self.0.iter().find(|row| row.with_tools && after_tags(text).starts_with(&row.opening.0))?;
        let around = [String::new(), text.into()];
        Some(SummaryRequest { pattern: row.clone(), transcript: None, is_of_part: false, around })
    }

    /// Whether a message starts as one in which an agent goes on from its summary.
    pub fn resumes(&self, text: &str) -> bool {
        self.0.iter().flat_map(|row| &row.resumption).any(|words| after_tags(text).starts_with(&words.0))
    }
}

/// The part of a reply that an agent keeps, if it has asked for notes first or for tags around the summary.
pub fn kept_of(summary: &str) -> &str {
    let after_notes = summary.split_once("</analysis>").map_or(summary, |(_, rest)| rest);
    let tagged = after_notes.split_once("<summary>").and_then(|(_, rest)| rest.split_once("</summary>"));
    Some(tagged.map_or(after_notes, |(inner, _)| inner).trim()).filter(|kept| !kept.is_empty()).unwrap_or(summary)
}

impl SummaryRequest {
    pub fn is_second_of_pair(&self) -> bool {
        self.pattern.pair.as_ref().is_some_and(|words| self.around[1].contains(&words.0))
    }

    /// The agent's own words, for the end of the conversation. `unseen` is what it quotes that is not in there.
    pub fn instruction(&self, unseen: &str) -> String {
        let [before, after] = &self.around;
        let quoted = self.pattern.transcript.as_ref().map(|[Words(start), Words(end)]| {
            let more = if unseen.is_empty() { "." } else { ", which ends as follows." };
            format!("{start}\n(The whole conversation above{more})\n{unseen}\n{end}")
        });
        format!("[keepwarm] Pause the work, and call no tool.\n\n{before}{}{after}", quoted.unwrap_or_default())
    }
}
