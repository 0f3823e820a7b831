//! The JSON summary. Fields may be added, never changed: see docs/formats.md.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde_json::{Value, json};

use super::{notes, units};
use crate::analysis::breakdown::{self, ended_by, sleeps, sum};
use crate::capture::{Capture, Loss, Scope, WakerKind};

const SCHEMA: u32 = 1;

fn loss(loss: &Loss) -> Value {
    json!({
        "id": loss.kind.id(),
        "count": loss.count,
        "blocked_ns": loss.blocked_ns,
        "meaning": loss.kind.meaning(),
        "remedy": loss.kind.remedy(),
    })
}

pub fn write(capture: &Capture, out: &mut dyn Write) -> io::Result<()> {
    let meta = &capture.meta;
    let totals = sum(sleeps(capture));
    let (scope, inside) = match &meta.scope {
        Scope::Open => ("open", None),
        Scope::Nfs => ("nfs", None),
        Scope::All => ("all", None),
        Scope::Inside(function) => ("inside", Some(function)),
    };
    let functions = breakdown::by_function_and_waker(capture).into_iter();
    let functions = functions.map(|((function, waker), totals)| {
        json!({
            "function": function,
            "waker": waker.name(),
            "blocked_ns": totals.blocked_ns,
            "waits": totals.waits,
            "longest_ns": totals.longest_ns,
        })
    });
    let processes = breakdown::by_process(capture).into_iter().map(|((pid, task), totals)| {
        json!({"pid": pid, "task": task, "blocked_ns": totals.blocked_ns, "waits": totals.waits})
    });
    let left_out = breakdown::left_out_by_entry(capture).into_iter().map(|(function, totals)| {
        json!({"function": function, "blocked_ns": totals.blocked_ns, "waits": totals.waits})
    });
    let losses = capture
        .losses
        .iter()
        .map(|loss| (loss.kind.id(), loss.count));

    let summary = json!({
        "schema": SCHEMA,
        "host": meta.host,
        "kernel": meta.kernel,
        "start": units::utc(meta.start_unix_ns, "%FT%T%.3fZ"),
        "start_monotonic_ns": meta.start_monotonic_ns,
        "window_ns": meta.window_ns,
        "scope": scope,
        "inside": inside,
        "selection": meta.selection,
        "blocked_ns": totals.blocked_ns,
        "waits": totals.waits,
        "longest_ns": totals.longest_ns,
        "unfinished_waits": ended_by(capture, WakerKind::StillBlocked).waits,
        "preemptions": ended_by(capture, WakerKind::Preempted).waits,
        "runqueue_ns": sum(capture.pairs_in_scope()).runqueue_ns,
        "functions": Vec::from_iter(functions),
        "processes": Vec::from_iter(processes),
        "left_out_ns": sum(breakdown::left_out(capture)).blocked_ns,
        "left_out": Vec::from_iter(left_out),
        "lost_ns": breakdown::lost_ns(capture),
        "losses": BTreeMap::from_iter(losses),
        "loss_details": Vec::from_iter(capture.losses.iter().map(loss)),
        "mounts": capture.mounts,
        "notes": notes::caveats(capture),
    });
    serde_json::to_writer_pretty(&mut *out, &summary)?;
    writeln!(out)
}
