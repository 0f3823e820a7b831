//! Runs the user's program for each incident.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use prometheus::IntCounter;
use rustix::fs::{Access, access};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::console::note;
use crate::recorder::POLL_INTERVAL;

/// One that is stuck on the dead mount may not even yield to SIGKILL.
const MAX_RUNNING: usize = 4;

pub struct Hook {
    program: PathBuf,
    limit: Duration,
    failures: IntCounter,
    running: Vec<JoinHandle<()>>,
}

fn run_within(command: &mut Command, limit: Duration) -> Result<()> {
    let started = Instant::now();
    let mut child = command.spawn()?;
    while started.elapsed() < limit {
        match child.try_wait()? {
            Some(status) if status.success() => return Ok(()),
            Some(status) => bail!("it ended with {status}"),
            None => thread::sleep(POLL_INTERVAL),
        }
    }
    kill_process_group(Pid::from_child(&child), Signal::KILL)?;
    child.wait()?;
    bail!("it was killed at --exec-timeout")
}

impl Hook {
    pub fn new(program: &Path, limit: Duration, failures: IntCounter) -> Result<Self> {
        let program = std::path::absolute(program)?;
        ensure!(
            program.is_file() && access(&program, Access::EXEC_OK).is_ok(),
            "cannot run {}; give --exec the path of an executable file, without arguments",
            program.display()
        );
        Ok(Self {
            program,
            limit,
            failures,
            running: Vec::new(),
        })
    }

    pub fn run(&mut self, environment: BTreeMap<&str, OsString>) {
        let mut command = Command::new(&self.program);
        command
            .envs(environment)
            .stdin(Stdio::null())
            .process_group(0);
        let (limit, failures) = (self.limit, self.failures.clone());
        let supervise = move || {
            if let Err(error) = run_within(&mut command, limit) {
                failures.inc();
                note(format_args!("The program of --exec failed: {error}"));
            }
        };
        self.running.retain(|thread| !thread.is_finished());
        match (self.running.len() < MAX_RUNNING).then(|| thread::Builder::new().spawn(supervise)) {
            Some(Ok(thread)) => self.running.push(thread),
            _ => {
                self.failures.inc();
                note("The program of --exec was skipped: earlier runs have not ended.");
            }
        }
    }

    /// Waits for the runs in progress, but not for one that can't be killed.
    pub fn finish(self) {
        let (started, patience) = (
            Instant::now(),
            self.limit.saturating_add(Duration::from_secs(1)),
        );
        while started.elapsed() < patience && !self.running.iter().all(JoinHandle::is_finished) {
            thread::sleep(POLL_INTERVAL);
        }
    }
}
