//! Starts the command of a trace, and ends it with the trace.

use std::ffi::OsString;
use std::io;
use std::process::{Child, Command, ExitStatus};
use std::thread::{self, JoinHandle};

use anyhow::{Result, anyhow};
use rustix::process::{Pid, Signal, kill_process};

use crate::probe::Probes;

pub struct Launch {
    program: OsString,
    starting: Option<JoinHandle<io::Result<Child>>>,
    running: Option<Child>,
}

impl Launch {
    /// On a thread, since its binary may be on a dead mount.
    pub fn start(probes: &mut Probes, program: &OsString, arguments: &[OsString]) -> Result<Self> {
        let mut command = Command::new(program);
        command.args(arguments).stdout(io::stderr());
        // No buffer: each side waits for the other.
        let (tid_sender, tids) = crossbeam_channel::bounded(0);
        let launcher = thread::Builder::new().spawn(move || {
            let tid = rustix::thread::gettid().as_raw_nonzero().get() as u32;
            let _ = tid_sender.send(tid).and_then(|()| tid_sender.send(tid));
            command.spawn()
        })?;
        probes.set_launcher(tids.recv()?);
        tids.recv()?;
        Ok(Self {
            program: program.clone(),
            starting: Some(launcher),
            running: None,
        })
    }

    /// Fails if the command could not be started.
    pub fn is_starting(&mut self) -> Result<bool> {
        if let Some(launcher) = self.starting.take_if(|launcher| launcher.is_finished()) {
            let child = launcher.join().unwrap_or(Err(io::ErrorKind::Other.into()));
            let program = self.program.display();
            self.running = Some(child.map_err(|error| {
                anyhow!("cannot run {program}: {error}; check its name and permissions")
            })?);
        }
        Ok(self.starting.is_some())
    }

    /// Returns how it ended, or `None` if it was still running and has been sent SIGTERM.
    pub fn end(self) -> Option<ExitStatus> {
        let Some(mut child) = self.running else {
            return Some(ExitStatus::default());
        };
        let status = child.try_wait().ok().flatten();
        if status.is_none() {
            let _ = kill_process(Pid::from_child(&child), Signal::TERM);
        }
        status
    }
}
