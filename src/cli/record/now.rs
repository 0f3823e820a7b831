//! `offwake-nfs now`: who is blocked on NFS this instant.

use anyhow::Result;
use clap::{Args, ValueEnum};

use crate::cli::redaction::REDACTOR;
use crate::console::print;
use crate::{now, output};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum FormatName {
    Summary,
    Json,
}

#[derive(Debug, Args)]
pub struct NowArgs {
    /// What standard output carries
    #[arg(long, default_value = "summary")]
    format: FormatName,
    /// Replace paths, addresses and the names of hosts and tasks by placeholders
    #[arg(long)]
    redact: bool,
}

pub fn run(args: &NowArgs) -> Result<()> {
    let capture = now::capture();
    let capture = match args.redact {
        true => REDACTOR.redact(&capture),
        false => capture,
    };
    print(|out| output::now::write(&capture, args.format == FormatName::Json, out))
}
