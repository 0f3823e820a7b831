//! Where, when and how a capture was taken.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{MountId, PairId, TaskId};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Meta {
    pub tool_version: String,
    pub host: String,
    pub kernel: String,
    pub machine: String,
    /// The start of the window, on the wall clock and on CLOCK_MONOTONIC.
    pub start_unix_ns: i64,
    pub start_monotonic_ns: u64,
    /// What a join has taken off `start_unix_ns`, to put it on another host's clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock_ahead_ns: Option<i64>,
    pub window_ns: u64,
    pub scope: Scope,
    /// Which tasks were traced, in words.
    pub selection: String,
    /// The trace ended while its command was still running.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cut_command_short: bool,
    pub stacks: Stacks,
    /// Waits outside these lengths were left out on request.
    pub min_block_ns: Option<u64>,
    pub max_block_ns: Option<u64>,
    /// Only waits whose task state shares a bit with this were kept; 0 means runnable.
    pub state_mask: Option<u32>,
    /// From this length on, a wait or a call is kept singly.
    pub slow_ns: u64,
    /// Set if running tasks were sampled: the time that each sample stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample_ns: Option<u64>,
    /// Only a trace has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel_load: Option<KernelLoad>,
    /// Whether the kernel had its NFS client loaded by the end of the window.
    pub nfs_loaded: bool,
    /// What this host could not observe, a sentence each.
    pub notes: Vec<String>,
    /// Set if the capture was read from folded stacks, which have no window and no counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folded: Option<Halves>,
}

impl Meta {
    /// The window on the wall clock; folded stacks have none.
    pub fn span_unix_ns(&self) -> Option<Range<i64>> {
        let end_unix_ns = self.start_unix_ns.saturating_add_unsigned(self.window_ns);
        (self.window_ns > 0).then_some(self.start_unix_ns..end_unix_ns)
    }

    /// The window goes on until the tool notices that the traced tasks have exited. This does not.
    pub fn active_ns(&self) -> u64 {
        (self.kernel_load).map_or(self.window_ns, |load| load.active_ns)
    }

    /// Whether the window is one whole run of a command. Format 1 says that only in `selection`.
    pub fn is_of_whole_command(&self) -> bool {
        self.selection.starts_with("command ") && !self.cut_command_short
    }
}

/// How busy the kernel kept the average CPU, leaving out the tool's own system calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KernelLoad {
    /// The window, up to the exit of the last traced task.
    pub active_ns: u64,
    pub busy_ns: u64,
}

impl KernelLoad {
    pub fn spare_ns(&self) -> u64 {
        self.active_ns.saturating_sub(self.busy_ns)
    }
}

/// One of the captures in a merged one. Its tasks and pairs run up to those of the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Source {
    pub meta: Meta,
    pub first_task: TaskId,
    pub first_pair: PairId,
    pub mounts: Vec<MountId>,
    /// Where its window begins in the merged one. A merge saved by an early release does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset_ns: Option<u64>,
}

/// Which halves of each pair a file of folded stacks has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Halves {
    Both,
    Blocked,
    Waker,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    /// Inside `nfs4_atomic_open`.
    #[default]
    Open,
    Nfs,
    All,
    /// Inside the named kernel function.
    Inside(String),
}

impl Scope {
    pub fn is_nfs(&self) -> bool {
        matches!(self, Self::Open | Self::Nfs)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stacks {
    #[default]
    Both,
    User,
    Kernel,
}
