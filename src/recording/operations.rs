//! NFS operations, for `top` and `events`.

use super::names::Id;
use crate::capture::{Event, Labels};

/// What operations are summed by: the labels that are known already, and ids for the rest.
#[derive(Default)]
pub struct OperationKey {
    pub labels: Labels,
    /// The kernel's name for a procedure that is new to us.
    pub op: Id,
    pub file: Id,
    pub export: Id,
    pub tag: Id,
    /// The device of the client's mount, and a process that may see it.
    pub mount: Option<(u32, u32)>,
}

pub struct Operation {
    pub key: OperationKey,
    /// Without its labels.
    pub event: Event,
    /// The end of the event's detail.
    pub detail: Id,
}
