//! `keepwarm completions`

use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use super::Command;
use super::screen::{Screen, print_json};

/// Print a shell's completions for keepwarm
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keepwarm completions bash > ~/.local/share/bash-completion/completions/keepwarm
  keepwarm completions zsh > ~/.zfunc/_keepwarm
  keepwarm completions fish > ~/.config/fish/completions/keepwarm.fish")]
pub struct Completions {
    /// The shell that is to read it
    shell: Shell,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Completions {
    pub fn run(self) -> anyhow::Result<()> {
        // The generator panics if it cannot write, as into a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Command::command(), "keepwarm", &mut script);
        let script = String::from_utf8(script)?;
        Ok(match self.json {
            true => print_json(&json!({"shell": self.shell.to_string(), "script": script}).to_string()),
            false => Screen::from(script).print(),
        }?)
    }
}
