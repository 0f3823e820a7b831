//! `offwake-nfs now`: who is blocked on NFS this instant.

use anyhow::Result;
use clap::Args;

use crate::cli::redaction::REDACTOR;
use crate::cli::values::SummaryOrJson;
use crate::console::print;
use crate::{now, output};

#[derive(Debug, Args)]
pub struct NowArgs {
    /// What standard output carries
    #[arg(long, default_value = "summary")]
    format: SummaryOrJson,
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
    print(|out| output::now::write(&capture, args.format == SummaryOrJson::Json, out))
}
