//! Recognises frames, task headers and stack delimiters anywhere on a line.
//!
//! Nothing here parses a line's prefix, so any timestamp, host name or quoting may stand there.

use std::sync::LazyLock;

use regex::{Captures, Regex, RegexSet};

use crate::capture::Frame;
use crate::capture::pasted::Task;
use crate::capture::symbol::base_name;

/// KSYM_NAME_LEN. Longer words are not the kernel's.
const MAX_NAME_BYTES: usize = 512;
/// TASK_COMM_LEN, less its terminator.
const MAX_COMM_CHARS: usize = 15;

#[derive(Debug)]
pub enum Token {
    Frame {
        frame: Frame,
        guessed: bool,
    },
    Task(Task),
    CallTrace,
    /// The frames so far were an interrupt's; the task's own follow.
    InterruptEnd,
    StackEnd,
}

type Reader = fn(&Captures, &str) -> Token;

/// Each pattern, and what makes a token of its match and the text before it.
#[rustfmt::skip]
const PATTERNS: [(&str, Reader); 11] = [
    // The hung-task detector.
    (r"task (?<name>.{1,64}?):(?<pid>[0-9]+) +(?:is )?blocked (?:in I/O wait )?for more than (?<s>[0-9]+)", header),
    // sysrq-w and -t, since 5.9 and before.
    (r"task:(?<name>.{1,64}?) +state:[A-Za-z] .{0,40}?pid: *(?<pid>[0-9]+)", header),
    (r" [RSDTtXZPI] +(?:running task +)?(?:[0-9a-f]{8,16} +)?[0-9]+ +(?<pid>[0-9]+) +[0-9]+ +(?:0x[0-9a-f]{8}|$)", old_header),
    // A warning or a lockup.
    (r"PID: (?<pid>[0-9]+) Comm: (?<name>[^ ]{1,64})", header),
    // crash's bt.
    (r#"PID: (?<pid>[0-9]+) +TASK: [0-9a-f]+ +CPU: [0-9]+ +COMMAND: +["“](?<name>[^"”]{0,64})"#, header),
    (r"#[0-9]+ +\[ *[0-9a-f]+\] +(?<name>[A-Za-z_.][A-Za-z0-9_.]{0,511}) at [0-9a-f]+(?: +\[(?<module>[a-z0-9_]{1,64})\])?", frame),
    // syzbot's inlined frames, and decode_stacktrace.sh.
    (r"(?<guess>\? +)?(?<name>[A-Za-z_][A-Za-z0-9_.]{0,511}) (?:\([A-Za-z0-9_./-]+\.[chS]:[0-9]+[ )]|[A-Za-z0-9_./-]+\.[chS]:[0-9]+ \[inline\])", frame),
    // The command that printed a stack, or the label that head and grep give it.
    (r"/proc/(?:[0-9]+/task/)?(?<pid>[0-9]+)/stack", header),
    (r"Call [Tt]race:|<TASK>", |_, _| Token::CallTrace),
    (r"</IRQ>|<EOI>|</NMI>|<<EOE>>|--- <(?:IRQ|NMI exception) stack> ---", |_, _| Token::InterruptEnd),
    (r"</TASK>|\] 0xffffffffffffffff|---\[ end trace", |_, _| Token::StackEnd),
];

static REGEXES: LazyLock<(RegexSet, [Regex; PATTERNS.len()])> = LazyLock::new(|| {
    let set = RegexSet::new(PATTERNS.map(|pattern| pattern.0)).expect("the patterns are valid");
    let each = PATTERNS.map(|pattern| Regex::new(pattern.0).expect("the pattern is valid"));
    (set, each)
});

fn header(found: &Captures, _: &str) -> Token {
    let field = |name| found.name(name).map(|field| field.as_str().trim());
    Token::Task(Task {
        name: field("name").map(Into::into),
        pid: field("pid").and_then(|pid| pid.parse().ok()),
        blocked_s: field("s").and_then(|seconds| seconds.parse().ok()),
    })
}

/// The name has no label, so it is what stands between the line's prefix and the state.
fn old_header(found: &Captures, before: &str) -> Token {
    let before = before.trim_end();
    let tail = before.char_indices().rev().nth(MAX_COMM_CHARS + 1);
    let tail = &before[tail.map_or(0, |(at, _)| at)..];
    let prefix_end = ["] ", ": ", "> "]
        .iter()
        .filter_map(|end| tail.rfind(end))
        .max();
    let name = match prefix_end {
        Some(at) => &tail[at + 2..],
        None if tail.len() < before.len() => tail.rsplit(' ').next().unwrap_or(tail),
        None => tail,
    };
    Token::Task(Task {
        name: Some(name.trim().into()),
        pid: found["pid"].parse().ok(),
        blocked_s: None,
    })
}

fn frame(found: &Captures, _: &str) -> Token {
    let module = found.name("module").map(|module| module.as_str());
    frame_token(&found["name"], module, found.name("guess").is_some())
}

fn frame_token(name: &str, module: Option<&str>, guessed: bool) -> Token {
    let frame = Frame::in_module(base_name(name), module);
    Token::Frame { frame, guessed }
}

/// After one of these, a symbol is being talked about: by a person, a register dump or lockdep.
#[rustfmt::skip]
const MENTIONS: &[&str] = &[
    "about", "and", "at", "at:", "by", "EIP:", "in", "inside", "IP:", "is", "LR", "lr", "NIP", "of",
    "on", "pc", "RIP", "RIP:", "see", "shows", "the", "to", "with",
];

fn is_symbol_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '.')
}

fn is_mention(before: &str, after: &str) -> bool {
    let is_word = |text: &str| text.chars().all(|c| c.is_ascii_alphabetic());
    let is_address =
        |text: &&str| *text == ":" || text.starts_with("0010:") || text.starts_with("[<");
    // Bounded, since one line may hold thousands of frames.
    let before = before
        .trim_end_matches(['`', '\'', '"', '(', '*'])
        .rsplit(' ')
        .take(8);
    let previous = (before.filter(|word| !word.is_empty())).find(|word| !is_address(word));
    let next = after.split(' ').nth(1).filter(|word| !word.is_empty());
    let continues = next.is_some_and(is_word) || after.starts_with([',', '.']);
    previous.is_some_and(|word| MENTIONS.contains(&word) || (is_word(word) && continues))
}

/// The frame whose `+0x1a/0x30` starts at `plus`, and where its name starts.
fn offset_frame(line: &str, plus: usize) -> Option<(usize, Token)> {
    let after = line[plus..].strip_prefix("+0x")?;
    let after = after.trim_start_matches(|c: char| c.is_ascii_hexdigit() || matches!(c, '/' | 'x'));
    let before = line[..plus].trim_end_matches(is_symbol_char);
    let name = &line[before.len()..plus];
    let is_name = base_name(name).starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if !is_name || name.len() > MAX_NAME_BYTES || is_mention(before, after) {
        return None;
    }
    // A build id may follow the module; a timestamp or an address is the next frame's.
    let module = (after.trim_start().strip_prefix('['))
        .and_then(|tag| tag.split([']', ' ']).next())
        .filter(|tag| tag.starts_with(|c: char| c.is_ascii_lowercase()) && tag.len() <= 64);
    let guessed = before.trim_end().ends_with('?') || is_unreliable(after);
    Some((before.len(), frame_token(name, module, guessed)))
}

/// PowerPC's way to write `?`.
fn is_unreliable(after: &str) -> bool {
    after.split(' ').take(3).any(|word| word == "(unreliable)")
}

/// From left to right: a paste that lost its line breaks has many on one line.
pub fn find(line: &str) -> Vec<Token> {
    let pluses = line.match_indices('+');
    let mut tokens = Vec::from_iter(pluses.filter_map(|(at, _)| offset_frame(line, at)));
    let (set, regexes) = &*REGEXES;
    if set.is_match(line) {
        for index in set.matches(line) {
            for found in regexes[index].captures_iter(line) {
                let start = found.get_match().start();
                tokens.push((start, PATTERNS[index].1(&found, &line[..start])));
            }
        }
    }
    tokens.sort_by_key(|(start, _)| *start);
    tokens.into_iter().map(|(_, token)| token).collect()
}
