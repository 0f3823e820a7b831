//! What ids stand for.

/// A hash that another record explains; 0 for nothing.
pub type Id = u64;

/// What is known of a stack's outer end.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum End {
    Reached,
    TooDeep,
    /// Frame pointers ran out, which they also do in code that has none.
    PointersEnded,
    /// It was unwound as far as its tables and its copy went.
    Unsure,
}

#[derive(Hash)]
pub struct Stack<F> {
    /// Innermost first.
    pub frames: Vec<F>,
    pub end: End,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct UserFrame {
    pub binary: Id,
    pub offset: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum StackRef {
    #[default]
    None,
    TableFull,
    Missed,
    Known(Id),
}

impl StackRef {
    /// 0 unless it is known.
    pub fn id(self) -> Id {
        match self {
            Self::Known(id) => id,
            _ => 0,
        }
    }
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct File {
    pub path: String,
    pub mount_point: String,
    pub source: String,
    pub device: u32,
    /// A process that sees the mount.
    pub pid: u32,
}

impl File {
    /// After this many others, the programs announce a file again when they next meet it.
    pub const MOST_ANNOUNCED: usize = 8192;

    /// Of a mount that is being made or undone. Its source may be unknown.
    pub fn of_mount_point(target: String, source: String) -> Self {
        Self {
            path: target.clone(),
            mount_point: target,
            source,
            ..Self::default()
        }
    }
}

/// Where a sleeping task has the strings that it gave to `mount` or `umount`.
pub struct MountArguments {
    pub tid: u32,
    pub switches: u64,
    pub source_address: u64,
    pub target_address: u64,
}

#[derive(Clone, Copy, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum CodeSource {
    #[default]
    File,
    /// By a JIT. Its offsets are addresses.
    Generated,
    Vdso,
}

/// A mapped file, with the ways to find it and to know that it is the same one.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Binary {
    pub id: Id,
    pub source: CodeSource,
    pub path: std::ffi::OsString,
    pub pid: u32,
    pub parent_pid: u32,
    pub mapping: (u64, u64),
    pub inode: Option<u64>,
    pub size: u64,
    pub device: u32,
    pub is_remote: bool,
}

/// A file that the kernel knew without a mount.
pub struct UnmountedPath {
    /// Within its filesystem.
    pub path: String,
    pub end: PathEnd,
    /// On NFS, the name of the path's root at the server.
    pub source: String,
    pub device: u32,
    pub inode: u64,
    /// A process that may see the mount.
    pub pid: u32,
}

pub enum PathEnd {
    Root,
    TooLong,
    Disconnected,
}
