//! Chat commands: recognising one, and answering it in the model's place.

use crate::conversation::orders::{Order, carry_out};
use crate::conversation::status::status;
use crate::conversation::warm::warm_view;
use crate::conversation::{FoldError, History, layers};
use crate::tree::Kind;
use crate::view::Action;
use crate::wire::{Command, Role, text_of};

const HELP: &str = "Commands, which never reach the model:
::status                  the prompt's size, folds, pins and open tangents
::compact [instruction]   summarise the older messages now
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
::help";

/// The command that the request ends with. A sub-agent's prompt is the model's words, not the person's.
pub async fn at_end(history: &History) -> Option<Command> {
    let messages = history.request.history();
    let at = messages.iter().rposition(|message| message.role != Role::System).filter(|at| messages[*at].is_command)?;
    let message = history.message(at);
    let is_brief = !history.tenant.follow(vec![Kind::brief(&history.path, &text_of(&message))]).await.is_empty();
    Command::in_message(&message).filter(|_| !is_brief)
}

/// Gives the answer, and the size of the prompt that the model would now see.
pub async fn obey(history: &History, command: Command) -> (String, usize) {
    let history = History { next: Role::User, ..history.clone() };
    let answer = match command.name {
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
    (answer, history.count(&without_command(&history)).await)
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
