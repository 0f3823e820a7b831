//! Measures what the recorder costs its host.

use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::probe::{Probes, ProgramTimer};

/// The kernel can only time all BPF programs or none, and that slows each. So it is seldom asked to.
const SAMPLE_INTERVAL: Duration = Duration::from_secs(30);

/// Of this process, and of its children that have ended.
pub fn cpu_time() -> Duration {
    let usages = [UsageWho::RUSAGE_SELF, UsageWho::RUSAGE_CHILDREN].map(getrusage);
    let times = usages
        .iter()
        .flatten()
        .map(|it| it.user_time() + it.system_time());
    Duration::from_micros(
        times
            .map(|time| time.num_microseconds().unsigned_abs())
            .sum(),
    )
}

#[derive(Default)]
pub struct ProbeCost {
    began_at: Option<Instant>,
    /// With the probes' run time at its start.
    sample: Option<(ProgramTimer, Duration)>,
}

impl ProbeCost {
    /// A sample lasts from one call to the next, which returns how many CPUs the probes kept busy.
    pub fn advance(&mut self, probes: &Probes) -> Option<f64> {
        if let Some((_timer, before)) = self.sample.take() {
            let spent = probes.run_time().saturating_sub(before);
            return Some(spent.div_duration_f64(self.began_at?.elapsed()));
        }
        if (self.began_at).is_none_or(|at| at.elapsed() >= SAMPLE_INTERVAL) {
            self.sample = ProgramTimer::start().map(|timer| (timer, probes.run_time()));
            self.began_at = Some(Instant::now());
        }
        None
    }
}
