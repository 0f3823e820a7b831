//! Finds a binary's debug file by its build id.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use ahash::AHashMap;

use super::elf::Elf;
use super::plain_file::open_plain_file;
use crate::host::owners;

const MAX_ENTRIES_SEARCHED: usize = 50_000;

fn open(path: &Path) -> Option<Elf> {
    Elf::new(open_plain_file(path)?)
}

/// In the layouts of /usr/lib/debug and of debuginfod's cache.
fn by_build_id(directory: &Path, build_id: &str, open: fn(&Path) -> Option<Elf>) -> Option<Elf> {
    build_id
        .bytes()
        .all(|digit| digit.is_ascii_hexdigit())
        .then_some(())?;
    let (head, rest) = build_id.split_at_checked(2)?;
    let names = [
        format!(".build-id/{head}/{rest}.debug"),
        format!("{build_id}/debuginfo"),
    ];
    let mut found = names.iter().filter_map(|name| open(&directory.join(name)));
    found.find(|elf| elf.build_id.as_deref() == Some(build_id))
}

/// Looks where the process would, and then where we would.
pub fn with_debug_file(mut elf: Elf, pid: u32) -> Elf {
    let open_trusted = |path: &Path| {
        Elf::new(open_plain_file(path).filter(|file| owners::untrusted_owner(file).is_none())?)
    };
    if let Some(build_id) = elf.build_id.as_ref().filter(|_| elf.dwarf_bytes == 0) {
        let roots = [
            format!("/proc/{pid}/root/usr/lib/debug"),
            "/usr/lib/debug".into(),
        ];
        let found =
            (roots.iter()).find_map(|root| by_build_id(Path::new(root), build_id, open_trusted));
        elf.debug_file = found.map(Box::new);
    }
    elf
}

/// Every ELF file below the directories, by build id; of several, the one with the most DWARF.
fn index(directories: &[OsString]) -> AHashMap<String, (u64, PathBuf)> {
    let mut files = AHashMap::<_, (u64, PathBuf)>::new();
    let mut pending = Vec::from_iter(directories.iter().map(PathBuf::from));
    let mut entries_left = MAX_ENTRIES_SEARCHED;
    while let Some(directory) = pending.pop() {
        for entry in fs::read_dir(directory)
            .into_iter()
            .flatten()
            .flatten()
            .take(entries_left)
        {
            entries_left -= 1;
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push(entry.path());
            } else if let Some(Elf {
                build_id: Some(id),
                dwarf_bytes,
                ..
            }) = open(&entry.path())
            {
                let best = files.entry(id).or_default();
                *best = (dwarf_bytes, entry.path()).max(best.clone());
            }
        }
    }
    files
}

#[derive(Default)]
pub struct DebugFiles(Option<AHashMap<String, (u64, PathBuf)>>);

impl DebugFiles {
    pub fn search(&mut self, directories: &[OsString], build_id: &str) -> Option<Elf> {
        let mut laid_out = directories.iter().map(Path::new);
        (laid_out.find_map(|directory| by_build_id(directory, build_id, open))).or_else(|| {
            open(
                &self
                    .0
                    .get_or_insert_with(|| index(directories))
                    .get(build_id)?
                    .1,
            )
        })
    }
}
