//! Flame graphs: as folded stacks, as SVG and as PNG.

mod boxes;
pub mod differential;
pub mod folded;
mod header;
mod palette;
pub mod png;
pub mod svg;
