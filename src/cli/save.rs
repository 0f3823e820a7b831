//! Writes files whole or not at all, readable only by the person who asked for them.
//!
//! The directory may be on the stalled mount, so a child process does the writing.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, fchown};
use std::path::Path;
use std::time::Duration;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat};
use serde::{Deserialize, Serialize};

use crate::child::{self, Child};

pub const JOB: &str = "save";
const CHECK_PATIENCE: Duration = Duration::from_secs(8);
const WRITE_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Action {
    Check,
    Replace,
    Create,
}

#[derive(Serialize, Deserialize)]
struct Request {
    action: Action,
    path: OsString,
    bytes: usize,
}

/// An errno.
type Answer = Result<(), i32>;

fn ask(action: Action, path: &Path, content: &[u8], patience: Duration) -> io::Result<()> {
    let request = Request {
        action,
        path: path.into(),
        bytes: content.len(),
    };
    let answer: Answer = Child::spawn(JOB)?.ask(&request, content, patience)?;
    answer.map_err(io::Error::from_raw_os_error)
}

/// Fails as `write` would, and leaves nothing behind.
pub fn check_writable(path: &Path) -> io::Result<()> {
    ask(Action::Check, path, &[], CHECK_PATIENCE)
}

pub fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut content = Vec::new();
    fill(&mut content)?;
    ask(Action::Replace, path, &content, WRITE_PATIENCE)
}

/// Fails with `AlreadyExists` rather than replace a file.
#[cfg(feature = "record")]
pub fn write_new(path: &Path, content: &[u8]) -> io::Result<()> {
    ask(Action::Create, path, content, WRITE_PATIENCE)
}

fn give_to_sudo_user(file: &File) {
    let id = |name| std::env::var(name).ok()?.parse().ok();
    if rustix::process::geteuid().is_root() {
        // Some filesystems have no owners; the file is still worth keeping.
        let _ = fchown(file, id("SUDO_UID"), id("SUDO_GID"));
    }
}

fn perform(action: Action, path: &Path, content: &[u8]) -> io::Result<()> {
    if path.is_dir() {
        return Err(rustix::io::Errno::ISDIR.into());
    }
    let directory = path.parent().filter(|parent| *parent != Path::new(""));
    let directory = directory.unwrap_or(Path::new("."));
    let fill = |mut file: &File| match action {
        // A full disk still has room for an empty file.
        Action::Check => file.write_all(b"\n"),
        _ => {
            give_to_sudo_user(file);
            file.write_all(content).and_then(|()| file.sync_all())
        }
    };
    let mut names = tempfile::Builder::new();
    let names = names.prefix(".offwake-");
    // Without a name until it is whole, where the filesystem can, so that SIGKILL leaves no part.
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let temporary = match rustix::fs::open(directory, flags, Mode::RUSR | Mode::WUSR) {
        Ok(nameless) => {
            let file = File::from(nameless);
            fill(&file)?;
            let handle = format!("/proc/self/fd/{}", file.as_raw_fd());
            let link = |name: &Path| Ok(linkat(CWD, &handle, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
            names.make_in(directory, link)?.into_temp_path()
        }
        Err(_) => {
            let mut options = File::options();
            let options = options.write(true).create_new(true).mode(0o600);
            let named = names.make_in(directory, |name| options.open(name))?;
            fill(named.as_file())?;
            named.into_temp_path()
        }
    };
    match action {
        Action::Create => temporary.persist_noclobber(path)?,
        Action::Replace => temporary.persist(path)?,
        Action::Check => {}
    }
    Ok(())
}

pub fn serve() -> io::Result<()> {
    child::serve(|request: Request, input| -> Answer {
        let mut content = vec![0; request.bytes];
        (input.read_exact(&mut content))
            .and_then(|()| perform(request.action, Path::new(&request.path), &content))
            .map_err(|error| {
                error
                    .raw_os_error()
                    .unwrap_or(rustix::io::Errno::IO.raw_os_error())
            })
    })
}
