//! The flame graph for a ticket: inferno's picture under a header of ours.

mod header;
mod palette;

use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, Color};
use inferno::flamegraph::{self, Options, TextTruncateDirection};

use super::{View, folded};
use crate::capture::Capture;
use header::Header;

const WIDTH: usize = 1200;
/// Narrower frames, in percent of the graph, are not drawn: about a quarter of a pixel.
const MIN_FRAME_PERCENT: f64 = 0.02;

pub fn write(capture: &Capture, view: &View, out: &mut dyn Write) -> io::Result<()> {
    let lines = folded::lines(capture, view, palette::WAKER_TAG);
    let header = Header::new(capture, view, !lines.is_empty());
    if lines.is_empty() {
        writeln!(out, r#"<?xml version="1.0" standalone="no"?>"#)?;
        write!(
            out,
            r#"<svg xmlns="http://www.w3.org/2000/svg" {}>"#,
            size(&header, 0)
        )?;
        return writeln!(out, "{}</svg>", header.markup());
    }

    let graph = draw(&lines)?;
    let (before, root, inside, height) =
        split_at_root(&graph).ok_or_else(|| io::Error::other("inferno drew an unexpected SVG"))?;
    write!(out, "{before}<svg {} {root}>", size(&header, height))?;
    writeln!(out, "{inside}{}</svg>", header.markup())
}

/// The header sits at negative coordinates, so that inferno's script finds its own unchanged.
fn size(header: &Header, graph_height: usize) -> String {
    let (top, height) = (header.height(), header.height() + graph_height);
    format!(r#"width="{WIDTH}" height="{height}" viewBox="0 -{top} {WIDTH} {height}""#)
}

fn draw(lines: &[(u64, String)]) -> io::Result<String> {
    if lines
        .iter()
        .try_fold(0u64, |sum, line| sum.checked_add(line.0))
        .is_none()
    {
        return Err(io::Error::other(
            "the capture's times are too large to be real",
        ));
    }
    let mut colours = palette::for_stacks(lines.iter().map(|line| line.1.as_str()));
    let mut options = Options::default();
    options.title = " ".into();
    options.count_name = "µs".into();
    options.name_type = "Frame:".into();
    options.image_width = Some(WIDTH);
    options.min_width = MIN_FRAME_PERCENT;
    options.text_truncate_direction = TextTruncateDirection::Right;
    options.bgcolors = Some(BackgroundColor::Flat(Color::new(255, 255, 255)));
    options.palette_map = Some(&mut colours);

    let lines: Vec<_> = lines
        .iter()
        .map(|(us, stack)| format!("{stack} {us}"))
        .collect();
    let mut graph = Vec::new();
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut graph)?;
    String::from_utf8(graph).map_err(io::Error::other)
}

/// The XML declaration, the root's attributes but for its size, its content, and its height.
fn split_at_root(graph: &str) -> Option<(&str, String, &str, usize)> {
    // The DOCTYPE goes: it names an outside URL, for which upload filters refuse a file.
    let (before, rest) = graph.split_once("<!DOCTYPE")?;
    let (attributes, inside) = rest.split_once("<svg ")?.1.split_once('>')?;
    let (mut kept, mut height) = (Vec::new(), None);
    for attribute in attributes.split_terminator("\" ") {
        match attribute.trim_end_matches('"').split_once("=\"")? {
            ("height", value) => height = value.parse().ok(),
            ("width" | "viewBox", _) => {}
            (name, value) => kept.push(format!(r#"{name}="{value}""#)),
        }
    }
    Some((
        before,
        kept.join(" "),
        inside.strip_suffix("</svg>")?,
        height?,
    ))
}
