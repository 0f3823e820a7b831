//! Reports in words, and the sentences that other formats borrow.

pub mod cpu;
#[cfg(feature = "record")]
pub mod events;
pub mod explain;
pub mod fleet;
pub mod notes;
#[cfg(any(feature = "record", test))]
pub mod now;
pub mod opens;
#[cfg(feature = "record")]
pub mod operations;
pub mod phrases;
pub mod sheet;
pub mod stacks;
pub mod summary;
pub mod verdict;
