//! All talk with the kernel.

mod attach;
mod btf;
mod decode;
mod drain;
mod features;
mod gap;
mod host;
mod kernel_types;
mod load;
mod plan;
pub mod procfs;
pub mod protocol;
mod ranges;
mod refusal;
mod request;
mod running;
mod sleeper;
mod sys;
mod tables;
mod tracepoints;

pub use drain::Probes;
pub use gap::Gap;
pub use host::{HostFacts, Lack};
pub use kernel_types::CLIENT_MODULES;
pub use load::with_probes;
pub use request::{
    Cgroup, Chosen, CommPattern, Counted, Entry, Request, Selection, Threads, Unwind,
};
