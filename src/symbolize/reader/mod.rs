//! Reads binaries. This runs in a child process: one may be on the dead mount, or be hostile.

mod debug_files;
mod elf;
mod perf_map;
mod search;

use std::ffi::OsString;
use std::io::{self, BufRead};

use ahash::AHashMap;
use rustix::process::{Resource, Rlimit, setrlimit};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::unwinder::{Hop, Start, Unwinder};
use crate::child;
use crate::recording::{Binary, CodeSource, Id, StackCopy};
use debug_files::DebugFiles;
use elf::Elf;
use perf_map::PerfMap;
pub use search::Found;

pub const JOB: &str = "symbolize";
/// Each takes up to four descriptors, of the usual 1,024.
const MAX_OPEN_BINARIES: usize = 200;
const MAX_HEAP_BYTES: u64 = 2 << 30;

#[derive(Serialize, Deserialize)]
pub enum Question {
    /// Answered by `Option<Names>`.
    Names {
        id: Id,
        binary: Binary,
        offsets: Vec<u64>,
        /// Of a binary with more, unpacked, only the symbol table is read.
        max_dwarf_bytes: u64,
    },
    /// The stack's bytes follow. Answered by `Option<Hop>`.
    Unwind {
        id: Id,
        binary: Binary,
        start: Start,
        bytes: usize,
    },
    /// Answered by `Option<Vec<Place>>`.
    DebugNames {
        directories: Vec<OsString>,
        build_id: String,
        addresses: Vec<u64>,
    },
    /// In that file, or else in all that the process maps. Answered by `Vec<Found>`.
    Entries {
        function: String,
        path: Option<OsString>,
        pid: u32,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    pub file: Option<String>,
    pub line: Option<u32>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Place {
    pub address: Option<u64>,
    /// The function, then those inlined in it. Empty if it has no name.
    pub functions: Vec<Function>,
}

#[derive(Serialize, Deserialize)]
pub struct Names {
    pub build_id: Option<String>,
    pub places: Vec<Place>,
}

#[derive(Default)]
struct Reader {
    /// Held open, so that a binary that is deleted, or whose container ends, can still be read.
    binaries: AHashMap<Id, Elf>,
    perf_maps: AHashMap<Id, PerfMap>,
    debug_files: DebugFiles,
}

impl Reader {
    fn elf(&mut self, id: Id, binary: &Binary) -> Option<&mut Elf> {
        if !self.binaries.contains_key(&id) {
            self.binaries.insert(id, Elf::of(binary)?);
        }
        self.binaries.get_mut(&id)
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
        let elf = self.elf(id, binary)?;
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
        let elf = self.elf(id, binary)?;
        let offset = start.registers.ip - start.mapping.start + start.mapping.offset;
        let bias = start.registers.ip.wrapping_sub(elf.address_of(offset)?);
        Some(elf.unwinder().hop(start, bias, stack))
    }

    fn answer(&mut self, question: Question, input: &mut dyn BufRead) -> Value {
        if self.binaries.len() + self.perf_maps.len() >= MAX_OPEN_BINARIES {
            *self = Self::default();
        }
        match question {
            Question::Names {
                id,
                binary,
                offsets,
                max_dwarf_bytes,
            } => {
                json!(self.names(id, &binary, &offsets, max_dwarf_bytes))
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
                json!(read.and_then(|()| self.unwind(id, &binary, &start, &stack)))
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
    let mut reader = Reader::default();
    child::serve(|question, input| reader.answer(question, input))
}
