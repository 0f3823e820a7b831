//! What the reader is asked, and what it answers.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use crate::recording::{Binary, Id};
use crate::symbolize::unwinder::Start;

#[derive(Serialize, Deserialize)]
pub enum Question {
    /// Answered by `Result<Option<Names>, OtherUsersFile>`.
    Names {
        id: Id,
        binary: Binary,
        offsets: Vec<u64>,
        /// Of a binary with more, unpacked, only the symbol table is read.
        max_dwarf_bytes: u64,
    },
    /// The stack's bytes follow. Answered by `Result<Option<Hop>, OtherUsersFile>`.
    Unwind {
        id: Id,
        binary: Binary,
        start: Start,
        bytes: usize,
    },
    /// Answered by `Option<Vec<Place>>`.
    DebugNames {
        directories: Vec<OsString>,
        build_id: String,
        addresses: Vec<u64>,
    },
    /// In that file, or else in all that the process maps. Answered by `Vec<Found>`.
    Entries {
        function: String,
        path: Option<OsString>,
        pid: u32,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    pub file: Option<String>,
    pub line: Option<u32>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Place {
    pub address: Option<u64>,
    /// The function, then those inlined in it. Empty if it has no name.
    pub functions: Vec<Function>,
}

#[derive(Serialize, Deserialize)]
pub struct Names {
    pub build_id: Option<String>,
    pub places: Vec<Place>,
}

#[derive(Serialize, Deserialize)]
pub struct Found {
    pub path: OsString,
    /// The device and the inode.
    pub file: (u64, u64),
    pub offset: u64,
}

/// This reader keeps root's rights, and so does not parse it.
#[derive(Serialize, Deserialize)]
pub struct OtherUsersFile;
