//! What `top` prints.

use std::io::{self, Write};

use super::notes;
pub use super::sheet::Sheet;
use super::sheet::USUAL_ROWS;
use crate::analysis::operations::Sort;
use crate::capture::Capture;
use crate::output::View;
use crate::output::export::schema;

pub fn write(
    capture: &Capture,
    sort: Sort,
    most: Option<usize>,
    as_json: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    for sheet in Sheet::all(capture, sort) {
        if as_json {
            let mut table = sheet.json();
            if let Some((rows, most)) = table["rows"].as_array_mut().zip(most) {
                rows.truncate(most);
            }
            table["notes"] = [sheet.notes(), notes::caveats(capture)].concat().into();
            table["losses"] = schema::losses(capture);
            serde_json::to_writer_pretty(&mut *out, &table)?;
            writeln!(out)?;
        } else {
            let table = sheet.text(most.unwrap_or(USUAL_ROWS)).join("\n");
            let footer = notes::footnotes_in(&View::default(), capture).join("\n");
            let provenance = notes::provenance(&capture.meta);
            writeln!(out, "{table}\n\n{footer}\n{provenance}")?;
        }
    }
    Ok(())
}
