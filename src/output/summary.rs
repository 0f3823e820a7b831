//! The summary for a terminal or a ticket.

use std::io::{self, Write};

use super::names::{self, plain};
use super::notes;
use super::units::{count, duration, percent};
use crate::analysis::breakdown::{self, Waker, sleeps, sum};
use crate::capture::{Capture, WakerKind};

const MAX_ROWS: usize = 12;

fn ending(waker: Waker) -> String {
    match waker {
        Waker::Task(name) => format!("woken by {}", names::task(name)),
        Waker::Marker(marker) if marker == WakerKind::StillBlocked.marker() => marker.into(),
        Waker::Marker(marker) => format!("ended by {marker}"),
    }
}

pub fn write(capture: &Capture, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}\n", notes::headline(capture))?;

    let blocked_ns = sum(sleeps(capture)).blocked_ns;
    let rows = breakdown::by_function_and_waker(capture);
    let (shown, rest) = rows.split_at(rows.len().min(MAX_ROWS));
    let width = shown.iter().map(|((function, _), _)| function.len()).max();
    for ((function, waker), totals) in shown {
        writeln!(
            out,
            "{:>9} {:>4}  {:<width$}  {:>10}  longest {:>7}  {}",
            duration(totals.blocked_ns),
            percent(totals.blocked_ns, blocked_ns),
            plain(function),
            count(totals.waits, "wait"),
            duration(totals.longest_ns),
            ending(*waker),
            width = width.unwrap_or(0).min(40),
        )?;
    }
    if !rest.is_empty() {
        let rest_ns = (rest.iter().map(|row| row.1.blocked_ns)).fold(0, u64::saturating_add);
        let share = percent(rest_ns, blocked_ns);
        writeln!(
            out,
            "{:>9} {share:>4}  {} more",
            duration(rest_ns),
            rest.len()
        )?;
    }
    let runqueue_ns = sum(capture.pairs_in_scope()).runqueue_ns;
    if !rows.is_empty() {
        writeln!(out)?;
    }
    if runqueue_ns > 0 {
        writeln!(
            out,
            "Waiting for a CPU took another {}.",
            duration(runqueue_ns)
        )?;
    }
    for line in notes::footnotes(capture) {
        writeln!(out, "{line}")?;
    }
    writeln!(out, "{}", notes::provenance(&capture.meta))
}
