//! Shows on a terminal what the engine is doing while a command waits for it.

use std::convert::Infallible;
use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::engine::{Activity, Stage};

/// Quicker work would only make the line flicker.
const QUIET: Duration = Duration::from_millis(400);
const REFRESH: Duration = Duration::from_millis(200);
const SPINNER: &str = "{spinner} {wide_msg} {elapsed}";
const BAR: &str = "{spinner} {msg} {wide_bar} {prefix}{human_pos}/{human_len} tokens, {elapsed}";

/// `look` gives the work that is running. The line is on standard error, and is gone when `work` ends.
pub async fn during<T>(work: impl Future<Output = T>, look: impl AsyncFn() -> Vec<Activity>) -> T {
    if !std::io::stderr().is_terminal() {
        return work.await;
    }
    tokio::select! {
        done = work => done,
        never = draw(look) => match never {},
    }
}

async fn draw(look: impl AsyncFn() -> Vec<Activity>) -> Infallible {
    tokio::time::sleep(QUIET).await;
    let bar = ProgressBar::new_spinner().with_elapsed(QUIET).with_finish(ProgressFinish::AndClear);
    loop {
        let running = look().await;
        let work = running.iter().max_by_key(|work| (work.done.is_some(), work.stage != Stage::Waiting));
        let tokens = work.and_then(|work| work.done.zip(work.total));
        let style = ProgressStyle::with_template(if tokens.is_some() { BAR } else { SPINNER });
        bar.set_style(style.expect("the templates are valid"));
        if let Some((done, total)) = tokens {
            bar.update(|state| (state.set_len(total as u64), state.set_pos(done as u64)).0);
        }
        bar.set_prefix(if work.is_some_and(|work| work.estimated) { "about " } else { "" });
        bar.set_message(work.map_or("Working".into(), describe));
        bar.tick();
        tokio::time::sleep(REFRESH).await;
    }
}

/// It names the conversation, as the engine may be busy with another than the command's.
fn describe(work: &Activity) -> String {
    let purpose = match work.purpose.as_str() {
        "warm" => "Warming",
        "compact" => "Summarising",
        _ => "Answering",
    };
    let stage = match work.stage {
        Stage::Waiting => ": waiting for a slot",
        Stage::Saving => ": saving a snapshot",
        Stage::Restoring => ": restoring a snapshot",
        Stage::Reading => ": reading",
        Stage::Writing => ": writing",
        Stage::Running => "",
    };
    format!("{purpose}{}{stage}", work.conversation.map(|id| format!(" {}", id.short())).unwrap_or_default())
}
