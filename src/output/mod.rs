//! A capture in each format.

mod folded;
mod json;
pub mod names;
pub mod notes;
mod stacks;
mod summary;
mod svg;
pub mod units;
mod view;

use std::io::{self, Write};

pub use view::{Sides, View};

use crate::capture::Capture;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Summary,
    Folded,
    Stacks,
    Json,
    Svg,
    Capture,
}

impl Format {
    pub const ENDINGS: &[(&str, Self)] = &[
        (".svg", Self::Svg),
        (".folded", Self::Folded),
        (".txt", Self::Summary),
        (".json", Self::Json),
        (".offwake", Self::Capture),
    ];

    pub fn write(self, capture: &Capture, view: &View, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Summary => summary::write(capture, out),
            Self::Folded => folded::write(capture, view, out),
            Self::Stacks => stacks::write(capture, view, out),
            Self::Json => json::write(capture, out),
            Self::Svg => svg::write(capture, view, out),
            Self::Capture => capture.write(out),
        }
    }
}
