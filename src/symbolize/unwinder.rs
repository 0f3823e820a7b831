//! Unwinds a copy of a user stack for as long as it stays in one mapping.

use framehop::{ExplicitModuleSectionInfo, FrameAddress, Module, Unwinder as _};
use serde::{Deserialize, Serialize};

use crate::recording::{Mapping, Registers, StackCopy};

pub const MAX_FRAMES: usize = 512;
/// Above these, arm64 may keep a signature.
const ADDRESS_BITS: u64 = (1 << 48) - 1;

#[cfg(target_arch = "x86_64")]
mod native {
    use super::Registers;
    pub use framehop::x86_64::{
        CacheX86_64 as Cache, UnwindRegsX86_64, UnwinderX86_64 as Unwinder,
    };

    pub fn load(registers: Registers) -> UnwindRegsX86_64 {
        UnwindRegsX86_64::new(registers.ip, registers.sp, registers.fp)
    }

    pub fn store(ip: u64, native: &UnwindRegsX86_64) -> Registers {
        Registers {
            ip,
            sp: native.sp(),
            fp: native.bp(),
            lr: 0,
        }
    }
}

#[cfg(target_arch = "aarch64")]
mod native {
    use super::{ADDRESS_BITS, Registers};
    pub use framehop::aarch64::{CacheAarch64 as Cache, UnwinderAarch64 as Unwinder};
    use framehop::aarch64::{PtrAuthMask, UnwindRegsAarch64};

    pub fn load(Registers { sp, fp, lr, .. }: Registers) -> UnwindRegsAarch64 {
        UnwindRegsAarch64::new_with_ptr_auth_mask(PtrAuthMask(ADDRESS_BITS), lr, sp, fp)
    }

    pub fn store(ip: u64, native: &UnwindRegsAarch64) -> Registers {
        Registers {
            ip,
            sp: native.sp(),
            fp: native.fp(),
            lr: native.lr(),
        }
    }
}

pub struct Section {
    pub address: u64,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Start {
    pub registers: Registers,
    pub is_innermost: bool,
    pub mapping: Mapping,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Hop {
    /// Return addresses, innermost first. Only the last can lie outside the mapping.
    pub callers: Vec<u64>,
    /// The place and the value of each that was read from the stack.
    pub slots: Vec<(u64, u64)>,
    /// Those of the last caller, if the stack goes on.
    pub next: Option<Registers>,
    /// Whether the tables said that the last function has no caller.
    pub is_whole: bool,
}

fn word_at(stack: &StackCopy, address: u64) -> Option<u64> {
    let at = usize::try_from(address.checked_sub(stack.base)?).ok()?;
    Some(u64::from_ne_bytes(*stack.bytes.get(at..)?.first_chunk()?))
}

impl Hop {
    /// Python's trampolines have no tables, nor in 3.12 a frame pointer, but all take 16 bytes.
    pub fn over_trampoline(start: &Start, stack: &StackCopy) -> Self {
        let Registers { sp, fp, .. } = start.registers;
        let slot = sp.wrapping_add(8);
        let Some((saved, value)) = word_at(stack, sp).zip(word_at(stack, slot)) else {
            return Self::default();
        };
        let (ip, fp) = (value & ADDRESS_BITS, if fp == sp { saved } else { fp });
        Self {
            callers: vec![ip],
            slots: vec![(slot, value)],
            next: Some(Registers {
                ip,
                sp: sp.wrapping_add(16),
                fp,
                lr: ip,
            }),
            is_whole: false,
        }
    }
}

/// Without tables it follows frame pointers.
#[derive(Default)]
pub struct Unwinder {
    tables: native::Unwinder<Vec<u8>>,
    cache: native::Cache,
    has_tables: bool,
}

impl Unwinder {
    pub fn new(eh_frame: Option<Section>, header: Option<Section>) -> Self {
        let span = |section: &Section| {
            section.address..section.address.saturating_add(section.bytes.len() as u64)
        };
        let mut unwinder = Self {
            has_tables: eh_frame.is_some(),
            ..Self::default()
        };
        let sections = ExplicitModuleSectionInfo {
            eh_frame_svma: eh_frame.as_ref().map(span),
            eh_frame_hdr_svma: header.as_ref().map(span),
            eh_frame: eh_frame.map(|section| section.bytes),
            eh_frame_hdr: header.map(|section| section.bytes),
            ..Default::default()
        };
        // At the linker's addresses, so that it serves every process.
        let module = Module::new(String::new(), 0..u32::MAX.into(), 0, sections);
        unwinder.tables.add_module(module);
        unwinder
    }

    /// `bias` is how far the binary lies from the linker's addresses.
    pub fn hop(&mut self, start: &Start, bias: u64, stack: &StackCopy) -> Hop {
        let (mut hop, mut ip) = (Hop::default(), start.registers.ip);
        let mut registers = native::load(start.registers);
        while hop.callers.len() < MAX_FRAMES {
            let linked = ip.wrapping_sub(bias);
            let address = match FrameAddress::from_return_address(linked) {
                Some(address) if !start.is_innermost || !hop.callers.is_empty() => address,
                _ => FrameAddress::from_instruction_pointer(linked),
            };
            let mut reads = Vec::new();
            let mut read = |address| {
                // Below the stack pointer lie only registers that an epilogue has restored.
                let is_popped = address < start.registers.sp;
                let value = if is_popped {
                    Some(start.registers.fp)
                } else {
                    word_at(stack, address)
                };
                reads.extend(value.map(|value| (address, value)));
                value.ok_or(())
            };
            match (self.tables).unwind_frame(address, &mut registers, &mut self.cache, &mut read) {
                Ok(Some(caller)) => ip = caller,
                // After a read, the end is just a zero that it found.
                outcome => {
                    hop.is_whole = outcome.is_ok() && reads.is_empty() && self.has_tables;
                    break;
                }
            }
            hop.callers.push(ip);
            (hop.slots).extend(reads.into_iter().find(|read| read.1 & ADDRESS_BITS == ip));
            if !(start.mapping.start..start.mapping.end).contains(&ip) {
                hop.next = Some(native::store(ip, &registers));
                break;
            }
        }
        hop
    }
}
