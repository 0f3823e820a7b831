//! Adds up operations in bounded memory. Heavy rows stay apart; the lightest are joined.

use std::cmp::Reverse;

use ahash::AHashMap;

use crate::capture::{Labels, Measures, OperationRow};

const MAX_ROWS: usize = 20_000;

#[derive(Default)]
pub struct Tally {
    rows: AHashMap<Labels, Measures>,
    /// The most that any one row can have lost to "other".
    pub shortfall: u64,
}

/// The file goes first, and then all else but the operation.
fn coarsen(labels: &mut Labels) {
    if labels
        .file
        .as_ref()
        .is_some_and(|file| file != Labels::OTHER)
    {
        labels.file = Some(Labels::OTHER.into());
        return;
    }
    (labels.pid, labels.user) = (None, None);
    for text in labels.texts().into_iter().flatten() {
        *text = Labels::OTHER.into();
    }
}

impl Tally {
    pub fn add(&mut self, row: OperationRow) {
        self.rows.entry(row.labels).or_default().add(&row.measures);
        if self.rows.len() > MAX_ROWS {
            self.trim();
        }
    }

    /// Spares the most frequent rows, and the slowest.
    fn trim(&mut self) {
        for _ in 0..2 {
            let mut rows = Vec::from_iter(self.rows.drain());
            rows.sort_by_cached_key(|row| Reverse(row.1.count()));
            rows[MAX_ROWS * 3 / 8..].sort_by_cached_key(|row| Reverse(row.1.latency.total_ns()));
            let light = rows.split_off(MAX_ROWS / 2);
            self.rows.extend(rows);
            self.shortfall += light.iter().map(|row| row.1.count()).max().unwrap_or(0);
            for (mut labels, measures) in light {
                coarsen(&mut labels);
                self.rows.entry(labels).or_default().add(&measures);
            }
            if self.rows.len() <= MAX_ROWS * 3 / 4 {
                break;
            }
        }
    }

    pub fn rows(&self) -> Vec<OperationRow> {
        let rows = self.rows.iter().map(|(labels, measures)| OperationRow {
            labels: labels.clone(),
            measures: measures.clone(),
        });
        let mut rows = Vec::from_iter(rows);
        rows.sort_unstable_by(|a, b| a.labels.cmp(&b.labels));
        rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one(file: Option<String>, pid: u32, ns: u64) -> OperationRow {
        let mut row = OperationRow::default();
        (row.labels.file, row.labels.pid) = (file, Some(pid));
        row.measures.latency.add_bucket(1, 1, ns, ns);
        row
    }

    fn count(rows: &[OperationRow], file: &str) -> u64 {
        let rows = rows
            .iter()
            .filter(|row| row.labels.file.as_deref() == Some(file));
        rows.map(|row| row.measures.count()).sum()
    }

    #[test]
    fn a_million_files_leave_the_heavy_and_the_slow_exact() {
        let mut tally = Tally::default();
        tally.add(one(Some("/slow".into()), 1, 5_000_000_000));
        for n in 0..1_000_000 {
            tally.add(one(Some(format!("/{n}")), 1, 10));
            if n % 1000 == 999 {
                tally.add(one(Some("/hot".into()), 1, 10));
            }
        }
        let rows = tally.rows();
        assert!(rows.len() <= MAX_ROWS && tally.shortfall < 200);
        assert_eq!((count(&rows, "/hot"), count(&rows, "/slow")), (1000, 1));
        assert_eq!(count(&rows, Labels::OTHER), 1_000_003 - rows.len() as u64);
    }

    #[test]
    fn endless_processes_stay_bounded_and_counted() {
        let mut tally = Tally::default();
        (0..60_000).for_each(|pid| tally.add(one(Some("/a".into()), pid, 10)));
        let rows = tally.rows();
        assert!(rows.len() <= MAX_ROWS);
        assert_eq!(count(&rows, "/a") + count(&rows, Labels::OTHER), 60_000);
    }
}
