//! All talk with the kernel.

mod attach;
mod decode;
mod drain;
mod host;
mod load;
mod plan;
pub mod procfs;
mod ranges;
mod request;
mod sys;

pub use drain::Probes;
pub use host::{HostFacts, Lack};
pub use load::with_probes;
pub use request::{Cgroup, Chosen, CommPattern, Request, Selection, Threads};
