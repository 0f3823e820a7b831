//! Reads the kernel's tables.

use std::os::fd::AsRawFd;

use anyhow::Result;
use libbpf_rs::{MapCore, MapFlags};

use super::sys;

/// Two tables that take turns, so that one can be read while the programs fill the other.
#[derive(Default)]
pub struct Turns {
    odd_is_active: bool,
}

impl Turns {
    /// Swaps them, and moves each entry of the one that was in use to `bytes`.
    pub fn drain<M: MapCore>(
        &mut self,
        [active, even, odd]: [&M; 3],
        with_keys: bool,
        bytes: &mut Vec<u8>,
    ) -> Result<()> {
        let (full, empty) = match self.odd_is_active {
            true => (odd, even),
            false => (even, odd),
        };
        // This returns once no program uses the full one any more.
        let fd = empty.as_fd().as_raw_fd().to_ne_bytes();
        active.update(&0u32.to_ne_bytes(), &fd, MapFlags::ANY)?;
        self.odd_is_active ^= true;
        Ok(sys::drain(full, |key, value| {
            bytes.extend(if with_keys { key } else { &[] });
            bytes.extend(value);
        })?)
    }
}

pub fn clear(table: &impl MapCore) {
    for key in Vec::from_iter(table.keys()) {
        let _may_be_evicted = table.delete(&key);
    }
}
