//! Parsers for the values of flags that several commands take.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PathBufValueParser, PossibleValuesParser, TypedValueParser};

use super::args::OutputFile;
use crate::analysis::cause::Cause;
use crate::output::Format;

pub fn cause() -> impl TypedValueParser<Value = Cause> {
    PossibleValuesParser::new(Cause::all().map(Cause::id)).try_map(|id| {
        Cause::all()
            .find(|cause| cause.id() == id)
            .ok_or("no such cause")
    })
}

#[cfg(feature = "record")]
pub const SECOND: Duration = Duration::from_secs(1);
pub const MICROSECOND: Duration = Duration::from_micros(1);

/// A bare number counts `unit`s, as it does for that flag in bcc.
pub fn length(text: &str, unit: Duration) -> Result<Duration, &'static str> {
    const ADVICE: &str = "give a time such as 10, 250ms or 2min";
    if !text.chars().all(|c| c.is_ascii_digit() || c == '.') {
        return humantime::parse_duration(text).map_err(|_| ADVICE);
    }
    let units: f64 = text.parse().map_err(|_| ADVICE)?;
    // Saturates: bcc's longest wait is u64::MAX microseconds.
    Ok(Duration::from_nanos(
        (units * unit.as_nanos() as f64).round() as u64,
    ))
}

#[cfg(feature = "record")]
pub fn positive_length(text: &str, unit: Duration) -> Result<Duration, &'static str> {
    match length(text, unit)? {
        Duration::ZERO => Err("give a time above zero"),
        length => Ok(length),
    }
}

pub fn nanoseconds(length: Duration) -> u64 {
    length.as_nanos().try_into().unwrap_or(u64::MAX)
}

pub fn wait_length_ns(text: &str) -> Result<u64, &'static str> {
    length(text, MICROSECOND).map(nanoseconds)
}

pub fn output_file() -> impl TypedValueParser<Value = OutputFile> {
    PathBufValueParser::new().try_map(|path: PathBuf| {
        let name = path.to_string_lossy().to_lowercase();
        match Format::ENDINGS
            .iter()
            .find(|(ending, _)| name.ends_with(ending))
        {
            Some(&(_, format)) => Ok(OutputFile { path, format }),
            None => {
                let endings: Vec<_> = Format::ENDINGS.iter().map(|known| known.0).collect();
                Err(format!("its ending must be one of {}", endings.join(", ")))
            }
        }
    })
}
