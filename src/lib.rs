//! The `offwake-nfs` program. Its interface is the command line; see the README.

#![deny(unsafe_code)]

mod analysis;
mod capture;
mod cli;
mod console;
mod deliver;
#[cfg(any(test, fuzzing))]
mod exercise;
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
pub use exercise::fuzz_report;

/// Runs `explain` on any bytes, in both formats; for fuzz/.
#[cfg(fuzzing)]
pub fn fuzz_explain(paste: &[u8]) {
    for json in [false, true] {
        let mut out = Vec::new();
        let stacks = input::paste::stacks(paste).map(|stack| stack.expect("a slice cannot fail"));
        output::explain::write(stacks, json, &mut out).expect("a vector cannot fail");
        if json {
            serde_json::from_slice::<serde_json::Value>(&out).expect("the JSON is well-formed");
        } else {
            let text = String::from_utf8(out).expect("the summary is UTF-8");
            assert!(!text.contains(|c: char| c.is_control() && c != '\n'));
        }
    }
}
