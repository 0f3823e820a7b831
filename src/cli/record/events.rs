//! `offwake-nfs events`: a line for each operation.

use std::io;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::{Args, ValueEnum};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::operation_flags::WatchedArgs;
use crate::capture::{Dimension, Event};
use crate::cli::redaction::REDACTOR;
use crate::console::{note, print};
use crate::output::{events, notes};
use crate::probe::Query;
use crate::recorder::{self, POLL_INTERVAL};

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

/// On a quiet host no write would tell.
fn has_reader() -> bool {
    let stdout = io::stdout();
    poll(
        &mut [PollFd::new(&stdout, PollFlags::empty())],
        Some(&Timespec::default()),
    ) != Ok(1)
}

fn show(events: Vec<Event>, args: &EventsArgs) -> Result<()> {
    print(|out| {
        events.into_iter().try_for_each(|mut event| {
            if args.redact {
                REDACTOR.event(&mut event);
            }
            match args.format {
                FormatName::Text => events::write_text(&event, out),
                FormatName::Json => events::write_json(&event, out),
            }
        })
    })
}

pub fn run(args: &EventsArgs) -> Result<()> {
    let watched = &args.watched;
    let query = Query {
        streams: true,
        operations: !args.compounds,
        compounds: args.compounds,
        changes_only: args.changes,
        dimensions: Dimension::of_side(watched.nfsd).into(),
        ..watched.query()?
    };
    let mut recorder = watched.start(query)?;
    recorder.gaps().iter().for_each(|gap| note(&gap.note));
    let (mut dropped, mut noted_at) = (0, Instant::now());
    while has_reader() && recorder.turn(POLL_INTERVAL) {
        show(recorder.take_events()?, args)?;
        let so_far = recorder.probes().operations_dropped();
        if so_far > dropped && noted_at.elapsed() >= DROP_NOTE_INTERVAL {
            (dropped, noted_at) = (so_far, Instant::now());
            note(format_args!("Dropped {dropped} events so far."));
        }
    }
    let (rest, capture) = recorder.finish()?;
    show(rest, args)?;
    capture.losses.iter().map(notes::loss).for_each(note);
    recorder::ensure_whole(&capture)
}
