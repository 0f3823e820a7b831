//! Gets results to the user: to standard output, to the files asked for, and to a safe place.

#[cfg(feature = "record")]
pub mod autosave;
#[cfg(feature = "record")]
pub mod log;
mod outputs;

pub use outputs::*;
