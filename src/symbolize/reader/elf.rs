//! One ELF file, with its debug file if that is installed.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use blazesym::symbolize::source::{self, Source};
use blazesym::symbolize::{CodeInfo, Input, Symbolizer};
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, ReadCache, SymbolKind};

use super::messages::{Function, Place};
use super::plain_file::open_plain_file;
use crate::host::descriptor::path_through;
use crate::recording::Binary;
use crate::symbolize::unwinder::{Section, Unwinder};

const MAX_FILE_BYTES: u64 = 8 << 30;
const MAX_UNWIND_TABLE_BYTES: u64 = 128 << 20;
const MAX_NAME_BYTES: usize = 2048;
const MAX_INLINED: usize = 16;

pub struct Elf {
    file: File,
    pub build_id: Option<String>,
    /// Each one's place in the file, and its address.
    segments: Vec<(Range<u64>, u64)>,
    /// Of .debug_info, unpacked.
    pub dwarf_bytes: u64,
    pub debug_file: Option<Box<Elf>>,
    symbolizer: Symbolizer,
    unwinder: Option<Unwinder>,
}

/// Tries the path as the process sees it, as we and its parent do, then the mapping itself.
pub fn find(binary: &Binary) -> Option<File> {
    let path = PathBuf::from(&binary.path);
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
    .find_map(|candidate| open_plain_file(&candidate))
}

pub fn function(name: &str, source: Option<&CodeInfo>) -> Function {
    let cut = |text: &str| String::from_iter(text.chars().take(MAX_NAME_BYTES));
    Function {
        name: cut(name),
        file: source.map(|source| cut(&source.to_path().to_string_lossy())),
        line: source
            .and_then(|source| source.line)
            .filter(|&line| line > 0),
    }
}

impl Elf {
    pub fn new(file: File) -> Option<Self> {
        (file.metadata().ok()?.len() <= MAX_FILE_BYTES).then_some(())?;
        let cache = ReadCache::new(&file);
        let elf = object::File::parse(&cache).ok()?;
        let segments = elf.segments().map(|segment| {
            let (start, size) = segment.file_range();
            (start..start.saturating_add(size), segment.address())
        });
        let dwarf = (elf.section_by_name(".debug_info"))
            .and_then(|section| section.compressed_file_range().ok());
        let build_id = elf.build_id().ok().flatten().filter(|id| id.len() <= 64);
        let build_id = build_id.map(|id| id.iter().map(|byte| format!("{byte:02x}")).collect());
        let segments = segments.collect();
        drop(elf);
        Some(Self {
            build_id,
            segments,
            dwarf_bytes: dwarf.map_or(0, |range| range.uncompressed_size),
            file,
            debug_file: None,
            symbolizer: Symbolizer::new(),
            unwinder: None,
        })
    }

    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let (range, address) = self
            .segments
            .iter()
            .find(|segment| segment.0.contains(&offset))?;
        address.checked_add(offset - range.start)
    }

    fn offset_of(&self, address: u64) -> Option<u64> {
        self.segments.iter().find_map(|(range, first)| {
            let offset = address.checked_sub(*first)?.checked_add(range.start)?;
            range.contains(&offset).then_some(offset)
        })
    }

    fn look_up(&self, address: u64, reads_dwarf: bool) -> Option<Vec<Function>> {
        let source = Source::Elf(source::Elf {
            debug_syms: reads_dwarf,
            ..source::Elf::new(path_through(&self.file))
        });
        let found = self
            .symbolizer
            .symbolize_single(&source, Input::VirtOffset(address));
        let symbol = found.ok()?.into_sym()?;
        let inlined = symbol.inlined.iter().take(MAX_INLINED);
        let inlined = inlined.map(|inner| function(&inner.name, inner.code_info.as_ref()));
        let outermost = function(&symbol.name, symbol.code_info.as_deref());
        Some([outermost].into_iter().chain(inlined).collect())
    }

    pub fn place(&self, address: u64, max_dwarf_bytes: u64) -> Place {
        // The binary first: it has `read` where its debug file has `__GI___libc_read`.
        let files = || std::iter::once(self).chain(self.debug_file.as_deref());
        let functions = files()
            .filter(|elf| (1..=max_dwarf_bytes).contains(&elf.dwarf_bytes))
            .find_map(|elf| elf.look_up(address, true))
            .or_else(|| files().find_map(|elf| elf.look_up(address, false)));
        Place {
            address: Some(address),
            functions: functions.unwrap_or_default(),
        }
    }

    pub fn unwinder(&mut self) -> &mut Unwinder {
        self.unwinder.get_or_insert_with(|| {
            let cache = ReadCache::new(&self.file);
            let elf = object::File::parse(&cache).ok();
            let section = |name| {
                let section = elf.as_ref()?.section_by_name(name)?;
                (section.size() <= MAX_UNWIND_TABLE_BYTES).then_some(())?;
                Some(Section {
                    address: section.address(),
                    bytes: section.data().ok()?.into(),
                })
            };
            Unwinder::new(section(".eh_frame"), section(".eh_frame_hdr"))
        })
    }

    /// The file offsets of the functions whose symbol and address pass the test.
    pub fn entries(&self, test: impl Fn(&str, u64) -> bool) -> Vec<u64> {
        let mut offsets = Vec::new();
        for elf in self.debug_file.as_deref().into_iter().chain([self]) {
            let cache = ReadCache::new(&elf.file);
            let Ok(elf) = object::File::parse(&cache) else {
                continue;
            };
            let found = (elf.symbols().chain(elf.dynamic_symbols()))
                .filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.is_definition())
                .filter(|symbol| symbol.name().is_ok_and(|name| test(name, symbol.address())));
            offsets.extend(found.filter_map(|symbol| self.offset_of(symbol.address())));
        }
        offsets.sort_unstable();
        offsets.dedup();
        offsets
    }
}
