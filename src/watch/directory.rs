//! A directory that no other user controls, held open so that its name no longer matters.

use std::fs::{self, File};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rustix::fs::{Mode, OFlags, PROC_SUPER_MAGIC, fstatfs, mkdirat, openat, readlinkat};
use rustix::io::Errno;

use crate::host::descriptor::path_through;
use crate::host::owners;

/// As in the kernel's own path walk.
const MAX_LINKS: u32 = 40;

pub struct Directory {
    pub file: File,
    /// Absolute, as it was given.
    name: PathBuf,
}

fn ensure_trusted(file: &File, what: &str) -> Result<()> {
    let owner = file.metadata()?.uid();
    ensure!(
        owners::trusted().contains(&owner),
        "{what} belongs to user {owner}, who could delete or redirect the incidents"
    );
    Ok(())
}

/// Walks a part at a time, and makes what is missing.
fn enter(start: File, path: &Path, links_followed: &mut u32) -> Result<File> {
    path.iter().try_fold(start, |parent, part| {
        let open = |flags| {
            let flags = OFlags::PATH | OFlags::CLOEXEC | flags;
            openat(&parent, part, flags, Mode::empty()).map(File::from)
        };
        let mut found = open(OFlags::DIRECTORY | OFlags::NOFOLLOW);
        if matches!(found, Err(Errno::NOENT)) {
            match mkdirat(&parent, part, Mode::RWXU) {
                Ok(()) | Err(Errno::EXIST) => found = open(OFlags::DIRECTORY | OFlags::NOFOLLOW),
                Err(error) => found = Err(error),
            }
        }
        if !matches!(found, Err(Errno::NOTDIR)) {
            return Ok(found?);
        }
        let link = open(OFlags::NOFOLLOW)?;
        ensure!(link.metadata()?.is_symlink(), Errno::NOTDIR);
        ensure_trusted(&link, &format!("the link {}", part.display()))?;
        // The text of /proc/PID/root does not say where it leads.
        if fstatfs(&link)?.f_type == PROC_SUPER_MAGIC {
            return Ok(open(OFlags::DIRECTORY)?);
        }
        *links_followed += 1;
        ensure!(*links_followed <= MAX_LINKS, Errno::LOOP);
        let target = std::ffi::OsString::from_vec(readlinkat(&link, "", [])?.into_bytes());
        enter(parent, Path::new(&target), links_followed)
    })
}

impl Directory {
    pub fn make(name: &Path) -> Result<Self> {
        let place = enter(File::open("/")?, name, &mut 0)?;
        ensure_trusted(&place, "it")?;
        Ok(Self {
            // Again, since a descriptor of a path alone cannot be locked.
            file: File::open(path_through(&place))?,
            name: name.into(),
        })
    }

    pub fn is_deleted(&self) -> bool {
        self.file.metadata().is_ok_and(|held| held.nlink() == 0)
    }

    pub fn name(&self) -> &Path {
        &self.name
    }

    /// Leads to it, in this process alone, whatever becomes of its name.
    pub fn own_path(&self) -> PathBuf {
        path_through(&self.file).into()
    }

    /// Where others find it now.
    pub fn public_path(&self) -> PathBuf {
        let identity = |path: &Path| fs::metadata(path).map(|of| (of.dev(), of.ino())).ok();
        match fs::read_link(self.own_path()) {
            Ok(moved) if identity(&moved) == identity(&self.own_path()) => moved,
            _ => self.name.clone(),
        }
    }
}
