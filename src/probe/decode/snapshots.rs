//! Snapshots of user stacks, and the mappings that they are unwound by.

use super::waits;
use crate::probe::sys::from_bytes;
use crate::probe::sys::types::{self, snapshot_form};
use crate::recording::{Mapping, Memory, Registers, Snapshot, StackCopy, StackRef};

pub fn mapping(event: &types::mapping_event) -> Mapping {
    Mapping {
        start: event.start,
        end: event.end,
        offset: event.offset,
        binary: event.binary,
    }
}

pub fn snapshot(bytes: &[u8]) -> Snapshot {
    let event: types::snapshot_event = from_bytes(bytes);
    let types::user_registers { ip, sp, lr, fp } = event.registers;
    let (memory, fallback) = match snapshot_form(event.form) {
        snapshot_form::SNAPSHOT_PROMISED => (Memory::Promised, waits::stack(event.fallback)),
        snapshot_form::SNAPSHOT_OF_SLEEPER => (
            Memory::Asleep {
                tid: event.tid,
                switches: event.switches,
            },
            waits::stack(event.fallback),
        ),
        _ => {
            let bytes = bytes.get(size_of_val(&event)..).unwrap_or_default().into();
            let base = event.base;
            (Memory::Copied(StackCopy { base, bytes }), StackRef::Missed)
        }
    };
    Snapshot {
        id: event.id,
        fallback,
        space: event.space,
        registers: Registers { ip, sp, fp, lr },
        is_sample: event.form == snapshot_form::SNAPSHOT_OF_SAMPLE.0,
        memory,
    }
}
