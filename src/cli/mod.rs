//! The command line: parses it, runs one command and sets the exit status.

mod args;
#[cfg(feature = "record")]
mod check;
mod deliver;
mod diff;
mod explain;
mod filters;
mod generate;
mod load;
#[cfg(feature = "record")]
mod now;
#[cfg(feature = "record")]
mod protocol;
mod redaction;
mod report;
mod save;
#[cfg(feature = "record")]
mod trace;
mod values;
#[cfg(feature = "record")]
mod watch;

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

use crate::output::names;
use args::{Cli, Command};

/// Runs the program with this process's arguments.
pub fn run() -> ExitCode {
    let outcome = match crate::child::own_job().as_deref() {
        Some(save::JOB) => save::serve().map_err(Into::into),
        #[cfg(feature = "record")]
        Some(crate::symbolize::JOB) => crate::symbolize::serve().map_err(Into::into),
        #[cfg(feature = "record")]
        Some(crate::probe::procfs::JOB) => crate::probe::procfs::serve().map_err(Into::into),
        _ => dispatch(Cli::parse()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            note(format_args!("offwake-nfs: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn dispatch(cli: Cli) -> anyhow::Result<()> {
    match cli.command {
        Some(Command::Report(args)) => report::run(&args),
        Some(Command::Diff(args)) => diff::run(&args),
        Some(Command::Explain(args)) => explain::run(&args),
        #[cfg(feature = "record")]
        Some(Command::Check) => check::run(),
        #[cfg(feature = "record")]
        Some(Command::Now(args)) => now::run(&args),
        #[cfg(feature = "record")]
        Some(Command::Top(args)) => protocol::top::run(&args),
        #[cfg(feature = "record")]
        Some(Command::Events(args)) => protocol::events::run(&args),
        #[cfg(feature = "record")]
        Some(Command::Watch(args)) => watch::run(&args),
        Some(Command::Generate(args)) => generate::run(&args),
        #[cfg(feature = "record")]
        None => trace::run(&cli.trace),
        #[cfg(not(feature = "record"))]
        None => anyhow::bail!("this build cannot trace; rebuild it with the `record` feature"),
    }
}

/// One line on standard error. After a hang-up that is gone, which must not cost the report.
fn note(text: impl Display) {
    let line = format!("{}\n", names::plain(&text.to_string()));
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Writes to standard output. A reader that has seen enough is no error.
fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            anyhow::bail!("cannot write to standard output: {error}; use -o FILE")
        }
        _ => Ok(()),
    }
}
