//! Sorts lines into stacks, remarks and the unreadable.

use std::borrow::Cow;
use std::io::{BufRead, BufReader, Read};

use compact_str::CompactString;
use encoding_rs_io::DecodeReaderBytesBuilder;
use indexmap::IndexMap;

use crate::capture::limits::{Excess, MAX_LINE_BYTES, MAX_STACK_DEPTH};
use crate::capture::{ReadError, Table};

const MAX_LINES: u64 = 5_000_000;
const MAX_FRAMES: usize = 50_000_000;
/// Of stacks, and again of names.
const MAX_DISTINCT: usize = 2_000_000;
/// With more unreadable lines for each stack, it is some other text with a stray match.
const MAX_UNREADABLE_PER_STACK: u64 = 20;
/// More unreadable lines than this are only counted.
const MAX_LISTED_LINES: usize = 50;
/// How bcc's tools announce themselves.
const HEADERS: &[&str] = &["Tracing ", "Sampling at "];

pub type NameId = u32;

#[derive(Default)]
pub struct Text {
    pub names: Table<CompactString>,
    /// Each distinct stack, with its nanoseconds.
    pub stacks: IndexMap<Vec<NameId>, u64, ahash::RandomState>,
    /// The numbers of the first unreadable lines.
    pub unreadable: Vec<u64>,
    pub unreadable_count: u64,
    /// As bcc's warnings count them.
    pub lost_stacks: u64,
    stack_lines: u64,
    frames: usize,
    has_header: bool,
}

/// A count of microseconds, whole or not.
fn nanoseconds(count: &str) -> Option<u64> {
    let (whole, fraction) = count.split_once('.').unwrap_or((count, ""));
    let mut digits = whole.bytes().chain(fraction.bytes());
    if !digits.all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let thousandths = fraction.bytes().chain([b'0'; 3]).take(3);
    let fraction_ns = thousandths.fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0'));
    (whole.parse::<u64>().ok()?.checked_mul(1000)?).checked_add(fraction_ns)
}

/// Bytes that are not UTF-8 read `\xNN`, as they do in a capture.
fn decode(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map(Cow::from).unwrap_or_else(|_| {
        let chunks = bytes.utf8_chunks();
        (chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())))
            .collect()
    })
}

/// Without the annotations that choose a colour; `_[k]` stays, to show where the kernel begins.
fn bare(frame: &str) -> &str {
    let mut endings = ["_[w]", "_[i]", "_[j]"].into_iter();
    (endings
        .find_map(|ending| frame.strip_suffix(ending))
        .unwrap_or(frame))
    .trim()
}

fn excess(what: String) -> Result<(), ReadError> {
    Err(Excess(what).into())
}

impl Text {
    pub fn read(input: &mut dyn Read) -> Result<Self, ReadError> {
        // Windows tools save UTF-16, with a byte-order mark. Anything else passes unchanged.
        let input = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .build(input);
        let mut input = BufReader::with_capacity(64 << 10, input);
        let (mut text, mut bytes, mut number) = (Self::default(), Vec::new(), 0);
        loop {
            bytes.clear();
            let mut longest = (&mut input).take(MAX_LINE_BYTES as u64 + 1);
            if longest.read_until(b'\n', &mut bytes)? == 0 {
                return text.judged(number);
            }
            if text.stack_lines == 0 && bytes.contains(&0) {
                return Err(ReadError::Foreign);
            }
            if bytes.len() > MAX_LINE_BYTES {
                let limit = MAX_LINE_BYTES >> 20;
                excess(format!("line {} is longer than {limit} MiB", number + 1))?;
            }
            for line in decode(&bytes).trim_end_matches(['\r', '\n']).split('\r') {
                number += 1;
                text.add_line(line, number)?;
            }
        }
    }

    fn add_line(&mut self, line: &str, number: u64) -> Result<(), ReadError> {
        if number > MAX_LINES {
            return excess(format!("it has more than {MAX_LINES} lines"));
        }
        // Joined files have a byte-order mark each, and a terminal echoes the Ctrl-C.
        let is_padding = |c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\x1a');
        let line = line.trim_matches(is_padding).trim_start_matches("^C");
        let counted = line.rsplit_once(char::is_whitespace);
        let counted = counted.and_then(|(stack, count)| Some((stack, nanoseconds(count)?)));
        // A task's name may begin with "#" or "Tracing", too.
        let is_stack = counted.is_some_and(|(stack, _)| stack.contains(';'));
        if line.is_empty() || line.starts_with("# ") || (!is_stack && self.add_remark(line)) {
            return Ok(());
        }
        if let Some((stack, ns)) = counted {
            return self.add_stack(stack, ns, number);
        }
        self.unreadable_count += 1;
        if self.unreadable.len() < MAX_LISTED_LINES {
            self.unreadable.push(number);
        }
        Ok(())
    }

    /// Whether the line is a comment, or a header or warning of bcc's.
    fn add_remark(&mut self, line: &str) -> bool {
        let is_header = HEADERS.iter().any(|header| line.starts_with(header));
        self.has_header |= is_header;
        let warning = line.strip_prefix("WARNING: ");
        let lost = warning.and_then(|text| text.split_once(" stack traces")?.0.parse().ok());
        self.lost_stacks = self.lost_stacks.saturating_add(lost.unwrap_or(0));
        is_header || warning.is_some() || line.starts_with('#')
    }

    fn add_stack(&mut self, stack: &str, ns: u64, number: u64) -> Result<(), ReadError> {
        let frames = stack.split(';').take(MAX_STACK_DEPTH + 1).map(bare);
        let names = &mut self.names;
        let ids = Vec::from_iter(frames.map(|name| {
            let known = names.get_index_of(name);
            known.unwrap_or_else(|| names.insert_full(name.into()).0) as NameId
        }));
        self.stack_lines += 1;
        self.frames += ids.len();
        if ids.len() > MAX_STACK_DEPTH {
            return excess(format!(
                "line {number} is more than {MAX_STACK_DEPTH} frames deep"
            ));
        } else if self.frames > MAX_FRAMES {
            return excess(format!("it has more than {MAX_FRAMES} frames"));
        } else if self.names.len().max(self.stacks.len()) > MAX_DISTINCT {
            return excess(format!(
                "it has more than {MAX_DISTINCT} distinct stacks or names"
            ));
        }
        let sum = self.stacks.entry(ids).or_default();
        *sum = sum.saturating_add(ns);
        Ok(())
    }

    /// Any prose that ends in a number looks like a stack of one frame, so those prove little.
    fn judged(self, lines: u64) -> Result<Self, ReadError> {
        let is_folded = if self.stacks.keys().any(|stack| stack.len() > 1) {
            self.unreadable_count <= self.stack_lines * MAX_UNREADABLE_PER_STACK
        } else {
            let is_prose = self.names.iter().any(|name| name.contains(' '));
            self.unreadable_count == 0 && !is_prose && (self.stack_lines > 0 || self.has_header)
        };
        match lines {
            0 => Err(ReadError::Empty),
            _ if is_folded => Ok(self),
            _ => Err(ReadError::Foreign),
        }
    }
}
