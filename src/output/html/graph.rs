//! The flame graph's data: the folded stacks, each tagged with its cause and file.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::filters::Filters;
use super::tree::{Stack, Tree};
use crate::analysis::breakdown::is_sleep;
use crate::analysis::diagnosis::Diagnoses;
use crate::analysis::filter::path_of;
use crate::capture::{Capture, Pair, PairId, Role, WakerKind};
use crate::output::folded::Tags;
use crate::output::{View, folded};

/// Keeps the page near a megabyte, and quick to open.
const MAX_FRAMES: usize = 30_000;
/// No name holds a control character.
const TAGS: Tags = Tags {
    waker: "\t",
    running: "\x01",
    runnable: "\x02",
};

/// Waits that every filter keeps or drops together. The numbers are those of `Filters`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Group {
    cause: Option<usize>,
    file: Option<usize>,
}

pub struct Graph {
    /// What `page/tree.js` reads.
    pub data: Value,
    pub is_pruned: bool,
}

impl Graph {
    /// `None` if there is nothing to draw.
    pub fn new(diagnoses: &Diagnoses, view: &View, filters: &Filters) -> Option<Self> {
        let groups = groups(diagnoses, filters);
        let stacks = fold(diagnoses.capture, view, groups.values());
        if stacks.is_empty() {
            return None;
        }
        let tree = Tree::new(stacks, MAX_FRAMES);

        let mut names = Vec::new();
        let mut numbers = BTreeMap::new();
        let frames = tree.frames.iter().map(|frame| {
            let number = numbers.entry(&frame.name).or_insert_with(|| {
                names.push(name_and_kind(&frame.name));
                names.len() - 1
            });
            (frame.parent, *number)
        });
        let frames = Vec::from_iter(frames);
        let times = (tree.own_us.iter()).map(|(&(frame, group), &us)| (frame, group, us));
        let data = json!({
            "names": names,
            "frames": frames,
            "groups": Vec::from_iter(groups.keys()),
            "times": Vec::from_iter(times),
        });
        Some(Self {
            data,
            is_pruned: tree.is_pruned,
        })
    }
}

fn groups(diagnoses: &Diagnoses, filters: &Filters) -> BTreeMap<Group, Vec<PairId>> {
    let capture = diagnoses.capture;
    let mut groups = BTreeMap::<Group, Vec<PairId>>::new();
    let pairs = capture.pairs.iter().enumerate();
    for (id, pair) in pairs.filter(|(_, pair)| pair.role == Role::InScope) {
        let group = Group {
            cause: filters.cause(diagnoses.of_pair(id).cause),
            file: filters.file(path_of(capture, pair.file)),
        };
        // A preempted task did not sleep, so its time counts towards no cause or file.
        let unfiltered = Group {
            cause: None,
            file: None,
        };
        let group = if is_sleep(pair) { group } else { unfiltered };
        groups.entry(group).or_default().push(id);
    }
    groups
}

/// Folds each group as a capture of its own, so the page draws just what `-f` prints.
fn fold<'a>(
    capture: &Capture,
    view: &View,
    groups: impl Iterator<Item = &'a Vec<PairId>>,
) -> Vec<Stack> {
    // Other groups' pairs stay in place, since a pair is known by its index. Only a chain leads
    // through them; otherwise they are blank, which spares diagnosing them for every group.
    let set_aside = |pair: &mut Pair| {
        if !view.chain {
            *pair = Pair::default();
        }
        if pair.role == Role::InScope {
            pair.role = Role::Context;
        }
    };
    let mut part = capture.clone();
    part.pairs.iter_mut().for_each(set_aside);
    let mut stacks = Vec::new();
    for (group, pairs) in groups.enumerate() {
        for &id in pairs {
            part.pairs[id] = capture.pairs[id].clone();
        }
        let lines = folded::lines(&part, view, TAGS).into_iter();
        stacks.extend(lines.map(|(us, line)| Stack::new(&line, group, us)));
        for &id in pairs {
            set_aside(&mut part.pairs[id]);
        }
    }
    stacks
}

/// The kind is the frame's class in `page/graph.css`.
fn name_and_kind(frame: &str) -> (&str, &'static str) {
    use WakerKind::{Hardirq, Preempted, Softirq, StillBlocked, Timeout};
    let not_tasks = [Softirq, Hardirq, Timeout, Preempted].map(WakerKind::marker);
    for (tag, kind) in [(TAGS.running, "running"), (TAGS.runnable, "runnable")] {
        if let Some(name) = frame.strip_suffix(tag) {
            return (name, kind);
        }
    }
    match frame.strip_suffix(TAGS.waker) {
        Some(name) if name == StillBlocked.marker() => (name, "never-woken"),
        Some(name) if not_tasks.contains(&name) => (name, "not-a-task"),
        Some(name) => (name, "waker"),
        None if frame.is_empty() => ("all", "neutral"),
        None if matches!(frame, "-" | "--") => (frame, "neutral"),
        None => (frame, "blocked"),
    }
}
