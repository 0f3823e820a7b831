//! `offwake-nfs explain`: names the cause of pasted kernel stacks.

use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use clap::Args;

use super::load;
use super::redaction::REDACTOR;
use super::values::SummaryOrJson;
use crate::capture::limits::Limited;
use crate::console::{note, print};
use crate::input::paste;
use crate::output::explain;

#[derive(Debug, Args)]
pub struct ExplainArgs {
    /// Text with kernel stacks in it, or - for standard input
    #[arg(default_value = "-")]
    file: PathBuf,
    /// What standard output carries
    #[arg(long, default_value = "summary")]
    format: SummaryOrJson,
    /// Replace the names of tasks by placeholders
    #[arg(long)]
    redact: bool,
}

pub fn run(args: &ExplainArgs) -> Result<()> {
    if args.file != Path::new("-") {
        let name = args.file.display().to_string();
        let file = load::open(&args.file).with_context(|| format!("cannot read {name}"))?;
        return explain(file, &name, args);
    }
    if io::stdin().is_terminal() {
        note("Paste the stacks, then press Ctrl-D.");
    }
    explain(io::stdin().lock(), "standard input", args)
}

fn explain(input: impl Read, name: &str, args: &ExplainArgs) -> Result<()> {
    let unreadable = |error| anyhow!("cannot read {name}: {error}");
    let mut stacks = paste::stacks(Limited::new(input, "holds"));
    let Some(first) = stacks.next().transpose().map_err(unreadable)? else {
        bail!(
            "no kernel stack found in {name}; give plain text with frames such as \
             \"nfs4_do_open+0x1a/0x30\": a hung-task message with its Call Trace, /proc/PID/stack, \
             or the kernel log after `echo w > /proc/sysrq-trigger`"
        );
    };
    let mut failure = None;
    let rest = stacks.map_while(|stack| stack.map_err(|error| failure = Some(error)).ok());
    let stacks = [first].into_iter().chain(rest).map(|mut stack| {
        if let Some(name) = stack.task.name.as_mut().filter(|_| args.redact) {
            *name = REDACTOR.task(name);
        }
        stack
    });
    print(|out| explain::write(stacks, args.format == SummaryOrJson::Json, out))?;
    failure.map(unreadable).map_or(Ok(()), Err)
}
