//! The model: what a trace observed. A live run and a saved file yield the same value.
//!
//! Sections refer to each other by index. Every field has a default, so adding one needs no
//! new format version. Times are nanoseconds; `*_at_ns` counts from the start of the window.

// Without tracing, nothing builds these types but the reader.
#![cfg_attr(not(feature = "record"), allow(dead_code, unused_imports))]

mod call;
mod change;
#[cfg(feature = "record")]
mod event;
mod evidence;
mod file;
mod ids;
mod intern;
mod kernel_log;
pub mod limits;
mod loss;
mod merge;
mod meta;
mod model;
mod mount;
mod operations;
pub mod pasted;
mod profile;
mod redact;
mod rpc;
mod served;
mod source;
mod stack;
pub mod statuses;
pub mod symbol;
pub mod unpack;
mod validate;
mod wait;

pub use call::{Call, Failure, OpenLatency};
pub use change::{Change, StateEvent};
#[cfg(feature = "record")]
pub use event::Event;
pub use evidence::{
    CallSums, Connection, ConnectionError, Daemon, Evidence, LocalEnd, MountState, Peer, Probe,
    Process, Recall, Sample, ServerState, TcpState, Unread,
};
pub use file::ReadError;
pub use ids::*;
pub use intern::Table;
pub use kernel_log::{Finder, Kind, Known, LogLine, Topic};
pub use loss::{Loss, LossKind};
pub use merge::host_list;
pub use meta::{Halves, KernelLoad, Meta, Scope, Source, Stacks};
pub use model::Capture;
pub use mount::{File, Mount};
pub use operations::{Dimension, Labels, Latency, Measures, OperationRow, Operations};
pub use profile::{Circumstances, Repeat, RpcSum};
pub use redact::Redactor;
pub use rpc::{ManagerRun, Rpc, RpcDetail, RpcStage, SlowRpc};
pub use served::{Ending, Export, QuickRun, Refusal, Request, Served};
pub use stack::{CallCount, Frame, Origin, Side, Task};
pub use wait::{Lock, LockKind, Pair, Role, Slice, Totals, Wait, WakerKind};
