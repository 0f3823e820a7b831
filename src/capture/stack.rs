//! Tasks and their stacks.

use serde::{Deserialize, Serialize};

use super::{StackId, TaskId};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Frame {
    pub name: String,
    /// The kernel module, or the path of the user binary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    /// The binary's build id in hexadecimal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build_id: Option<String>,
    /// The frame's offset in the binary's file, just past its instruction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
    /// The same as the linker's address, which is what a debug file goes by.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<u64>,
    /// The source file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// Whether the compiler put this function's code into the frame before it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub inlined: bool,
}

impl Frame {
    pub const UNKNOWN: &str = "[unknown]";
    pub const MISSED_KERNEL_STACK: &str = "[Missed Kernel Stack]";
    pub const MISSED_USER_STACK: &str = "[Missed User Stack]";
    /// Stands for the outer frames of a stack that was too deep, or could not be followed.
    pub const TRUNCATED: &str = "[truncated]";

    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    /// Whether a name is the function's, but for C++'s parameters or a compiler's `.isra.0`.
    pub fn is_name_of(name: &str, function: &str) -> bool {
        let rest = name.strip_prefix(function);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['(', '.']))
    }

    /// `rx.c:4838`.
    pub fn source_line(&self) -> Option<String> {
        let name = self.file.as_ref()?.rsplit('/').next()?;
        Some(format!("{name}:{}", self.line?))
    }
}

/// How often the traced tasks called a function of `--count`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Calls {
    pub function: String,
    pub in_kernel: bool,
    pub count: u64,
}

/// A thread. Its ids are those of the tracer's PID namespace, and 0 if it is outside that.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    /// Any text, control characters included. Bytes that are not UTF-8 read `\xNN`.
    pub name: String,
    pub pid: u32,
    pub tid: u32,
}

impl Task {
    /// The name of a server's state manager: whole, and as kernels before 5.17 cut it.
    pub fn manager_names(address: &str) -> [String; 2] {
        const SHORT_NAME_BYTES: usize = 15;
        let name = format!("{}-manager", address.trim_matches(['[', ']']));
        let short = name.get(..SHORT_NAME_BYTES).unwrap_or(&name).to_owned();
        [name, short]
    }
}

/// One half of a pair. An interrupt has no task, and a kernel thread no user stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Side {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<TaskId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<StackId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<StackId>,
}
