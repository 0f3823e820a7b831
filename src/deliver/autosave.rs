//! An incident does not repeat: saves a trace under a timestamped name, somewhere that works.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::capture::Capture;
use crate::console::note;
use crate::host::atomic_file;
use crate::host::mounts::MountTable;
use crate::output::{Format, View, units};

const SPARE_DIRECTORIES: [&str; 3] = ["/var/tmp", "/tmp", "/dev/shm"];
/// How many traces may start within one second.
const MAX_NAMESAKES: u32 = 100;

/// The current directory, then the spare ones, without those on NFS.
fn directories() -> impl Iterator<Item = PathBuf> {
    let mounts = MountTable::of("self");
    let all = std::env::current_dir()
        .into_iter()
        .chain(SPARE_DIRECTORIES.map(PathBuf::from));
    all.filter(move |directory| !mounts.is_on_nfs(directory))
}

pub fn choose_directory() -> Result<PathBuf> {
    match directories()
        .find(|directory| atomic_file::check_writable(&directory.join("offwake")).is_ok())
    {
        Some(directory) => Ok(directory),
        None => {
            bail!("cannot write to the current directory or /var/tmp; use -o FILE or --no-save")
        }
    }
}

fn save_capture(capture: &Capture, view: &View, directory: &Path) -> io::Result<PathBuf> {
    let mut content = Vec::new();
    Format::Capture.write(capture, view, &mut content)?;
    let stem = units::utc(capture.meta.start_unix_ns, "offwake-%Y%m%d-%H%M%S");
    for attempt in 1..=MAX_NAMESAKES {
        let suffix = if attempt == 1 {
            String::new()
        } else {
            format!("-{attempt}")
        };
        let path = directory.join(format!("{stem}{suffix}.offwake"));
        match atomic_file::write_new(&path, &content) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            outcome => return outcome.map(|()| path),
        }
    }
    Err(io::ErrorKind::AlreadyExists.into())
}

/// Saves the capture, the SVG and the folded stacks, and returns their paths.
pub fn save_all(capture: &Capture, view: &View, directory: &Path) -> Result<Vec<PathBuf>> {
    let save_each = || -> io::Result<_> {
        let capture_path = save_capture(capture, view, directory)?;
        let mut paths = Vec::new();
        for (ending, format) in [("svg", Format::Svg), ("folded", Format::Folded)] {
            let path = capture_path.with_extension(ending);
            atomic_file::write(&path, |out| format.write(capture, view, out))?;
            paths.push(path);
        }
        paths.push(capture_path);
        Ok(paths)
    };
    save_each().or_else(|error| bail!("cannot save in {}: {error}", directory.display()))
}

/// After an output has failed.
pub fn rescue(capture: &Capture, view: &View) {
    // The spare directories first: the failure was most likely in the current one.
    let mut directories: Vec<_> = directories().collect();
    directories.sort_by_key(|directory| !SPARE_DIRECTORIES.map(Path::new).contains(&&**directory));
    match directories
        .iter()
        .find_map(|directory| save_capture(capture, view, directory).ok())
    {
        Some(path) => note(format_args!(
            "Saved the capture as {} instead; render it with `offwake-nfs report`",
            path.display()
        )),
        None => note("The capture could not be saved anywhere else."),
    }
}
