//! The lines of `events`. JSON's fields may be added to, never changed: see docs/protocol.md.

use std::io::{self, Write};

use serde_json::json;

use crate::capture::{Change, Dimension, Event};
use crate::output::names::plain;
use crate::output::units::{duration, utc};

fn peer(event: &Event) -> Option<&str> {
    let labels = &event.labels;
    labels.client.as_deref().or(labels.server.as_deref())
}

pub fn write_json(event: &Event, out: &mut dyn Write) -> io::Result<()> {
    let labels = &event.labels;
    let line = json!({
        "time": utc(event.unix_ns, "%FT%T%.6fZ"),
        "peer": peer(event),
        "xid": event.xid,
        "op": labels.op,
        "file": labels.file,
        "status": event.status,
        "latency_ns": event.latency_ns,
        "change": event.change,
        "detail": event.detail,
        "version": event.version,
        "bytes": event.bytes,
        "queue_ns": event.queue_ns,
        "round_trip_ns": event.round_trip_ns,
        "pid": labels.pid,
        "process": labels.process,
        "mount": labels.mount,
        "user": labels.user,
        "export": labels.export,
        "index": event.index,
        "tag": labels.tag,
        "sequence": labels.sequence,
    });
    writeln!(out, "{line}")
}

/// Six columns without spaces, then the file and what else is known.
pub fn write_text(event: &Event, out: &mut dyn Write) -> io::Result<()> {
    let labels = &event.labels;
    let unknown = || "-".to_owned();
    let facts = [
        event.change.map(Change::id).map(Into::into),
        event.detail.clone(),
        labels.sequence.clone(),
        labels.tag.as_ref().map(|tag| format!("tag {tag}")),
        labels.get(Dimension::Process),
        labels.user.map(|user| format!("user {user}")),
    ];
    let facts = Vec::from_iter(facts.into_iter().flatten()).join("; ");
    let line = format!(
        "{} {:15} {:10} {:16} {:18} {:>8}  {}  {facts}",
        utc(event.unix_ns, "%T%.6f"),
        peer(event).unwrap_or("-"),
        event.xid.map_or_else(unknown, |xid| format!("{xid:#010x}")),
        labels.op.as_deref().unwrap_or("-"),
        event.status.as_deref().unwrap_or("-"),
        event
            .latency_ns
            .map_or_else(unknown, duration)
            .replace(' ', ""),
        labels.file.as_deref().unwrap_or("-"),
    );
    writeln!(out, "{}", plain(line.trim_end()))
}
