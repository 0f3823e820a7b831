//! Compares two captures, cause by cause.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::breakdown::{sleeps, sum};
use super::cause::{Cause, Diagnosis};
use super::diagnosis::Diagnoses;
use super::filter::mount_of;
use super::profile::{self, CallTotal, Reason};
use super::savings::{NEARLY_ALL, Saving, savings};
use super::verdict;
use crate::capture::{Capture, OpenLatency, Totals};

/// Time that moves by less than this share of itself is taken for noise...
const NOISE_SHARE: f64 = 0.1;
/// ...and so is a cause that moves by less than this share of all blocked time.
const MINOR_SHARE: f64 = 0.01;
/// Mean lengths vary more from run to run, so they must change by this factor.
const LENGTH_FACTOR: f64 = 1.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Trend {
    Gone,
    Fell,
    Unchanged,
    Rose,
    New,
}

impl Trend {
    pub fn of(values: [f64; 2]) -> Self {
        Self::beyond(values, 1.0 / (1.0 - NOISE_SHARE))
    }

    fn of_lengths(means_ns: [Option<u64>; 2]) -> Self {
        match means_ns {
            [Some(before), Some(after)] => {
                Self::beyond([before, after].map(|ns| ns.max(1) as f64), LENGTH_FACTOR)
            }
            _ => Self::Unchanged,
        }
    }

    fn beyond([before, after]: [f64; 2], factor: f64) -> Self {
        match (before > after * factor, after > before * factor) {
            (true, _) if after == 0.0 => Self::Gone,
            (true, _) => Self::Fell,
            (_, true) if before == 0.0 => Self::New,
            (_, true) => Self::Rose,
            _ => Self::Unchanged,
        }
    }

    pub fn id(self) -> &'static str {
        self.into()
    }
}

/// One cause, or all together. Each array has the value before, then the one after.
#[derive(Default)]
pub struct Row {
    pub totals: [Totals; 2],
    /// Blocked nanoseconds for each second of the window; without windows, in all.
    pub rates: [f64; 2],
    pub leading: [Option<Diagnosis>; 2],
    is_minor: bool,
}

impl Row {
    pub fn means_ns(&self) -> [Option<u64>; 2] {
        (self.totals).map(|totals| totals.blocked_ns.checked_div(totals.waits))
    }

    fn shift(&self) -> f64 {
        (self.rates[1] - self.rates[0]).abs()
    }

    pub fn rate_trend(&self) -> Trend {
        match self.is_minor {
            true => Trend::Unchanged,
            false => Trend::of(self.rates),
        }
    }

    pub fn length_trend(&self) -> Trend {
        Trend::of_lengths(self.means_ns())
    }
}

pub struct Prediction {
    pub saving: Saving,
    pub saved_ns: i64,
}

impl Prediction {
    pub fn came_true(&self) -> bool {
        self.saved_ns as f64 >= NEARLY_ALL * self.saving.saves_ns as f64
    }
}

pub struct Diff<'a> {
    pub captures: [&'a Capture; 2],
    /// In seconds; `None` if times are compared by their totals.
    pub windows: Option<[f64; 2]>,
    /// Each side is a whole run of a command, and so the same work however long it took.
    pub is_of_commands: bool,
    pub all: Row,
    /// The one that moved most comes first.
    pub causes: Vec<(Cause, Row)>,
}

impl<'a> Diff<'a> {
    pub fn new(captures: [&'a Capture; 2]) -> Self {
        let [before_ns, after_ns] = captures.map(Capture::observed_ns);
        let is_of_commands = captures
            .iter()
            .all(|it| !it.is_merged() && it.meta.is_of_whole_command());
        let windows = (before_ns.zip(after_ns).filter(|_| !is_of_commands))
            .map(|(a, b)| [a, b].map(|ns| ns as f64 / 1e9));
        let mut all = Row::default();
        let mut causes = BTreeMap::<Cause, Row>::new();
        for (side, capture) in captures.into_iter().enumerate() {
            let seconds = windows.map_or(1.0, |windows| windows[side]);
            let set = |row: &mut Row, totals: Totals| {
                (row.totals[side], row.rates[side]) = (totals, totals.blocked_ns as f64 / seconds);
            };
            set(&mut all, sum(sleeps(capture)));
            let diagnoses = Diagnoses::new(capture);
            for cause in verdict::causes(&diagnoses) {
                let row = causes.entry(cause.key).or_default();
                set(row, cause.totals);
                row.leading[side] = Some(cause.leading_part(&diagnoses).key.diagnosis);
            }
        }
        let floor = MINOR_SHARE * all.rates[0].max(all.rates[1]);
        let mut causes = Vec::from_iter(causes);
        for (_, row) in &mut causes {
            // What comes or goes is said so, however small.
            row.is_minor = row.shift() < floor && !row.rates.contains(&0.0);
        }
        let size = |row: &Row| row.totals[0].blocked_ns;
        causes.sort_by(|(_, a), (_, b)| {
            (b.shift().total_cmp(&a.shift())).then(size(b).cmp(&size(a)))
        });
        Self {
            captures,
            windows,
            is_of_commands,
            all,
            causes,
        }
    }

    /// The causes whose time, or whose waits' length, changed.
    pub fn changes(&self) -> impl Iterator<Item = &(Cause, Row)> {
        let floor = MINOR_SHARE * self.all.rates[0].max(self.all.rates[1]);
        self.causes.iter().filter(move |(_, row)| {
            let trends = [row.rate_trend(), row.length_trend()];
            row.rates[0].max(row.rates[1]) >= floor && trends != [Trend::Unchanged; 2]
        })
    }

    pub fn open_means_ns(&self) -> [Option<u64>; 2] {
        let mean = |latency: &OpenLatency| latency.total_ns.checked_div(latency.opens());
        self.captures.map(|capture| mean(&capture.open_latency))
    }

    pub fn open_trend(&self) -> Trend {
        Trend::of_lengths(self.open_means_ns())
    }

    /// The RPCs for each reason, before and after; nothing unless both sides have a profile.
    pub fn reasons(&self) -> Vec<(Reason, [u64; 2])> {
        let mut reasons = BTreeMap::<Reason, [u64; 2]>::new();
        for (side, capture) in self.captures.into_iter().enumerate() {
            for (reason, rpcs) in profile::all(capture).reasons() {
                reasons.entry(reason).or_default()[side] = rpcs;
            }
        }
        Vec::from_iter(
            reasons
                .into_iter()
                .filter(|_| self.captures.iter().all(|it| !it.profile.is_empty())),
        )
    }

    /// Each call before and after, the longest before first; nothing if a side does not name calls.
    pub fn calls(&self) -> Vec<(&'a str, [Option<CallTotal<'a>>; 2])> {
        let sides = self.captures.map(profile::calls);
        let mut calls = IndexMap::<_, [_; 2], ahash::RandomState>::default();
        let is_named = sides.iter().all(|calls| !calls.is_empty());
        for (side, totals) in sides.into_iter().enumerate().filter(|_| is_named) {
            for total in totals {
                let call = total.call;
                calls.entry(call).or_default()[side] = Some(total);
            }
        }
        calls.into_iter().collect()
    }

    /// By how much the time blocked on this mount fell. RPCs also keep their sender on a CPU, so a
    /// command gains more if both its run and its RPCs there took that much less.
    fn saved_on(&self, path: &str) -> f64 {
        let fall = |figure: &dyn Fn(&Capture) -> f64| {
            figure(self.captures[0]) - figure(self.captures[1]) * self.after_scale()
        };
        let is_here =
            |capture: &Capture, file| mount_of(capture, file).is_some_and(|it| it.path == path);
        let blocked = fall(&|capture| {
            let waits = profile::waits_in_calls(capture);
            sum(waits.filter(|pair| is_here(capture, pair.file))).blocked_ns as f64
        });
        if !self.is_of_commands {
            return blocked;
        }
        let in_rpcs = fall(&|capture| {
            let here = profile::own(capture).filter(|it| is_here(capture, it.directory));
            here.map(|it| it.time_ns as f64).sum()
        });
        blocked.max(in_rpcs.min(fall(&|capture| capture.meta.active_ns() as f64)))
    }

    /// The savings that were predicted before, where the mount's options have changed since.
    pub fn predictions(&self) -> Vec<Prediction> {
        let [before, after] = self.captures;
        let made = savings(before).into_iter().filter_map(|saving| {
            let mount = &before.mounts[saving.mount];
            let now = after.mounts.iter().rfind(|it| it.path == mount.path)?;
            saving.is_made_in(mount, now).then(|| Prediction {
                saved_ns: self.saved_on(&mount.path) as i64,
                saving,
            })
        });
        made.collect()
    }

    /// What turns times after into times in a window as long as the one before.
    pub fn after_scale(&self) -> f64 {
        self.windows.map_or(1.0, |[before, after]| before / after)
    }
}

/// The end of the bucket by which this percentage of the opens had returned.
pub fn percentile_below_ns(latency: &OpenLatency, percent: u8) -> Option<u64> {
    let wanted = (u128::from(latency.opens()) * u128::from(percent))
        .div_ceil(100)
        .max(1);
    let mut seen = 0;
    let bucket = latency.log2_us.iter().position(|&opens| {
        seen += u128::from(opens);
        seen >= wanted
    })?;
    Some(
        2u64.saturating_pow(bucket.min(64) as u32)
            .saturating_mul(2000),
    )
}
