//! The flame graph of a change. A stack is as wide as on its larger side, so what went is drawn.

use std::io::{self, Write};

use inferno::flamegraph::color::{Color, PaletteMap};

use super::header::Header;
use super::svg::{check_sum, compose};
use super::{boxes, palette};
use crate::analysis::diff::Trend;

const GONE: Color = Color::new(95, 155, 240);
const FELL: Color = Color::new(175, 205, 245);
const ROSE: Color = Color::new(250, 190, 175);
const NEW: Color = Color::new(245, 115, 100);
const LEGEND: [(Color, &str); 5] = [
    (GONE, "gone"),
    (FELL, "less"),
    (palette::NEUTRAL, "within 10%"),
    (ROSE, "more"),
    (NEW, "new"),
];

/// The change is part of the name, so that it shows in print and can be searched for.
fn label(name: &str, [_, before, after]: [u64; 3]) -> (String, Color) {
    let (before, after) = (before as f64, after as f64);
    let change = || format!("{name} [{:+.0}%]", 100.0 * (after - before) / before);
    match Trend::of([before, after]) {
        _ if matches!(name, "-" | "--") => (name.into(), palette::NEUTRAL),
        Trend::Unchanged => (name.into(), palette::NEUTRAL),
        Trend::Gone => (format!("{name} [gone]"), GONE),
        Trend::Fell => (change(), FELL),
        Trend::Rose => (change(), ROSE),
        Trend::New => (format!("{name} [new]"), NEW),
    }
}

/// `stacks` have their microseconds before and after.
pub fn write(
    title: &str,
    text: &[String],
    stacks: Vec<(String, [u64; 2])>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let lines = (stacks.into_iter())
        .map(|(stack, [before, after])| ([before.max(after), before, after], stack));
    let lines = Vec::from_iter(lines);
    check_sum(&lines)?;
    let (frames, narrow_width) = boxes::widest(&lines);
    let mut colours = PaletteMap::default();
    let mut labels = Vec::<String>::new();
    for frame in &frames {
        let (label, colour) = label(frame.name, frame.sums);
        colours.insert(&label, colour);
        labels.push(label);
    }
    let stack = |top: usize| {
        let path = std::iter::successors(Some(top), |&at| frames[at].parent);
        let mut names = Vec::from_iter(path.map(|at| &*labels[at]));
        names.reverse();
        names.join(";")
    };
    let tops = frames
        .iter()
        .enumerate()
        .filter(|(_, frame)| frame.bare_width > 0);
    let tops = tops.map(|(at, frame)| format!("{} {}", stack(at), frame.bare_width));

    let keys = if lines.is_empty() { &[][..] } else { &LEGEND };
    let mut header = Header::of_text(title, text);
    header.legend(keys, "Width is the larger side's time, in µs");
    compose(&header, tops.collect(), narrow_width, colours, out)
}
