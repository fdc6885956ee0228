//! The command line: one file for each subcommand.

mod branch;
mod completions;
mod doctor;
mod exit;
mod export;
mod file;
mod fold;
mod forget;
mod import;
mod launch;
mod ls;
mod progress;
mod recall;
mod remote;
mod restore;
mod screen;
mod serve;
mod show;
mod stats;
mod target;
#[cfg(test)]
mod tests;
mod text;
mod tree;
mod warm;
mod watch;
mod why;

use std::process::ExitCode;

use clap::Parser;

const START: &str =
    "Start with `keepwarm launch AGENT`. Or run `keepwarm serve`, and give your agent the base URL that it prints.
If turns are slow, run `keepwarm doctor`. Each command's --help has examples.";

/// A proxy for coding agents, so that a local LLM engine reads each token once
#[derive(Parser)]
#[command(version, after_help = format!("{START}\n\n{}", exit::HELP))]
enum Command {
    Launch(launch::Launch),
    Serve(serve::Serve),
    Doctor(doctor::Doctor),
    Ls(ls::Ls),
    Tree(tree::Tree),
    Show(show::Show),
    Why(why::Why),
    Stats(stats::Stats),
    Warm(warm::Warm),
    Branch(branch::Branch),
    Export(export::Export),
    Import(import::Import),
    Forget(forget::Forget),
    #[command(flatten)]
    Fold(fold::Fold),
    Recall(recall::Recall),
    Completions(completions::Completions),
    Watch(watch::Watch),
    Restore(restore::Restore),
}

/// Runs the `keepwarm` command with the process's arguments.
pub fn run() -> ExitCode {
    let command = Command::parse();
    // The crate's own rule lets CLICOLOR_FORCE win.
    if std::env::var_os("NO_COLOR").is_some_and(|set| !set.is_empty()) {
        console::set_colors_enabled(false);
    }
    // One thread: handing a request from one to another takes longer than all the work on it. See `aside`.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.map_err(Into::into).and_then(|runtime| {
        runtime.block_on(async {
            match command {
                Command::Launch(launch) => launch.run().await,
                Command::Serve(serve) => serve.run().await,
                Command::Doctor(doctor) => doctor.run().await,
                Command::Ls(ls) => ls.run().await,
                Command::Tree(tree) => tree.run().await,
                Command::Show(show) => show.run().await,
                Command::Why(why) => why.run().await,
                Command::Stats(stats) => stats.run().await,
                Command::Warm(warm) => warm.run().await,
                Command::Branch(branch) => branch.run().await,
                Command::Export(export) => export.run().await,
                Command::Import(import) => import.run().await,
                Command::Forget(forget) => forget.run().await,
                Command::Fold(fold) => fold.run().await,
                Command::Recall(recall) => recall.run().await,
                Command::Completions(completions) => completions.run(),
                Command::Watch(watch) => watch.run().await,
                Command::Restore(restore) => restore.run().await,
            }
        })
    });
    exit::conclude(outcome)
}
