//! Blocked time over the window, by cause.
//!
//! A slice says only when waits ended, so a long wait would show as a spike at its end. Waits
//! that were kept singly lie over their real span instead; the rest are spread over their slice.

use std::ops::Range;

use serde_json::{Value, json};

use super::filters::Filters;
use crate::analysis::breakdown::{is_sleep, sleeps, sum};
use crate::analysis::diagnosis::Diagnoses;
use crate::capture::{Capture, PairId};
use crate::output::units::{duration, extent};

const COLUMNS: usize = 100;
const TICKS: u64 = 4;
const ROUND_STEPS: &[f64] = &[1.0, 1.2, 1.6, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0];

/// Blocked time that belongs somewhere in a span of the window.
#[derive(Debug, PartialEq)]
pub struct Piece {
    pub pair: PairId,
    pub span_ns: Range<u64>,
    pub blocked_ns: u64,
}

/// No pair yields more than its total.
pub fn pieces(capture: &Capture) -> Vec<Piece> {
    let in_scope = |pair| u64::from(is_sleep(pair)) * pair.totals.blocked_ns;
    let mut left_ns = Vec::from_iter(capture.pairs.iter().map(in_scope));
    let mut pieces = Vec::new();
    let mut place = |pair: PairId, span_ns, ns: u64| {
        let blocked_ns = ns.min(left_ns[pair]);
        left_ns[pair] -= blocked_ns;
        if blocked_ns > 0 {
            pieces.push(Piece {
                pair,
                span_ns,
                blocked_ns,
            });
        }
    };

    let mut singles = Vec::from_iter(&capture.waits);
    singles.sort_by_key(|wait| wait.end_at_ns());
    for wait in &singles {
        let span_ns = wait.start_at_ns..wait.end_at_ns();
        place(wait.pair, span_ns, wait.blocked_ns);
    }

    // A wait may be summed a slice after it ended, so what is already placed carries over.
    let mut placed_ns = vec![0u64; capture.pairs.len()];
    let mut singles = singles.into_iter().peekable();
    let mut start_ns = 0;
    for slice in &capture.slices {
        while let Some(wait) = singles.next_if(|wait| wait.end_at_ns() <= slice.end_at_ns) {
            placed_ns[wait.pair] = placed_ns[wait.pair].saturating_add(wait.blocked_ns);
        }
        for &(pair, ns, _) in &slice.sums {
            let known_ns = ns.min(placed_ns[pair]);
            placed_ns[pair] -= known_ns;
            place(pair, start_ns..slice.end_at_ns, ns - known_ns);
        }
        start_ns = slice.end_at_ns;
    }
    pieces
}

/// Adds the piece to the columns that it covers, as a mean number of blocked threads.
pub fn spread(piece: &Piece, window_ns: u64, columns: &mut [f64]) {
    let column_ns = window_ns as f64 / columns.len() as f64;
    let end_ns = piece.span_ns.end.clamp(1, window_ns.max(1));
    let start_ns = piece.span_ns.start.min(end_ns - 1);
    let (start, end) = (start_ns as f64 / column_ns, end_ns as f64 / column_ns);
    let threads = piece.blocked_ns as f64 / (end_ns - start_ns) as f64;
    let covered = columns.iter_mut().enumerate().take(end.ceil() as usize);
    for (at, column) in covered.skip(start as usize) {
        *column += threads * (end.min(at as f64 + 1.0) - start.max(at as f64));
    }
}

/// The least round number that holds the peak.
fn axis_top(peak: f64) -> f64 {
    // One thread that is blocked throughout may sum to a hair over 1.
    let peak = peak * 0.999;
    let power = 10f64.powi(peak.log10().floor() as i32);
    let mut tops = ROUND_STEPS.iter().map(|step| step * power);
    tops.find(|&top| top >= peak).unwrap_or(10.0 * power)
}

fn threads(mean: f64) -> String {
    let decimals = (2.0 - mean.log10().floor()).clamp(1.0, 12.0) as usize;
    let text = format!("{mean:.decimals$}");
    text.trim_end_matches('0').trim_end_matches('.').into()
}

pub fn chart(diagnoses: &Diagnoses, filters: &Filters) -> Option<Value> {
    let capture = diagnoses.capture;
    let window_ns = Some(capture.meta.window_ns).filter(|&ns| ns > 0)?;
    let mut by_cause = vec![[0.0; COLUMNS]; filters.causes.len()];
    let mut unplaced_ns = sum(sleeps(capture)).blocked_ns;
    for piece in pieces(capture) {
        let cause = filters.cause(diagnoses.of_pair(piece.pair).cause)?;
        spread(&piece, window_ns, &mut by_cause[cause]);
        unplaced_ns = unplaced_ns.saturating_sub(piece.blocked_ns);
    }
    let heights = (0..COLUMNS).map(|at| by_cause.iter().map(|cause| cause[at]).sum());
    let peak = Some(heights.fold(0.0, f64::max)).filter(|&peak| peak > 0.0)?;
    let top = axis_top(peak);

    let time_at = |part: u64, whole: u64| {
        duration((u128::from(window_ns) * u128::from(part) / u128::from(whole)) as u64)
    };
    let mut bars = Vec::new();
    for at in 0..COLUMNS {
        let mut y = 100.0;
        let shown = by_cause.iter().enumerate().filter(|row| row.1[at] > 0.0);
        for (cause, columns) in shown {
            let height = 100.0 * columns[at] / top;
            y -= height;
            let [from, to] = [at, at + 1].map(|edge| time_at(edge as u64, COLUMNS as u64));
            let (id, mean) = (filters.causes[cause].id(), threads(columns[at]));
            bars.push(json!({
                "colour": cause,
                "x": extent(at as u64, COLUMNS as u64),
                "y": format!("{y:.2}%"),
                "height": format!("{height:.2}%"),
                "title": format!("{from} to {to}: {mean} in {id}"),
            }));
        }
    }
    Some(json!({
        "bars": bars,
        "bar_width": extent(1, COLUMNS as u64),
        "peak": threads(peak),
        "levels": [threads(top), threads(top / 2.0), "0"],
        "ticks": Vec::from_iter((0..=TICKS).map(|tick| time_at(tick, TICKS))),
        "unplaced": (unplaced_ns > 0).then(|| duration(unplaced_ns)),
    }))
}
