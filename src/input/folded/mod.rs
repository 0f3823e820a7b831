//! Turns folded stacks into a capture.
//!
//! `lines` reads the text and sums equal stacks; `pairs` finds the tasks and halves in them.

mod lines;
mod pairs;
#[cfg(test)]
mod tests;

use std::io::Read;

use crate::capture::{Capture, Loss, LossKind, ReadError};
use lines::Text;

fn unreadable_note(text: &Text) -> Option<String> {
    let listed = Vec::from_iter(text.unreadable.iter().map(u64::to_string)).join(", ");
    let more = match text.unreadable_count - text.unreadable.len() as u64 {
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    let lines = match text.unreadable_count {
        0 => return None,
        1 => format!("1 line could not be read and is left out: line {listed}"),
        count => format!("{count} lines could not be read and are left out: lines {listed}{more}"),
    };
    Some(format!(
        "{lines}. A line is frames joined by \";\", a space and a count."
    ))
}

pub fn read(input: &mut dyn Read) -> Result<Capture, ReadError> {
    let mut text = Text::read(input)?;
    let mut capture = pairs::capture(&mut text);
    capture.meta.notes.extend(unreadable_note(&text));
    for (kind, count) in [
        (LossKind::StackMissed, text.lost_stacks),
        (LossKind::LinesUnread, text.unreadable_count),
    ] {
        if count > 0 {
            capture.losses.push(Loss::counted(kind, count));
        }
    }
    Ok(capture)
}
