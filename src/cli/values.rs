//! Parsers for the values of flags that several commands take.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PathBufValueParser, PossibleValuesParser, TypedValueParser};

use crate::analysis::cause::Cause;
use crate::deliver::OutputFile;
use crate::output::Format;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum SummaryOrJson {
    Summary,
    Json,
}

/// Flags that don't go together. The program ends as it does for one that clap refuses.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadUsage(pub String);

/// Fails with `BadUsage` unless the flags are `right`.
pub fn usage(right: bool, otherwise: impl Into<String>) -> Result<(), BadUsage> {
    right
        .then_some(())
        .ok_or_else(|| BadUsage(otherwise.into()))
}

pub fn check_bounds(min_ns: Option<u64>, max_ns: Option<u64>) -> Result<(), BadUsage> {
    let are_in_order = min_ns.unwrap_or(0) <= max_ns.unwrap_or(u64::MAX);
    usage(
        are_in_order,
        "-m is longer than -M, so no wait could match; swap them",
    )
}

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
