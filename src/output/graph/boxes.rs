//! Chooses the frames that are drawn, so that no input makes the picture large or slow.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use indexmap::IndexMap;

/// Narrower frames are not drawn: this is about a quarter of a pixel.
const MIN_WIDTH_DIVISOR: u64 = 5000;
/// The widest frames are drawn until their markup would pass this.
const MAX_MARKUP_BYTES: usize = 8_000_000;
/// inferno's markup for one frame, but for its name.
const FRAME_MARKUP_BYTES: usize = 260;

/// A stack's width comes first; any further values are only summed along with it.
pub type Line<const N: usize> = ([u64; N], String);

pub struct FrameBox<'a, const N: usize> {
    /// The stack up to and including this frame.
    pub stack: &'a str,
    pub name: &'a str,
    /// Always earlier in the list.
    pub parent: Option<usize>,
    pub sums: [u64; N],
    /// The width that has no drawn frame above it.
    pub bare_width: u64,
}

fn markup_bytes(name: &str) -> usize {
    const ENTITY_BYTES: usize = 5;
    let escaped = name.matches(['<', '>', '&', '"', '\'']).count();
    // Once as the tooltip, and at most once as the label.
    FRAME_MARKUP_BYTES + 2 * (name.len() + ENTITY_BYTES * escaped)
}

/// Groups lines by the frame that begins at byte `start` of each, but for the narrow ones.
fn children<'a, const N: usize>(
    lines: &'a [Line<N>],
    mut members: Vec<usize>,
    start: usize,
    parent: Option<usize>,
    min_width: u64,
) -> impl Iterator<Item = (FrameBox<'a, N>, Vec<usize>)> + use<'a, N> {
    // Widths come first, since most of a million children are too narrow to be worth a box.
    let mut widths = IndexMap::<&str, u64, ahash::RandomState>::default();
    members.retain(|&member| start <= lines[member].1.len());
    let places = Vec::from_iter(members.iter().map(|&member| {
        let (values, stack) = &lines[member];
        let rest = &stack[start..];
        let name = &rest[..memchr::memchr(b';', rest.as_bytes()).unwrap_or(rest.len())];
        let width = widths.entry(name);
        let place = width.index();
        *width.or_default() += values[0];
        place
    }));
    let mut children = BTreeMap::new();
    for (place, member) in (places.into_iter().zip(members)).filter(|at| widths[at.0] >= min_width)
    {
        let (values, stack) = &lines[member];
        let (child, members) = children.entry(place).or_insert_with(|| {
            let (&name, &bare_width) = widths.get_index(place).expect("it was just inserted");
            let (stack, sums) = (&stack[..start + name.len()], [0; N]);
            (
                FrameBox {
                    stack,
                    name,
                    parent,
                    sums,
                    bare_width,
                },
                Vec::new(),
            )
        });
        for (sum, value) in child.sums.iter_mut().zip(values) {
            *sum = sum.saturating_add(*value);
        }
        members.push(member);
    }
    children.into_values()
}

/// The frames to draw, and the width that is left with none. The widths' sum must fit 64 bits.
pub fn widest<'a, const N: usize>(lines: &'a [Line<N>]) -> (Vec<FrameBox<'a, N>>, u64) {
    let mut bare_width: u64 = lines.iter().map(|line| line.0[0]).sum();
    let min_width = bare_width.div_ceil(MIN_WIDTH_DIVISOR).max(1);
    let (mut drawn, mut markup) = (Vec::<FrameBox<N>>::new(), 0);
    let (mut candidates, mut by_width) = (Vec::new(), BinaryHeap::new());
    let mut found = children(lines, (0..lines.len()).collect(), 0, None, min_width);
    loop {
        for child in found {
            by_width.push((child.0.sums[0], Reverse(candidates.len())));
            candidates.push(Some(child));
        }
        let next = by_width
            .pop()
            .and_then(|(_, Reverse(at))| candidates[at].take());
        let Some((frame, members)) = next else {
            return (drawn, bare_width);
        };
        markup += markup_bytes(frame.name);
        if markup > MAX_MARKUP_BYTES {
            return (drawn, bare_width);
        }
        *frame
            .parent
            .map_or(&mut bare_width, |parent| &mut drawn[parent].bare_width) -= frame.sums[0];
        let start = frame.stack.len() + 1;
        found = children(lines, members, start, Some(drawn.len()), min_width);
        drawn.push(frame);
    }
}
