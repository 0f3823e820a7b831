//! Parsers for the values of flags that several commands take.

use std::path::PathBuf;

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

/// A bare number is microseconds, as in bcc.
pub fn wait_length_ns(text: &str) -> Result<u64, &'static str> {
    let is_bare = text.chars().all(|c| c.is_ascii_digit() || c == '.');
    match humantime::parse_duration(&format!("{text}{}", if is_bare { "us" } else { "" })) {
        Ok(length) => Ok(length.as_nanos().try_into().unwrap_or(u64::MAX)),
        Err(_) => Err("give a time such as 500, 250ms or 2s"),
    }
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
