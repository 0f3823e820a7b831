//! Turns the programs' bytes into labels and events.

use std::net::Ipv6Addr;

use super::Query;
use super::names::Names;
use super::ops::Op;
use crate::capture::{Change, Dimension, Event, Labels};
use crate::probe::decode::names::manager_reasons;
use crate::probe::sys::protocol::types::{self, family, file_id, flag, notice};
use crate::recording::{Id, text};

const NO_OWNER: u32 = u32::MAX;
const SEQUENCE_IS_CUT: u8 = 0xff;

/// A name that was lost on its way out of the kernel is "other" too.
fn name(names: &Names, id: Id) -> Option<String> {
    (id != u64::from(file_id::FILE_NONE.0))
        .then(|| names.get(id).map_or(Labels::OTHER.into(), Clone::clone))
}

/// The programs send the kernel's name for a procedure that is new to us.
fn op_name(op: Op, names: &Names) -> String {
    let told = names
        .get(op.0.into())
        .filter(|_| op.family() == family::FAMILY_UNLISTED);
    told.cloned().unwrap_or_else(|| op.name())
}

fn sequence(numbers: [u8; 16]) -> Option<String> {
    let ops = numbers.into_iter().take_while(|&number| number != 0);
    let ops = Vec::from_iter(ops.map(|number| match number {
        SEQUENCE_IS_CUT => "…".into(),
        _ => Op::new(family::FAMILY_V4, number).name(),
    }));
    (!ops.is_empty()).then(|| ops.join(","))
}

pub fn labels(key: &types::labels, query: &Query, names: &mut Names) -> Labels {
    let (op, who) = (Op(key.op), bytemuck::cast::<_, [u8; 16]>(key.who));
    let peer = Ipv6Addr::from(bytemuck::cast::<_, [u8; 16]>(key.peer));
    let peer = (!peer.is_unspecified()).then(|| peer.to_canonical().to_string());
    let owner = |dimension| (key.owner != NO_OWNER && query.keeps(dimension)).then_some(key.owner);
    let shared = Labels {
        op: (op.family() != family::FAMILY_NOTICE).then(|| op_name(op, names)),
        file: name(names, key.file),
        ..Labels::default()
    };
    match query.on_server {
        true => Labels {
            client: peer,
            user: owner(Dimension::User),
            export: name(names, key.place),
            tag: name(names, key.tag),
            sequence: sequence(who),
            ..shared
        },
        false => Labels {
            server: peer,
            pid: owner(Dimension::Process),
            process: (who[0] != 0).then(|| text(&who)),
            mount: (key.place != 0).then(|| names.mount_point(key.place as u32, key.owner)),
            ..shared
        },
    }
}

fn has(operation: &types::operation, wanted: flag) -> bool {
    operation.flags & wanted.0 != 0
}

fn read_notice(operation: &types::operation, names: &Names) -> (Change, Option<String>) {
    let recovery = |detail: String| (Change::Recovery, Some(detail));
    match types::notice(Op(operation.labels.op).number()) {
        notice::NOTICE_DELEGATION_GRANTED => (Change::DelegationGranted, None),
        notice::NOTICE_DELEGATION_RECALLED => (Change::DelegationRecalled, None),
        notice::NOTICE_MANAGER_RAN => recovery(manager_reasons(operation.detail).join(", ")),
        notice::NOTICE_MANAGER_FAILED => {
            let step = name(names, operation.detail).unwrap_or_default();
            recovery(format!("failed at {step}"))
        }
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

/// `boot_unix_ns` is the wall clock at the kernel's time 0.
pub fn event(
    operation: &types::operation,
    query: &Query,
    names: &mut Names,
    boot_unix_ns: i64,
) -> Event {
    let op = Op(operation.labels.op);
    let status = match has(operation, flag::WAS_DROPPED) {
        true => Some("DROPPED".into()),
        false => has(operation, flag::HAS_STATUS).then(|| op.status(operation.status)),
    };
    let (change, detail) = match op.family() {
        family::FAMILY_NOTICE => {
            let (change, detail) = read_notice(operation, names);
            (Some(change), detail)
        }
        _ => (
            change(operation, status.as_deref()),
            name(names, operation.detail),
        ),
    };
    let is_timed = has(operation, flag::HAS_LATENCY);
    Event {
        unix_ns: boot_unix_ns.saturating_add_unsigned(operation.end_ns),
        labels: labels(&operation.labels, query, names),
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
    }
}
