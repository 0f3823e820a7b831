//! A capture in each format.

mod cpu;
pub mod diff;
#[cfg(feature = "record")]
pub mod events;
pub mod explain;
mod fleet;
mod folded;
mod format;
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
#[cfg(feature = "record")]
pub mod operations;
mod png;
mod pprof;
mod schema;
mod sheet;
mod stacks;
mod summary;
mod svg;
#[cfg(test)]
mod tests;
pub mod units;
mod verdict;
mod view;
mod words;

pub use format::Format;
pub use view::{Root, Sides, View};
