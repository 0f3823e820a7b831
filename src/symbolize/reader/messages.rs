//! What the reader is asked, and what it answers.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use crate::recording::Binary;
use crate::symbolize::unwinder::Start;

#[derive(Serialize, Deserialize)]
pub enum Question {
    /// With whether this helper is the binary's own, and so may give up its rights. Answered by
    /// `Result<Option<_>, OtherUsersFile>`.
    About(Binary, Topic, bool),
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
pub enum Topic {
    /// The `Names` at these offsets. Past this many bytes of DWARF, only the symbol table is read.
    Names(Vec<u64>, u64),
    /// A `Hop` through a stack, of which this many bytes follow.
    Unwind(Start, usize),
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
