//! Sums of a capture's pairs.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::Hash;

use indexmap::IndexMap;

use super::filter::{mount_of, path_of};
use super::frames::{nfs_entry, waiting_function};
use crate::capture::{Capture, Mount, Pair, PairId, Role, SourceId, TaskId, Totals, WakerKind};

/// The totals for each key, longest first.
pub fn sum_by<'a, K: Copy + Hash + Ord>(
    pairs: impl Iterator<Item = &'a Pair>,
    mut key: impl FnMut(&'a Pair) -> K,
) -> Vec<(K, Totals)> {
    let mut sums = IndexMap::<K, Totals, ahash::RandomState>::default();
    for pair in pairs {
        sums.entry(key(pair)).or_default().add(&pair.totals);
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_unstable_by_key(|&(key, totals)| (Reverse(totals.blocked_ns), key));
    sums
}

pub fn sum<'a>(pairs: impl Iterator<Item = &'a Pair>) -> Totals {
    let mut totals = Totals::default();
    pairs.for_each(|pair| totals.add(&pair.totals));
    totals
}

/// Whether a pair is in scope and its task slept; a preempted task did not.
pub fn is_sleep(pair: &Pair) -> bool {
    pair.role == Role::InScope && pair.waker_kind.slept()
}

pub fn sleeps(capture: &Capture) -> impl Iterator<Item = &Pair> {
    capture.pairs.iter().filter(|pair| is_sleep(pair))
}

pub fn sleep_ids(capture: &Capture) -> impl Iterator<Item = PairId> {
    (0..capture.pairs.len()).filter(|&id| is_sleep(&capture.pairs[id]))
}

pub fn operation(pair: &Pair) -> Option<&str> {
    let op = pair.rpc.as_ref().map(|rpc| rpc.op.as_str());
    op.filter(|op| !op.is_empty())
}

/// A thread, which has one `Task` for each name that it went by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Thread {
    Tid(SourceId, u32),
    /// Outside the tracer's PID namespace, where all ids read 0.
    Unnumbered(TaskId),
}

impl Thread {
    pub fn of(capture: &Capture, task: TaskId) -> Self {
        match capture.tasks[task].tid {
            0 => Self::Unnumbered(task),
            tid => Self::Tid(capture.source_of_task(task), tid),
        }
    }
}

pub fn ended_by(capture: &Capture, kind: WakerKind) -> Totals {
    sum(capture
        .pairs_in_scope()
        .filter(|pair| pair.waker_kind == kind))
}

/// Blocked time that is in no pair.
pub fn lost_ns(capture: &Capture) -> u64 {
    let hidden = capture.losses.iter().filter(|loss| loss.kind.hides_time());
    hidden
        .map(|loss| loss.blocked_ns)
        .fold(0, u64::saturating_add)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Waker<'a> {
    Task(&'a str),
    Marker(&'static str),
}

impl<'a> Waker<'a> {
    pub fn of(capture: &'a Capture, pair: &Pair) -> Self {
        match pair.waker.task {
            Some(task) => Self::Task(&capture.tasks[task].name),
            None => Self::Marker(pair.waker_kind.marker()),
        }
    }

    pub fn name(self) -> &'a str {
        match self {
            Self::Task(name) | Self::Marker(name) => name,
        }
    }
}

pub fn by_function_and_waker(capture: &Capture) -> Vec<((&str, Waker<'_>), Totals)> {
    sum_by(sleeps(capture), |pair| {
        (waiting_function(capture, pair), Waker::of(capture, pair))
    })
}

/// Blocked time for each process id, with the name of its main thread if that was seen.
pub fn by_process(capture: &Capture) -> Vec<((u32, &str), Totals)> {
    let processes = by_host_and_process(capture).into_iter();
    (processes.map(|((_, pid, name), totals)| ((pid, name), totals))).collect()
}

/// As `by_process`, with each one's host.
pub fn by_host_and_process(capture: &Capture) -> Vec<((&str, u32, &str), Totals)> {
    let blocked = |pair: &Pair| {
        let id = pair.blocked.task?;
        Some((capture.host_of_task(id), &capture.tasks[id]))
    };
    let mut names = BTreeMap::new();
    for (host, task) in sleeps(capture).filter_map(blocked) {
        if task.tid == task.pid || !names.contains_key(&(host, task.pid)) {
            names.insert((host, task.pid), task.name.as_str());
        }
    }
    sum_by(sleeps(capture), |pair| match blocked(pair) {
        // Without ids, only their names tell processes apart.
        Some((host, task)) if task.pid == 0 => (host, 0, task.name.as_str()),
        Some((host, task)) => (host, task.pid, names[&(host, task.pid)]),
        None => ("", 0, ""),
    })
}

/// Blocked time for each file that is known, with its mount.
pub fn by_file(capture: &Capture) -> Vec<(&str, Option<&Mount>, Totals)> {
    let mut mounts = BTreeMap::new();
    let sums = sum_by(sleeps(capture), |pair| {
        let path = path_of(capture, pair.file)?;
        mounts.insert(path, mount_of(capture, pair.file));
        Some(path)
    });
    (sums.into_iter())
        .filter_map(|(path, totals)| Some((path?, mounts[path?], totals)))
        .collect()
}

/// Blocked time for each mount that is known.
pub fn by_mount(capture: &Capture) -> Vec<(&Mount, Totals)> {
    let mut mounts = BTreeMap::new();
    let sums = sum_by(sleeps(capture), |pair| {
        let mount = mount_of(capture, pair.file)?;
        let key = (&mount.path, &mount.server, &mount.version);
        mounts.insert(key, mount);
        Some(key)
    });
    (sums.into_iter())
        .filter_map(|(key, totals)| Some((mounts[&key?], totals)))
        .collect()
}

pub fn left_out(capture: &Capture) -> impl Iterator<Item = &Pair> {
    capture
        .pairs
        .iter()
        .filter(|pair| pair.role == Role::LeftOut)
}

/// The NFS time outside the scope, by the function through which the task entered NFS.
pub fn left_out_by_entry(capture: &Capture) -> Vec<(&str, Totals)> {
    sum_by(left_out(capture), |pair| nfs_entry(capture, pair))
}
