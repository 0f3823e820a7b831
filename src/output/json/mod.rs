//! The JSON summary. Fields may be added, never changed: see docs/formats.md.

pub mod objects;

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::operations::Sheet;
use super::verdict::Verdict;
use super::{View, cpu, fleet, notes, units};
use crate::analysis::breakdown::{self, ended_by, sleeps, sum};
use crate::analysis::diagnosis::Diagnoses;
use crate::analysis::fleet::Fleet;
use crate::analysis::operations::Sort;
use crate::analysis::timeline::{self, Timeline};
use crate::capture::{Capture, Loss, Scope, WakerKind};
use objects::Objects;

pub const SCHEMA: u32 = 1;

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    summary: Value,
    slow_opens: SlowOpens<'a>,
}

/// Built one at a time while they are written: together they can take hundreds of megabytes.
struct SlowOpens<'a>(&'a Objects<'a>, &'a [Timeline<'a>]);

impl Serialize for SlowOpens<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.1.iter().map(|open| self.0.slow_open(open)))
    }
}

fn loss(loss: &Loss) -> Value {
    json!({
        "id": loss.kind.id(),
        "count": loss.count,
        "blocked_ns": loss.blocked_ns,
        "meaning": loss.kind.meaning(),
        "remedy": loss.kind.remedy(),
    })
}

pub fn losses(capture: &Capture) -> Value {
    let counts = capture
        .losses
        .iter()
        .map(|loss| (loss.kind.id(), loss.count));
    json!(BTreeMap::from_iter(counts))
}

fn open_latency(capture: &Capture) -> Value {
    let latency = &capture.open_latency;
    let buckets = units::log2_buckets(&latency.log2_us)
        .into_iter()
        .map(|(ns, opens)| json!({"from_ns": ns.start, "below_ns": ns.end, "opens": opens}));
    json!({
        "opens": latency.opens(),
        "total_ns": latency.total_ns,
        "buckets": Vec::from_iter(buckets),
    })
}

fn files(capture: &Capture) -> Vec<Value> {
    let files = breakdown::by_file(capture).into_iter();
    Vec::from_iter(files.map(|(path, mount, totals)| {
        json!({
            "file": path,
            "mount": mount.map(|mount| &mount.path),
            "server": mount.map(|mount| &mount.server),
            "blocked_ns": totals.blocked_ns,
            "waits": totals.waits,
            "longest_ns": totals.longest_ns,
        })
    }))
}

pub fn write(capture: &Capture, view: &View, out: &mut dyn Write) -> io::Result<()> {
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
    let processes = breakdown::by_host_and_process(capture).into_iter();
    let processes = processes.map(|((host, pid, task), totals)| {
        json!({
            "pid": pid,
            "task": task,
            "host": host,
            "blocked_ns": totals.blocked_ns,
            "waits": totals.waits,
        })
    });
    let left_out = breakdown::left_out_by_entry(capture).into_iter().map(|(function, totals)| {
        json!({"function": function, "blocked_ns": totals.blocked_ns, "waits": totals.waits})
    });

    let diagnoses = Diagnoses::new(capture);
    let verdict = Verdict::new(&diagnoses);
    let objects = Objects::new(&diagnoses, &verdict.chains);
    let causes = verdict.causes.iter().map(|cause| objects.cause(cause));
    let slow_opens = timeline::slow_opens(capture);

    let mut summary = json!({
        "schema": SCHEMA,
        "headline": notes::headline(capture),
        "causes": Vec::from_iter(causes),
        "next": verdict.next(),
        "fleet": Fleet::of(&diagnoses).as_ref().map(fleet::json),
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
        "losses": losses(capture),
        "loss_details": Vec::from_iter(capture.losses.iter().map(loss)),
        "mounts": capture.mounts,
        "notes": notes::caveats_in(view, capture),
        "files": files(capture),
        "open_latency": open_latency(capture),
    });
    summary["on_cpu"] = cpu::json(capture).into();
    let sheets = Sheet::all(capture, Sort::Count);
    summary["operations"] = sheets.map(|sheet| sheet.json()).collect();
    let report = Report {
        summary,
        slow_opens: SlowOpens(&objects, &slow_opens),
    };
    serde_json::to_writer_pretty(&mut *out, &report)?;
    writeln!(out)
}
