//! How much of some RPCs' time would go with them. Their data must travel in any case.

use crate::capture::{Mount, RpcSum};

/// The most that the client asks for in one READ.
const LARGEST_READ_BYTES: f64 = (1 << 20) as f64;
pub const LONG_READ_AHEAD_KIB: u32 = 15_360;
/// At most this much of the time beyond the round trips is laid to each RPC, and not to its data.
const HANDLING_NS: f64 = 20_000.0;

pub struct Transfers {
    /// The quickest.
    round_trip_ns: f64,
    /// The share of the RPCs' time in which a task was blocked.
    awaited: f64,
    /// The time that each READ took on average, overlapping as they do.
    read_ns: f64,
    /// The RPCs that opens sent, which is one or more for each file.
    most_files: f64,
    rsize: f64,
    wsize: f64,
}

fn sum_of(sums: &[&RpcSum], figure: impl Fn(&RpcSum) -> f64) -> f64 {
    sums.iter().map(|sum| figure(sum)).sum()
}

fn size(sum: &RpcSum) -> f64 {
    sum.circumstances.size_bytes.into()
}

impl Transfers {
    pub fn new(mount: &Mount, sums: &[&RpcSum], awaited: f64) -> Self {
        let reads = Vec::from_iter(
            sums.iter()
                .copied()
                .filter(|sum| matches!(&*sum.op, "READ" | "READ_PLUS")),
        );
        let of_opens = sums
            .iter()
            .filter(|sum| sum.call.as_ref().is_some_and(|it| it.starts_with("open")));
        let bytes = |option| {
            mount
                .number(option)
                .map_or(LARGEST_READ_BYTES, |bytes| bytes.max(1) as f64)
        };
        Self {
            round_trip_ns: sums.iter().map(|sum| sum.quickest_ns).min().unwrap_or(0) as f64,
            awaited,
            read_ns: sum_of(&reads, |sum| sum.time_ns as f64)
                / sum_of(&reads, |sum| sum.rpcs as f64).max(1.0),
            most_files: of_opens.map(|sum| sum.rpcs as f64).sum::<f64>().max(1.0),
            rsize: bytes("rsize"),
            wsize: bytes("wsize"),
        }
    }

    /// For RPCs that a cache answers, or that join a larger WRITE.
    pub fn saved_by_dropping(&self, sums: &[&RpcSum]) -> f64 {
        self.awaited
            * sum_of(sums, |sum| {
                sum.time_ns as f64 * (1.0 - size(sum) / self.wsize).max(0.0)
            })
    }

    /// The time of the round trips, if the READs' data came in batches of this many bytes.
    fn trips_ns(&self, sums: &[&RpcSum], batch: impl Fn(&RpcSum) -> f64) -> f64 {
        self.round_trip_ns
            * sum_of(sums, |sum| {
                sum.rpcs as f64 * size(sum) / batch(sum).max(size(sum)).max(1.0)
            })
    }

    fn blocked_ns(&self, sums: &[&RpcSum]) -> f64 {
        sum_of(sums, |sum| sum.rpcs as f64) * self.read_ns * self.awaited
    }

    /// `spared_ns` of `before_ns` would go, unless the data itself takes most of the time.
    fn saved(&self, sums: &[&RpcSum], before_ns: f64, spared_ns: f64) -> f64 {
        let rpcs = sum_of(sums, |sum| sum.rpcs as f64);
        let blocked_ns = self.blocked_ns(sums);
        let handling_ns = (blocked_ns - before_ns).clamp(0.0, rpcs * HANDLING_NS);
        match blocked_ns > 2.0 * (before_ns + handling_ns) {
            true => 0.0,
            // Round trips that overlap, or that the reader works through, cost less than in full.
            false => spared_ns * (blocked_ns / before_ns.max(1.0)).min(1.0) + handling_ns,
        }
    }

    /// A reader gets a batch for each round trip. That is its read-ahead, or what it asks for if
    /// that is more and fits into one READ. A `wsize` that was left alone shows the server's limit.
    pub fn saved_by_larger_reads(&self, sums: &[&RpcSum]) -> f64 {
        let limit = if self.wsize > self.rsize {
            self.wsize
        } else {
            LARGEST_READ_BYTES
        };
        let batch = |sum: &RpcSum, rsize: f64| {
            let seen = sum.circumstances;
            match seen.is_uncached {
                true => seen.asked_bytes.into(),
                false => f64::from(seen.asked_bytes)
                    .min(rsize)
                    .max(seen.read_ahead_bytes.into()),
            }
        };
        let [before_ns, after_ns] =
            [self.rsize, limit].map(|rsize| self.trips_ns(sums, |sum| batch(sum, rsize)));
        self.saved(sums, before_ns, before_ns - after_ns)
    }

    /// In each file the batches double, as the read-ahead and TCP's window do, up to the new limit.
    pub fn trips_with_long_read_ahead_ns(&self, sums: &[&RpcSum]) -> f64 {
        let rpcs = sum_of(sums, |sum| sum.rpcs as f64);
        let doublings = self.most_files * (1.0 + rpcs / self.most_files).log2();
        doublings * self.round_trip_ns
            + self.trips_ns(sums, |_| f64::from(LONG_READ_AHEAD_KIB << 10))
    }

    /// What the quickest READ took beyond a round trip is its data's time, and stays.
    pub fn saved_by_read_ahead(&self, sums: &[&RpcSum]) -> f64 {
        let after_ns = self.trips_with_long_read_ahead_ns(sums);
        let data_ns = sum_of(sums, |sum| {
            sum.rpcs as f64 * (sum.quickest_ns as f64 - self.round_trip_ns)
        });
        let before_ns = self.trips_ns(sums, size);
        self.saved(sums, before_ns, before_ns - after_ns)
            .min(self.blocked_ns(sums) - data_ns - after_ns)
    }
}
