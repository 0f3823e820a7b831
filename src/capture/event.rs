//! One line of `events`. These are streamed, and never saved in a capture.

use super::{Change, Labels};

#[derive(Clone, Debug, Default)]
pub struct Event {
    /// When it ended.
    pub unix_ns: i64,
    /// Without an operation, for a change of state that is none.
    pub labels: Labels,
    pub version: Option<u8>,
    pub xid: Option<u32>,
    /// Within its compound, from 1.
    pub index: Option<u32>,
    pub status: Option<String>,
    pub latency_ns: Option<u64>,
    pub queue_ns: Option<u64>,
    pub round_trip_ns: Option<u64>,
    pub bytes: Option<u64>,
    pub change: Option<Change>,
    pub detail: Option<String>,
}
