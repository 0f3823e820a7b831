//! Places in a capture's sections.

pub type FrameId = usize;
pub type StackId = usize;
pub type TaskId = usize;
pub type MountId = usize;
pub type FileId = usize;
pub type PairId = usize;
pub type SourceId = usize;
