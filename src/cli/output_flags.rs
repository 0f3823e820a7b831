//! The flags that say what to write, and where.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, ValueEnum};

use super::redaction::REDACTOR;
use super::values;
use crate::analysis::cause::Cause;
use crate::analysis::select::Selection;
use crate::capture::Stacks;
use crate::deliver::OutputFile;
use crate::output::{Format, Root, Sides, View};

#[derive(Clone, Copy, Debug, ValueEnum)]
enum FormatName {
    Summary,
    Folded,
    /// bcc's multi-line text
    Stacks,
    Json,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum SideName {
    Both,
    /// As offcputime
    Blocked,
    /// As wakeuptime
    Waker,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum RootName {
    Cause,
    File,
    Host,
    Mount,
    Server,
    Task,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// Write FILE, in the format that its ending names; repeatable
    #[arg(short = 'o', long = "output", value_name = "FILE", value_parser = values::output_file())]
    pub files: Vec<OutputFile>,
    /// What standard output carries
    #[arg(long, conflicts_with = "folded")]
    format: Option<FormatName>,
    /// The same as --format folded
    #[arg(short, long)]
    folded: bool,
    /// What stands at the root of the graph and of folded stacks
    #[arg(long, default_value = "task")]
    by: RootName,
    /// Show only waits on the NFS mount at PATH; a saved capture keeps them all
    #[arg(long, value_name = "PATH")]
    mount: Option<PathBuf>,
    /// Show only waits with these causes
    #[arg(long = "cause", value_name = "ID,…", value_delimiter = ',')]
    #[arg(value_parser = values::cause())]
    causes: Vec<Cause>,
    /// Show only waits on this file, below this directory, or on a path that ends so; repeatable
    #[arg(long = "file", value_name = "PATH", value_parser = NonEmptyStringValueParser::new())]
    paths: Vec<String>,
    /// Replace paths, addresses and the names of hosts and tasks by placeholders, in every format
    #[arg(long)]
    redact: bool,
    /// Above each waker, stack what the lock's holder or the state manager was blocked on
    #[arg(long)]
    chain: bool,
    /// Which half of each pair to show
    #[arg(long, default_value = "both")]
    side: SideName,
    /// Only user frames
    #[arg(short = 'U', long, conflicts_with = "kernel_stacks_only")]
    user_stacks_only: bool,
    /// Only kernel frames
    #[arg(short = 'K', long)]
    kernel_stacks_only: bool,
    /// Put a "-" frame between user and kernel frames
    #[arg(short, long)]
    delimited: bool,
    /// Add the source file and line to user frames that have debug information
    #[arg(long)]
    lines: bool,
    /// Leave the labels file, task and waker out of a .pb.gz, for a store that indexes them
    #[arg(long)]
    few_labels: bool,
}

impl OutputArgs {
    /// The format of standard output, if one was asked for.
    pub fn format(&self) -> Option<Format> {
        let named = self.format.map(|name| match name {
            FormatName::Summary => Format::Summary,
            FormatName::Folded => Format::Folded,
            FormatName::Stacks => Format::Stacks,
            FormatName::Json => Format::Json,
        });
        named.or(self.folded.then_some(Format::Folded))
    }

    pub fn view(&self) -> View {
        View {
            sides: match self.side {
                SideName::Both => Sides::Both,
                SideName::Blocked => Sides::Blocked,
                SideName::Waker => Sides::Waker,
            },
            stacks: match (self.user_stacks_only, self.kernel_stacks_only) {
                (true, _) => Stacks::User,
                (_, true) => Stacks::Kernel,
                _ => Stacks::Both,
            },
            delimited: self.delimited,
            lines: self.lines,
            root: match self.by {
                RootName::Cause => Root::Cause,
                RootName::File => Root::File,
                RootName::Host => Root::Host,
                RootName::Mount => Root::Mount,
                RootName::Server => Root::Server,
                RootName::Task => Root::Task,
            },
            mount: self.mount.clone(),
            chain: self.chain,
            selection: Selection {
                causes: self.causes.clone(),
                files: self.paths.clone(),
                ..Selection::default()
            },
            redactor: self.redact.then(|| *REDACTOR),
            few_labels: self.few_labels,
        }
    }
}
