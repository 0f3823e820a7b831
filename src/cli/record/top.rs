//! `offwake-nfs top`: operations, summed.

use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::Result;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum, value_parser};
use strum::VariantArray;

use super::operation_flags::WatchedArgs;
use crate::analysis::operations::Sort;
use crate::capture::{Capture, Dimension};
use crate::cli::redaction::REDACTOR;
use crate::cli::values::{self, BadUsage, SECOND, usage};
use crate::console::print;
use crate::deliver::{self, OutputFile, autosave};
use crate::live_view::Screen;
use crate::output::{Format, View, operations};
use crate::probe::Query;
use crate::recorder::{self, POLL_INTERVAL};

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
    #[arg(long, default_value = "count", value_parser = sort())]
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

fn sort() -> impl TypedValueParser<Value = Sort> {
    let names = Sort::VARIANTS.iter().map(|&sort| match sort {
        Sort::Time => PossibleValue::new("time").help("All their latencies, added up"),
        _ => PossibleValue::new(<&str>::from(sort)),
    });
    PossibleValuesParser::new(names).try_map(|name| name.parse::<Sort>())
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
    fn grouping(&self) -> Result<Vec<Dimension>, BadUsage> {
        let on_server = self.watched.nfsd;
        let mut by = Vec::new();
        for dimension in &self.by {
            let (id, remedy) = (dimension.id(), if on_server { "drop" } else { "add" });
            usage(
                Dimension::of_side(on_server).contains(dimension),
                format!("--by {id} is for the other side; {remedy} --nfsd"),
            )?;
            if !by.contains(dimension) {
                by.push(*dimension);
            }
        }
        Ok(match (by.is_empty(), on_server) {
            (true, true) => vec![Dimension::Op, Dimension::Client, Dimension::File],
            (true, false) => vec![Dimension::Op, Dimension::Process, Dimension::File],
            _ => by,
        })
    }
}

fn count(args: &TopArgs, screen: &mut Screen, is_live: bool) -> Result<Capture> {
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
        ..watched.query()?
    };
    let mut recorder = watched.start(query)?;
    if is_live {
        screen.run(&mut recorder, args.interval)?;
    }
    while !is_live && recorder.turn(POLL_INTERVAL) {}
    Ok(recorder.finish()?.1)
}

pub fn run(args: &TopArgs) -> Result<()> {
    let are_tables = (args.files.iter()).all(|file| FILE_FORMATS.contains(&file.format));
    usage(
        are_tables,
        "top has no stacks to draw; give -o a .offwake, .html, .json or .txt file",
    )?;
    let view = View {
        redactor: args.redact.then(|| *REDACTOR),
        ..View::default()
    };
    let mut screen = Screen::new(args.grouping()?, args.sort, view.clone());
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
        .inspect_err(|_| autosave::rescue(&capture, &view))?;
    recorder::ensure_whole(&capture)
}
