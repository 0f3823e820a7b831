//! Questions asked of a capture. Everything here is pure.

pub mod breakdown;
pub mod frames;
