//! Chat commands: recognising one, and answering it in the model's place.

use std::sync::Arc;

use crate::conversation::orders::{Order, WITH_THE_NEXT, carry_out};
use crate::conversation::status::status;
use crate::conversation::warm::warm_view;
use crate::conversation::{FoldError, History, layers, walk};
use crate::steady::SteadyRequest;
use crate::store;
use crate::tree::Kind;
use crate::view::{Action, Entry, Notice};
use crate::wire::{Command, Role, text_of, typed};

const HELP: &str = "Commands, which never reach the model:
::status                  the prompt's size, folds, pins and open tangents
::compact [instruction]   summarise the older messages now; @NAME is an instruction saved in the config
::undo [instruction]      take back the last fold; with an instruction, make it again from its originals
::redo                    make it again as it was
::tangent                 mark the start of a detour
::back [N] [instruction]  collapse the detour, or the last N prompts, into the outcome
::rewind N                take back the last N model steps; files are not restored
::handoff [plan]          start afresh with a summary and the plan, by default the last reply
::pin TEXT                keep TEXT word for word through every compaction
::unpin [N or TEXT]       drop a pin, by default the newest
::recall WORDS or HANDLE  search or read what has been folded, and pass that to the model
::recall --ask QUESTION   the same with an answer from the unfolded messages; --answers lists those
::folds                   the folds, nested, with their sizes
::open N                  show the model what fold N has replaced, until the next compaction
::tree                    this conversation's prompts, numbered, and its other branches
::goto N or ID            carry on after the answer to prompt N, or from another branch; files are not restored
::why                     explain the last cache miss
::help";

/// These take the model somewhere else, so they end the work that they break into.
const TURNING: [&str; 5] = ["tangent", "back", "rewind", "handoff", "goto"];
/// Any words after these would be lost.
const WORDLESS: [&str; 7] = ["status", "redo", "tangent", "folds", "tree", "why", "help"];

/// A command that has not been answered.
pub struct Pending {
    pub command: Command,
    at: usize,
    pub ends_the_turn: bool,
}

/// The command that the request ends with; or all that were typed while the agent worked. `earlier` is the request
/// that this one builds on.
pub async fn pending(history: &History, earlier: Option<&SteadyRequest>) -> Vec<Pending> {
    let messages = history.request.history();
    let new = messages.iter().rposition(|message| message.role == Role::Assistant).map_or(0, |reply| reply + 1);
    let mut places = Vec::from_iter((new..messages.len()).filter(|at| messages[*at].is_command));
    let Some(&first) = places.first() else { return Vec::new() };
    let last = messages.iter().rposition(|message| message.role != Role::System);
    // Results that have been sent before were being answered when the person stepped in.
    let was_stopped = earlier.is_some_and(|earlier| (new + 1..=first).contains(&earlier.client.history().len()))
        || (new..first).any(|at| typed::is_of_interruption(&history.request.text_of(&messages[at])));
    let is_at_work = messages[new].role == Role::Tool && !was_stopped;
    let is_last = |at: usize| messages[at..].iter().all(|later| later.is_command || later.role == Role::System);
    // An agent sends together what was typed while the model wrote.
    let is_before_prompt = |at: usize| {
        messages[at..].iter().any(|later| later.role == Role::User && !later.is_command && !later.is_remark)
    };
    places.retain(|at| is_at_work || is_last(*at) || is_before_prompt(*at));

    let head = String::from_iter(history.request.head().iter().map(|message| history.request.text_of(message)));
    let mut pending = Vec::new();
    for at in places {
        let message = history.message(at);
        // A sub-agent's prompt is the model's words, not the person's.
        let is_brief = !history.tenant.follow(vec![Kind::brief(&history.path, &text_of(&message))]).await.is_empty();
        if let Some(mut command) = Command::in_message(&message).filter(|_| !is_brief) {
            let spaced = format!("\n\n{}", command.argument);
            command.argument = typed::without_reminder(&spaced, &head).trim().into();
            let ends_the_turn = Some(at) == last && (!is_at_work || TURNING.contains(&command.name));
            pending.push(Pending { command, at, ends_the_turn });
        }
    }
    pending
}

/// No answer will follow it in the history, so only the log keeps it from the model.
pub async fn obey_in_passing(history: &History, Pending { command, at, .. }: Pending) -> String {
    let (own, before) = (history.up_to(at), history.standing());
    let (answer, _) = obey(&own, command).await;
    let (after, messages) = (history.standing(), history.request.history());
    if after.commands.iter().all(|(made, _)| *made != at) {
        history.log.keep(Entry::new(&history.path, at, Action::Command(answer.clone())));
    }
    let Some(result) = (0..at).rfind(|at| !messages[*at].is_command).filter(|_| before.notes.len() < after.notes.len())
    else {
        return answer;
    };
    // A note waits for the next prompt, which may be far off.
    if messages[at..].iter().all(|later| later.is_command || later.role != Role::User) {
        let text =
            Vec::from_iter(after.notes.iter().filter(|note| note.at == at).map(|note| note.text.as_str())).join("\n");
        let notice = Notice { restores: Vec::new(), text, too_late_for: Vec::new() };
        history.log.keep(Entry::new(&history.path, result, Action::Notice(Arc::new(notice))));
    }
    answer.replace(WITH_THE_NEXT, "now")
}

/// Gives the answer, and the size of the prompt that the model would now see.
pub async fn obey(history: &History, command: Command) -> (String, usize) {
    let history = History { next: Role::User, ..history.clone() };
    let is_lost = WORDLESS.contains(&command.name) && !command.argument.is_empty();
    let mut answer = match command.name {
        Command::MISSPELT => format!(
            "There is no such command; did you mean ::{}? Nothing has changed, and the model has not seen your message.",
            command.argument
        ),
        "tree" => walk::tree(&history, &without_command(&history)).await.unwrap_or_else(unchanged),
        "why" => last_miss(&history).await.unwrap_or_else(unchanged),
        "help" => HELP.into(),
        "folds" => layers::list(&history, &history.standing()),
        "status" => status(&history, &without_command(&history)).await.to_string(),
        _ => {
            if !order(&command).is_ok_and(|order| order.wants_usual_summary()) {
                history.tenant.running.make_way();
            }
            history
                .exclusively(async move |history| obey_once(&history, &command).await)
                .await
                .unwrap_or_else(unchanged)
        }
    };
    answer.extend(is_lost.then_some("\n\nThe rest of your message was not used, and the model has not seen it."));
    (answer, history.count(&without_command(&history)).await)
}

async fn last_miss(history: &History) -> Result<String, FoldError> {
    let conversation = history.conversation;
    let mut found = history.tenant.store.run(move |db| store::misses(db, conversation)).await?;
    history.tenant.explain(found.misses.first_mut());
    Ok(found.misses.first().map_or("This conversation has not missed the cache.".into(), |miss| {
        format!("The last cache miss: {}", miss.to_string().trim_end())
    }))
}

/// A client that retries gets the first answer again.
async fn obey_once(history: &History, command: &Command) -> Result<String, FoldError> {
    if let Some((_, answer)) = history.standing().commands.into_iter().rfind(|(at, _)| *at == history.tip()) {
        return Ok(answer);
    }
    let done = async { carry_out(history, order(command)?, without_command(history), true).await };
    match done.await {
        Ok(report) => {
            warm_view(history, &without_command(history));
            Ok(report.message)
        }
        Err(error) => {
            let answer = unchanged(error);
            history.commit(vec![(history.tip(), Action::Command(answer.clone()))]).await?;
            Ok(answer)
        }
    }
}

/// How things stand with this command left out, as it will be once it has been answered.
fn without_command(history: &History) -> crate::view::Standing {
    let mut standing = history.standing();
    standing
        .commands
        .extend(history.request.history().iter().rposition(|message| message.is_command).map(|at| (at, String::new())));
    standing
}

fn unchanged(error: FoldError) -> String {
    format!("Nothing has changed: {error}.")
}

fn order(Command { name, argument }: &Command) -> Result<Order, FoldError> {
    let given = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
    let (first, rest) = argument.split_once(char::is_whitespace).unwrap_or((argument, ""));
    let number = first.parse::<usize>().ok();
    Ok(match *name {
        "compact" => Order::Compact { instruction: given(argument), summary: None, strategy: None, dry_run: false },
        "undo" => Order::Undo { instruction: given(argument) },
        "redo" => Order::Redo {},
        "tangent" => Order::Tangent {},
        "back" => Order::Back { prompts: number, instruction: given(if number.is_some() { rest } else { argument }) },
        "rewind" => Order::Rewind {
            steps: number.ok_or_else(|| FoldError::Refused("say how many steps, as in ::rewind 3".into()))?,
        },
        "handoff" => Order::Handoff { plan: given(argument) },
        "open" => Order::Open {
            fold: number
                .ok_or_else(|| FoldError::Refused("say which of those that ::folds lists, as in ::open 1".into()))?,
        },
        "goto" => Order::Goto { place: argument.clone() },
        "pin" => Order::Pin { text: argument.clone() },
        "unpin" => Order::Unpin { which: given(argument) },
        _ => Order::Recall { query: argument.clone() },
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_commands_words_become_an_orders_fields() {
        let read =
            |typed: &str| order(&Command::in_message(&json!({"content": typed})).unwrap()).map(|order| json!(order));
        for (typed, fields) in [
            (
                "::back 2 keep the test's name",
                json!({"order": "back", "prompts": 2, "instruction": "keep the test's name"}),
            ),
            ("::back keep 2 names", json!({"order": "back", "prompts": null, "instruction": "keep 2 names"})),
            ("::undo ", json!({"order": "undo", "instruction": null})),
            ("::rewind 3", json!({"order": "rewind", "steps": 3})),
            ("::recall --ask why", json!({"order": "recall", "query": "--ask why"})),
        ] {
            assert_eq!(read(typed).unwrap(), fields);
        }
        assert!(read("::rewind some").unwrap_err().to_string().contains("::rewind 3"));
    }
}
