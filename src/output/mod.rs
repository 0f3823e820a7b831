//! A capture in each format.

mod cpu;
pub mod diff;
#[cfg(feature = "record")]
pub mod events;
pub mod explain;
mod fleet;
mod folded;
mod html;
mod json;
#[cfg(any(feature = "record", test))]
pub mod jsonl;
#[cfg(feature = "record")]
pub mod metrics;
pub mod names;
pub mod notes;
#[cfg(any(feature = "record", test))]
pub mod now;
pub mod operations;
mod png;
mod pprof;
mod stacks;
mod summary;
mod svg;
#[cfg(test)]
mod tests;
pub mod units;
mod verdict;
mod view;
mod words;

use std::borrow::Cow;
use std::io::{self, Write};

pub use view::{Root, Sides, View};

use crate::capture::Capture;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Summary,
    Folded,
    Stacks,
    Json,
    Svg,
    Html,
    Png,
    Pprof,
    Capture,
}

impl Format {
    pub const ENDINGS: &[(&str, Self)] = &[
        (".svg", Self::Svg),
        (".html", Self::Html),
        (".png", Self::Png),
        (".folded", Self::Folded),
        (".txt", Self::Summary),
        (".json", Self::Json),
        (".pb.gz", Self::Pprof),
        (".offwake", Self::Capture),
    ];

    pub fn write(self, capture: &Capture, view: &View, out: &mut dyn Write) -> io::Result<()> {
        let view = &view.fitted(capture);
        let shown = || view.narrow(capture);
        match self {
            Self::Summary => summary::write(&shown(), view, out),
            Self::Folded => folded::write(&shown(), view, out),
            Self::Stacks => stacks::write(&shown(), view, out),
            Self::Json => json::write(&shown(), view, out),
            Self::Svg => svg::write(&shown(), view, out),
            Self::Html => html::write(&shown(), view, out),
            Self::Png => png::write(&shown(), view, out),
            Self::Pprof => pprof::write(&shown(), view, out),
            Self::Capture => view.redact(Cow::Borrowed(capture)).write(out),
        }
    }
}
