//! Reads the kernel's descriptions of its types, and of its modules' types.

mod slim;
#[cfg(test)]
mod tests;

use std::fs;

use ahash::AHashSet;

use crate::host::text::{text, until_nul};
pub use slim::slim;

pub const DIRECTORY: &str = "/sys/kernel/btf";
const MAGIC: u16 = 0xeb9f;
const HEADER_BYTES: u32 = 24;

/// The kinds of type, as Documentation/bpf/btf.rst numbers them.
mod kind {
    pub const INT: u32 = 1;
    pub const POINTER: u32 = 2;
    pub const ARRAY: u32 = 3;
    pub const STRUCT: u32 = 4;
    pub const UNION: u32 = 5;
    pub const ENUM: u32 = 6;
    pub const FORWARD: u32 = 7;
    pub const TYPEDEF: u32 = 8;
    pub const RESTRICT: u32 = 11;
    pub const FUNCTION: u32 = 12;
    pub const PROTOTYPE: u32 = 13;
    pub const VARIABLE: u32 = 14;
    pub const SECTION: u32 = 15;
    pub const FLOAT: u32 = 16;
    pub const DECLARATION_TAG: u32 = 17;
    pub const TYPE_TAG: u32 = 18;
    pub const ENUM64: u32 = 19;
}

/// One file. A module's types and strings are numbered on from the kernel's.
struct Btf {
    words: Vec<u32>,
    /// Where each type starts among the words, and where the last one ends.
    starts: Vec<usize>,
    strings: Vec<u8>,
}

fn kind_of(record: &[u32]) -> u32 {
    record[1] >> 24 & 0x1f
}

impl Btf {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let header: [u32; 6] = bytemuck::pod_read_unaligned(bytes.get(..HEADER_BYTES as usize)?);
        (bytes[..2] == MAGIC.to_ne_bytes()).then_some(())?;
        let body = bytes.get(header[1] as usize..)?;
        let section = |at: usize| {
            body.get(header[at] as usize..)?
                .get(..header[at + 1] as usize)
        };
        let mut words = vec![0; header[3] as usize / 4];
        let types = section(2).filter(|types| types.len() % 4 == 0)?;
        bytemuck::cast_slice_mut(&mut words).copy_from_slice(types);
        let (mut starts, mut at) = (vec![0], 0);
        while let Some(record) = words.get(at..at + 3) {
            let members = (record[1] & 0xffff) as usize;
            at += 3 + match kind_of(record) {
                kind::INT | kind::VARIABLE | kind::DECLARATION_TAG => 1,
                kind::ARRAY => 3,
                kind::STRUCT | kind::UNION | kind::SECTION | kind::ENUM64 => 3 * members,
                kind::ENUM | kind::PROTOTYPE => 2 * members,
                kind::POINTER | kind::FORWARD..=kind::FUNCTION | kind::FLOAT | kind::TYPE_TAG => 0,
                _ => return None,
            };
            starts.push(at);
        }
        let strings = section(4)?.into();
        (at == words.len()).then_some(Self {
            words,
            starts,
            strings,
        })
    }

    fn types(&self) -> usize {
        self.starts.len() - 1
    }

    fn record(&self, index: usize) -> Option<&[u32]> {
        Some(&self.words[*self.starts.get(index)?..*self.starts.get(index + 1)?])
    }
}

/// A type's file, and its index there.
type Place = (usize, usize);

pub struct Types {
    /// The kernel's comes first.
    files: Vec<Btf>,
    /// The wanted names. As in libbpf, a name comes from the first file that has it.
    found: Vec<(String, Place)>,
}

impl Types {
    /// `None` if there is no BTF, or it has anything unfamiliar in it.
    pub fn read(modules: &[&str], wanted: &AHashSet<&[u8]>) -> Option<Self> {
        let read = |name: &str| fs::read(format!("{DIRECTORY}/{name}")).ok();
        let modules = modules.iter().copied().filter_map(read);
        let files = [read("vmlinux")?].into_iter().chain(modules);
        Self::new(
            files
                .map(|bytes| Btf::parse(&bytes))
                .collect::<Option<_>>()?,
            wanted,
        )
    }

    fn new(files: Vec<Btf>, wanted: &AHashSet<&[u8]>) -> Option<Self> {
        let mut types = Self {
            files,
            found: Vec::new(),
        };
        for file in 0..types.files.len() {
            for index in 0..types.files[file].types() {
                let record = types.record((file, index))?;
                let is_named = matches!(
                    kind_of(record),
                    kind::STRUCT | kind::ENUM | kind::ENUM64 | kind::TYPEDEF
                );
                if is_named && wanted.contains(types.name(file, record[0])?) {
                    let name = text(types.name(file, record[0])?);
                    if types.find(&name).is_none_or(|first| first.0 == file) {
                        types.found.push((name, (file, index)));
                    }
                }
            }
        }
        Some(types)
    }

    fn find(&self, name: &str) -> Option<Place> {
        Some(self.found.iter().find(|found| found.0 == name)?.1)
    }

    fn record(&self, (file, index): Place) -> Option<&[u32]> {
        self.files[file].record(index)
    }

    fn name(&self, file: usize, offset: u32) -> Option<&[u8]> {
        let strings = match (offset as usize).checked_sub(self.files[0].strings.len()) {
            Some(own) => self.files[file].strings.get(own..),
            None => self.files[0].strings.get(offset as usize..),
        };
        strings.map(until_nul)
    }

    /// Of the type that this file knows by this id; `None` for void.
    fn place(&self, file: usize, id: u32) -> Option<Place> {
        let index = (id as usize).checked_sub(1)?;
        let own = index.checked_sub(self.files[0].types());
        Some(own.map_or((0, index), |own| (file, own)))
    }

    /// As `place`, seen through typedefs, qualifiers and pointers.
    fn target(&self, file: usize, id: u32) -> Option<Place> {
        let place = self.place(file, id)?;
        let record = self.record(place)?;
        match kind_of(record) {
            kind::POINTER | kind::TYPEDEF..=kind::RESTRICT | kind::TYPE_TAG => {
                self.target(file, record[2])
            }
            _ => Some(place),
        }
    }

    /// The name of a struct, or of one that is pointed to. Any other type has an empty one.
    fn struct_name(&self, file: usize, id: u32) -> String {
        let name = || {
            let place = self.target(file, id)?;
            let record = self.record(place)?;
            matches!(kind_of(record), kind::STRUCT | kind::FORWARD).then_some(())?;
            self.name(place.0, record[0]).map(text)
        };
        name().unwrap_or_default()
    }

    /// A member's offset in bytes, and the file and id of its type.
    fn member(&self, place @ (file, _): Place, field: &str) -> Option<(u32, usize, u32)> {
        let record = self.record(place)?;
        matches!(kind_of(record), kind::STRUCT | kind::UNION).then_some(())?;
        record[3..].chunks(3).find_map(|member| {
            // The top byte may hold a bit field's width.
            let offset = (member[2] & 0xff_ffff) / 8;
            match self.name(file, member[0])? {
                b"" => {
                    let (inner, file, id) = self.member(self.target(file, member[1])?, field)?;
                    Some((offset + inner, file, id))
                }
                name => (name == field.as_bytes()).then_some((offset, file, member[1])),
            }
        })
    }

    pub fn has(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    pub fn offset(&self, structure: &str, field: &str) -> Option<u32> {
        Some(self.member(self.find(structure)?, field)?.0)
    }

    /// The name of the struct that a field is.
    pub fn field_struct(&self, structure: &str, field: &str) -> Option<String> {
        let (_, file, id) = self.member(self.find(structure)?, field)?;
        Some(self.struct_name(file, id))
    }

    pub fn enum_values(&self, name: &str) -> Option<Vec<(String, u32)>> {
        let place = self.find(name)?;
        let record = self
            .record(place)
            .filter(|record| kind_of(record) == kind::ENUM)?;
        let values = record[3..].chunks(2);
        values
            .map(|value| Some((text(self.name(place.0, value[0])?), value[1])))
            .collect()
    }

    /// For a typedef of a pointer to a function, the struct that each argument points to.
    pub fn arguments(&self, typedef: &str) -> Option<Vec<String>> {
        let place = self.find(typedef)?;
        let place = self.target(place.0, self.record(place)?[2])?;
        let record = self
            .record(place)
            .filter(|record| kind_of(record) == kind::PROTOTYPE)?;
        let arguments = record[3..].chunks(2);
        Some(
            arguments
                .map(|argument| self.struct_name(place.0, argument[1]))
                .collect(),
        )
    }
}
