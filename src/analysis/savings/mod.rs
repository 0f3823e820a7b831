//! What a change to a mount would save, going by the RPCs that it would have made needless.

mod transfers;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::breakdown::sum;
use super::profile::{self, Reason};
use crate::capture::{Capture, Circumstances, FileId, Mount, MountId, Repeat, RpcSum};
pub use transfers::LONG_READ_AHEAD_KIB;
use transfers::Transfers;

/// Advice needs this much time and this many RPCs behind it, and a tenth of the mount's time.
const MIN_NS: u64 = 100_000_000;
const MIN_RPCS: u64 = 10;
const MINOR_DIVISOR: u64 = 10;
/// A prediction has come true if this share of it is saved.
pub const NEARLY_ALL: f64 = 0.75;
/// From this size on, a READ's or a WRITE's time is mostly that of its data.
const BULK_BYTES: u32 = 64 << 10;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumIter, strum::IntoStaticStr,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Change {
    CacheAttributes,
    CacheAttributesLonger,
    CacheNames,
    NoCloseToOpen,
    BufferWrites,
    LargerReads,
    LongerReadAhead,
    /// Only where nothing else helps. Its saving is that of half the round trip.
    LessLatency,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Saving {
    pub change: Change,
    pub mount: MountId,
    /// The one at fault, as the kernel lists it.
    pub option: Option<String>,
    pub saves_ns: u64,
    /// Set if the CPUs had too little time to spare for that: what is saved if their work stays.
    pub with_busy_cpus_ns: Option<u64>,
    /// The RPCs concerned and their time, and all of the mount's RPCs.
    pub rpcs: u64,
    pub time_ns: u64,
    pub all_rpcs: u64,
}

impl Saving {
    /// Whether the options show that the change has been made.
    pub fn is_made_in(&self, before: &Mount, after: &Mount) -> bool {
        match (&self.option, self.change) {
            (Some(option), _) => !after.has(option),
            (_, Change::NoCloseToOpen) => after.has("nocto"),
            (_, Change::CacheAttributesLonger) => after.lives_s(false) > before.lives_s(false),
            _ => false,
        }
    }
}

/// The option that makes attributes expire earlier than by default.
fn short_life(mount: &Mount, of_directory: bool) -> Option<String> {
    let (kind, lives_s) = (usize::from(of_directory), mount.lives_s(of_directory));
    let end = [1, 0]
        .into_iter()
        .find(|&end| lives_s[end] < Mount::USUAL_LIVES_S[kind][end])?;
    Some(match mount.has("noac") {
        true => "noac".into(),
        false => format!("{}={}", Mount::LIFE_OPTIONS[kind][end], lives_s[end]),
    })
}

/// The change that would spare these RPCs, and the option at fault.
fn remedy(reason: Reason, sum: &RpcSum, mount: &Mount) -> Option<(Change, Option<String>)> {
    let Circumstances {
        repeat,
        of_directory,
        at_open,
        continues,
        is_uncached,
        ..
    } = sum.circumstances;
    let short = short_life(mount, of_directory);
    let listed = |name: &str| Some(format!("{name}={}", mount.value(name)?));
    Some(match (reason, repeat) {
        (Reason::AttributesExpired, Repeat::Soon) if short.is_some() => {
            (Change::CacheAttributes, short)
        }
        (Reason::AttributesExpired, Repeat::Soon | Repeat::Late)
            if short.is_none() && mount.lives_s(of_directory)[0] < Repeat::LONG_LIFE_S =>
        {
            (Change::CacheAttributesLonger, None)
        }
        // A cached name is good only while its directory's attributes are.
        (Reason::NegativeLookupNotCached | Reason::LookupNotCached, _) => {
            match mount.lives_s(true)[1] {
                0 => (Change::CacheAttributes, short_life(mount, true)),
                _ => (Change::CacheNames, listed("lookupcache")),
            }
        }
        (Reason::CloseToOpen, Repeat::Soon)
            if at_open && short.is_none() && !mount.has("nocto") =>
        {
            (Change::NoCloseToOpen, None)
        }
        (Reason::SynchronousWrite, _) if continues && !is_uncached && mount.has("sync") => {
            match mount.has("noac") {
                true => (Change::CacheAttributes, Some("noac".into())),
                false => (Change::BufferWrites, Some("sync".into())),
            }
        }
        (Reason::SmallRsize, _) => (Change::LargerReads, listed("rsize")),
        (Reason::ShortReadAhead, _) => (Change::LongerReadAhead, None),
        _ => return None,
    })
}

fn total(sums: &[&RpcSum], figure: impl Fn(&RpcSum) -> u64) -> u64 {
    sums.iter()
        .map(|sum| figure(sum))
        .fold(0, u64::saturating_add)
}

/// For how long these RPCs' senders could have run sooner, each going by its own host's CPUs.
fn spare_cpu_ns(capture: &Capture, sums: &[&RpcSum]) -> Option<u64> {
    let tasks = BTreeSet::from_iter(sums.iter().filter_map(|sum| sum.task));
    tasks.into_iter().try_fold(0u64, |sum, task| {
        let load = capture.meta_of(capture.source_of_task(task)).kernel_load?;
        Some(sum.saturating_add(load.spare_ns()))
    })
}

fn on_mount(capture: &Capture, id: MountId, sums: &[&RpcSum], blocked_ns: u64) -> Vec<Saving> {
    let mount = &capture.mounts[id];
    // An RPC that nobody waited for cost no time, and no option is to blame for an outage.
    let awaited = (blocked_ns as f64 / total(sums, |sum| sum.time_ns).max(1) as f64).min(1.0);
    let timely = Vec::from_iter(
        sums.iter()
            .copied()
            .filter(|sum| !sum.circumstances.is_late),
    );
    let transfers = Transfers::new(mount, &timely, awaited);
    let saving = |change, option, members: &[&RpcSum]| {
        let time_ns = total(members, |sum| sum.time_ns);
        let saves_ns = match change {
            Change::LargerReads => transfers.saved_by_larger_reads(members),
            Change::LongerReadAhead => transfers.saved_by_read_ahead(members),
            Change::LessLatency => time_ns as f64 * awaited / 2.0,
            _ => transfers.saved_by_dropping(members),
        };
        let saves_ns = blocked_ns.min(saves_ns as u64);
        // Read-ahead moves the kernel's work into idle time. TCP may then also send fewer
        // acknowledgements, and nothing in the trace tells how many, so both figures are kept.
        let with_busy_cpus_ns = (change == Change::LongerReadAhead)
            .then(|| spare_cpu_ns(capture, members))
            .flatten()
            .map(|ns| ns.saturating_sub(transfers.trips_with_long_read_ahead_ns(members) as u64))
            .filter(|&ns| (ns as f64) < NEARLY_ALL * saves_ns as f64);
        Saving {
            change,
            mount: id,
            option,
            saves_ns,
            with_busy_cpus_ns,
            rpcs: total(members, |sum| sum.rpcs),
            time_ns,
            all_rpcs: total(sums, |sum| sum.rpcs),
        }
    };
    let is_worthwhile =
        |it: &Saving| it.saves_ns >= MIN_NS.max(blocked_ns / MINOR_DIVISOR) && it.rpcs >= MIN_RPCS;

    let mut by_change = BTreeMap::<Change, (Vec<&RpcSum>, BTreeMap<Option<String>, u64>)>::new();
    for &sum in &timely {
        if let Some((change, option)) = remedy(Reason::of(capture, sum), sum, mount) {
            let (members, by_option) = by_change.entry(change).or_default();
            let rpcs = by_option.entry(option).or_default();
            *rpcs = rpcs.saturating_add(sum.rpcs);
            members.push(sum);
        }
    }
    let savings = by_change.into_iter().map(|(change, (members, by_option))| {
        let option = by_option
            .into_iter()
            .max_by_key(|it| it.1)
            .and_then(|it| it.0);
        saving(change, option, &members)
    });
    let mut savings = Vec::from_iter(savings.filter(is_worthwhile));
    if savings.is_empty() {
        let is_small = |sum: &&RpcSum| {
            let seen = sum.circumstances;
            seen.size_bytes < BULK_BYTES && !(seen.continues && sum.op.starts_with("READ"))
        };
        let small = Vec::from_iter(timely.iter().copied().filter(is_small));
        savings.extend(Some(saving(Change::LessLatency, None, &small)).filter(is_worthwhile));
    }
    savings
}

/// The largest comes first.
pub fn savings(capture: &Capture) -> Vec<Saving> {
    let mount = |file: Option<FileId>| capture.files[file?].mount;
    let mut by_mount = BTreeMap::<MountId, (Vec<&RpcSum>, Vec<_>)>::new();
    for (id, rpcs) in profile::own(capture).filter_map(|it| Some((mount(it.directory)?, it))) {
        by_mount.entry(id).or_default().0.push(rpcs);
    }
    for pair in profile::waits_in_calls(capture) {
        if let Some((_, waits)) = mount(pair.file).and_then(|id| by_mount.get_mut(&id)) {
            waits.push(pair);
        }
    }
    let savings = by_mount.into_iter().flat_map(|(id, (sums, waits))| {
        on_mount(capture, id, &sums, sum(waits.into_iter()).blocked_ns)
    });
    let mut savings = Vec::from_iter(savings);
    savings.sort_by_key(|saving| Reverse(saving.saves_ns));
    savings
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    #[test]
    fn the_manual_has_every_change() {
        let manual = include_str!("../../../docs/slow.md");
        for change in super::Change::iter() {
            assert!(
                manual.contains(&format!("| `{}` |", <&str>::from(change))),
                "{change:?}"
            );
        }
    }
}
