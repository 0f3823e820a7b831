//! What the user asked to trace.

use crate::capture::Scope;

#[derive(Clone, Debug)]
pub struct Request {
    pub scope: Scope,
    pub selection: Selection,
    pub user_stacks: bool,
    pub unwind: Unwind,
    /// Source lines were asked for, and are worth their cost.
    pub lines: bool,
    /// Sample running tasks at this interval.
    pub sample_ns: Option<u64>,
    pub counted: Vec<Counted>,
    /// Count the state manager's waits only as the time of the tasks that it holds up.
    pub manager_is_context: bool,
    /// Be ready for NFS in any scope, though it is not loaded yet.
    pub awaits_nfs: bool,
    /// Only look at who is asleep, and attach to nothing.
    pub snapshot: bool,
    pub min_block_ns: Option<u64>,
    pub max_block_ns: Option<u64>,
    pub state_mask: Option<u32>,
    pub slow_ns: u64,
    pub stack_capacity: u32,
    pub pair_capacity: u32,
    /// By default, in proportion to the host's threads.
    pub task_capacity: Option<u32>,
}

impl Default for Request {
    fn default() -> Self {
        Self {
            scope: Scope::Open,
            selection: Selection::default(),
            user_stacks: true,
            unwind: Unwind::Slow,
            lines: false,
            sample_ns: None,
            counted: Vec::new(),
            manager_is_context: false,
            awaits_nfs: false,
            snapshot: false,
            min_block_ns: None,
            max_block_ns: None,
            state_mask: None,
            slow_ns: 100_000_000,
            stack_capacity: 16384,
            pair_capacity: 8192,
            task_capacity: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Unwind {
    /// Only by frame pointers
    #[value(name = "fp", alias = "frame-pointers")]
    FramePointers,
    /// From .eh_frame for slow and unfinished waits, by frame pointers for the rest
    Slow,
    /// From .eh_frame for every wait, waker and sample
    Full,
}

/// A function whose calls are counted.
#[derive(Clone, Debug)]
pub struct Counted {
    pub function: String,
    /// Empty for one in the kernel.
    pub entries: Vec<Entry>,
}

impl Counted {
    pub const MOST: usize = 16;
}

/// Where a user function starts.
#[derive(Clone, Debug)]
pub struct Entry {
    pub path: std::path::PathBuf,
    pub offset: u64,
    /// Without one, every process that maps the file takes the breakpoint.
    pub pid: Option<u32>,
}

/// A task is traced if it meets every part.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub chosen: Chosen,
    pub threads: Threads,
    pub comms: Vec<CommPattern>,
    pub cgroup: Option<Cgroup>,
}

/// Ids are those of our own PID namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Chosen {
    #[default]
    Everyone,
    Processes {
        pids: Vec<u32>,
        children: bool,
    },
    Threads(Vec<u32>),
    /// What `Probes::launch` starts, and its descendants.
    Command,
}

impl Chosen {
    pub fn ids(&self) -> &[u32] {
        match self {
            Self::Processes { pids: ids, .. } | Self::Threads(ids) => ids,
            Self::Everyone | Self::Command => &[],
        }
    }

    pub fn follows_children(&self) -> bool {
        matches!(self, Self::Command | Self::Processes { children: true, .. })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Threads {
    #[default]
    All,
    User,
    Kernel,
}

/// A task's name, or with a final `*` the start of one.
#[derive(Clone, Debug)]
pub struct CommPattern(pub String);

impl CommPattern {
    pub const MOST: usize = 8;

    /// The bytes to compare with a comm, and which of them count. The kernel keeps only 15.
    pub(super) fn text_and_mask(&self) -> ([u8; 16], [u8; 16]) {
        let name = self.0.strip_suffix('*').unwrap_or(&self.0).as_bytes();
        let length = name.len().min(15);
        let (mut text, mut mask) = ([0; 16], [0; 16]);
        text[..length].copy_from_slice(&name[..length]);
        mask[..length + usize::from(!self.0.ends_with('*'))].fill(0xff);
        (text, mask)
    }
}

/// A cgroup, with those below it.
#[derive(Clone, Copy, Debug)]
pub struct Cgroup {
    pub id: u64,
    /// In version 1's `pids` hierarchy.
    pub is_v1: bool,
}
