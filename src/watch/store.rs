//! The directory of incidents, kept within its budget.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use regex::Regex;
use rustix::fs::{FlockOperation, flock};

use super::directory::Directory;
use crate::host::atomic_file;
use crate::host::mounts::MountTable;
use crate::output::units;

const PATIENCE: Duration = Duration::from_secs(8);

/// Only plain files with such a name are ever deleted.
static OWN_FILE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^(offwake-incident-[0-9]{8}-[0-9]{6}(?:-[0-9]+)?)\.(?:offwake|html|txt)$";
    Regex::new(pattern).expect("the pattern is valid")
});

pub struct Store {
    directory: Directory,
    budget_bytes: u64,
}

/// Follows links on a thread, since one may lead to a dead mount.
fn is_on_nfs(directory: &Path) -> bool {
    let mounts = MountTable::of("self");
    if mounts.is_on_nfs(directory) {
        return true;
    }
    let (sender, answer) = crossbeam_channel::bounded(1);
    let directory = directory.to_owned();
    thread::spawn(move || {
        sender.send(
            directory
                .ancestors()
                .find_map(|path| path.canonicalize().ok()),
        )
    });
    match answer.recv_timeout(PATIENCE) {
        Ok(real) => real.is_some_and(|real| mounts.is_on_nfs(&real)),
        Err(_) => true,
    }
}

impl Store {
    pub fn open(directory: &Path, budget_bytes: u64) -> Result<Self> {
        let path = std::path::absolute(directory)?;
        let name = path.display();
        ensure!(
            !is_on_nfs(&path),
            "{name} is on NFS, and would stall with it; give --dir a local directory"
        );
        let directory = Directory::make(&path).map_err(|error| {
            anyhow!("cannot use {name}: {error}; give --dir a directory of your own, or a new one")
        })?;
        ensure!(
            flock(&directory.file, FlockOperation::NonBlockingLockExclusive).is_ok(),
            "another recorder is using {name}; stop it, or give --dir another directory"
        );
        // A disk that is full now may not be when it matters.
        if let Err(error) = atomic_file::write_in(&directory.own_path(), "offwake", None) {
            ensure!(
                is_full(&error),
                "cannot write in {name}: {error}; give --dir a writable directory"
            );
        }
        Ok(Self {
            directory,
            budget_bytes,
        })
    }

    /// Each incident's files and their sizes, oldest first.
    fn incidents(&self) -> BTreeMap<String, Vec<(PathBuf, u64)>> {
        let mut incidents = BTreeMap::<_, Vec<_>>::new();
        for entry in fs::read_dir(self.directory.own_path())
            .into_iter()
            .flatten()
            .flatten()
        {
            let name = entry.file_name();
            if let Some(parts) = name.to_str().and_then(|name| OWN_FILE.captures(name))
                && let Some(file) = entry.metadata().ok().filter(fs::Metadata::is_file)
            {
                let files = incidents.entry(parts[1].to_owned()).or_default();
                files.push((entry.path(), file.len()));
            }
        }
        incidents
    }

    /// A name that no incident has.
    pub fn new_name(&self, unix_ns: i64) -> String {
        let (stem, taken) = (
            units::utc(unix_ns, "offwake-incident-%Y%m%d-%H%M%S"),
            self.incidents(),
        );
        let mut names = (2..).map(|number| format!("{stem}-{number}"));
        match taken.contains_key(&stem) {
            true => names
                .find(|name| !taken.contains_key(name))
                .unwrap_or_default(),
            false => stem,
        }
    }

    /// Deletes the oldest incidents but `name`, until so many bytes are freed.
    fn free(&self, name: &str, mut bytes: u64) {
        for (_, files) in self.incidents().into_iter().filter(|other| other.0 != name) {
            if bytes == 0 {
                return;
            }
            for (path, size) in files {
                if fs::remove_file(path).is_ok() {
                    bytes = bytes.saturating_sub(size);
                }
            }
        }
    }

    /// Writes or replaces one of an incident's files. On a full disk it may free as much as it needs.
    pub fn write(
        &mut self,
        name: &str,
        ending: &str,
        content: &[u8],
        may_free: bool,
    ) -> io::Result<PathBuf> {
        if self.directory.is_deleted() {
            *self =
                Self::open(self.directory.name(), self.budget_bytes).map_err(io::Error::other)?;
        }
        let (directory, file_name) = (self.directory.own_path(), format!("{name}.{ending}"));
        let (path, size) = (directory.join(&file_name), content.len() as u64);
        let incidents = self.incidents();
        let bytes = |files: &Vec<(PathBuf, u64)>| -> u64 {
            files
                .iter()
                .filter(|file| file.0 != path)
                .map(|file| file.1)
                .sum()
        };
        if incidents.get(name).map_or(0, bytes) + size > self.budget_bytes {
            return Err(io::Error::other("it alone would exceed --budget"));
        }
        let all_bytes = incidents.values().map(bytes).sum::<u64>() + size;
        self.free(name, all_bytes.saturating_sub(self.budget_bytes));
        let write = || atomic_file::write_in(&directory, &file_name, Some(content));
        match write() {
            Err(error) if is_full(&error) && may_free => {
                self.free(name, size);
                write()
            }
            outcome => outcome,
        }
        .map(|()| self.directory.public_path().join(file_name))
    }
}

fn is_full(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
    )
}
