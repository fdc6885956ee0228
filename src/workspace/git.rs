//! Runs git, such that nothing of the user's can make it run anything else.

use std::io::{self, BufReader, BufWriter, ErrorKind, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use super::WorkspaceError;

/// A command, and the name under which its failure is reported.
pub struct Git(Command, &'static str);

/// A command that answers one question after another, until this is dropped.
pub struct Dialogue(Child, Option<BufReader<ChildStdout>>);

impl Git {
    /// In a repository of keepwarm's own, with no configuration but that repository's.
    pub fn private(repository: &Path, name: &'static str) -> Self {
        let mut command = plain();
        command.env_remove("HOME").env_remove("XDG_CONFIG_HOME").env("GIT_CONFIG_NOSYSTEM", "1");
        // Only a restore waits for the disk.
        command.args(["-c", "core.fsync=none", "-c", "core.compression=1"]);
        command.arg("-C").arg(repository).args(["--git-dir=.", name]);
        Self(command, name)
    }

    /// For commands that only read names. The user's configuration is in force, as it says what is ignored. Of the
    /// programs that it can name, these commands would run a file system monitor and a fetch for a partial clone.
    pub fn reading(git_dir: &Path, top: &Path, folder: &Path, name: &'static str) -> Self {
        let mut command = plain();
        command.envs([("GIT_OPTIONAL_LOCKS", "0"), ("GIT_NO_LAZY_FETCH", "1"), ("GIT_ALLOW_PROTOCOL", "")]);
        command.args(["-c", "core.fsmonitor=", "-c", "core.precomposeUnicode=false", "-c", "core.ignoreCase=false"]);
        command.arg("-C").arg(folder).arg("--git-dir").arg(git_dir).arg("--work-tree").arg(top).arg(name);
        Self(command, name)
    }

    pub fn args<'a>(mut self, args: impl IntoIterator<Item = &'a str>) -> Self {
        self.0.args(args);
        self
    }

    fn spawn(&mut self) -> Result<Child, WorkspaceError> {
        let child = self.0.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        child.map_err(|error| if error.kind() == ErrorKind::NotFound { WorkspaceError::NoGit } else { error.into() })
    }

    pub fn converse(mut self) -> Result<Dialogue, WorkspaceError> {
        let mut child = self.spawn()?;
        let output = child.stdout.take().map(BufReader::new);
        Ok(Dialogue(child, output))
    }

    pub fn output(self) -> Result<Vec<u8>, WorkspaceError> {
        self.feed(|_| Ok(()))
    }

    /// For a command that says little before it has read its input.
    pub fn feed(mut self, input: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<Vec<u8>, WorkspaceError> {
        self.0.stderr(Stdio::piped());
        let mut child = self.spawn()?;
        let fed = child.stdin.take().map(BufWriter::new).map(|mut pipe| input(&mut pipe).and_then(|()| pipe.flush()));
        let output = child.wait_with_output()?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            let complaint = said.lines().next().map_or_else(|| output.status.to_string(), Into::into);
            return Err(WorkspaceError::Git { command: self.1.into(), complaint });
        }
        fed.transpose()?;
        Ok(output.stdout)
    }
}

impl Dialogue {
    pub fn pipes(&mut self) -> io::Result<(&mut ChildStdin, &mut BufReader<ChildStdout>)> {
        self.0.stdin.as_mut().zip(self.1.as_mut()).ok_or(ErrorKind::BrokenPipe.into())
    }
}

impl Drop for Dialogue {
    fn drop(&mut self) {
        self.1 = None;
        _ = self.0.wait();
    }
}

/// Removing variables, unlike clearing them, lets the child be spawned without a copy of this process.
fn plain() -> Command {
    let mut command = Command::new("git");
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"GIT_")) {
        command.env_remove(name);
    }
    command.env("LC_ALL", "C").stderr(Stdio::null());
    command
}
