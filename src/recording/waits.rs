//! Waits, and what goes with them on a timeline. Times are the kernel's CLOCK_MONOTONIC.

use std::hash::{Hash, Hasher};

use super::names::{Id, StackRef};
use super::requests::ServedRequest;
use crate::capture::{self, LockKind, Role, Rpc, RpcStage, Totals, WakerKind};

/// What is kept one by one, rather than summed.
#[derive(Clone)]
pub enum TimelineItem {
    Wait(Box<Wait>),
    Call(Call),
    ManagerRun(ManagerRun),
    Change(StateEvent),
    Rpc(Box<SlowRpc>),
    Request(Box<ServedRequest>),
    QuickRun(capture::QuickRun),
}

impl TimelineItem {
    pub fn wait(&self) -> Option<&Wait> {
        match self {
            Self::Wait(wait) => Some(wait),
            _ => None,
        }
    }

    pub fn wait_mut(&mut self) -> Option<&mut Wait> {
        match self {
            Self::Wait(wait) => Some(wait),
            _ => None,
        }
    }

    pub fn file(&self) -> Id {
        match self {
            Self::Wait(wait) => wait.pair.file,
            Self::Call(call) => call.file,
            Self::Rpc(rpc) => rpc.file,
            _ => 0,
        }
    }
}

/// A synchronous RPC learns its status only after the wait for it has been reported.
pub struct RpcStatus {
    pub tid: u32,
    pub wait_start_ns: u64,
    pub status: String,
}

impl RpcStatus {
    /// Gives it to its wait, which is among the newest.
    pub fn amend<'a>(self, newest_first: impl Iterator<Item = &'a mut Wait>) {
        const RECENT_WAITS: usize = 2_000;
        let wait = newest_first.take(RECENT_WAITS).find(|wait| {
            wait.first_seen_ns == self.wait_start_ns
                && (wait.pair.blocked.task).is_some_and(|task| task.tid == self.tid)
        });
        if let Some(rpc) = wait.and_then(|wait| wait.rpc.as_mut()) {
            rpc.status = Some(self.status);
        }
    }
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

#[derive(Clone, Copy, PartialEq, Eq)]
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
    pub call: Option<&'static str>,
    pub lock: Option<LockKind>,
}

/// Of only the fields that mostly differ, since each pair is hashed several times a second.
impl Hash for Pair {
    fn hash<H: Hasher>(&self, state: &mut H) {
        for side in [&self.blocked, &self.waker] {
            let task = side.task.unwrap_or_default();
            let comm = u128::from_ne_bytes(task.comm) as u64;
            let stacks = side.kernel.id() ^ side.user.id().rotate_left(1);
            (stacks ^ task.full_name, comm ^ u64::from(task.tid)).hash(state);
        }
        (self.file ^ self.rpc_op).hash(state);
    }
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
    pub is_first_of_call: bool,
    pub rpc: Option<Rpc>,
    pub rpc_queue: Id,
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
            calls: self.is_first_of_call.into(),
        }
    }
}

/// The capture's call, with its start on the kernel's clock, and what has yet to be named.
#[derive(Clone, Default)]
pub struct Call {
    pub unnamed: capture::Call,
    pub task: Task,
    pub file: Id,
    pub is_open: bool,
    /// It is at least one of these two.
    pub is_slow: bool,
    pub has_failed: bool,
}

#[derive(Clone)]
pub struct ManagerRun {
    pub task: Task,
    pub at_ns: u64,
    pub reasons: Vec<String>,
}

/// As for `Call`.
#[derive(Clone, Default)]
pub struct StateEvent {
    pub unnamed: capture::StateEvent,
    pub server: Id,
}

/// As for `Call`.
#[derive(Clone)]
pub struct SlowRpc {
    pub unnamed: capture::SlowRpc,
    pub task: Option<Task>,
    pub file: Id,
    pub op: Id,
    pub server: Id,
}
