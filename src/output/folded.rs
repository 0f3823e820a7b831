//! Folded stacks, as bcc writes them and flamegraph.pl reads them.

use std::io::{self, Write};

use ahash::AHashMap;

use super::{Sides, View, names, units};
use crate::capture::{Capture, FrameId, Pair};

/// Folds pairs into lines. Each name is made harmless once.
struct Folder<'a> {
    capture: &'a Capture,
    view: &'a View,
    waker_tag: &'a str,
    frames: Vec<String>,
    tasks: Vec<String>,
}

impl Folder<'_> {
    fn frame(&self, frame: Option<FrameId>) -> &str {
        frame.map_or("-", |frame| &self.frames[frame])
    }

    fn fold(&self, pair: &Pair) -> String {
        let mut line = String::new();
        let mut push = |name: &str, tag: &str| {
            line.extend([name, if name == "-" { "" } else { tag }, ";"]);
        };
        let blocked = pair
            .blocked
            .task
            .map_or("[unknown]", |task| &self.tasks[task]);
        let waker = pair
            .waker
            .task
            .map_or(pair.waker_kind.marker(), |task| &self.tasks[task]);
        let frames = |side| {
            self.view
                .frames(self.capture, side)
                .map(|id| self.frame(id))
        };

        if self.view.sides == Sides::Waker {
            push(waker, self.waker_tag);
            frames(&pair.waker).for_each(|name| push(name, self.waker_tag));
            push(blocked, "");
        } else {
            push(blocked, "");
            frames(&pair.blocked).for_each(|name| push(name, ""));
        }
        if self.view.sides == Sides::Both {
            push("--", "");
            frames(&pair.waker)
                .rev()
                .for_each(|name| push(name, self.waker_tag));
            push(waker, self.waker_tag);
        }
        line.pop();
        line
    }
}

/// Each distinct stack with its microseconds, lightest first. Wakers' frames end in `waker_tag`.
pub fn lines(capture: &Capture, view: &View, waker_tag: &str) -> Vec<(u64, String)> {
    let folder = Folder {
        capture,
        view,
        waker_tag,
        frames: capture
            .frames
            .iter()
            .map(|frame| names::frame(&frame.name))
            .collect(),
        tasks: capture
            .tasks
            .iter()
            .map(|task| names::task(&task.name))
            .collect(),
    };
    let mut sums = AHashMap::<String, u64>::new();
    for pair in capture.pairs_in_scope() {
        let sum = sums.entry(folder.fold(pair)).or_default();
        *sum = sum.saturating_add(pair.value_ns());
    }
    let mut lines: Vec<_> = sums
        .into_iter()
        .map(|(stack, ns)| (units::microseconds(ns), stack))
        .filter(|(us, _)| *us > 0)
        .collect();
    lines.sort_unstable();
    lines
}

pub fn write(capture: &Capture, view: &View, out: &mut dyn Write) -> io::Result<()> {
    for (us, stack) in lines(capture, view, "") {
        writeln!(out, "{stack} {us}")?;
    }
    Ok(())
}
