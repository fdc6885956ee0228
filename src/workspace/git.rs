//! Runs git, such that nothing of the user's can make it run anything else.

use std::collections::HashSet;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use super::WorkspaceError;

/// A command, and the name under which its failure is reported.
pub struct Git(pub Command, &'static str);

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
    fn reading(git_dir: &Path, top: &Path, folder: &Path, name: &'static str) -> Self {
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

    pub fn spawn(&mut self) -> Result<Child, WorkspaceError> {
        let child = self.0.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        child.map_err(|error| if error.kind() == ErrorKind::NotFound { WorkspaceError::NoGit } else { error.into() })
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

/// Removing variables, unlike clearing them, lets the child be spawned without a copy of this process.
fn plain() -> Command {
    let mut command = Command::new("git");
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"GIT_")) {
        command.env_remove(name);
    }
    command.env("LC_ALL", "C").stderr(Stdio::null());
    command
}

/// The paths below `folder` that are tracked or not ignored, each followed by a zero. A nested repository is one path.
/// Where there is no repository, `private` stands in for one.
pub fn list(folder: &Path, private: &Path) -> Result<Vec<u8>, WorkspaceError> {
    let list = |git_dir: &Path, top: &Path| {
        Git::reading(git_dir, top, folder, "ls-files")
            .args(["-z", "--cached", "--others", "--exclude-standard"])
            .output()
    };
    for top in folder.ancestors().filter(|top| top.join(".git").exists()) {
        let git_dir = top.join(".git");
        let is_ignored = || Git::reading(&git_dir, top, folder, "check-ignore").args(["-q", "."]).output().is_ok();
        match list(&git_dir, top) {
            Err(WorkspaceError::Git { complaint, .. }) if complaint.contains("not a git repository") => {}
            // A repository that ignores the whole folder, as one of a home's dotfiles may, says nothing about it.
            Ok(paths) if paths.is_empty() && top != folder && is_ignored() => break,
            listed => return listed,
        }
    }
    list(private, folder)
}

/// The paths that [`list`] gave, and the folders that lead to them.
pub fn listed(listing: &[u8]) -> HashSet<&[u8]> {
    let mut all = HashSet::with_capacity(listing.len() / 16);
    for path in listing.split(|byte| *byte == 0) {
        let mut path = path.strip_suffix(b"/").unwrap_or(path);
        while all.insert(path) {
            path = &path[..path.iter().rposition(|byte| *byte == b'/').unwrap_or(0)];
        }
    }
    all
}
