//! Bounds the time for which TCP's slow start kept a burst of requests on this host.
//!
//! The kernel counts a reply's time from when the socket took the request, so it includes that.

use super::interval::{Interval, mean};
use super::route::Route;

/// What Linux sends in the first round trip after a pause. Each further one doubles it.
const FIRST_SEGMENTS: u64 = 10;

#[derive(Default)]
pub struct Burst {
    requests: f64,
    /// The most that one of them can have waited to be sent.
    round_trips: f64,
}

impl Burst {
    /// Among the calls that were answered in this interval.
    pub fn of(route: &Route, it: &Interval) -> Self {
        let samples = &route.peer.samples;
        let longest = (it.calls().map(|(_, sums)| mean(sums))).fold(0.0, f64::max);
        let since_ns = (it.sample.at_ns).saturating_sub((it.length + longest) as i64);
        let end = samples.partition_point(|sample| sample.at_ns <= it.sample.at_ns);
        let start = samples[..end].partition_point(|sample| sample.at_ns <= since_ns);
        let recent = samples[start.saturating_sub(1)..end].iter();
        let unanswered = recent.map(|sample| sample.unanswered);
        let (Some(fewest), Some(most)) = (unanswered.clone().min(), unanswered.max()) else {
            return Self::default();
        };
        // No look may have caught it, but requests that had to wait went out in shared segments.
        let shared = (it.replies() as u64).saturating_sub(it.sent);
        let unseen = match fewest < FIRST_SEGMENTS && shared >= FIRST_SEGMENTS {
            true => shared.saturating_add(FIRST_SEGMENTS),
            false => 0,
        };
        let requests = most.max(unseen) as f64;
        // Slow start lets the window grow to twice what is in use.
        let windows = requests / fewest.saturating_mul(2).max(FIRST_SEGMENTS) as f64;
        Self {
            requests,
            round_trips: ((windows + 1.0).log2().ceil() - 1.0).max(0.0),
        }
    }

    /// The most round trips that it can have added to the mean of this many calls.
    pub fn round_trips_in(&self, calls: u64) -> f64 {
        self.round_trips * (self.requests / calls.max(1) as f64).min(1.0)
    }
}
