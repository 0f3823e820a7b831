//! Writes files whole or not at all, readable only by the person who asked for them.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::fchown;
use std::path::Path;

use tempfile::NamedTempFile;

fn directory_of(path: &Path) -> &Path {
    match path.parent() {
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    }
}

/// Created with mode 0600.
fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    builder
        .prefix(".offwake-")
        .make_in(directory_of(path), |path| {
            use std::os::unix::fs::OpenOptionsExt;
            File::options()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(path)
        })
}

fn give_to_sudo_user(file: &File) {
    let id = |name| std::env::var(name).ok()?.parse().ok();
    if rustix::process::geteuid().is_root() {
        // Some filesystems have no owners; the file is still worth keeping.
        let _ = fchown(file, id("SUDO_UID"), id("SUDO_GID"));
    }
}

/// Fails as `write` would, and leaves nothing behind.
pub fn check_writable(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    temporary_beside(path).map(drop)
}

pub fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let file = temporary_beside(path)?;
    give_to_sudo_user(file.as_file());
    let mut out = BufWriter::new(file.as_file());
    fill(&mut out)?;
    out.into_inner()?.sync_all()?;
    file.persist(path)?;
    Ok(())
}
