//! Merges folded stacks into a tree of bounded size.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Sorts before every character of a name, so stacks that share frames become neighbours.
const SEPARATOR: &str = "\0";
/// Shares are whole numbers of parts in this many.
const WHOLE: u128 = 1 << 40;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Stack {
    frames: String,
    group: usize,
    us: u64,
}

impl Stack {
    pub fn new(folded: &str, group: usize, us: u64) -> Self {
        let frames = folded.replace(';', SEPARATOR);
        Self { frames, group, us }
    }

    fn frame_at(&self, offset: usize) -> Option<&str> {
        self.frames.get(offset..)?.split('\0').next()
    }
}

pub struct Frame {
    pub name: String,
    pub parent: usize,
}

pub struct Tree {
    /// The nameless root is first, and a parent precedes its children.
    pub frames: Vec<Frame>,
    /// By frame and group: the time that is in no child, which includes that of pruned ones.
    pub own_us: BTreeMap<(usize, usize), u64>,
    pub is_pruned: bool,
}

/// A frame that is not yet in the tree. The heaviest compares greatest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate<'a> {
    weight: u128,
    /// The stacks that pass through it.
    first: usize,
    end: usize,
    name: &'a str,
    /// Where its children's names start in those stacks.
    next_offset: usize,
    parent: usize,
}

impl Tree {
    /// Keeps the `max_frames` widest frames.
    pub fn new(mut stacks: Vec<Stack>, max_frames: usize) -> Self {
        stacks.sort_unstable();
        let weights = weights(&stacks);
        let mut candidates = BTreeSet::from([Candidate {
            weight: 0,
            first: 0,
            end: stacks.len(),
            name: "",
            next_offset: 0,
            parent: 0,
        }]);
        let mut frames = Vec::new();
        let mut innermost = vec![0; stacks.len()];
        while frames.len() < max_frames
            && let Some(frame) = candidates.pop_last()
        {
            let (id, offset) = (frames.len(), frame.next_offset);
            innermost[frame.first..frame.end].fill(id);
            for (name, run) in children(&stacks, frame.first..frame.end, offset) {
                candidates.insert(Candidate {
                    weight: weights[run.clone()].iter().sum(),
                    first: run.start,
                    end: run.end,
                    name,
                    next_offset: offset + name.len() + SEPARATOR.len(),
                    parent: id,
                });
                // The lightest of so many can never get its turn.
                if candidates.len() > max_frames {
                    candidates.pop_first();
                }
            }
            frames.push(Frame {
                name: frame.name.into(),
                parent: frame.parent,
            });
        }

        let mut own_us = BTreeMap::<_, u64>::new();
        for (stack, frame) in stacks.iter().zip(innermost) {
            let sum = own_us.entry((frame, stack.group)).or_default();
            *sum = sum.saturating_add(stack.us);
        }
        Self {
            frames,
            own_us,
            is_pruned: !candidates.is_empty(),
        }
    }
}

/// The names at `offset` in some neighbouring stacks, each with the stacks that have it.
fn children(
    stacks: &[Stack],
    within: Range<usize>,
    offset: usize,
) -> impl Iterator<Item = (&str, Range<usize>)> {
    let mut end = within.start;
    let runs = stacks[within].chunk_by(move |a, b| a.frame_at(offset) == b.frame_at(offset));
    runs.filter_map(move |run| {
        end += run.len();
        Some((run[0].frame_at(offset)?, end - run.len()..end))
    })
}

/// Each stack's share of the whole graph, plus some of its share of its own group: a small cause
/// must keep its frames, since a filter can make it fill the graph.
fn weights(stacks: &[Stack]) -> Vec<u128> {
    let mut group_us = BTreeMap::<usize, u128>::new();
    for stack in stacks {
        *group_us.entry(stack.group).or_default() += u128::from(stack.us);
    }
    let (total_us, groups) = (group_us.values().sum::<u128>(), group_us.len() as u128);
    let weights = stacks.iter().map(|stack| {
        let share_of = |us: u128| u128::from(stack.us) * WHOLE / us.max(1);
        share_of(total_us) + share_of(group_us[&stack.group]) / groups
    });
    weights.collect()
}
