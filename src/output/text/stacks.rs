//! The multi-line text of bcc's offwaketime, offcputime and wakeuptime.

use std::io::{self, Write};

use indexmap::IndexMap;

use crate::capture::{Capture, Pair, Side};
use crate::output::{Sides, View, names, units};

fn record(capture: &Capture, view: &View, pair: &Pair) -> String {
    let task = |side: &Side, otherwise: &str| match side.task.map(|task| &capture.tasks[task]) {
        Some(task) => (names::task(&task.name), task.tid),
        None => (otherwise.to_owned(), 0),
    };
    let frames = |side: &Side, delimiter: &'static str| {
        view.frames(capture, side).map(move |frame| match frame {
            Some(frame) => names::frame(&view.label(&capture.frames[frame])),
            None => delimiter.to_owned(),
        })
    };
    let labelled = |label: &str, text: &str| format!("{label:<16} {text}");
    let (target, target_tid) = task(&pair.blocked, "[unknown]");
    let (waker, waker_tid) = task(&pair.waker, pair.waker_kind.marker());

    let mut lines = Vec::new();
    match view.sides {
        Sides::Both => {
            lines.push(labelled("waker:", &format!("{waker} {waker_tid}")));
            lines.extend(frames(&pair.waker, "-"));
            lines.push(labelled("--", "--"));
            lines.extend(frames(&pair.blocked, "-").rev());
            lines.push(labelled("target:", &format!("{target} {target_tid}")));
        }
        Sides::Blocked => {
            lines.extend(frames(&pair.blocked, "--").rev());
            lines.push(labelled("-", &format!("{target} ({target_tid})")));
        }
        Sides::Waker => {
            lines.push(labelled("target:", &target));
            lines.extend(frames(&pair.waker, "-").rev());
            lines.push(labelled("waker:", &waker));
        }
    }
    lines.join("\n    ")
}

pub fn write(capture: &Capture, view: &View, out: &mut dyn Write) -> io::Result<()> {
    let mut sums = IndexMap::<String, u64, ahash::RandomState>::default();
    for pair in capture.pairs_in_scope() {
        let sum = sums.entry(record(capture, view, pair)).or_default();
        *sum = sum.saturating_add(pair.value_ns());
    }
    let mut records: Vec<_> = sums.into_iter().map(|(lines, ns)| (ns, lines)).collect();
    records.sort_unstable();
    for (ns, lines) in records {
        writeln!(out, "    {lines}\n        {}\n", units::microseconds(ns))?;
    }
    Ok(())
}
