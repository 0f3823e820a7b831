//! NFS operations, singly and summed.

use std::net::Ipv6Addr;

use ahash::AHashMap;

use super::names::manager_reasons;
use super::ops::Op;
use crate::capture::{Change, Dimension, Event, Labels, Measures};
use crate::host::text::text;
use crate::probe::request::Query;
use crate::probe::sys::types::{self, family, flag, measure, notice};
use crate::recording::{Operation, OperationKey};

const NO_OWNER: u32 = u32::MAX;
const SEQUENCE_IS_CUT: u8 = 0xff;

fn sequence(numbers: [u8; 16]) -> Option<String> {
    let ops = numbers.into_iter().take_while(|&number| number != 0);
    let ops = Vec::from_iter(ops.map(|number| match number {
        SEQUENCE_IS_CUT => "…".into(),
        _ => Op::new(family::FAMILY_V4, number).name(),
    }));
    (!ops.is_empty()).then(|| ops.join(","))
}

fn key(key: &types::labels, query: &Query) -> OperationKey {
    let (op, who) = (Op(key.op), bytemuck::cast::<_, [u8; 16]>(key.who));
    let peer = Ipv6Addr::from(bytemuck::cast::<_, [u8; 16]>(key.peer));
    let peer = (!peer.is_unspecified()).then(|| peer.to_canonical().to_string());
    let owner = |dimension| (key.owner != NO_OWNER && query.keeps(dimension)).then_some(key.owner);
    let mut labels = Labels {
        op: (op.family() != family::FAMILY_NOTICE).then(|| op.name()),
        ..Labels::default()
    };
    if query.on_server {
        (labels.client, labels.user) = (peer, owner(Dimension::User));
        labels.sequence = sequence(who);
    } else {
        (labels.server, labels.pid) = (peer, owner(Dimension::Process));
        labels.process = (who[0] != 0).then(|| text(&who));
    }
    OperationKey {
        labels,
        op: if op.family() == family::FAMILY_UNLISTED {
            op.0.into()
        } else {
            0
        },
        file: key.file,
        export: if query.on_server { key.place } else { 0 },
        tag: key.tag,
        mount: (!query.on_server && key.place != 0).then_some((key.place as u32, key.owner)),
    }
}

/// Joins the entries of a row, of which the kernel has one for each measure and latency.
pub fn sums(
    entries: impl Iterator<Item = (types::labels, types::sum)>,
    query: &Query,
) -> Vec<(OperationKey, Measures)> {
    let mut rows = AHashMap::<[u64; 8], Measures>::new();
    for (mut key, sum) in entries {
        let (measured, bucket) = (measure(key.measure.into()), key.bucket);
        (key.measure, key.bucket) = (0, 0);
        let row = rows.entry(bytemuck::cast(key)).or_default();
        (row.bytes, row.errors) = (row.bytes + sum.bytes, row.errors + sum.errors);
        let latency = match measured {
            measure::MEASURE_QUEUE => &mut row.queue,
            measure::MEASURE_ROUND_TRIP => &mut row.round_trip,
            _ => &mut row.latency,
        };
        latency.add_bucket(bucket, sum.count, sum.total_ns, sum.longest_ns);
    }
    let rows = rows.into_iter();
    rows.map(|(words, measures)| (key(&bytemuck::cast(words), query), measures))
        .collect()
}

fn has(operation: &types::operation, wanted: flag) -> bool {
    operation.flags & wanted.0 != 0
}

fn read_notice(operation: &types::operation) -> (Change, Option<String>) {
    let recovery = |detail: String| (Change::Recovery, Some(detail));
    match types::notice(Op(operation.labels.op).number()) {
        notice::NOTICE_DELEGATION_GRANTED => (Change::DelegationGranted, None),
        notice::NOTICE_DELEGATION_RECALLED => (Change::DelegationRecalled, None),
        notice::NOTICE_MANAGER_RAN => recovery(manager_reasons(operation.detail).join(", ")),
        notice::NOTICE_MANAGER_FAILED => recovery("failed at ".into()),
        notice::NOTICE_CLIENT_EXPIRED => recovery("client-expired".into()),
        notice::NOTICE_GRACE_BEGAN => recovery("grace-began".into()),
        _ => recovery("grace-ended".into()),
    }
}

fn change(operation: &types::operation, status: Option<&str>) -> Option<Change> {
    match (Op(operation.labels.op).change(), status) {
        (Some(Change::Lock), Some("NFS4ERR_DENIED" | "NLM_DENIED" | "NLM_BLOCKED")) => {
            Some(Change::LockDenied)
        }
        (_, Some(status)) if status != "OK" => Some(Change::Error),
        _ if has(operation, flag::GRANTED_DELEGATION) => Some(Change::DelegationGranted),
        _ if has(operation, flag::RENEWED_LEASE) => Some(Change::LeaseRenewed),
        (change, _) => change,
    }
}

pub fn operation(operation: &types::operation, query: &Query, boot_unix_ns: i64) -> Operation {
    let op = Op(operation.labels.op);
    let status = match has(operation, flag::WAS_DROPPED) {
        true => Some("DROPPED".into()),
        false => has(operation, flag::HAS_STATUS).then(|| op.status(operation.status)),
    };
    let (change, detail) = match op.family() {
        family::FAMILY_NOTICE => {
            let (change, detail) = read_notice(operation);
            (Some(change), detail)
        }
        _ => (change(operation, status.as_deref()), None),
    };
    let is_timed = has(operation, flag::HAS_LATENCY);
    let event = Event {
        unix_ns: boot_unix_ns.saturating_add_unsigned(operation.end_ns),
        labels: Labels::default(),
        version: op.version(),
        xid: has(operation, flag::HAS_XID).then_some(operation.xid),
        index: (operation.index > 0).then_some(operation.index),
        status,
        latency_ns: is_timed.then_some(operation.latency_ns),
        queue_ns: (is_timed && !query.on_server).then_some(operation.queue_ns),
        round_trip_ns: has(operation, flag::HAS_REPLY).then_some(operation.round_trip_ns),
        bytes: is_timed.then_some(operation.bytes),
        change,
        detail,
    };
    let has_reasons = op.0 == Op::new(family::FAMILY_NOTICE, notice::NOTICE_MANAGER_RAN.0 as u8).0;
    Operation {
        key: key(&operation.labels, query),
        event,
        detail: if has_reasons { 0 } else { operation.detail },
    }
}
