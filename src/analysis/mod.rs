//! Questions asked of a capture. Everything here is pure.

pub mod breakdown;
pub mod cause;
pub mod chain;
pub mod diagnosis;
pub mod diff;
pub mod filter;
pub mod fleet;
pub mod frames;
mod overlap;
pub mod select;
#[cfg(any(feature = "record", test))]
pub mod snapshot;
pub mod timeline;
pub mod verdict;
