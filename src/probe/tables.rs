//! Reads the kernel's tables.

use std::os::fd::AsRawFd;

use anyhow::Result;
use bytemuck::Pod;
use libbpf_rs::{MapCore, MapFlags};

use super::sys::from_bytes;

/// Every entry of a table that no program is changing.
///
/// Not in batches: libbpf-rs 0.27 takes a short batch for the last, but the kernel ends one early
/// whenever the next bucket would not fit.
pub fn entries<K: Pod, V: Pod>(map: &impl MapCore, remove: bool) -> Result<Vec<(K, V)>> {
    let mut entries = Vec::new();
    for key in Vec::from_iter(map.keys()) {
        let value = map.lookup(&key, MapFlags::ANY)?;
        entries.extend(value.map(|value| (from_bytes(&key), from_bytes(&value))));
        if remove {
            map.delete(&key)?;
        }
    }
    Ok(entries)
}

/// Two tables that take turns, so that one can be read while the programs fill the other.
#[derive(Default)]
pub struct Turns {
    odd_is_active: bool,
}

impl Turns {
    /// Returns the table that was in use, once no program uses it any more.
    pub fn swap<'a, M: MapCore>(&mut self, active: &M, even: &'a M, odd: &'a M) -> Result<&'a M> {
        let (full, empty) = match self.odd_is_active {
            true => (odd, even),
            false => (even, odd),
        };
        let fd = empty.as_fd().as_raw_fd().to_ne_bytes();
        active.update(&0u32.to_ne_bytes(), &fd, MapFlags::ANY)?;
        self.odd_is_active ^= true;
        Ok(full)
    }
}
