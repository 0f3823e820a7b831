//! The model: what a trace observed. A live run and a saved file yield the same value.
//!
//! Sections refer to each other by index. Every field has a default, so adding one needs no
//! new format version. Times are nanoseconds; `*_at_ns` counts from the start of the window.

// Without tracing, nothing builds these types but the reader.
#![cfg_attr(not(feature = "record"), allow(dead_code, unused_imports))]

mod change;
#[cfg(feature = "record")]
mod event;
mod file;
mod intern;
pub mod limits;
mod loss;
mod merge;
mod meta;
mod mount;
mod open;
mod operations;
mod redact;
mod rpc;
mod source;
mod stack;
mod validate;
mod wait;

use serde::{Deserialize, Serialize};

pub use change::{Change, StateEvent};
#[cfg(feature = "record")]
pub use event::Event;
pub use file::ReadError;
pub use intern::Table;
pub use loss::{Loss, LossKind};
pub use merge::host_list;
pub use meta::{Halves, Meta, Scope, Stacks};
pub use mount::{File, Mount};
pub use open::{Open, OpenLatency};
pub use operations::{Dimension, Labels, Latency, Measures, OperationRow, Operations};
pub use redact::Redactor;
pub use rpc::{ManagerRun, Rpc, RpcDetail, RpcStage};
pub use source::Source;
pub use stack::{Calls, Frame, Origin, Side, Task};
pub use wait::{Lock, Pair, Role, Slice, Totals, Wait, WakerKind};

pub type FrameId = usize;
pub type StackId = usize;
pub type TaskId = usize;
pub type MountId = usize;
pub type FileId = usize;
pub type PairId = usize;
pub type SourceId = usize;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Capture {
    pub meta: Meta,
    pub frames: Vec<Frame>,
    /// Each stack lists its outermost frame first.
    pub stacks: Vec<Vec<FrameId>>,
    pub tasks: Vec<Task>,
    pub mounts: Vec<Mount>,
    pub files: Vec<File>,
    /// Every wait, summed by what blocked and what woke it.
    pub pairs: Vec<Pair>,
    /// The same sums again, by when the waits ended.
    pub slices: Vec<Slice>,
    /// Single waits, in order of their start: slow ones, unfinished ones, those of slow opens
    /// and those of tasks that others waited for. Their time is also in `pairs`.
    pub waits: Vec<Wait>,
    pub slow_opens: Vec<Open>,
    pub open_latency: OpenLatency,
    pub manager_runs: Vec<ManagerRun>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Calls>,
    /// In order of time.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub state_events: Vec<StateEvent>,
    /// A table for each run of `top`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub operations: Vec<Operations>,
    pub losses: Vec<Loss>,
    /// Empty unless the capture was merged from several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Source>,
}

impl Capture {
    /// The pairs that the user asked for.
    pub fn pairs_in_scope(&self) -> impl Iterator<Item = &Pair> {
        self.pairs.iter().filter(|pair| pair.role == Role::InScope)
    }

    /// Whether it comes from `top`, which follows no waits.
    pub fn has_only_operations(&self) -> bool {
        self.operations.len() >= self.sources.len().max(1) && self.pairs.is_empty()
    }

    /// The names in a stack, outermost first.
    pub fn frame_names(&self, stack: Option<StackId>) -> impl DoubleEndedIterator<Item = &str> {
        let frames = stack.map_or(&[][..], |stack| &self.stacks[stack]);
        frames.iter().map(|&id| self.frames[id].name.as_str())
    }
}
