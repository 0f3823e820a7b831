//! What the probes report, as plain values: ids and addresses that have no names yet.

mod kernel_symbols;
mod mounts;
mod snapshot;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use crossbeam_channel::Sender;

pub use kernel_symbols::{KernelSymbols, OPEN_CALLS, OPEN_FUNCTION, Symbol};
pub use mounts::{MountTable, split_source};
pub use snapshot::{Lesson, Mapping, Memory, Registers, Snapshot, StackCopy};

use crate::capture::{Calls, Change, Loss, OpenLatency, Role, RpcStage, Totals, WakerKind};

/// A hash that another record explains; 0 for nothing.
pub type Id = u64;

/// Times are the kernel's CLOCK_MONOTONIC.
pub enum Record {
    Start {
        monotonic_ns: u64,
        unix_ns: i64,
    },
    KernelSymbols(Arc<KernelSymbols>),
    Effort(Effort),
    /// Where to send the lessons of the snapshots that follow.
    Teach(Sender<Lesson>),
    Text(Id, String),
    KernelStack(Id, Stack<u64>),
    UserStack(Id, Stack<UserFrame>),
    File(Id, File),
    Binary(Id, Binary),
    Mapping(Id, Mapping),
    Snapshot(Box<Snapshot>),
    Wait(Box<Wait>),
    Open(Open),
    RpcStatus {
        tid: u32,
        wait_start_ns: u64,
        status: String,
    },
    ManagerRun(ManagerRun),
    Change(StateEvent),
    Sums {
        end_ns: u64,
        sums: Vec<(Pair, Totals)>,
    },
    End(Ending),
    /// In a trace without an end, this takes the place of `Sums` and `End`.
    Tick(Tick),
    /// From here on the programs explain each id anew.
    NamesForgotten,
}

/// How much was asked of user stacks.
#[derive(Clone, Copy, Default)]
pub struct Effort {
    /// A slow wait with a stack by frame pointers is then a loss.
    pub unwinds_slow_waits: bool,
    /// The programs then count those losses, but for waits that began before the trace.
    pub unwinds_every_wait: bool,
    pub reads_large_dwarf: bool,
    pub reads_libc_dwarf: bool,
}

impl Record {
    pub fn pairs(&mut self) -> impl Iterator<Item = &mut Pair> {
        let (sums, waits): (&mut [_], &mut [Wait]) = match self {
            Self::Wait(wait) => (&mut [], std::slice::from_mut(wait)),
            Self::Sums { sums, .. } => (sums, &mut []),
            Self::Tick(tick) => (&mut tick.sums, &mut tick.waits),
            _ => (&mut [], &mut []),
        };
        let summed = sums.iter_mut().map(|(pair, _): &mut (Pair, Totals)| pair);
        summed.chain(waits.iter_mut().map(|wait| &mut wait.pair))
    }
}

#[derive(Default)]
pub struct Tick {
    /// Since the last tick.
    pub sums: Vec<(Pair, Totals)>,
    /// Those in progress, up to now.
    pub waits: Vec<Wait>,
    pub opens: Vec<Open>,
    /// Since the start.
    pub ending: Ending,
}

#[derive(Default)]
pub struct Ending {
    pub monotonic_ns: u64,
    pub losses: Vec<Loss>,
    pub open_latency: OpenLatency,
    pub calls: Vec<Calls>,
    pub notes: Vec<String>,
}

/// What is known of a stack's outer end.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum End {
    Reached,
    TooDeep,
    /// Frame pointers ran out, which they also do in code that has none.
    PointersEnded,
    /// It was unwound as far as its tables and its copy went.
    Unsure,
}

#[derive(Hash)]
pub struct Stack<F> {
    /// Innermost first.
    pub frames: Vec<F>,
    pub end: End,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct UserFrame {
    pub binary: Id,
    pub offset: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum StackRef {
    None,
    TableFull,
    Missed,
    Known(Id),
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Task {
    pub pid: u32,
    pub tid: u32,
    pub full_name: Id,
    pub comm: [u8; 16],
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Side {
    pub task: Option<Task>,
    pub kernel: StackRef,
    pub user: StackRef,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Pair {
    /// `None` while the kernel side could not tell, just after an NFS module loaded.
    pub role: Option<Role>,
    pub blocked: Side,
    pub waker_kind: WakerKind,
    pub waker: Side,
    pub file: Id,
    pub rpc_op: Id,
    pub rpc_server: Id,
    pub rpc_stage: RpcStage,
    pub backoff: Option<&'static str>,
}

impl Pair {
    pub fn forget_thread_ids(&mut self) {
        let tasks = [&mut self.blocked.task, &mut self.waker.task];
        for task in tasks.into_iter().flatten() {
            (task.pid, task.tid) = (0, 0);
        }
    }
}

#[derive(Clone)]
pub struct Wait {
    pub pair: Pair,
    /// Cut to the window, unlike `first_seen_ns`.
    pub start_ns: u64,
    pub first_seen_ns: u64,
    pub blocked_ns: u64,
    pub runqueue_ns: u64,
    pub began_earlier: bool,
    pub rpc: Option<Rpc>,
    pub wanted_lock: Id,
    pub holder: Option<Task>,
    pub held_lock: Id,
}

impl Wait {
    /// When the task had a CPU again.
    pub fn ran_ns(&self) -> u64 {
        self.start_ns + self.blocked_ns + self.runqueue_ns
    }

    pub fn totals(&self) -> Totals {
        Totals {
            blocked_ns: self.blocked_ns,
            runqueue_ns: self.runqueue_ns,
            waits: 1,
            longest_ns: self.blocked_ns,
            running_ns: 0,
        }
    }
}

#[derive(Clone)]
pub struct Rpc {
    pub xid: Option<u32>,
    pub stages_ns: BTreeMap<RpcStage, u64>,
    pub queue: Id,
    pub round_trip_ns: Option<u64>,
    pub transmissions: u32,
    pub status: Option<String>,
    pub age_ns: u64,
}

#[derive(Clone, Default)]
pub struct Open {
    pub task: Task,
    pub file: Id,
    pub flags: Option<String>,
    pub result: Option<String>,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub began_earlier: bool,
    pub blocked_ns: u64,
    pub runqueue_ns: u64,
}

#[derive(Clone)]
pub struct ManagerRun {
    pub task: Task,
    pub at_ns: u64,
    pub reasons: Vec<String>,
}

#[derive(Clone)]
pub struct StateEvent {
    pub at_ns: u64,
    pub change: Change,
    pub server: Id,
    pub name: Option<String>,
    pub detail: Option<String>,
}

#[derive(Clone)]
pub struct File {
    pub path: String,
    pub mount_point: String,
    pub source: String,
    pub device: u32,
    /// A process that sees the mount.
    pub pid: u32,
}

#[derive(Clone, Copy, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum CodeSource {
    #[default]
    File,
    /// By a JIT. Its offsets are addresses.
    Generated,
    Vdso,
}

/// A mapped file, with the ways to find it and to know that it is the same one.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Binary {
    pub source: CodeSource,
    pub path: std::ffi::OsString,
    pub pid: u32,
    pub parent_pid: u32,
    pub mapping: (u64, u64),
    pub inode: Option<u64>,
    pub size: u64,
    pub device: u32,
    pub is_remote: bool,
}

impl Binary {
    pub fn path(&self) -> PathBuf {
        self.path.clone().into()
    }
}

/// Whether a symbol is where calls enter, rather than a part that the compiler split off.
pub fn is_entry(symbol: &str) -> bool {
    !symbol.contains(".cold") && !symbol.contains(".part")
}

/// The bytes before the first NUL.
pub fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or(bytes)
}

/// Kernel names are any bytes. Those that are not UTF-8 become `\xNN`.
pub fn text(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in until_nul(bytes).utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}
