//! Reads binaries. This runs in a helper process: one may be on the dead mount, or be hostile.

mod debug_files;
mod elf;
mod messages;
mod perf_map;
mod plain_file;
mod search;

use std::io::{self, BufRead};

use ahash::AHashMap;
use rustix::process::{Resource, Rlimit, setrlimit};
use serde_json::{Value, json};

use super::unwinder::{Hop, Start, Unwinder};
use crate::host::{helper, owners};
use crate::recording::{Binary, CodeSource, Id, StackCopy};
use debug_files::{DebugFiles, with_debug_file};
use elf::Elf;
pub use messages::{Found, Names, OtherUsersFile, Place, Question};
use perf_map::PerfMap;

pub const JOB: &str = "symbolize";
/// The same, by a process that gives up its rights before it parses another user's file.
pub const OTHER_USERS_JOB: &str = "symbolize-unprivileged";
/// Each takes up to four descriptors, of the usual 1,024.
const MAX_OPEN_BINARIES: usize = 200;
const MAX_HEAP_BYTES: u64 = 2 << 30;

#[derive(Default)]
struct Reader {
    may_give_up_rights: bool,
    /// Held open, so that a binary that is deleted, or whose container ends, can still be read.
    binaries: AHashMap<Id, Elf>,
    perf_maps: AHashMap<Id, PerfMap>,
    debug_files: DebugFiles,
}

impl Reader {
    fn open(&mut self, id: Id, binary: &Binary) -> Result<(), OtherUsersFile> {
        let is_new = binary.source == CodeSource::File && !self.binaries.contains_key(&id);
        let Some(file) = is_new.then(|| elf::find(binary)).flatten() else {
            return Ok(());
        };
        if let Some(owner) = owners::untrusted_owner(&file)
            && !(self.may_give_up_rights && owners::give_up_rights(owner).is_ok())
        {
            return Err(OtherUsersFile);
        }
        let elf = Elf::new(file).map(|elf| with_debug_file(elf, binary.pid));
        self.binaries.extend(elf.map(|elf| (id, elf)));
        Ok(())
    }

    fn perf_map(&mut self, id: Id, binary: &Binary) -> &PerfMap {
        let map = self.perf_maps.entry(id).or_default();
        map.update(binary.pid);
        map
    }

    fn names(
        &mut self,
        id: Id,
        binary: &Binary,
        offsets: &[u64],
        max_dwarf_bytes: u64,
    ) -> Option<Names> {
        if binary.source == CodeSource::Generated {
            let map = self.perf_map(id, binary);
            return Some(Names {
                build_id: None,
                places: offsets.iter().map(|&address| map.place(address)).collect(),
            });
        }
        let elf = self.binaries.get(&id)?;
        let places = offsets.iter().map(|&offset| {
            let address = elf.address_of(offset);
            address
                .map(|address| elf.place(address, max_dwarf_bytes))
                .unwrap_or_default()
        });
        Some(Names {
            places: places.collect(),
            build_id: elf.build_id.clone(),
        })
    }

    fn unwind(&mut self, id: Id, binary: &Binary, start: &Start, stack: &StackCopy) -> Option<Hop> {
        if binary.source == CodeSource::Generated {
            let is_python = self.perf_map(id, binary).is_python(start.registers.ip);
            return Some(match is_python {
                true => Hop::over_trampoline(start, stack),
                false => Unwinder::default().hop(start, 0, stack),
            });
        }
        let elf = self.binaries.get_mut(&id)?;
        let offset = start.registers.ip - start.mapping.start + start.mapping.offset;
        let bias = start.registers.ip.wrapping_sub(elf.address_of(offset)?);
        Some(elf.unwinder().hop(start, bias, stack))
    }

    fn answer(&mut self, question: Question, input: &mut dyn BufRead) -> Value {
        if self.binaries.len() + self.perf_maps.len() >= MAX_OPEN_BINARIES {
            (self.binaries, self.perf_maps) = Default::default();
        }
        match question {
            Question::Names {
                id,
                binary,
                offsets,
                max_dwarf_bytes,
            } => {
                json!((self.open(id, &binary)).map(|()| self.names(
                    id,
                    &binary,
                    &offsets,
                    max_dwarf_bytes
                )))
            }
            Question::Unwind {
                id,
                binary,
                start,
                bytes,
            } => {
                let mut stack = StackCopy {
                    base: start.registers.sp,
                    bytes: vec![0; bytes],
                };
                let read = input.read_exact(&mut stack.bytes).ok();
                let opened = self.open(id, &binary);
                json!(opened.map(|()| read.and_then(|()| self.unwind(id, &binary, &start, &stack))))
            }
            Question::DebugNames {
                directories,
                build_id,
                addresses,
            } => {
                let found = self.debug_files.search(&directories, &build_id);
                let places =
                    |elf: Elf| Vec::from_iter(addresses.iter().map(|&at| elf.place(at, u64::MAX)));
                json!(found.map(places))
            }
            Question::Entries {
                function,
                path,
                pid,
            } => json!(search::entries(&function, path, pid)),
        }
    }
}

pub fn serve(job: &str) -> io::Result<()> {
    let most = Some(MAX_HEAP_BYTES);
    // A lower limit that we inherited stays.
    let _ = setrlimit(
        Resource::Data,
        Rlimit {
            current: most,
            maximum: most,
        },
    );
    let _ = setrlimit(
        Resource::Core,
        Rlimit {
            current: Some(0),
            maximum: Some(0),
        },
    );
    let mut reader = Reader {
        may_give_up_rights: job == OTHER_USERS_JOB,
        ..Reader::default()
    };
    helper::serve(|question, input| reader.answer(question, input))
}
