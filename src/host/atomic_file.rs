//! Writes files whole or not at all, readable only by the person who asked for them.
//!
//! The directory may be on the stalled mount, so a child process does the writing. It puts the
//! file in place only on a second request, which a child that was given up on never gets.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, Write};
use std::os::unix::fs::{OpenOptionsExt, fchown};
use std::path::Path;
use std::time::Duration;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use tempfile::TempPath;

use super::descriptor::path_through;
use super::helper::{self, Helper};
use super::owners;

pub const JOB: &str = "save";
const CHECK_PATIENCE: Duration = Duration::from_secs(8);
const WRITE_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Action {
    Check,
    Replace,
    Create,
}

#[derive(Serialize, Deserialize)]
struct Request {
    action: Action,
    path: OsString,
    /// The length of the content that follows; `None` puts the written file in place.
    bytes: Option<usize>,
}

/// An errno.
type Answer = Result<(), i32>;

fn save(child: &Helper, action: Action, path: &Path, content: &[u8]) -> io::Result<()> {
    let ask = |bytes, content, patience| {
        let path = path.into();
        let request = Request {
            action,
            path,
            bytes,
        };
        let answer: Answer = child.ask(&request, content, patience)?;
        answer.map_err(io::Error::from_raw_os_error)
    };
    let patience = match action {
        Action::Check => CHECK_PATIENCE,
        _ => WRITE_PATIENCE,
    };
    ask(Some(content.len()), content, patience)?;
    ask(None, &[], patience).map_err(|error| match error.kind() {
        // A rename that has been sent to the server cannot be called back.
        io::ErrorKind::TimedOut if action != Action::Check => io::Error::new(
            error.kind(),
            format!("{error}, and the file may still appear when it does"),
        ),
        _ => error,
    })
}

/// Fails as `write` would, and leaves nothing behind.
pub fn check_writable(path: &Path) -> io::Result<()> {
    save(&Helper::spawn(JOB)?, Action::Check, path, &[])
}

pub fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut content = Vec::new();
    fill(&mut content)?;
    save(&Helper::spawn(JOB)?, Action::Replace, path, &content)
}

/// Fails with `AlreadyExists` rather than replace a file.
pub fn write_new(path: &Path, content: &[u8]) -> io::Result<()> {
    save(&Helper::spawn(JOB)?, Action::Create, path, content)
}

/// As `write`, for a `directory` such as /proc/self/fd/3, which means nothing in a running child.
/// Without content, as `check_writable`.
pub fn write_in(directory: &Path, name: &str, content: Option<&[u8]>) -> io::Result<()> {
    let child = Helper::spawn_in(JOB, Some(directory))?;
    let action = content.map_or(Action::Check, |_| Action::Replace);
    let path = Path::new("/proc/self/cwd").join(name);
    save(&child, action, &path, content.unwrap_or_default())
}

fn give_to_sudo_user(file: &File) {
    let [user, group] = owners::sudo_ids();
    // Some filesystems have no owners; the file is still worth keeping.
    let _ = fchown(file, user, group);
}

/// Writes a temporary file beside `path`.
fn write_beside(action: Action, path: &Path, content: &[u8]) -> io::Result<TempPath> {
    if path.is_dir() {
        return Err(Errno::ISDIR.into());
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
    match rustix::fs::open(directory, flags, Mode::RUSR | Mode::WUSR) {
        Ok(nameless) => {
            let file = File::from(nameless);
            fill(&file)?;
            let handle = path_through(&file);
            let link = |name: &Path| Ok(linkat(CWD, &handle, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
            Ok(names.make_in(directory, link)?.into_temp_path())
        }
        Err(_) => {
            let mut options = File::options();
            let options = options.write(true).create_new(true).mode(0o600);
            let named = names.make_in(directory, |name| options.open(name))?;
            fill(named.as_file())?;
            Ok(named.into_temp_path())
        }
    }
}

fn perform(
    request: Request,
    input: &mut dyn BufRead,
    written: &mut Option<TempPath>,
) -> io::Result<()> {
    let path = Path::new(&request.path);
    if let Some(bytes) = request.bytes {
        let mut content = vec![0; bytes];
        input.read_exact(&mut content)?;
        *written = Some(write_beside(request.action, path, &content)?);
        return Ok(());
    }
    let written = written.take().ok_or(Errno::NOENT)?;
    match request.action {
        Action::Create => written.persist_noclobber(path)?,
        Action::Replace => written.persist(path)?,
        Action::Check => {}
    }
    Ok(())
}

pub fn serve() -> io::Result<()> {
    // Dropping it deletes the temporary file.
    let mut written = None;
    helper::serve(|request, input| -> Answer {
        perform(request, input, &mut written)
            .map_err(|error| error.raw_os_error().unwrap_or(Errno::IO.raw_os_error()))
    })
}
