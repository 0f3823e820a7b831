//! Names and unwinding for user stacks.

use ahash::{AHashMap, AHashSet};

use super::reader::{Names, Place, Topic};
use super::readers::Readers;
use super::unwinder::{Hop, Start, Unwinder};
use crate::capture::{Frame, Loss, LossKind, Origin};
use crate::host::text::text;
use crate::recording::{Binary, CodeSource, End, Id, Stack, StackCopy, UserFrame};

const USUAL_DWARF_BYTES: u64 = 32 << 20;
const LARGE_DWARF_BYTES: u64 = 512 << 20;
const LIBC_NAMES: [&str; 4] = ["libc.so", "libc-", "ld-linux", "ld-2."];
/// A stack with one of these among its outermost frames lacks nothing of the program's.
#[rustfmt::skip]
const FIRST_FUNCTIONS: &[&str] = &[
    "__clone", "__clone3", "__libc_start_call_main", "__libc_start_main", "_start", "clone",
    "clone3", "main", "runtime.goexit", "runtime.goexit.abi0", "start_thread",
];

/// How much was asked of user stacks.
#[derive(Clone, Copy, Default)]
pub struct Effort {
    /// A slow wait with a stack by frame pointers is then a loss.
    pub unwinds_slow_waits: bool,
    /// The programs then count those losses, but for waits that began before the trace.
    pub unwinds_every_wait: bool,
    pub reads_large_dwarf: bool,
    pub reads_libc_dwarf: bool,
}

#[derive(Default)]
struct Module {
    binary: Binary,
    build_id: Option<String>,
    unreadable: bool,
    has_bad_dwarf: bool,
    has_bad_tables: bool,
}

impl Module {
    /// Reading DWARF takes several times its size in memory, on a host that may have none to spare.
    fn max_dwarf_bytes(&self, effort: Effort) -> u64 {
        let name = std::path::Path::new(&self.binary.path).file_name();
        let name = name.unwrap_or_default().as_encoded_bytes();
        // It and its loader are in every program, and their lines seldom tell anything.
        let is_libc = (LIBC_NAMES.iter()).any(|start| name.starts_with(start.as_bytes()));
        match effort.reads_large_dwarf {
            _ if self.has_bad_dwarf || is_libc && !effort.reads_libc_dwarf => 0,
            true => LARGE_DWARF_BYTES,
            false => USUAL_DWARF_BYTES,
        }
    }
}

#[derive(Default)]
pub struct UserSymbols {
    modules: AHashMap<Id, Module>,
    places: AHashMap<UserFrame, Place>,
    readers: Readers,
    pub effort: Effort,
}

/// The function at a place and those inlined there, or else one frame called `otherwise`.
pub fn frames_at(otherwise: &str, mut origin: Origin, place: &Place) -> Vec<Frame> {
    origin.address = place.address.map(|address| address.saturating_add(1));
    if place.functions.is_empty() {
        return vec![Frame::new(otherwise, origin)];
    }
    let frames = place.functions.iter().enumerate().map(|(depth, function)| {
        (origin.file, origin.line) = (function.file.clone(), function.line);
        origin.inlined = depth > 0;
        Frame::new(&function.name, origin.clone())
    });
    frames.collect()
}

/// `frames` are outermost first.
pub fn reaches_first_function<'a>(frames: impl Iterator<Item = &'a Frame>) -> bool {
    let mut outermost = frames.filter(|frame| !frame.origin().inlined).take(3);
    outermost.any(|frame| FIRST_FUNCTIONS.contains(&&*frame.name))
}

impl UserSymbols {
    pub fn add_binary(&mut self, binary: Binary) {
        self.modules.entry(binary.id).or_insert(Module {
            binary,
            ..Module::default()
        });
    }

    pub fn look_up(&mut self, frames: &[UserFrame]) {
        for run in frames.chunk_by(|a, b| a.binary == b.binary) {
            let new = run.iter().filter(|frame| !self.places.contains_key(frame));
            let new = Vec::from_iter(new.copied());
            if let Some(first) = new.first() {
                let places = self.ask(first.binary, &new).unwrap_or_default();
                self.places.extend(new.into_iter().zip(places));
            }
        }
    }

    fn ask(&mut self, id: Id, frames: &[UserFrame]) -> Option<Vec<Place>> {
        let module = self.modules.get_mut(&id)?;
        while !module.unreadable && module.binary.source != CodeSource::Vdso {
            // A return address may lie just past a function whose last act is a call.
            let offsets = frames.iter().map(|frame| frame.offset.saturating_sub(1));
            let topic = Topic::Names(offsets.collect(), module.max_dwarf_bytes(self.effort));
            match self.readers.ask::<Names>(&module.binary, topic, &[]) {
                Ok(Some(names)) => {
                    module.build_id = names.build_id;
                    return Some(names.places);
                }
                Err(_) if !module.has_bad_dwarf => module.has_bad_dwarf = true,
                _ => module.unreadable = true,
            }
        }
        None
    }

    /// Follows frame pointers through a binary that can't be read.
    pub fn unwind(&mut self, start: Start, stack: &StackCopy) -> Hop {
        let (id, sp) = (start.mapping.binary, start.registers.sp);
        let module = self.modules.get_mut(&id).filter(|module| {
            !module.unreadable && !module.has_bad_tables && module.binary.source != CodeSource::Vdso
        });
        let by_tables = module.and_then(|module| {
            let rest = stack
                .bytes
                .get(usize::try_from(sp.checked_sub(stack.base)?).ok()?..)?;
            let hop = (self.readers).ask(&module.binary, Topic::Unwind(start, rest.len()), rest);
            module.has_bad_tables = hop.is_err();
            hop.ok()?
        });
        by_tables.unwrap_or_else(|| Unwinder::default().hop(&start, 0, stack))
    }

    fn frames(&self, frame: &UserFrame) -> Vec<Frame> {
        let Some(module) = self.modules.get(&frame.binary) else {
            return vec![Frame::named(Frame::UNKNOWN)];
        };
        let path = text(module.binary.path.as_encoded_bytes());
        let name = path.rsplit('/').next().unwrap_or(&path);
        let name = format!("[{name}+{:#x}]", frame.offset);
        let origin = Origin {
            module: Some(path),
            build_id: module.build_id.clone(),
            offset: Some(frame.offset),
            ..Origin::default()
        };
        frames_at(
            &name,
            origin,
            self.places.get(frame).unwrap_or(&Place::default()),
        )
    }

    /// Outermost first.
    pub fn name(&self, stack: &Stack<UserFrame>) -> Vec<Frame> {
        let mut frames = Vec::from_iter(stack.frames.iter().rev().flat_map(|at| self.frames(at)));
        if stack.end != End::Reached && !reaches_first_function(frames.iter()) {
            frames.insert(0, Frame::named(Frame::TRUNCATED));
        }
        frames
    }

    pub fn binaries(&self) -> impl Iterator<Item = Id> {
        self.modules.keys().copied()
    }

    /// Keeps the names of `frames` alone, and gives readers and mounts that failed another chance.
    pub fn forget(&mut self, unused: &AHashSet<Id>, frames: &AHashSet<UserFrame>) {
        let in_use: AHashSet<_> = frames.iter().map(|frame| frame.binary).collect();
        (self.modules).retain(|id, _| in_use.contains(id) || !unused.contains(id));
        self.modules
            .values_mut()
            .for_each(|module| module.unreadable = false);
        self.places.retain(|frame, _| frames.contains(frame));
        self.readers = Readers::default();
    }

    pub fn loss(&self) -> Loss {
        let unread = self.modules.values().filter(|module| module.unreadable);
        Loss::counted(LossKind::SymbolsUnread, unread.count() as u64)
    }
}
