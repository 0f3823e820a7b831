//! `offwake-nfs generate`: man pages and completions, from the same definitions as `--help`.

use anyhow::Result;
use clap::{Args, Command, Subcommand};
use clap_complete::Shell;

use super::values::BadUsage;
use crate::console::print;

#[derive(Debug, Args)]
pub struct GenerateArgs {
    #[command(subcommand)]
    what: What,
}

#[derive(Debug, Subcommand)]
enum What {
    /// The man page of the program, or of one command
    Man { command: Option<String> },
    /// A shell's completions
    Completions { shell: Shell },
}

pub fn run(args: &GenerateArgs, program: Command) -> Result<()> {
    let mut program = program.disable_help_subcommand(true);
    program.build();
    let mut text = Vec::new();
    match &args.what {
        What::Completions { shell } => {
            clap_complete::generate(*shell, &mut program, "offwake-nfs", &mut text);
            // For bash, clap_complete 4.6 spells the hyphen in our name in two ways.
            text = String::from_utf8(text)?
                .replace("offwake__subcmd__nfs", "offwake__nfs")
                .into();
        }
        What::Man { command } => {
            let subject = match command {
                None => Some(&program),
                Some(name) => program.find_subcommand(name),
            };
            let subject = subject.ok_or(BadUsage(
                "there is no such command; --help lists them".into(),
            ))?;
            clap_mangen::Man::new(subject.clone()).render(&mut text)?;
        }
    }
    print(|out| out.write_all(&text))
}
