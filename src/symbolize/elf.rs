//! Reads names from binaries. This runs in a child process: a binary may be on the dead mount.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ahash::AHashMap;
use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{Input, Symbolizer};
use serde::{Deserialize, Serialize};

use crate::child;
use crate::recording::{Binary, Id};

pub const JOB: &str = "symbolize";
/// Well under the usual limit on descriptors, of which blazesym takes as many again.
const MAX_OPEN_BINARIES: usize = 300;

#[derive(Serialize, Deserialize)]
pub struct Question {
    pub id: Id,
    pub binary: Binary,
    pub offsets: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub build_id: Option<String>,
    pub names: Vec<Option<String>>,
}

/// Tries the path as the process sees it, as we and its parent do, then the mapping itself.
fn open(binary: &Binary) -> Option<File> {
    let path = binary.path();
    let in_root_of = |pid: u32| {
        Path::new(&format!("/proc/{pid}/root")).join(path.strip_prefix("/").unwrap_or(&path))
    };
    let (start, end) = binary.mapping;
    let mapping = PathBuf::from(format!("/proc/{}/map_files/{start:x}-{end:x}", binary.pid));
    // Some filesystems put bits of their own in the upper half of an inode number.
    let is_same = |found: fs::Metadata| {
        found.is_file()
            && found.size() == binary.size
            && binary
                .inode
                .is_none_or(|inode| inode as u32 == found.ino() as u32)
    };
    [
        in_root_of(binary.pid),
        path.clone(),
        in_root_of(binary.parent_pid),
        mapping,
    ]
    .into_iter()
    .filter(|candidate| fs::metadata(candidate).is_ok_and(is_same))
    .find_map(|candidate| File::open(candidate).ok())
}

#[derive(Default)]
struct Reader {
    symbolizer: Symbolizer,
    /// Held open, so that a binary that is deleted, or whose container ends, can still be read.
    files: AHashMap<Id, File>,
}

impl Reader {
    fn answer(&mut self, question: &Question) -> Option<Answer> {
        if !self.files.contains_key(&question.id) {
            if self.files.len() >= MAX_OPEN_BINARIES {
                *self = Self::default();
            }
            self.files.insert(question.id, open(&question.binary)?);
        }
        let path = format!("/proc/self/fd/{}", self.files[&question.id].as_raw_fd());
        let source = Source::Elf(Elf {
            debug_syms: false,
            ..Elf::new(&path)
        });
        let found = self
            .symbolizer
            .symbolize(&source, Input::FileOffset(&question.offsets))
            .ok()?;
        let build_id = blazesym::helper::read_elf_build_id(&path).ok().flatten();
        Some(Answer {
            build_id: build_id.map(|id| id.iter().map(|byte| format!("{byte:02x}")).collect()),
            names: found
                .iter()
                .map(|found| Some(found.as_sym()?.name.to_string()))
                .collect(),
        })
    }
}

pub fn serve() -> io::Result<()> {
    let mut reader = Reader::default();
    child::serve(|question: Question, _| reader.answer(&question))
}
