//! Turns the programs' bytes into records.

mod calls;
pub mod names;
mod operations;
pub mod ops;
mod paths;
mod requests;
mod snapshots;
mod waits;

use bytemuck::Pod;

use super::request::Query;
use super::sys::from_bytes;
use super::sys::types::{self, event_kind, loss_id};
use crate::capture::statuses;
use crate::capture::{self, Change, ConnectionError, Loss, LossKind, OpenLatency};
use crate::host::text::text;
use crate::recording::{
    Counters, End, ManagerRun, Record, RpcStatus, Stack, StateEvent, TimelineItem, UserFrame,
};

/// Each event starts with its kind.
pub fn kind_of(bytes: &[u8]) -> event_kind {
    event_kind(from_bytes::<u64>(bytes) as u32)
}

/// The keys and values that follow the kind.
fn table<K: Pod, V: Pod>(bytes: &[u8]) -> impl Iterator<Item = (K, V)> {
    let entries = bytes.get(size_of::<u64>()..).unwrap_or_default();
    let entries = entries.chunks_exact(size_of::<K>() + size_of::<V>());
    entries.map(|entry| (from_bytes(entry), from_bytes(&entry[size_of::<K>()..])))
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
    let error = (event.value < 0).then(|| statuses::status(event.value));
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
    let unnamed = capture::StateEvent {
        at_ns: event.at_ns,
        change,
        name: (event.name[0] != 0).then(|| text(&event.name)),
        detail,
        ..Default::default()
    };
    let server = event.server;
    StateEvent { unnamed, server }
}

fn stack<F>(frames: Vec<F>, truncated: u32, otherwise: End) -> Stack<F> {
    let end = if truncated == 0 {
        otherwise
    } else {
        End::TooDeep
    };
    Stack { frames, end }
}

fn counters(counters: &types::counters) -> Counters {
    let kinds = [
        (loss_id::LOSS_PAIR_TABLE_FULL, LossKind::PairTableFull),
        (loss_id::LOSS_TASK_TABLE_FULL, LossKind::TaskTableFull),
        (loss_id::LOSS_EVENTS_DROPPED, LossKind::EventsDropped),
        (loss_id::LOSS_RPCS_UNCOUNTED, LossKind::RpcsUncounted),
        (loss_id::LOSS_REQUESTS_DROPPED, LossKind::RequestsDropped),
        (loss_id::LOSS_UNWIND_MISSED, LossKind::UnwindMissed),
        (loss_id::LOSS_PROBE_SKIPPED, LossKind::ProbeSkipped),
        (
            loss_id::LOSS_OPERATIONS_DROPPED,
            LossKind::OperationsDropped,
        ),
    ];
    let losses = kinds.map(|(id, kind)| {
        let types::loss_total { count, blocked_ns } = counters.losses[id.0 as usize];
        Loss {
            kind,
            count,
            blocked_ns,
        }
    });
    let types::open_latency { log2_us, total_ns } = counters.open_latency;
    let buckets = log2_us.iter().rposition(|&count| count > 0);
    let log2_us = log2_us[..buckets.map_or(0, |last| last + 1)].into();
    Counters {
        losses: losses.into(),
        open_latency: OpenLatency { log2_us, total_ns },
        calls: counters.calls.into(),
    }
}

pub struct Decoder {
    query: Query,
    /// Until the window opens, no time lies inside it.
    start_ns: u64,
    /// The wall clock at the kernel's time 0.
    boot_unix_ns: i64,
    /// Reused, since it is large and most events fill little of it.
    path: Box<types::path_event>,
}

impl Decoder {
    /// `query` says what the fields of an operation hold.
    pub fn new(query: Query) -> Self {
        Self {
            query,
            start_ns: u64::MAX,
            boot_unix_ns: 0,
            path: Box::new(from_bytes(&[])),
        }
    }

    pub fn decode(&mut self, bytes: &[u8]) -> Option<Record> {
        let wait = || waits::wait(&from_bytes::<types::wait_event>(bytes).wait, self.start_ns);
        let call = |has_ended| {
            calls::call(
                &from_bytes::<types::call_event>(bytes).call,
                has_ended,
                self.start_ns,
            )
        };
        // Every event that explains an id has it second.
        let [_, id] = from_bytes::<[u64; 2]>(bytes);
        Some(match kind_of(bytes) {
            event_kind::EVENT_START => {
                let types::start_event {
                    monotonic_ns,
                    unix_ns,
                    ..
                } = from_bytes(bytes);
                (self.start_ns, self.boot_unix_ns) = (monotonic_ns, unix_ns - monotonic_ns as i64);
                Record::Start {
                    monotonic_ns,
                    unix_ns,
                }
            }
            event_kind::EVENT_TEXT => Record::Text(id, kernel_text(&from_bytes(bytes))),
            event_kind::EVENT_KERNEL_STACK => {
                let event: types::kernel_stack_event = from_bytes(bytes);
                let frames = event.frames.get(..event.count as usize)?.to_vec();
                Record::KernelStack(id, stack(frames, event.truncated, End::Reached))
            }
            event_kind::EVENT_USER_STACK => {
                let event: types::user_stack_event = from_bytes(bytes);
                let frames = (event.frames.get(..event.count as usize)?.iter())
                    .take_while(|frame| frame.binary != 0)
                    .map(|&types::user_frame { binary, offset }| UserFrame { binary, offset });
                Record::UserStack(
                    id,
                    stack(frames.collect(), event.truncated, End::PointersEnded),
                )
            }
            event_kind::EVENT_FILE => {
                Record::File(id, paths::file(paths::read(bytes, &mut self.path)))
            }
            event_kind::EVENT_PATH => {
                Record::Path(id, paths::unmounted(paths::read(bytes, &mut self.path)))
            }
            event_kind::EVENT_BINARY => {
                Record::Binary(paths::binary(paths::read(bytes, &mut self.path)))
            }
            event_kind::EVENT_MAPPING => {
                Record::Mapping(id, snapshots::mapping(&from_bytes(bytes)))
            }
            event_kind::EVENT_SNAPSHOT => Record::Snapshot(snapshots::snapshot(bytes).into()),
            event_kind::EVENT_WAIT => Record::Finished(wait()),
            event_kind::EVENT_CALL => Record::Finished(call(true)),
            event_kind::EVENT_UNFINISHED_WAIT => Record::Unfinished(wait()),
            event_kind::EVENT_UNFINISHED_CALL => Record::Unfinished(call(false)),
            event_kind::EVENT_RPC => {
                Record::Rpc(calls::rpc(&from_bytes(bytes), self.start_ns).into())
            }
            event_kind::EVENT_REQUEST => requests::request(&from_bytes(bytes)),
            event_kind::EVENT_EXPORT => {
                Record::Export(id, paths::export(paths::read(bytes, &mut self.path)))
            }
            event_kind::EVENT_MOUNT_ARGUMENTS => calls::mount_arguments(&from_bytes(bytes)),
            event_kind::EVENT_RPC_STATUS => {
                let event: types::rpc_status_event = from_bytes(bytes);
                Record::RpcStatus(RpcStatus {
                    tid: event.tid,
                    wait_start_ns: event.wait_start_ns,
                    status: statuses::status(event.status),
                })
            }
            event_kind::EVENT_MANAGER => {
                let event: types::manager_event = from_bytes(bytes);
                Record::Finished(TimelineItem::ManagerRun(ManagerRun {
                    task: waits::task(&event.task),
                    at_ns: event.at_ns,
                    reasons: names::manager_reasons(event.reasons),
                }))
            }
            event_kind::EVENT_CHANGE => {
                Record::Finished(TimelineItem::Change(change(&from_bytes(bytes))))
            }
            event_kind::EVENT_CONNECTION_ERROR => {
                let event: types::connection_error_event = from_bytes(bytes);
                let error = ConnectionError {
                    at_ns: event.at_ns as i64,
                    name: statuses::status(event.status),
                };
                // An IPv6 address may end in its scope.
                let address = text(&event.address).split('%').next()?.into();
                Record::ConnectionError(address, text(&event.port).parse().ok()?, error)
            }
            event_kind::EVENT_OPERATION => {
                let operation =
                    operations::operation(&from_bytes(bytes), &self.query, self.boot_unix_ns);
                Record::Operation(operation.into())
            }
            event_kind::EVENT_PAIR_SUMS => Record::PairSums(table(bytes).map(waits::sum).collect()),
            event_kind::EVENT_OPERATION_SUMS => {
                Record::OperationSums(operations::sums(table(bytes), &self.query))
            }
            event_kind::EVENT_TICK => {
                let event: types::tick_event = from_bytes(bytes);
                Record::Tick {
                    end_ns: event.end_ns,
                    counters: counters(&event.counters),
                }
            }
            _ => return None,
        })
    }
}
