//! Cuts the kernel's BTF down to the types that the programs name.
//!
//! libbpf searches all 100,000 types for each of ours, which would be a fifth of the time to start.

use std::fs::{self, File};
use std::io::Write;

use ahash::AHashSet;
use indexmap::IndexSet;
use rustix::fs::{MemfdFlags, memfd_create};

use crate::recording::until_nul;

const DECLARATIONS: &str = include_str!("../../bpf/kernel.h");
const MODULES: [&str; 3] = ["sunrpc", "nfs", "nfsv4"];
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

struct Slimmer<'a> {
    /// The kernel's comes first.
    files: &'a [Btf],
    /// By file and index, in the order of their new ids.
    kept: IndexSet<(usize, usize)>,
    strings: Vec<u8>,
}

impl<'a> Slimmer<'a> {
    fn name(&self, file: usize, offset: u32) -> Option<&'a [u8]> {
        let strings = match (offset as usize).checked_sub(self.files[0].strings.len()) {
            Some(own) => self.files[file].strings.get(own..),
            None => self.files[0].strings.get(offset as usize..),
        };
        strings.map(until_nul)
    }

    fn keep_name(&mut self, file: usize, offset: &mut u32) -> Option<()> {
        if *offset != 0 {
            let name = self.name(file, *offset)?;
            *offset = self.strings.len() as u32;
            self.strings.extend(name.iter().chain(&[0]));
        }
        Some(())
    }

    fn keep_type(&mut self, file: usize, id: &mut u32) {
        if let Some(index) = (*id as usize).checked_sub(1) {
            let own = index.checked_sub(self.files[0].types());
            *id = self
                .kept
                .insert_full(own.map_or((0, index), |own| (file, own)))
                .0 as u32
                + 1;
        }
    }

    /// Renumbers a type, and keeps those that it contains. Every pointer becomes one to void.
    fn copy(&mut self, file: usize, index: usize) -> Option<Vec<u32>> {
        let mut record = self.files[file].record(index)?.to_vec();
        self.keep_name(file, &mut record[0])?;
        match kind_of(&record) {
            kind::POINTER => record[2] = 0,
            kind::TYPEDEF..=kind::RESTRICT | kind::TYPE_TAG => self.keep_type(file, &mut record[2]),
            kind::ARRAY => record[3..5]
                .iter_mut()
                .for_each(|id| self.keep_type(file, id)),
            found @ (kind::STRUCT | kind::UNION | kind::ENUM | kind::ENUM64) => {
                for member in record[3..].chunks_mut(if found == kind::ENUM { 2 } else { 3 }) {
                    self.keep_name(file, &mut member[0])?;
                    if matches!(found, kind::STRUCT | kind::UNION) {
                        self.keep_type(file, &mut member[1]);
                    }
                }
            }
            _ => {}
        }
        Some(record)
    }
}

fn slim(files: &[Btf], wanted: &AHashSet<&[u8]>) -> Option<Vec<u8>> {
    let mut slimmer = Slimmer {
        files,
        kept: IndexSet::new(),
        strings: vec![0],
    };
    for (file, btf) in files.iter().enumerate() {
        for index in 0..btf.types() {
            let record = btf.record(index)?;
            if matches!(kind_of(record), kind::STRUCT | kind::ENUM | kind::ENUM64)
                && wanted.contains(slimmer.name(file, record[0])?)
            {
                slimmer.kept.insert((file, index));
            }
        }
    }
    let (mut words, mut copied) = (Vec::new(), 0);
    while let Some(&(file, index)) = slimmer.kept.get_index(copied) {
        words.extend(slimmer.copy(file, index)?);
        copied += 1;
    }
    let (types, strings): (&[u8], _) = (bytemuck::cast_slice(&words), &slimmer.strings);
    let sections = [
        HEADER_BYTES,
        0,
        types.len() as u32,
        types.len() as u32,
        strings.len() as u32,
    ];
    let (magic, version) = (MAGIC.to_ne_bytes(), [1, 0]);
    Some(
        [
            &magic,
            &version,
            bytemuck::cast_slice(&sections),
            types,
            strings,
        ]
        .concat(),
    )
}

/// The structs and enums of kernel.h, without the `___suffix` that tells their variants apart.
fn declared_names() -> AHashSet<&'static [u8]> {
    let names = DECLARATIONS.lines().filter_map(|line| {
        let declared = (line.strip_prefix("struct ")).or(line.strip_prefix("enum "))?;
        Some(declared.split_once(" {")?.0.split("___").next()?.as_bytes())
    });
    names.collect()
}

/// `None` if the kernel's BTF has anything unfamiliar in it; libbpf then reads it whole.
pub fn file() -> Option<File> {
    let read = |name| fs::read(format!("/sys/kernel/btf/{name}")).ok();
    let files = [read("vmlinux")?]
        .into_iter()
        .chain(MODULES.into_iter().filter_map(read));
    let files: Vec<_> = files
        .map(|bytes| Btf::parse(&bytes))
        .collect::<Option<_>>()?;
    let mut file = File::from(memfd_create("btf", MemfdFlags::CLOEXEC).ok()?);
    file.write_all(&slim(&files, &declared_names())?).ok()?;
    Some(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn btf(words: &[u32], strings: &str) -> Btf {
        let (types, length) = (4 * words.len() as u32, strings.len() as u32);
        let header = [0x0001_eb9f, HEADER_BYTES, 0, types, types, length];
        let bytes = [
            bytemuck::cast_slice(&header),
            bytemuck::cast_slice(words),
            strings.as_bytes(),
        ];
        Btf::parse(&bytes.concat()).unwrap()
    }

    #[test]
    fn a_modules_struct_keeps_what_it_contains_and_not_what_it_points_to() {
        let (int, pointer, two_members) =
            (kind::INT << 24, kind::POINTER << 24, kind::STRUCT << 24 | 2);
        let kernel = btf(
            &[5, kind::STRUCT << 24, 0, 1, int, 4, 32, 0, pointer, 1],
            "\0int\0big\0",
        );
        let module = btf(&[9, two_members, 16, 5, 3, 0, 14, 2, 64], "task\0n\0");
        let slim = slim(&[kernel, module], &[&b"task"[..]].into()).unwrap();
        let slim = Btf::parse(&slim).unwrap();
        assert_eq!(slim.strings, b"\0task\0big\0n\0int\0");
        assert_eq!(
            slim.words,
            [
                1,
                two_members,
                16,
                6,
                2,
                0,
                10,
                3,
                64,
                0,
                pointer,
                0,
                12,
                int,
                4,
                32
            ]
        );
    }

    #[test]
    fn variants_go_by_the_kernels_name() {
        let names = declared_names();
        assert!(names.contains(&b"task_struct"[..]) && names.contains(&b"bpf_func_id"[..]));
        assert!(!names.iter().any(|name| name.ends_with(b"5_14")));
    }
}
