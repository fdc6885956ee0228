//! A server that a test has started.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::eventually;

const LINES_SHOWN: usize = 40;

/// Dropping it kills the process and, if the test is failing, prints the end of its log.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Standard error goes to `log`, which is emptied first.
    pub fn spawn(command: &mut Command, log: &Path) -> Self {
        let child = command.stdin(Stdio::null()).stderr(File::create(log).unwrap()).spawn();
        Self { child: child.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}")), log: log.into() }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    pub fn send(&mut self, kind: Signal) {
        if self.status().is_none() {
            signal(self.child.id(), kind);
        }
    }

    pub async fn exit(&mut self) -> ExitStatus {
        eventually("the process has ended", async || self.status().is_some()).await;
        self.status().unwrap()
    }

    /// Gives it some time to end by itself.
    pub fn stop(&mut self) {
        self.send(Signal::TERM);
        for _ in 0..500 {
            if self.status().is_none() {
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
        }
    }

    pub fn kill(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n");
            eprintln!("--- the end of {}\n{tail}", self.log.display());
        }
    }
}

pub fn signal(pid: u32, kind: Signal) {
    kill_process(Pid::from_raw(pid.try_into().unwrap()).unwrap(), kind).unwrap();
}

/// An orphan that has ended can stay listed as a zombie, in a container above all.
pub fn is_running(pid: u32) -> bool {
    match fs::read_to_string(format!("/proc/{pid}/stat")) {
        Ok(stat) => !stat.rsplit(") ").next().unwrap().starts_with('Z'),
        Err(_) => rustix::process::test_kill_process(Pid::from_raw(pid.try_into().unwrap()).unwrap()).is_ok(),
    }
}
