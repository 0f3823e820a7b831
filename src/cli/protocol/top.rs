//! `offwake-nfs top`: operations, summed.

use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum, value_parser};

use super::{POLL_INTERVAL, WatchedArgs, live};
use crate::analysis::operations::Sort;
use crate::analysis::tally::Tally;
use crate::capture::{Capture, Dimension, Loss, LossKind, Meta, Operations};
use crate::cli::args::{OutputFile, usage_error};
use crate::cli::redaction::REDACTOR;
use crate::cli::trace::{keep, session};
use crate::cli::values::{self, SECOND};
use crate::cli::{deliver, note, print};
use crate::output::{Format, View, operations};
use crate::probe::protocol::{Monitor, Query, with_monitor};

const FILE_FORMATS: [Format; 4] = [Format::Capture, Format::Html, Format::Json, Format::Summary];

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum FormatName {
    #[value(alias = "summary")]
    Table,
    Json,
}

#[derive(Debug, Args)]
pub struct TopArgs {
    /// Group by these [default: op,process,file; with --nfsd, op,client,file]
    #[arg(long, value_name = "LABEL,…", value_delimiter = ',', value_parser = dimension())]
    by: Vec<Dimension>,
    /// Which rows come first
    #[arg(long, default_value = "count")]
    sort: Sort,
    /// Print this many rows [default: 20 in a table, all in JSON]
    #[arg(long, value_name = "N")]
    rows: Option<usize>,
    /// Print this at the end, rather than refresh in place on a terminal
    #[arg(long)]
    format: Option<FormatName>,
    /// How often the live view refreshes
    #[arg(long, value_name = "TIME", default_value = "1s")]
    #[arg(value_parser = |text: &str| values::positive_length(text, SECOND))]
    interval: Duration,
    /// Write FILE, ending in .offwake, .html, .json or .txt; repeatable
    #[arg(short = 'o', long = "output", value_name = "FILE", value_parser = values::output_file())]
    files: Vec<OutputFile>,
    /// Replace paths, addresses and the names of hosts and processes by placeholders
    #[arg(long)]
    redact: bool,
    /// Entries in the kernel's table; a row takes one for each distinct latency
    #[arg(long, value_name = "N", default_value = "32768")]
    #[arg(value_parser = value_parser!(u32).range(1..=1 << 20))]
    row_storage_size: u32,
    #[command(flatten)]
    watched: WatchedArgs,
}

fn dimension() -> impl TypedValueParser<Value = Dimension> {
    let all = || {
        Dimension::ON_CLIENT
            .iter()
            .chain(&Dimension::ON_SERVER[1..6])
            .copied()
    };
    PossibleValuesParser::new(all().map(Dimension::id))
        .try_map(move |id| all().find(|by| by.id() == id).ok_or("no such label"))
}

impl TopArgs {
    fn grouping(&self) -> Vec<Dimension> {
        let on_server = self.watched.nfsd;
        let mut by = Vec::new();
        for dimension in &self.by {
            if !Dimension::of_side(on_server).contains(dimension) {
                let remedy = if on_server { "drop" } else { "add" };
                let id = dimension.id();
                usage_error(&format!("--by {id} is for the other side; {remedy} --nfsd"));
            }
            if !by.contains(dimension) {
                by.push(*dimension);
            }
        }
        match (by.is_empty(), on_server) {
            (true, true) => vec![Dimension::Op, Dimension::Client, Dimension::File],
            (true, false) => vec![Dimension::Op, Dimension::Process, Dimension::File],
            _ => by,
        }
    }
}

/// Keeps the sums of the whole window, and those since the last lap.
pub struct Counter<'a, 'obj> {
    monitor: &'a mut Monitor<'obj>,
    meta: Meta,
    on_server: bool,
    whole: Tally,
    /// Only the live view has laps.
    lap: Option<Tally>,
    lap_start_ns: u64,
    drained_at: Instant,
    has_failed: bool,
    signalled: &'a AtomicBool,
}

impl Counter<'_, '_> {
    fn drain(&mut self) {
        self.drained_at = Instant::now();
        let rows = self.monitor.take_sums().unwrap_or_else(|error| {
            if !std::mem::replace(&mut self.has_failed, true) {
                (self.meta.notes).push(format!("The trace ended early: {error:#}."));
            }
            Vec::new()
        });
        let others = rows.iter().filter(|row| row.labels.is_other());
        let shortfall = others.map(|row| row.measures.count()).max().unwrap_or(0);
        for tally in self.lap.iter_mut().chain([&mut self.whole]) {
            tally.shortfall += shortfall;
            rows.iter().for_each(|row| tally.add(row.clone()));
        }
    }

    /// Does what is due, and returns whether to go on.
    pub fn advance(&mut self) -> bool {
        self.monitor.poll();
        if self.monitor.is_filling() || self.drained_at.elapsed() >= SECOND {
            self.drain();
        }
        self.monitor.is_open() && !self.has_failed && !self.signalled.load(Ordering::Relaxed)
    }

    fn capture(&self, tally: &Tally, since_ns: u64) -> Capture {
        let mut losses = self.monitor.losses();
        losses.extend((self.has_failed).then_some(Loss::counted(LossKind::ReadFailed, 1)));
        Capture {
            meta: Meta {
                window_ns: self.monitor.window_ns() - since_ns,
                ..self.meta.clone()
            },
            operations: vec![Operations {
                on_server: self.on_server,
                rows: tally.rows(),
                shortfall: tally.shortfall,
                ..Operations::default()
            }],
            losses,
            ..Capture::default()
        }
    }

    /// Starts a new lap. Returns the one that ended, or the whole window so far.
    pub fn lap(&mut self, whole: bool) -> Capture {
        let now_ns = self.monitor.window_ns();
        self.drain();
        let lap = self.lap.replace(Tally::default()).unwrap_or_default();
        let since_ns = std::mem::replace(&mut self.lap_start_ns, now_ns);
        match whole {
            true => self.capture(&self.whole, 0),
            false => self.capture(&lap, since_ns),
        }
    }
}

fn count(args: &TopArgs, screen: &mut live::Screen, is_live: bool) -> Result<Capture> {
    let (watched, compounds) = (&args.watched, Dimension::count_compounds(&screen.by));
    let query = Query {
        // The live view can be regrouped, so it keeps everything apart.
        operations: is_live || !compounds,
        compounds: is_live || compounds,
        dimensions: match is_live {
            true => Dimension::of_side(watched.nfsd).into(),
            false => screen.by.clone(),
        },
        capacity: args.row_storage_size,
        ..watched.query()
    };
    with_monitor(&query, |monitor| {
        let signalled = session::catch_signals()?;
        let (start_monotonic_ns, start_unix_ns) = monitor.open_window(watched.duration);
        note(watched.progress());
        let mut counter = Counter {
            meta: Meta {
                start_monotonic_ns,
                start_unix_ns,
                nfs_loaded: true,
                notes: monitor.notes.clone(),
                ..session::host_meta(watched.describe())
            },
            monitor,
            on_server: watched.nfsd,
            whole: Tally::default(),
            lap: is_live.then(Tally::default),
            lap_start_ns: 0,
            drained_at: Instant::now(),
            has_failed: false,
            signalled: &signalled,
        };
        if is_live {
            screen.run(&mut counter, args.interval)?;
        }
        while !is_live && counter.advance() {
            thread::sleep(POLL_INTERVAL);
        }
        counter.monitor.close_window();
        Ok(counter.lap(true))
    })
}

pub fn run(args: &TopArgs) -> Result<()> {
    if !args
        .files
        .iter()
        .all(|file| FILE_FORMATS.contains(&file.format))
    {
        usage_error("top has no stacks to draw; give -o a .offwake, .html, .json or .txt file");
    }
    let view = View {
        redactor: args.redact.then(|| *REDACTOR),
        ..View::default()
    };
    let mut screen = live::Screen::new(args.grouping(), args.sort, view.clone());
    deliver::check_files(&args.files)?;
    let on_terminal = io::stdout().is_terminal() && io::stdin().is_terminal();
    let is_live = on_terminal && args.watched.duration.is_none() && args.format.is_none();

    let mut capture = count(args, &mut screen, is_live)?;
    capture.operations[0].by = screen.by;
    let shown = view.narrow(&capture);
    let write = |as_json, out: &mut dyn io::Write| {
        operations::write(&shown, screen.sort, args.rows, as_json, out)
    };
    let saved = deliver::fill_files(&args.files, |format, out| match format {
        Format::Json | Format::Summary => write(format == Format::Json, out),
        _ => format.write(&capture, &view, out),
    });
    let printed = print(|out| write(args.format == Some(FormatName::Json), out));
    saved
        .and(printed)
        .inspect_err(|_| keep::rescue(&capture, &view))?;
    session::ensure_whole(&capture)
}
