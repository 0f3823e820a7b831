//! Sends a capture to standard output and to the files asked for.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Result, anyhow};

use crate::capture::Capture;
use crate::console::{note, print};
use crate::host::atomic_file;
use crate::output::{Format, View, notes};

#[derive(Clone, Debug)]
pub struct OutputFile {
    pub path: PathBuf,
    pub format: Format,
}

pub fn default_format() -> Format {
    if io::stdout().is_terminal() {
        Format::Summary
    } else {
        Format::Folded
    }
}

fn unwritable(file: &OutputFile, error: &io::Error) -> anyhow::Error {
    let path = file.path.display();
    anyhow!("cannot write {path}: {error}; give -o a path in a writable directory with free space")
}

pub fn check_files(files: &[OutputFile]) -> Result<()> {
    files.iter().try_for_each(|file| {
        atomic_file::check_writable(&file.path).map_err(|error| unwritable(file, &error))
    })
}

pub fn to_files(capture: &Capture, view: &View, files: &[OutputFile]) -> Result<()> {
    fill_files(files, |format, out| format.write(capture, view, out))
}

/// Tries every file, and returns the first failure.
pub fn fill_files(
    files: &[OutputFile],
    write: impl Fn(Format, &mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let (mut outcome, mut saved) = (Ok(()), Vec::new());
    for file in files {
        match atomic_file::write(&file.path, |out| write(file.format, out)) {
            Ok(()) => saved.push(file.path.display()),
            Err(error) => outcome = outcome.and(Err(unwritable(file, &error))),
        }
    }
    // Only now, since standard error may be a pipe that nobody reads.
    for path in saved {
        note(format_args!("Saved {path}"));
    }
    outcome
}

pub fn note_caveats(capture: &Capture, view: &View) {
    notes::caveats_in(view, &view.narrow(capture))
        .iter()
        .for_each(note);
}

pub fn to_stdout(capture: &Capture, view: &View, format: Format) -> Result<()> {
    let printed = print(|out| format.write(capture, view, out));
    if capture.has_only_operations() && matches!(format, Format::Folded | Format::Stacks) {
        note("This capture is from `top`, and has no stacks. Use --format summary or json.");
    }
    if format != Format::Summary {
        note_caveats(capture, view);
    }
    printed
}
