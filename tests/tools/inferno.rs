//! inferno alone, with its defaults: what scripts/bench-reports measures the SVG against.

use std::io::{self, BufWriter};

fn main() -> io::Result<()> {
    let path = std::env::args_os().nth(1);
    let path = path.ok_or_else(|| io::Error::other("give a file of folded stacks"))?;
    let (folded, out) = (
        std::fs::read_to_string(path)?,
        BufWriter::new(io::stdout().lock()),
    );
    inferno::flamegraph::from_lines(&mut Default::default(), folded.lines(), out)
}
