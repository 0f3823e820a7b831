//! Turns the programs' bytes into records.

pub mod names;
mod opens;
mod paths;
mod snapshots;
pub mod statuses;
mod waits;

pub use opens::unfinished_open;
pub use waits::{settle_rpc, sum, unfinished_wait};

use super::sys::from_bytes;
use super::sys::types::{self, event_kind, loss_id};
use crate::capture::{Change, Loss, LossKind};
use crate::recording::{End, ManagerRun, Record, Stack, StateEvent, UserFrame, text};

#[derive(Clone, Copy)]
pub struct Window {
    pub start_ns: u64,
    pub end_ns: u64,
}

impl Window {
    pub const UNOPENED: Self = Self {
        start_ns: u64::MAX,
        end_ns: u64::MAX,
    };

    /// How much of a stretch of time lies inside.
    fn overlap_ns(self, from_ns: u64, to_ns: u64) -> u64 {
        to_ns
            .min(self.end_ns)
            .saturating_sub(from_ns.max(self.start_ns))
    }
}

/// A worker is named as `ps` names it: `kworker/u4:1-rpciod`.
fn kernel_text(event: &types::text_event) -> String {
    let (name, workqueue) = (text(&event.text), text(&event.workqueue));
    if name.ends_with(&workqueue) {
        name
    } else {
        format!("{name}-{workqueue}")
    }
}

fn change(event: &types::change_event) -> StateEvent {
    let error = (event.value < 0).then(|| names::status(event.value));
    let (change, detail) = match types::change(event.change) {
        types::change::CHANGE_DELEGATION_GRANTED => (Change::DelegationGranted, None),
        types::change::CHANGE_DELEGATION_RECALLED => (Change::DelegationRecalled, error),
        types::change::CHANGE_DELEGATION_RETURNED => (Change::DelegationReturned, error),
        types::change::CHANGE_RECOVERY => {
            let reasons = names::manager_reasons(event.value as u64);
            (Change::Recovery, Some(reasons.join(", ")))
        }
        _ => match error {
            Some(error) => (Change::Error, Some(format!("renewing the lease, {error}"))),
            None => (Change::LeaseRenewed, None),
        },
    };
    StateEvent {
        at_ns: event.at_ns,
        change,
        server: event.server,
        name: (event.name[0] != 0).then(|| text(&event.name)),
        detail,
    }
}

pub fn event(bytes: &[u8], window: Window) -> Option<Record> {
    Some(match event_kind(from_bytes::<u64>(bytes) as u32) {
        event_kind::EVENT_TEXT => {
            let event: types::text_event = from_bytes(bytes);
            Record::Text(event.id, kernel_text(&event))
        }
        event_kind::EVENT_KERNEL_STACK => {
            let event: types::kernel_stack_event = from_bytes(bytes);
            let frames = event.frames.get(..event.count as usize)?.to_vec();
            Record::KernelStack(
                event.id,
                Stack {
                    frames,
                    end: if event.truncated == 0 {
                        End::Reached
                    } else {
                        End::TooDeep
                    },
                },
            )
        }
        event_kind::EVENT_USER_STACK => {
            let event: types::user_stack_event = from_bytes(bytes);
            let frames = (event.frames.get(..event.count as usize)?.iter())
                .take_while(|frame| frame.binary != 0)
                .map(|frame| UserFrame {
                    binary: frame.binary,
                    offset: frame.offset,
                })
                .collect();
            Record::UserStack(
                event.id,
                Stack {
                    frames,
                    end: if event.truncated == 0 {
                        End::PointersEnded
                    } else {
                        End::TooDeep
                    },
                },
            )
        }
        event_kind::EVENT_FILE => {
            let event: types::path_event = from_bytes(bytes);
            Record::File(event.id, paths::file(&event))
        }
        event_kind::EVENT_BINARY => {
            let event: types::path_event = from_bytes(bytes);
            Record::Binary(event.id, paths::binary(&event))
        }
        event_kind::EVENT_WAIT => {
            let event: types::wait_event = from_bytes(bytes);
            Record::Wait(waits::wait(&event.wait, window).into())
        }
        event_kind::EVENT_OPEN => {
            let event: types::open_event = from_bytes(bytes);
            Record::Open(opens::open(&event.open, event.end_ns, window))
        }
        event_kind::EVENT_RPC_STATUS => {
            let event: types::rpc_status_event = from_bytes(bytes);
            let status = names::status(event.status);
            Record::RpcStatus {
                tid: event.tid,
                wait_start_ns: event.wait_start_ns,
                status,
            }
        }
        event_kind::EVENT_MANAGER => {
            let event: types::manager_event = from_bytes(bytes);
            Record::ManagerRun(ManagerRun {
                task: waits::task(&event.task),
                at_ns: event.at_ns,
                reasons: names::manager_reasons(event.reasons),
            })
        }
        event_kind::EVENT_CHANGE => Record::Change(change(&from_bytes(bytes))),
        event_kind::EVENT_MAPPING => snapshots::mapping(&from_bytes(bytes)),
        event_kind::EVENT_SNAPSHOT => Record::Snapshot(snapshots::snapshot(bytes).into()),
        _ => return None,
    })
}

pub fn losses(totals: &[types::loss_total]) -> Vec<Loss> {
    let kinds = [
        (loss_id::LOSS_PAIR_TABLE_FULL, LossKind::PairTableFull),
        (loss_id::LOSS_TASK_TABLE_FULL, LossKind::TaskTableFull),
        (loss_id::LOSS_EVENTS_DROPPED, LossKind::EventsDropped),
        (loss_id::LOSS_OPEN_END_MISSED, LossKind::OpenEndMissed),
        (loss_id::LOSS_UNWIND_MISSED, LossKind::UnwindMissed),
        (loss_id::LOSS_PROBE_SKIPPED, LossKind::ProbeSkipped),
    ];
    let losses = kinds.map(|(id, kind)| {
        let total = totals[id.0 as usize];
        Loss {
            kind,
            count: total.count,
            blocked_ns: total.blocked_ns,
        }
    });
    losses.into()
}
