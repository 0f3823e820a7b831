//! The main job: traces, then reports.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::trace_flags::{NFSD_THREADS, TraceArgs, narrowed_to_nfsd};
use crate::analysis::root_cause::Moment;
use crate::capture::{Capture, Meta, Scope, Stacks};
use crate::cli::values::{check_bounds, nanoseconds};
use crate::console::{note, print};
use crate::deliver::log::Log;
use crate::deliver::{self, autosave};
use crate::host::cpu_time::CpuTime;
use crate::output::{Format, View, notes, units};
use crate::probe::Request;
use crate::recorder::{self, Launch, POLL_INTERVAL, Programs, Recorder};

/// Under bcc's name the program takes bcc's defaults, so that scripts run unchanged.
fn is_called_offwaketime() -> bool {
    let program = std::env::args_os().next().unwrap_or_default();
    let name = Path::new(&program).file_name().unwrap_or_default();
    name.as_encoded_bytes().starts_with(b"offwaketime")
}

fn request(args: &TraceArgs, as_bcc: bool) -> Result<Request> {
    let [min_block_ns, max_block_ns] =
        [args.min_block_time, args.max_block_time].map(|time| time.map(nanoseconds));
    check_bounds(min_block_ns, max_block_ns)?;
    let selection = args.tasks.selection(&args.command)?;
    let traced = Programs {
        chosen: &selection.chosen,
        command: args.command.first(),
    };
    let counted = recorder::find_counted(&args.counted, traced)?;
    let usual = args.tables.request();
    let request = Request {
        scope: args
            .scope()
            .unwrap_or(if as_bcc || args.sample_ns().is_some() {
                Scope::All
            } else {
                Scope::Open
            }),
        selection,
        user_stacks: args.output.view().stacks != Stacks::Kernel,
        unwind: args.unwind(),
        lines: args.output.view().lines,
        sample_ns: args.sample_ns(),
        counted,
        min_block_ns,
        max_block_ns,
        state_mask: args.state,
        slow_ns: args.slow.map_or(usual.slow_ns, nanoseconds),
        ..usual
    };
    match args.nfsd {
        true => narrowed_to_nfsd(request),
        false => Ok(request),
    }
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

/// Until the recording is over, or the chosen tasks have all exited.
fn record(mut recorder: Recorder, args: &TraceArgs) -> Result<Capture> {
    let cpu_at_start = CpuTime::read(recorder.probes().now_ns());
    let start = |(program, arguments)| Launch::start(recorder.probes(), program, arguments);
    let mut launch = args.command.split_first().map(start).transpose()?;
    while (launch.as_mut().map_or(Ok(false), Launch::is_starting)?
        || !recorder.probes().chosen_have_exited())
        && recorder.turn(POLL_INTERVAL)
    {}
    let probes = recorder.probes();
    let kernel_load = (CpuTime::read(probes.now_ns()).zip(cpu_at_start))
        .and_then(|(end, start)| end.load_since(&start, probes.chosen_exited_at_ns()));
    let ending = launch.map(Launch::end);
    match ending {
        Some(None) => note("The trace ended first, so the command was sent SIGTERM."),
        Some(Some(status)) if !status.success() => {
            note(format_args!("The command ended with {status}."))
        }
        _ => {}
    }
    let mut capture = recorder.finish()?.1;
    capture.meta.cut_command_short = ending == Some(None);
    capture.meta.kernel_load = kernel_load;
    Ok(capture)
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
    let directory = saves_by_default
        .then(autosave::choose_directory)
        .transpose()?;

    let tasks = match args.nfsd {
        true => NFSD_THREADS.into(),
        false => args.tasks.describe(&args.command),
    };
    let meta = Meta {
        stacks: view.stacks,
        ..recorder::describe(&request, tasks)
    };
    let (log, listener) = (args.log.then(|| Log::start(view.clone())).transpose()?).unzip();
    let recorder = Recorder::start(&request, meta.clone(), args.duration, listener)?;
    match has_bcc_header {
        true => print(|out| writeln!(out, "{}", bcc_header(&meta, args.duration)))?,
        false => note(progress(&meta, &view, args.duration)),
    }
    let mut capture = record(recorder, args)?;
    args.probe.apply(&mut capture, Moment::Window);
    capture.losses.extend(log.as_ref().and_then(Log::loss));

    // Files first: standard output may be a pager that never returns.
    let asked_for = deliver::to_files(&capture, &view, &output.files);
    let kept = directory
        .map(|directory| autosave::save_all(&capture, &view, &directory))
        .transpose();
    let logged = log.map_or(Ok(()), Log::finish);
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
    outcome.inspect_err(|_| autosave::rescue(&capture, &view))?;
    recorder::ensure_whole(&capture)
}
