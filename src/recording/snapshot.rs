//! User stacks that have yet to be unwound.

use serde::{Deserialize, Serialize};

use super::names::{Id, StackRef};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Registers {
    pub ip: u64,
    pub sp: u64,
    pub fp: u64,
    /// On arm64.
    pub lr: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    pub offset: u64,
    pub binary: Id,
}

/// May hold anything that the process does, so it is never saved.
pub struct StackCopy {
    pub base: u64,
    pub bytes: Vec<u8>,
}

pub enum Memory {
    /// Another snapshot of the same id is to follow.
    Promised,
    Copied(StackCopy),
    /// It can be read from outside while the thread has been switched out no more often than this.
    Asleep {
        tid: u32,
        switches: u64,
    },
}

pub struct Snapshot {
    pub id: Id,
    /// Serves if the memory never comes.
    pub fallback: StackRef,
    /// Names the process's mappings.
    pub space: Id,
    pub registers: Registers,
    /// Then the instruction pointer is no return address.
    pub is_sample: bool,
    pub memory: Memory,
}

/// How to recognize a stack without unwinding it.
pub struct StackLayout {
    pub space: Id,
    pub registers: Registers,
    pub stack: Id,
    /// The place and the value of each return address.
    pub slots: Vec<(u64, u64)>,
}
