//! Answers "what was that task blocked on meanwhile?" in bounded time.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use crate::capture::PairId;

/// The most steps that one question takes, but for binary searches.
const MAX_STEPS: usize = 64;

struct Span {
    time: Range<u64>,
    pair: PairId,
    /// The length of the same pair's earlier spans.
    before_ns: u64,
}

/// Waits laid end to end. Where two overlap the earlier counts, so no instant counts twice.
pub struct Track {
    spans: Vec<Span>,
    /// For each of the pairs with the most time, the positions of its spans.
    heaviest: Vec<(PairId, Vec<usize>)>,
}

impl Track {
    pub fn new(mut waits: Vec<(Range<u64>, PairId)>) -> Self {
        waits.sort_by_key(|(time, pair)| (time.start, time.end, *pair));
        let mut spans = Vec::<Span>::new();
        let mut by_pair = BTreeMap::<PairId, (u64, Vec<usize>)>::new();
        for (time, pair) in waits {
            let time = time.start.max(spans.last().map_or(0, |last| last.time.end))..time.end;
            if !time.is_empty() {
                let (total_ns, positions) = by_pair.entry(pair).or_default();
                let before_ns = *total_ns;
                *total_ns += time.end - time.start;
                positions.push(spans.len());
                spans.push(Span {
                    time,
                    pair,
                    before_ns,
                });
            }
        }
        let mut by_pair = Vec::from_iter(by_pair);
        by_pair.sort_by_key(|(_, (total_ns, _))| Reverse(*total_ns));
        let heaviest = by_pair.into_iter().take(MAX_STEPS);
        Self {
            spans,
            heaviest: heaviest.map(|(pair, (_, spans))| (pair, spans)).collect(),
        }
    }

    /// Each pair's time inside `time`. Of very many spans, only the heaviest pairs' are counted.
    pub fn during(&self, time: &Range<u64>) -> Vec<(PairId, u64)> {
        let first = (self.spans).partition_point(|span| span.time.end <= time.start);
        let end = (self.spans).partition_point(|span| span.time.start < time.end);
        let spans = self.spans.get(first..end).unwrap_or_default();
        let mut found: Vec<_> = if spans.len() <= MAX_STEPS {
            let inside =
                |span: &Span| span.time.end.min(time.end) - span.time.start.max(time.start);
            spans.iter().map(|span| (span.pair, inside(span))).collect()
        } else {
            let inside = |spans| self.until(spans, time.end) - self.until(spans, time.start);
            let pairs = self.heaviest.iter();
            pairs.map(|(pair, spans)| (*pair, inside(spans))).collect()
        };
        found.retain(|&(_, ns)| ns > 0);
        found
    }

    /// The length of one pair's spans up to an instant.
    fn until(&self, positions: &[usize], at_ns: u64) -> u64 {
        let begun = positions.partition_point(|&span| self.spans[span].time.start < at_ns);
        positions[..begun].last().map_or(0, |&last| {
            let span = &self.spans[last];
            span.before_ns + (span.time.end.min(at_ns) - span.time.start)
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default()
        })]

        #[test]
        fn each_covered_instant_counts_once(
            waits in prop::collection::vec((0..1000u64, 0..9u64, 0..5usize), 0..300),
            start in 0..500u64,
            length in 0..900u64,
        ) {
            let waits = waits.iter().map(|&(at, ns, pair)| (at..at + ns, pair));
            let waits = Vec::from_iter(waits);
            let time = start..start + length;
            let covered = time.clone().filter(|at| waits.iter().any(|wait| wait.0.contains(at)));
            let covered = covered.count() as u64;
            let found = Track::new(waits).during(&time);
            prop_assert_eq!(found.iter().map(|part| part.1).sum::<u64>(), covered);
        }
    }
}
