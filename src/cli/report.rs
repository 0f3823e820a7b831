//! `offwake-nfs report`: renders a saved capture.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;

use super::args::OutputArgs;
use super::deliver;
use crate::capture::{Capture, ReadError};

#[derive(Debug, Args)]
pub struct ReportArgs {
    /// A capture, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    output: OutputArgs,
}

fn read(path: &Path) -> Result<Capture, ReadError> {
    if path == Path::new("-") {
        Capture::read(io::stdin().lock())
    } else {
        Capture::read(File::open(path)?)
    }
}

pub fn run(args: &ReportArgs) -> Result<()> {
    let capture =
        read(&args.file).with_context(|| format!("cannot read {}", args.file.display()))?;
    let view = args.output.view();
    deliver::check_files(&args.output.files)?;
    deliver::to_files(&capture, &view, &args.output.files)?;
    let format = args.output.format().unwrap_or_else(deliver::default_format);
    deliver::to_stdout(&capture, &view, format)
}
