//! Groups and sorts operations.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use strum::{EnumString, IntoStaticStr, VariantArray};

use crate::capture::{Dimension, Measures, OperationRow, Operations};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Sort {
    #[default]
    Count,
    /// All their latencies, added up
    Time,
    Median,
    P99,
    Longest,
    Bytes,
    Errors,
}

impl Sort {
    fn weight(self, measures: &Measures) -> u64 {
        let latency = &measures.latency;
        match self {
            Self::Count => measures.count(),
            Self::Time => latency.total_ns(),
            Self::Median => latency.percentile_ns(50).unwrap_or(0),
            Self::P99 => latency.percentile_ns(99).unwrap_or(0),
            Self::Longest => latency.longest_ns,
            Self::Bytes => measures.bytes,
            Self::Errors => measures.errors,
        }
    }
}

/// Heaviest first. A group has the labels that all its members share.
pub fn grouped(table: &Operations, sort: Sort) -> Vec<OperationRow> {
    let compounds = Dimension::count_compounds(&table.by);
    let mut groups = BTreeMap::<Vec<Option<String>>, OperationRow>::new();
    for row in (table.rows.iter()).filter(|row| row.labels.is_compound() == compounds) {
        match groups.entry(table.by.iter().map(|&by| row.labels.get(by)).collect()) {
            Entry::Vacant(group) => drop(group.insert(row.clone())),
            Entry::Occupied(mut group) => {
                group.get_mut().labels.keep_shared(row.labels.clone());
                group.get_mut().measures.add(&row.measures);
            }
        }
    }
    let mut rows = Vec::from_iter(groups.into_values());
    rows.sort_by_cached_key(|row| Reverse((sort.weight(&row.measures), row.measures.count())));
    rows
}

pub fn total(rows: &[OperationRow]) -> Measures {
    let mut total = Measures::default();
    rows.iter().for_each(|row| total.add(&row.measures));
    total
}
