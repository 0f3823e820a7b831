//! Loads the BPF programs, and turns what they report into records.

mod attach;
mod btf;
mod configure;
mod configure_operations;
mod decode;
mod facts;
mod family;
mod findings;
mod gaps;
mod kernel_types;
mod load;
mod modules;
mod plan;
mod probes;
mod ranges;
mod refusal;
mod request;
mod stack_memos;
mod stream;
mod sys;
mod syscalls;
mod tables;

#[cfg(test)]
pub use decode::Decoder;
pub use decode::ops::parse as parse_operation;
pub use findings::{Finding, findings};
pub use gaps::Gap;
pub use probes::Probes;
pub use request::{
    Chosen, CommPattern, Counted, Entry, Purpose, Query, Request, Selection, Threads, Unwind,
};
pub use sys::ProgramTimer;
