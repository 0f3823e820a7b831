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
pub use messages::{Found, Names, OtherUsersFile, Place, Question, Topic};
use perf_map::PerfMap;

pub const JOB: &str = "symbolize";
/// Each takes up to four descriptors, of the usual 1,024.
const MAX_OPEN_BINARIES: usize = 200;
const MAX_HEAP_BYTES: u64 = 2 << 30;

#[derive(Default)]
struct Reader {
    /// Held open, so that a binary that is deleted, or whose container ends, can still be read.
    binaries: AHashMap<Id, Elf>,
    perf_maps: AHashMap<Id, PerfMap>,
    debug_files: DebugFiles,
}

impl Reader {
    fn open(&mut self, binary: &Binary, may_give_up_rights: bool) -> Result<(), OtherUsersFile> {
        let is_new = binary.source == CodeSource::File && !self.binaries.contains_key(&binary.id);
        let Some(file) = is_new.then(|| elf::find(binary)).flatten() else {
            return Ok(());
        };
        if let Some(owner) = owners::untrusted_owner(&file)
            && !(may_give_up_rights && owners::give_up_rights(owner).is_ok())
        {
            return Err(OtherUsersFile);
        }
        let elf = Elf::new(file).map(|elf| with_debug_file(elf, binary.pid));
        self.binaries.extend(elf.map(|elf| (binary.id, elf)));
        Ok(())
    }

    fn perf_map(&mut self, binary: &Binary) -> &PerfMap {
        let map = self.perf_maps.entry(binary.id).or_default();
        map.update(binary.pid);
        map
    }

    fn names(&mut self, binary: &Binary, offsets: &[u64], max_dwarf_bytes: u64) -> Option<Names> {
        if binary.source == CodeSource::Generated {
            let map = self.perf_map(binary);
            return Some(Names {
                build_id: None,
                places: offsets.iter().map(|&address| map.place(address)).collect(),
            });
        }
        let elf = self.binaries.get(&binary.id)?;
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

    fn unwind(&mut self, binary: &Binary, start: &Start, stack: &StackCopy) -> Option<Hop> {
        if binary.source == CodeSource::Generated {
            let is_python = self.perf_map(binary).is_python(start.registers.ip);
            return Some(match is_python {
                true => Hop::over_trampoline(start, stack),
                false => Unwinder::default().hop(start, 0, stack),
            });
        }
        let elf = self.binaries.get_mut(&binary.id)?;
        let offset = start.registers.ip - start.mapping.start + start.mapping.offset;
        let bias = start.registers.ip.wrapping_sub(elf.address_of(offset)?);
        Some(elf.unwinder().hop(start, bias, stack))
    }

    fn answer(&mut self, question: Question, input: &mut dyn BufRead) -> Value {
        if self.binaries.len() + self.perf_maps.len() >= MAX_OPEN_BINARIES {
            (self.binaries, self.perf_maps) = Default::default();
        }
        match question {
            Question::About(binary, topic, is_own) => {
                let opened = self.open(&binary, is_own);
                let answer = match topic {
                    Topic::Names(offsets, most) => json!(self.names(&binary, &offsets, most)),
                    Topic::Unwind(start, length) => {
                        let (base, mut bytes) = (start.registers.sp, vec![0; length]);
                        let stack = input
                            .read_exact(&mut bytes)
                            .map(|()| StackCopy { base, bytes });
                        json!(
                            stack
                                .ok()
                                .and_then(|stack| self.unwind(&binary, &start, &stack))
                        )
                    }
                };
                json!(opened.map(|()| answer))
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

pub fn serve() -> io::Result<()> {
    for (resource, most) in [(Resource::Data, MAX_HEAP_BYTES), (Resource::Core, 0)] {
        let (current, maximum) = (Some(most), Some(most));
        // A lower limit that we inherited stays.
        let _ = setrlimit(resource, Rlimit { current, maximum });
    }
    let mut reader = Reader::default();
    helper::serve(|question, input| reader.answer(question, input))
}
