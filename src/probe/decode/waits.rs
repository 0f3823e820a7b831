//! Pairs and single waits.

use super::{Window, names};
use crate::capture::{Role, RpcStage, Totals, WakerKind};
use crate::probe::Request;
use crate::probe::sys::types::{self, phase, role, rpc_flag, stack_id, wait_flag, waker_kind};
use crate::recording::{Pair, Rpc, Side, StackRef, Task, Wait, until_nul};

/// In the order of `enum rpc_stage`.
const STAGES: [RpcStage; types::rpc_stage::STAGES.0 as usize] = [
    RpcStage::Client,
    RpcStage::Slots,
    RpcStage::Connect,
    RpcStage::Send,
    RpcStage::Server,
    RpcStage::Delay,
    RpcStage::Recovery,
    RpcStage::Seqid,
    RpcStage::OtherQueue,
];

pub fn task(ident: &types::task_ident) -> Task {
    // A shorter name leaves the end of a longer one behind.
    let (name, mut comm) = (until_nul(&ident.comm), [0; 16]);
    comm[..name.len()].copy_from_slice(name);
    Task {
        pid: ident.pid,
        tid: ident.tid,
        full_name: ident.full_name,
        comm,
    }
}

pub fn stack(id: u64) -> StackRef {
    match u32::try_from(id).map(stack_id) {
        Ok(stack_id::STACK_NONE) => StackRef::None,
        Ok(stack_id::STACK_TABLE_FULL) => StackRef::TableFull,
        Ok(stack_id::STACK_MISSED) => StackRef::Missed,
        _ => StackRef::Known(id),
    }
}

fn side(side: &types::side, is_task: bool) -> Side {
    Side {
        task: is_task.then(|| task(&side.task)),
        kernel: stack(side.kernel_stack),
        user: stack(side.user_stack),
    }
}

pub fn pair(key: &types::pair_key) -> Pair {
    let kind = match waker_kind(key.waker_kind.into()) {
        waker_kind::WAKER_TASK => WakerKind::Task,
        waker_kind::WAKER_SOFTIRQ => WakerKind::Softirq,
        waker_kind::WAKER_HARDIRQ => WakerKind::Hardirq,
        waker_kind::WAKER_PREEMPTED => WakerKind::Preempted,
        waker_kind::WAKER_STILL_BLOCKED => WakerKind::StillBlocked,
        waker_kind::WAKER_RUNNING => WakerKind::Running,
        _ => WakerKind::Unknown,
    };
    Pair {
        role: match role(key.role.into()) {
            role::ROLE_IN_SCOPE => Some(Role::InScope),
            role::ROLE_LEFT_OUT => Some(Role::LeftOut),
            role::ROLE_CONTEXT => Some(Role::Context),
            _ => None,
        },
        blocked: side(&key.blocked, true),
        waker_kind: kind,
        waker: side(&key.waker, kind == WakerKind::Task),
        file: key.file,
        rpc_op: key.rpc_op,
        rpc_server: key.rpc_server,
        rpc_stage: STAGES
            .get(usize::from(key.rpc_stage))
            .copied()
            .unwrap_or_default(),
        backoff: names::backoff(key.backoff_status),
    }
}

pub fn sum(key: &types::pair_key, total: &types::pair_total) -> (Pair, Totals) {
    let pair = pair(key);
    let totals = match pair.waker_kind {
        WakerKind::Running => Totals {
            running_ns: total.blocked_ns,
            waits: total.waits,
            ..Totals::default()
        },
        _ => Totals {
            blocked_ns: total.blocked_ns,
            runqueue_ns: total.runqueue_ns,
            running_ns: 0,
            waits: total.waits,
            longest_ns: total.longest_ns,
        },
    };
    (pair, totals)
}

fn rpc(record: &types::rpc_record, end_ns: u64) -> Rpc {
    let has = |flag: rpc_flag| record.flags & flag.0 != 0;
    Rpc {
        xid: has(rpc_flag::RPC_HAS_XID).then_some(record.xid),
        stages_ns: STAGES
            .into_iter()
            .zip(record.stage_ns)
            .filter(|stage| stage.1 > 0)
            .collect(),
        queue: record.queue,
        round_trip_ns: has(rpc_flag::RPC_HAS_REPLY).then_some(record.round_trip_ns),
        transmissions: record.transmissions,
        status: has(rpc_flag::RPC_HAS_STATUS).then(|| names::status(record.status)),
        age_ns: end_ns.saturating_sub(record.started_ns),
    }
}

pub fn wait(wait: &types::wait, window: Window) -> Wait {
    let adopted = wait.flags & u64::from(wait_flag::WAIT_BEGAN_EARLIER.0) != 0;
    Wait {
        pair: pair(&wait.key),
        start_ns: wait.start_ns.max(window.start_ns),
        first_seen_ns: wait.start_ns,
        blocked_ns: window.overlap_ns(wait.start_ns, wait.woke_ns),
        runqueue_ns: window.overlap_ns(wait.woke_ns, wait.ran_ns),
        began_earlier: adopted || wait.start_ns < window.start_ns,
        rpc: (wait.key.rpc_op != 0).then(|| rpc(&wait.rpc, wait.woke_ns)),
        wanted_lock: wait.wanted_lock,
        holder: (wait.holder.comm[0] != 0).then(|| task(&wait.holder)),
        held_lock: wait.held_lock,
    }
}

/// The thread's time off the CPU as the window closed, whatever its role.
pub fn cut_off(thread: &types::thread, window: Window) -> Option<Wait> {
    let mut raw = types::wait {
        ran_ns: window.end_ns,
        ..thread.wait
    };
    if thread.snapshot_of_ns == raw.start_ns {
        raw.key.blocked.user_stack = thread.snapshot;
    }
    match phase(thread.phase) {
        phase::PHASE_ASLEEP => {
            raw.woke_ns = window.end_ns;
            raw.key.waker_kind = waker_kind::WAKER_STILL_BLOCKED.0 as u8;
        }
        phase::PHASE_RUNNABLE => {}
        _ => return None,
    }
    Some(wait(&raw, window))
}

/// As `cut_off`, if the programs would have counted it.
pub fn unfinished_wait(thread: &types::thread, window: Window, request: &Request) -> Option<Wait> {
    let wait =
        cut_off(thread, window).filter(|_| role(thread.wait.key.role.into()) != role::ROLE_NONE)?;
    let length_ns = match wait.pair.waker_kind {
        WakerKind::Preempted => wait.runqueue_ns,
        _ => wait.blocked_ns,
    };
    let wanted = request.min_block_ns.unwrap_or(1)..=request.max_block_ns.unwrap_or(u64::MAX);
    (wait.pair.role == Some(Role::Context) || wanted.contains(&length_ns)).then_some(wait)
}

/// Books the present stage of the RPC that a thread awaits, as a closing census would have.
pub fn settle_rpc(thread: &mut types::thread, window: Window) {
    let stages = &mut thread.wait.rpc.stage_ns;
    if thread.awaits_rpc != 0
        && phase(thread.phase) == phase::PHASE_ASLEEP
        && let Some(stage_ns) = stages.get_mut(thread.rpc_stage as usize)
    {
        *stage_ns += window.overlap_ns(thread.rpc_stage_since_ns, window.end_ns);
        let longest = (0..).zip(*stages).max_by_key(|stage| stage.1);
        thread.wait.key.rpc_stage = longest.map_or(0, |stage| stage.0);
    }
}
