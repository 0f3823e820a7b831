//! Decides where one stack ends and the next begins.

use std::collections::VecDeque;
use std::mem::take;
use std::sync::LazyLock;

use regex::Regex;

use super::tokens::{self, Token};
use crate::capture::Frame;
use crate::capture::pasted::{Stack, Task};
use crate::capture::symbol::{is_listed, only_sleeps, stem};

/// Deeper than any real stack; the outer frames go.
const MAX_FRAMES: usize = 256;
/// Other messages may land in the middle of a stack, but not this many.
const MAX_LOGGED_GAP: u32 = 20;
/// Room for a "[snip]" or a wrapped line inside a Call Trace.
const MAX_PROSE_GAP: u32 = 2;
/// Room for a warning's register dump between its header and its frames.
const MAX_HEADER_GAP: u32 = 40;

/// No frame lies outside these, but another of them.
#[rustfmt::skip]
const OUTERMOST: &[&str] = &[
    "child_rip", "el0_sync", "el0t_64_sync", "entry_SYSCALL*", "entry_SYSENTER*",
    "ret_fast_syscall", "ret_from_fork*", "system_call*", "tracesys",
];

/// Only other ways to sleep lie inside these.
#[rustfmt::skip]
const INNERMOST: &[&str] = &[
    "io_schedule", "nfs_wait_bit_killable", "rpc_wait_bit_killable", "schedule",
    "schedule_timeout", "switch_to",
];

static TIMESTAMP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[0-9]:[0-9]{2}:[0-9]{2}|\[ *\+?[0-9]+[.,][0-9]+\]").expect("the pattern is valid")
});

/// Whether a log line that ends in this word has nothing after its prefix.
fn is_prefix_end(word: &str) -> bool {
    let stamp = word.strip_suffix(']').unwrap_or_default();
    word == "kernel:" || stamp.ends_with(|c: char| c.is_ascii_digit())
}

/// The lines without tokens since the last that had one.
#[derive(Clone, Copy, Default)]
struct Gap {
    blank: u32,
    logged: u32,
    prose: u32,
}

impl Gap {
    fn add(&mut self, line: &str) {
        let text = line.trim_start_matches([' ', '>', '|']).trim_end();
        let count = match text {
            "" => &mut self.blank,
            _ if TIMESTAMP.is_match(text) => match text.rsplit(' ').next() {
                Some(last) if is_prefix_end(last) => &mut self.blank,
                _ => &mut self.logged,
            },
            // A module or an address that mail wrapped onto its own line, or an elision.
            "..." | "…" => return,
            _ if text.starts_with('[') && text.ends_with(']') && !text.contains(' ') => return,
            _ => &mut self.prose,
        };
        *count = count.saturating_add(1);
    }

    fn lines(self) -> u32 {
        self.logged.saturating_add(self.prose)
    }
}

#[derive(Default)]
struct Draft {
    task: Task,
    frames: Vec<Frame>,
    guesses: Vec<Frame>,
    line: u64,
    /// It was announced by "Call Trace:".
    announced: bool,
    /// The blank lines between its first two frames: mail may double-space a paste.
    spacing: Option<u32>,
}

impl Draft {
    fn is_empty(&self) -> bool {
        self.frames.is_empty() && self.guesses.is_empty()
    }

    /// Whether a frame that comes after `gap` belongs to another stack.
    fn ends_before(&self, frame: &Frame, guessed: bool, gap: Gap) -> bool {
        let max_prose = if self.announced { MAX_PROSE_GAP } else { 0 };
        let is_paragraph = !self.announced && self.spacing.is_some_and(|usual| gap.blank > usual);
        if is_paragraph || gap.prose > max_prose || gap.logged > MAX_LOGGED_GAP {
            return true;
        }
        // A guess can be any stale address, so its name says nothing of its place.
        let Some(last) = self.frames.last().filter(|_| !guessed) else {
            return false;
        };
        let (last, next) = (stem(&last.name), stem(&frame.name));
        let unbroken = self.announced && gap.blank == 0 && gap.lines() == 0;
        let is_awake = |frame: &Frame| !only_sleeps(stem(&frame.name));
        (is_listed(last, OUTERMOST) && !is_listed(next, OUTERMOST))
            || (!unbroken && is_listed(next, INNERMOST) && self.frames.iter().any(is_awake))
    }
}

#[derive(Default)]
pub struct Assembler {
    draft: Draft,
    gap: Gap,
    done: VecDeque<Stack>,
}

impl Assembler {
    pub fn pop(&mut self) -> Option<Stack> {
        self.done.pop_front()
    }

    pub fn read(&mut self, number: u64, line: &str) {
        let tokens = tokens::find(line);
        if tokens.is_empty() {
            self.gap.add(line);
        }
        for token in tokens {
            let gap = take(&mut self.gap);
            if self.draft.is_empty() && gap.lines() > MAX_HEADER_GAP {
                self.draft = Draft::default();
            }
            match token {
                Token::Frame { frame, guessed } => self.add_frame(frame, guessed, gap, number),
                Token::Task(task) => self.begin_task(task),
                Token::CallTrace => {
                    self.end_stack();
                    self.draft.announced = true;
                }
                Token::InterruptEnd => {
                    self.draft.frames.clear();
                    self.draft.guesses.clear();
                }
                Token::StackEnd => {
                    self.end_stack();
                    self.draft = Draft::default();
                }
            }
        }
    }

    fn begin_task(&mut self, task: Task) {
        // grep repeats the file's name before every frame.
        if task.name.is_none() && task.pid == self.draft.task.pid {
            return;
        }
        self.end_stack();
        // A hung-task message names its task twice, the first time in full.
        if task.pid != self.draft.task.pid || task.blocked_s.is_some() {
            self.draft = Draft::default();
        }
        let known = &mut self.draft.task;
        known.pid = task.pid;
        known.name = known.name.take().or(task.name);
        known.blocked_s = known.blocked_s.or(task.blocked_s);
    }

    fn add_frame(&mut self, frame: Frame, guessed: bool, gap: Gap, number: u64) {
        if self.draft.ends_before(&frame, guessed, gap) {
            self.end_stack();
        }
        let draft = &mut self.draft;
        if draft.is_empty() {
            draft.line = number;
        } else {
            draft.spacing.get_or_insert(gap.blank);
        }
        let frames = if guessed {
            &mut draft.guesses
        } else {
            &mut draft.frames
        };
        if frames.len() < MAX_FRAMES {
            frames.push(frame);
        }
    }

    /// A header that has no frames yet is kept for those to come.
    pub fn end_stack(&mut self) {
        if self.draft.is_empty() {
            return;
        }
        let draft = take(&mut self.draft);
        let guessed = draft.frames.is_empty();
        self.done.push_back(Stack {
            task: draft.task,
            frames: if guessed { draft.guesses } else { draft.frames },
            guessed,
            line: draft.line,
        });
    }
}
