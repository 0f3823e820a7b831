//! The `offwake-nfs` program. Its interface is the command line; see the README.

#![deny(unsafe_code)]

mod analysis;
mod capture;
mod cli;
mod console;
mod deliver;
#[cfg(any(test, fuzzing))]
mod fuzzing;
mod host;
mod input;
#[cfg(feature = "record")]
mod live_view;
#[cfg(feature = "record")]
mod now;
mod output;
#[cfg(feature = "record")]
mod probe;
#[cfg(feature = "record")]
mod recorder;
#[cfg(feature = "record")]
mod recording;
#[cfg(feature = "record")]
mod symbolize;
#[cfg(feature = "record")]
mod watch;

pub use cli::run;
#[cfg(fuzzing)]
pub use fuzzing::{fuzz_explain, fuzz_report};
