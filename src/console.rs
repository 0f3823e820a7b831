//! Standard output and standard error.

use std::fmt::Display;
use std::io::{self, Write};

use crate::output::names;

/// One line on standard error. After a hang-up that is gone, which must not cost the report.
pub fn note(text: impl Display) {
    let line = format!("{}\n", names::plain(&text.to_string()));
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Writes to standard output. A reader that has seen enough is no error.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            anyhow::bail!("cannot write to standard output: {error}; use -o FILE")
        }
        _ => Ok(()),
    }
}
