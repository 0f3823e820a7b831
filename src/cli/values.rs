//! Parsers for the values of flags that several commands take.

use std::path::PathBuf;

use clap::builder::{PathBufValueParser, TypedValueParser};

use super::args::OutputFile;
use crate::output::Format;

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
