//! Measures how busy the kernel keeps this host's CPUs.

use std::fs;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::capture::KernelLoad;

/// The columns of /proc/stat for user, nice, idle, iowait and steal. The kernel's time is taken as
/// the rest, since idle time is exact, while its own columns are sampled at each tick.
const SPARE_COLUMNS: [usize; 5] = [0, 1, 3, 4, 7];

pub struct CpuTime {
    at_ns: u64,
    /// On the average CPU, since boot: the time in which the kernel did no work, or only ours.
    spare_ns: u64,
}

impl CpuTime {
    pub fn read(at_ns: u64) -> Option<Self> {
        let stat = fs::read_to_string("/proc/stat").ok()?;
        let own = getrusage(UsageWho::RUSAGE_SELF).ok()?.system_time();
        let (ticks, cpus) = spare_ticks(&stat)?;
        let tick_ns = 1_000_000_000 / rustix::param::clock_ticks_per_second();
        let ticks_ns = u128::from(ticks) * u128::from(tick_ns);
        let all_ns = ticks_ns + u128::from(own.num_nanoseconds().unsigned_abs());
        let spare_ns = all_ns.checked_div(cpus as u128)? as u64;
        Some(Self { at_ns, spare_ns })
    }

    /// `active_until_ns` is when the last of the traced tasks exited, if they all did.
    pub fn load_since(&self, start: &Self, active_until_ns: Option<u64>) -> Option<KernelLoad> {
        // The average falls if a CPU comes online.
        let spare_ns = self.spare_ns.checked_sub(start.spare_ns)?;
        let active_ns = (active_until_ns.unwrap_or(self.at_ns)).checked_sub(start.at_ns)?;
        let busy_ns = (self.at_ns - start.at_ns).saturating_sub(spare_ns);
        Some(KernelLoad {
            active_ns,
            busy_ns: busy_ns.min(active_ns),
        })
    }
}

/// Of all CPUs together, and how many those are.
fn spare_ticks(stat: &str) -> Option<(u64, usize)> {
    let mut rows = stat.lines().filter_map(|line| line.strip_prefix("cpu"));
    let columns = Vec::from_iter(rows.next()?.split_whitespace());
    let ticks = SPARE_COLUMNS.map(|column| columns.get(column)?.parse::<u64>().ok());
    Some((ticks.into_iter().sum::<Option<u64>>()?, rows.count()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_kernels_columns_are_not_spare() {
        let stat = "cpu  1 2 4 8 16 32 64 128 256 512\ncpu0 1\ncpu1 1\nintr 5\n";
        assert_eq!(spare_ticks(stat), Some((1 + 2 + 8 + 16 + 128, 2)));
        assert_eq!(spare_ticks("cpu  1 2 3\ncpu0 1\n"), None);
    }

    #[test]
    fn idle_time_after_the_tasks_have_exited_is_left_out() {
        let [start, end] =
            [(100, 50), (500, 200)].map(|(at_ns, spare_ns)| CpuTime { at_ns, spare_ns });
        let load = |until_ns| end.load_since(&start, until_ns).unwrap();
        assert_eq!((load(None).active_ns, load(None).busy_ns), (400, 250));
        assert_eq!(load(Some(450)).spare_ns(), 100);
    }
}
