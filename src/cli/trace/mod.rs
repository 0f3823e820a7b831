//! The main job: traces, then reports.

mod args;
mod count;
pub mod keep;
mod log;
pub mod rolling;
pub mod select;
pub mod session;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::CommandFactory;
use clap::error::ErrorKind;

pub use args::{ScopeName, TableArgs, TaskArgs, TraceArgs};

use super::args::Cli;
use super::values::nanoseconds;
use super::{deliver, note, print};
use crate::capture::{Capture, Meta, Scope, Stacks};
use crate::output::{Format, View, notes, units};
use crate::probe::Request;
use log::Log;

/// Under bcc's name the program takes bcc's defaults, so that scripts run unchanged.
fn is_called_offwaketime() -> bool {
    let program = std::env::args_os().next().unwrap_or_default();
    let name = Path::new(&program).file_name().unwrap_or_default();
    name.as_encoded_bytes().starts_with(b"offwaketime")
}

fn request(args: &TraceArgs, as_bcc: bool) -> Result<Request> {
    if let (Some(min), Some(max)) = (args.min_block_time, args.max_block_time)
        && min > max
    {
        let message = "-m is longer than -M, so no wait could match; swap them";
        Cli::command()
            .error(ErrorKind::ArgumentConflict, message)
            .exit();
    }
    let mut selection = select::selection(&args.tasks, &args.command)?;
    if args.nfsd {
        select::narrow_to_nfsd(&mut selection)?;
    }
    let usual = args.tables.request();
    Ok(Request {
        scope: args
            .scope()
            .unwrap_or(if as_bcc || args.sample_ns().is_some() {
                Scope::All
            } else {
                Scope::Open
            }),
        selection,
        user_stacks: args.output.view().stacks != Stacks::Kernel,
        unwind: args.unwind,
        lines: args.output.view().lines,
        sample_ns: args.sample_ns(),
        counted: count::resolve(args)?,
        min_block_ns: args.min_block_time.map(nanoseconds),
        max_block_ns: args.max_block_time.map(nanoseconds),
        state_mask: args.state,
        slow_ns: args.slow.map_or(usual.slow_ns, nanoseconds),
        ..usual
    })
}

fn bcc_header(meta: &Meta, duration: Option<Duration>) -> String {
    let stacks = match meta.stacks {
        Stacks::Both => "user + kernel",
        Stacks::User => "user",
        Stacks::Kernel => "kernel",
    };
    let end = match duration {
        Some(duration) => format!(" for {} secs.", duration.as_secs_f64()),
        None => "... Hit Ctrl-C to end.".into(),
    };
    format!("Tracing blocked time (us) by {stacks} off-CPU and waker stack{end}")
}

fn progress(meta: &Meta, view: &View, duration: Option<Duration>) -> String {
    let capture = Capture {
        meta: meta.clone(),
        ..Capture::default()
    };
    let meta = &view.narrow(&capture).meta; // Redacted, if that was asked for.
    let end = match duration {
        Some(duration) => format!("for {}", units::duration(nanoseconds(duration))),
        None => "until Ctrl-C".into(),
    };
    format!(
        "Tracing waits {}, of {}, {end}",
        notes::scope(&meta.scope),
        meta.selection
    )
}

pub fn run(args: &TraceArgs) -> Result<()> {
    let as_bcc = is_called_offwaketime();
    let (output, view) = (&args.output, args.output.view());
    let request = request(args, as_bcc)?;
    let usual_format = if as_bcc {
        Format::Stacks
    } else {
        deliver::default_format()
    };
    let format = output.format().or((!args.log).then_some(usual_format));
    let has_bcc_header = as_bcc && format == Some(Format::Stacks);

    deliver::check_files(&output.files)?;
    let saves_by_default =
        !(as_bcc || args.no_save || output.format().is_some()) && output.files.is_empty();
    let directory = saves_by_default.then(keep::choose_directory).transpose()?;

    let tasks = match args.nfsd {
        true => "nfsd threads".into(),
        false => select::describe(&args.tasks, &args.command),
    };
    let meta = Meta {
        stacks: view.stacks,
        ..session::meta(&request, tasks)
    };
    let (log, listener) = (args.log.then(|| Log::start(view.clone())).transpose()?).unzip();
    let mut signalled = Arc::default();
    let mut capture = session::record(&request, meta.clone(), listener, |probes| {
        signalled = session::catch_signals()?;
        match has_bcc_header {
            true => print(|out| writeln!(out, "{}", bcc_header(&meta, args.duration)))?,
            false => note(progress(&meta, &view, args.duration)),
        }
        session::wait_for_end(probes, args.duration, &args.command, &signalled)
    })?;
    capture.losses.extend(log.as_ref().and_then(Log::loss));

    // Files first: standard output may be a pager that never returns.
    let asked_for = deliver::to_files(&capture, &view, &output.files);
    let kept = directory
        .map(|directory| keep::save_all(&capture, &view, &directory))
        .transpose();
    let logged = log.map_or(Ok(()), |log| log.finish(&signalled));
    let printed = match format.filter(|_| logged.is_ok()) {
        Some(format) if has_bcc_header => {
            print(|out| writeln!(out)).and(deliver::to_stdout(&capture, &view, format))
        }
        Some(format) => deliver::to_stdout(&capture, &view, format),
        None => {
            deliver::note_caveats(&capture, &view);
            Ok(())
        }
    };
    for path in kept.iter().flatten().flatten() {
        note(format_args!("Saved {}", path.display()));
    }
    let outcome = asked_for.and(kept).and(logged).and(printed);
    outcome.inspect_err(|_| keep::rescue(&capture, &view))?;
    session::ensure_whole(&capture)
}
