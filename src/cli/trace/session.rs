//! Runs the probes from the first line of progress until something ends the trace.

use std::ffi::OsString;
use std::io;
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::capture::{Capture, LossKind, Meta};
use crate::cli::note;
use crate::probe::{self, CLIENT_MODULES, HostFacts, Probes, Request};
use crate::symbolize::{self, OpenListener};

pub const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub fn host_meta(selection: String) -> Meta {
    let system = rustix::system::uname();
    Meta {
        tool_version: env!("CARGO_PKG_VERSION").into(),
        host: system.nodename().to_string_lossy().into(),
        kernel: system.release().to_string_lossy().into(),
        machine: system.machine().to_string_lossy().into(),
        selection,
        ..Meta::default()
    }
}

/// What the capture says of the host and the request.
pub fn meta(request: &Request, selection: String) -> Meta {
    Meta {
        scope: request.scope.clone(),
        min_block_ns: request.min_block_ns,
        max_block_ns: request.max_block_ns,
        state_mask: request.state_mask,
        slow_ns: request.slow_ns,
        sample_ns: request.sample_ns,
        ..host_meta(selection)
    }
}

/// Opens the window, calls `during`, closes it, and names what was seen meanwhile.
pub fn record(
    request: &Request,
    meta: Meta,
    listener: Option<OpenListener>,
    during: impl FnOnce(&mut Probes) -> Result<()>,
) -> Result<Capture> {
    let (sender, records) = crossbeam_channel::unbounded();
    let pids = request.selection.chosen.ids();
    thread::scope(|scope| {
        let namer = thread::Builder::new()
            .spawn_scoped(scope, || symbolize::collect(&records, meta, pids, listener))
            .context("cannot start a thread")?;
        probe::with_probes(
            HostFacts::gather(CLIENT_MODULES),
            request,
            sender,
            |probes| {
                probes.open_window()?;
                during(probes)?;
                probes.close_window();
                Ok(())
            },
        )?;
        namer
            .join()
            .map_err(|_| anyhow!("naming the stacks failed; please report this"))
    })
}

/// A trace that ended early is reported, and still counts as a failure.
pub fn ensure_whole(capture: &Capture) -> Result<()> {
    ensure!(
        (capture.losses.iter()).all(|loss| loss.kind != LossKind::ReadFailed),
        "reading from the kernel failed, so the trace ended early; try again"
    );
    Ok(())
}

/// Set by the signals that end a trace. Later ones do nothing, so the report is always whole.
pub fn catch_signals() -> Result<Arc<AtomicBool>> {
    let caught = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, caught.clone())?;
    }
    Ok(caught)
}

enum Launch {
    None,
    Starting(JoinHandle<io::Result<Child>>),
    Running(Child),
}

impl Launch {
    fn start(probes: &mut Probes, words: &[OsString]) -> Result<Self> {
        let Some((program, arguments)) = words.split_first() else {
            return Ok(Self::None);
        };
        let mut command = Command::new(program);
        command.args(arguments).stdout(io::stderr());
        probes.launch(command).map(Self::Starting)
    }

    fn advance(self) -> io::Result<Self> {
        match self {
            Self::Starting(thread) if thread.is_finished() => thread
                .join()
                .unwrap_or(Err(io::ErrorKind::Other.into()))
                .map(Self::Running),
            other => Ok(other),
        }
    }

    fn end(self) {
        let Self::Running(mut child) = self else {
            return;
        };
        match child.try_wait() {
            Ok(Some(status)) if status.success() => {}
            Ok(Some(status)) => note(format_args!("The command ended with {status}.")),
            _ => {
                note("The trace ended first, so the command was sent SIGTERM.");
                let _ = kill_process(Pid::from_child(&child), Signal::TERM);
            }
        }
    }
}

/// Returns after `duration`, at a signal or a failure, or once the chosen tasks have all exited.
pub fn wait_for_end(
    probes: &mut Probes,
    duration: Option<Duration>,
    command: &[OsString],
    signalled: &AtomicBool,
) -> Result<()> {
    let started = Instant::now();
    let mut launch = Launch::start(probes, command)?;
    loop {
        launch = launch.advance().map_err(|error| {
            anyhow!(
                "cannot run {}: {error}; check its name and permissions",
                command[0].display()
            )
        })?;
        let left = duration.map_or(POLL_INTERVAL, |duration| {
            duration.saturating_sub(started.elapsed())
        });
        let all_gone = !matches!(launch, Launch::Starting(_)) && probes.chosen_have_exited();
        let is_over = left.is_zero() || all_gone || signalled.load(Ordering::Relaxed);
        if is_over || !probes.poll(left.min(POLL_INTERVAL)) {
            launch.end();
            return Ok(());
        }
    }
}
