//! The `offwake-nfs` program. Its interface is the command line; see the README.

#![deny(unsafe_code)]

mod analysis;
mod capture;
mod child;
mod cli;
mod descriptor;
#[cfg(any(test, fuzzing))]
mod fuzzing;
mod input;
mod output;
mod owners;
#[cfg(feature = "record")]
mod probe;
#[cfg(feature = "record")]
mod recording;
#[cfg(feature = "record")]
mod symbolize;

pub use cli::run;
#[cfg(fuzzing)]
pub use fuzzing::{fuzz_explain, fuzz_report};
