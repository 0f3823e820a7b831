//! All talk with the kernel.

mod attach;
mod decode;
mod drain;
mod host;
mod load;
mod plan;
pub mod procfs;
pub mod protocol;
mod ranges;
mod refusal;
mod request;
mod running;
mod sleeper;
mod slim_btf;
mod sys;
mod tables;

pub use drain::Probes;
pub use host::{HostFacts, Lack};
pub use load::with_probes;
pub use request::{
    Cgroup, Chosen, CommPattern, Counted, Entry, Request, Selection, Threads, Unwind,
};
