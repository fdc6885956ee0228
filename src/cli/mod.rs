//! The command line: one file for each subcommand.

mod branch;
mod export;
mod file;
mod fold;
mod import;
mod ls;
mod recall;
mod remote;
mod serve;
mod show;
mod stats;
mod text;
mod tree;
mod warm;
mod why;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::Parser;

/// A proxy between coding agents and a local LLM engine, so that the engine reads each token once.
#[derive(Parser)]
#[command(version, after_help = "Start with `keepwarm serve`, and give your agent the base URL that it prints.")]
enum Command {
    Serve(serve::Serve),
    Ls(ls::Ls),
    Tree(tree::Tree),
    Show(show::Show),
    Why(why::Why),
    Stats(stats::Stats),
    Warm(warm::Warm),
    Branch(branch::Branch),
    Export(export::Export),
    Import(import::Import),
    #[command(flatten)]
    Fold(fold::Fold),
    Recall(recall::Recall),
}

/// Runs the `keepwarm` command with the process's arguments.
pub fn run() -> ExitCode {
    let command = Command::parse();
    let outcome = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        runtime.block_on(async {
            match command {
                Command::Serve(serve) => serve.run().await,
                Command::Ls(ls) => ls.run().await,
                Command::Tree(tree) => tree.run().await,
                Command::Show(show) => show.run().await,
                Command::Why(why) => why.run().await,
                Command::Stats(stats) => stats.run().await,
                Command::Warm(warm) => warm.run().await,
                Command::Branch(branch) => branch.run().await,
                Command::Export(export) => export.run().await,
                Command::Import(import) => import.run().await,
                Command::Fold(fold) => fold.run().await,
                Command::Recall(recall) => recall.run().await,
            }
        })
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.downcast_ref().is_some_and(|io: &std::io::Error| io.kind() == ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("keepwarm: {}", text::harmless(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}
