//! Cuts the kernel's BTF down to the types that the programs name.
//!
//! libbpf searches all 100,000 types for each of ours, which would be a fifth of the time to start.

use indexmap::IndexSet;

use super::{HEADER_BYTES, MAGIC, Place, Types, kind, kind_of};

struct Slimmer<'a> {
    types: &'a Types,
    /// In the order of their new ids.
    kept: IndexSet<Place>,
    strings: Vec<u8>,
}

impl Slimmer<'_> {
    fn keep_name(&mut self, file: usize, offset: &mut u32) -> Option<()> {
        if *offset != 0 {
            let name = self.types.name(file, *offset)?;
            *offset = self.strings.len() as u32;
            self.strings.extend(name.iter().chain(&[0]));
        }
        Some(())
    }

    fn keep_type(&mut self, file: usize, id: &mut u32) {
        if let Some(place) = self.types.place(file, *id) {
            *id = self.kept.insert_full(place).0 as u32 + 1;
        }
    }

    /// Renumbers a type, and keeps those that it contains. Every pointer becomes one to void.
    fn copy(&mut self, place @ (file, _): Place) -> Option<Vec<u32>> {
        let mut record = self.types.record(place)?.to_vec();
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

/// The structs and enums that were looked for, as a file of BTF.
pub fn slim(types: &Types) -> Option<Vec<u8>> {
    let is_typedef = |&place: &Place| types.record(place).map(kind_of) == Some(kind::TYPEDEF);
    let places = types.found.iter().map(|found| found.1);
    let mut slimmer = Slimmer {
        types,
        kept: places.filter(|place| !is_typedef(place)).collect(),
        strings: vec![0],
    };
    let (mut words, mut copied) = (Vec::new(), 0);
    while let Some(&place) = slimmer.kept.get_index(copied) {
        words.extend(slimmer.copy(place)?);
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
