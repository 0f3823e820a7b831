//! `offwake-nfs report`: renders saved captures or folded stacks.

use std::mem::ManuallyDrop;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::args::OutputArgs;
use super::filters::FilterArgs;
use super::{deliver, load};

#[derive(Debug, Args)]
pub struct ReportArgs {
    /// Captures or folded stacks, gzipped or not, or - for standard input; several are merged
    #[arg(required = true, value_name = "FILE")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    filters: FilterArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &ReportArgs) -> Result<()> {
    let view = args.filters.view(&args.output);
    // The process ends next, so freeing a large capture piece by piece would only waste time.
    let capture = ManuallyDrop::new(load::merged(&args.inputs, &view)?);
    deliver::check_files(&args.output.files)?;
    deliver::to_files(&capture, &view, &args.output.files)?;
    let format = args.output.format().unwrap_or_else(deliver::default_format);
    deliver::to_stdout(&capture, &view, format)
}
