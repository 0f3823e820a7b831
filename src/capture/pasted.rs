//! A kernel stack that was found in pasted text.

use super::Frame;

/// What the text says of a task beside its stack.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Task {
    pub name: Option<String>,
    pub pid: Option<u32>,
    /// From a hung-task message: blocked for more than this.
    pub blocked_s: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stack {
    pub task: Task,
    /// Innermost first; never empty.
    pub frames: Vec<Frame>,
    /// The kernel marked every frame with `?`.
    pub guessed: bool,
    /// Where the first frame stands, counting from 1.
    pub line: u64,
}
