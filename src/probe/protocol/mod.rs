//! The probes behind `top` and `events`.

mod attach;
mod decode;
mod features;
mod load;
mod monitor;
mod names;
pub mod ops;

use ipnet::IpNet;

pub use load::with_monitor;
pub use monitor::Monitor;

use crate::capture::Dimension;

/// What to watch. An operation must pass every filter.
#[derive(Clone, Debug, Default)]
pub struct Query {
    pub on_server: bool,
    /// Pass on each operation, rather than sums.
    pub streams: bool,
    pub operations: bool,
    pub compounds: bool,
    /// The labels to keep apart.
    pub dimensions: Vec<Dimension>,
    /// Of each of the kernel's two tables.
    pub capacity: u32,
    /// Names in upper case; none for all.
    pub ops: Vec<String>,
    pub peers: Vec<IpNet>,
    pub errors_only: bool,
    pub changes_only: bool,
    pub min_latency_ns: u64,
}

impl Query {
    pub const MOST_PEERS: usize = 8;

    fn wants_files(&self) -> bool {
        self.keeps(Dimension::File) || self.keeps(Dimension::Export)
    }

    fn keeps(&self, dimension: Dimension) -> bool {
        self.dimensions.contains(&dimension)
    }
}
