//! The table of causes, with the tasks behind each.

use serde_json::{Value, json};

use crate::analysis::breakdown::{sleeps, sum};
use crate::analysis::diagnosis::Diagnoses;
use crate::output::units::{count, duration, extent, percent};
use crate::output::verdict::Verdict;

pub fn rows(diagnoses: &Diagnoses, verdict: &Verdict) -> Vec<Value> {
    let blocked_ns = sum(sleeps(diagnoses.capture)).blocked_ns;
    let rows = verdict.causes.iter().map(|cause| {
        let (totals, leading) = (cause.totals, &verdict.leading[&cause.key]);
        let is_major = !verdict.is_minor(cause);
        let next = leading.key.diagnosis.next();
        json!({
            "id": cause.key.id(),
            "time": duration(totals.blocked_ns),
            "share": percent(totals.blocked_ns, blocked_ns),
            "width": extent(totals.blocked_ns, blocked_ns),
            "waits": diagnoses.capture.counts_waits().then(|| count(totals.waits, "wait")),
            "explanation": verdict.explanation(cause),
            "parts": Vec::from_iter(verdict.parts(cause).iter().map(|part| part.trim())),
            "chain": is_major.then(|| chain(&verdict.chain(cause))),
            // The largest cause's step is at the top of the page.
            "next": (is_major && Some(next) != verdict.next()).then_some(next),
        })
    });
    rows.collect()
}

/// Takes the summary's block apart: a column of labels, then rows that may be indented.
fn chain(block: &[String]) -> Option<Value> {
    let first = block.first()?;
    let (label, row) = first.split_once("  ")?;
    let column = first.len() - row.trim_start().len();
    let rows = block.iter().filter_map(|line| line.get(column..));
    let rows = rows.map(|row| json!({"text": row.trim(), "is_nested": row.starts_with(' ')}));
    Some(json!({"label": label, "rows": Vec::from_iter(rows)}))
}
