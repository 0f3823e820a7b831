//! `offwake-nfs events`: a line for each operation.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::{Args, ValueEnum};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::{POLL_INTERVAL, WatchedArgs};
use crate::capture::Dimension;
use crate::cli::redaction::REDACTOR;
use crate::cli::trace::session::catch_signals;
use crate::cli::{note, print};
use crate::output::{events, notes};
use crate::probe::protocol::{Monitor, Query, with_monitor};

const DROP_NOTE_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, ValueEnum)]
enum FormatName {
    #[value(alias = "summary")]
    Text,
    /// One object on each line
    #[value(alias = "jsonl")]
    Json,
}

#[derive(Debug, Args)]
pub struct EventsArgs {
    /// Only what changes state: delegations, callbacks, locks, leases, recovery and errors
    #[arg(long)]
    changes: bool,
    /// A line for each NFSv4 compound, rather than for each operation in it
    #[arg(long, requires = "nfsd", conflicts_with = "changes")]
    compounds: bool,
    /// What standard output carries
    #[arg(long, default_value = "text")]
    format: FormatName,
    /// Replace paths, addresses and the names of hosts and tasks by placeholders
    #[arg(long)]
    redact: bool,
    #[command(flatten)]
    watched: WatchedArgs,
}

/// Rests, and returns whether anyone still reads: on a quiet host no write would tell.
fn rest() -> bool {
    let stdout = io::stdout();
    let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
    thread::sleep(POLL_INTERVAL);
    poll(&mut watched, Some(&Timespec::default())) != Ok(1)
}

fn stream(
    monitor: &mut Monitor,
    args: &EventsArgs,
    signalled: &AtomicBool,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (mut dropped, mut noted_at) = (0, Instant::now());
    loop {
        if signalled.load(Ordering::Relaxed) {
            monitor.close_window();
        }
        let was_open = monitor.is_open();
        for mut event in monitor.take_events() {
            if args.redact {
                REDACTOR.event(&mut event);
            }
            match args.format {
                FormatName::Text => events::write_text(&event, out)?,
                FormatName::Json => events::write_json(&event, out)?,
            }
        }
        out.flush()?;
        if !was_open || !rest() {
            return Ok(());
        }
        if monitor.dropped() > dropped && noted_at.elapsed() >= DROP_NOTE_INTERVAL {
            (dropped, noted_at) = (monitor.dropped(), Instant::now());
            note(format_args!("Dropped {dropped} events so far."));
        }
    }
}

pub fn run(args: &EventsArgs) -> Result<()> {
    let watched = &args.watched;
    let query = Query {
        streams: true,
        operations: !args.compounds,
        compounds: args.compounds,
        changes_only: args.changes,
        dimensions: Dimension::of_side(watched.nfsd).into(),
        ..watched.query()
    };
    with_monitor(&query, |monitor| {
        let signalled = catch_signals()?;
        monitor.open_window(watched.duration);
        note(watched.progress());
        monitor.notes.iter().for_each(note);
        let printed = print(|out| stream(monitor, args, &signalled, out));
        monitor.losses().iter().map(notes::loss).for_each(note);
        printed
    })
}
