//! Runs the agent on this terminal, as if the shell had started it.

use std::fs::File;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use futures_util::future::select_all;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, getpgrp, getpid, kill_process, waitid};
use tokio::process::{Child, Command};
use tokio::signal::unix::{self, SignalKind};

use crate::config::BaseUrl;
use crate::launch::{NO_KEY, Setup, Target};

const HEARD: [Signal; 7] =
    [Signal::INT, Signal::QUIT, Signal::TERM, Signal::HUP, Signal::USR1, Signal::USR2, Signal::CHILD];

pub fn on_path(program: &str) -> Option<PathBuf> {
    let is_program =
        |file: &PathBuf| file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(program)).find(is_program)
}

/// The agent's shell can run `keepwarm recall` too.
pub fn command(program: &Path, setup: &Setup, target: &Target, server: &BaseUrl) -> Command {
    let mut command = Command::new(program);
    command.envs(setup.defaults.iter().filter(|(name, _)| !target.variables.contains_key(*name)).cloned());
    command.envs(setup.env.clone()).args(&setup.args).env("KEEPWARM_URL", server.to_string());
    command.envs((target.key != NO_KEY).then_some(("KEEPWARM_KEY", &target.key)));
    let own = std::env::current_exe().ok().filter(|_| on_path("keepwarm").is_none());
    if let Some((folder, path)) = own.as_deref().and_then(Path::parent).zip(std::env::var_os("PATH")) {
        command
            .envs(std::env::join_paths(std::env::split_paths(&path).chain([folder.into()])).map(|path| ("PATH", path)));
    }
    // Some agents would ask a web proxy for loopback.
    let is_proxy = |name: &String| ["http_proxy", "all_proxy"].iter().any(|known| name.eq_ignore_ascii_case(known));
    if server.is_loopback() && target.variables.keys().any(is_proxy) {
        let names = ["no_proxy", "NO_PROXY"];
        let spared = names.iter().find_map(|name| target.variables.get(*name)).map_or("", String::as_str);
        let spared = format!("{spared},127.0.0.1,localhost,::1");
        command.envs(
            names.map(|name| (name, spared.trim_start_matches(','))).into_iter().filter(|_| !spared.starts_with('*')),
        );
    }
    command
}

/// Gives its exit code, as a shell would report it.
pub async fn run(mut command: Command) -> io::Result<i32> {
    let listeners = HEARD.map(|signal| unix::signal(SignalKind::from_raw(signal.as_raw())));
    let mut listeners = listeners.into_iter().collect::<io::Result<Vec<_>>>()?;
    let mut agent = command.spawn()?;
    loop {
        let heard = select_all(listeners.iter_mut().map(|listener| Box::pin(listener.recv())));
        let kind = tokio::select! {
            status = agent.wait() => {
                let status = status?;
                return Ok(status.code().unwrap_or(128 + status.signal().unwrap_or(0)));
            }
            (_, index, _) = heard => HEARD[index],
        };
        match kind {
            // An agent that handles Ctrl-Z may stop only itself, and the shell waits for this process.
            Signal::CHILD if is_stopped(&agent) && has_terminal() => _ = kill_process(getpid(), Signal::TSTP),
            Signal::CHILD => {}
            // The terminal has sent it to the agent too, and most take a second one for an order to quit.
            Signal::INT | Signal::QUIT if has_terminal() => {}
            _ => signal(&agent, kind),
        }
    }
}

pub fn signal(process: &Child, kind: Signal) {
    id_of(process).map(|id| kill_process(id, kind));
}

fn id_of(process: &Child) -> Option<Pid> {
    Pid::from_raw(process.id()? as i32)
}

fn is_stopped(process: &Child) -> bool {
    let options = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG;
    id_of(process).is_some_and(|id| waitid(WaitId::Pid(id), options).is_ok_and(|status| status.is_some()))
}

fn has_terminal() -> bool {
    File::open("/dev/tty").is_ok_and(|terminal| rustix::termios::tcgetpgrp(terminal) == Ok(getpgrp()))
}
