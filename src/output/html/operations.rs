//! The tables of `top`.

use serde_json::{Value, json};

use crate::analysis::operations::Sort;
use crate::capture::Capture;
use crate::output::text::sheet::Sheet;

const MAX_ROWS: usize = 50;

pub fn tables(capture: &Capture) -> Vec<Value> {
    let tables = Sheet::all(capture, Sort::Count).map(|sheet| {
        let (figures, labels) = sheet.headings();
        let rows = sheet.rows.iter().take(MAX_ROWS).map(|row| {
            let mut cells = sheet.cells(row);
            json!({"labels": cells.split_off(figures.len()), "figures": cells})
        });
        json!({
            "title": sheet.title(),
            "rows": Vec::from_iter(rows),
            "labels": labels,
            "figures": figures,
            "notes": Vec::from_iter(sheet.rest(MAX_ROWS).into_iter().chain(sheet.notes())),
        })
    });
    tables.collect()
}
