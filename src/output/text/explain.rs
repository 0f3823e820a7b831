//! The verdict on pasted stacks. Memory does not grow with their number.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use serde_json::{Value, json};

use super::phrases;
use crate::analysis::cause::{Cause, Diagnosis, classify};
use crate::analysis::frames::telling_function;
use crate::capture::pasted::Stack;
use crate::output::export::schema::SCHEMA;
use crate::output::names::{self, plain};
use crate::output::units::{count, percent};

const MAX_EXAMPLES: usize = 5;
const MAX_NEXT_STEPS: usize = 3;

/// The stacks of one cause.
#[derive(Default)]
struct Tally {
    stacks: u64,
    unconfirmed: u64,
    /// The first few tasks, each with the number of times that it was reported.
    examples: Vec<(String, u64)>,
}

impl Tally {
    fn add(&mut self, stack: &Stack, diagnosis: Diagnosis) {
        self.stacks += 1;
        self.unconfirmed += u64::from(!diagnosis.confirmed);
        let example = example(stack, diagnosis);
        match self.examples.iter().position(|known| known.0 == example) {
            Some(known) => self.examples[known].1 += 1,
            None if self.examples.len() < MAX_EXAMPLES => self.examples.push((example, 1)),
            None => {}
        }
    }
}

fn function(stack: &Stack) -> &str {
    telling_function(stack.frames.iter().map(|frame| frame.name.as_str()))
}

fn example(stack: &Stack, diagnosis: Diagnosis) -> String {
    let task = match (stack.task.name.as_deref().map(names::task), stack.task.pid) {
        (Some(name), Some(pid)) => format!("{name} ({pid})"),
        (Some(name), None) => name,
        (None, Some(pid)) => format!("task {pid}"),
        (None, None) => format!("the stack at line {}", stack.line),
    };
    let mut text = format!("{task} in {}", plain(function(stack)));
    if !diagnosis.confirmed {
        text += ", no filesystem in its stack";
    }
    if stack.guessed {
        text += ", from guessed (?) frames only";
    }
    text
}

fn object(stack: &Stack, diagnosis: Diagnosis) -> Value {
    json!({
        "cause": diagnosis.cause.id(),
        "confirmed": diagnosis.confirmed,
        "task": stack.task.name,
        "pid": stack.task.pid,
        "blocked_s": stack.task.blocked_s,
        "function": function(stack),
        "guessed": stack.guessed,
        "line": stack.line,
        "stack": Vec::from_iter(stack.frames.iter().map(|frame| &frame.name)),
    })
}

/// The causes that call for a step, most stacks first; `not-nfs` only if there is no other.
fn to_act_on(causes: &[(Cause, Tally)]) -> impl Iterator<Item = Cause> {
    let all = causes.iter().map(|(cause, _)| *cause);
    all.filter(|&cause| cause != Cause::NotNfs || causes.len() == 1)
}

pub fn write(
    stacks: impl Iterator<Item = Stack>,
    json: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    if json {
        write!(out, "{{\"schema\":{SCHEMA},\"tasks\":[")?;
    }
    let mut tallies = BTreeMap::<Cause, Tally>::new();
    for stack in stacks {
        let diagnosis = classify(stack.frames.iter(), false);
        if json {
            let comma = if tallies.is_empty() { "" } else { "," };
            write!(out, "{comma}\n{}", object(&stack, diagnosis))?;
        }
        tallies
            .entry(diagnosis.cause)
            .or_default()
            .add(&stack, diagnosis);
    }
    let mut causes = Vec::from_iter(tallies);
    // A dump of all tasks is mostly idle ones, which must not bury the answer.
    causes.sort_by_key(|(cause, tally)| (*cause == Cause::NotNfs, Reverse(tally.stacks)));
    if !json {
        return write_summary(&causes, out);
    }
    let next = to_act_on(&causes)
        .next()
        .map(|cause| Diagnosis::of(cause).next());
    let causes = causes.iter().map(|(cause, tally)| {
        json!({
            "id": cause.id(),
            "stacks": tally.stacks,
            "unconfirmed": tally.unconfirmed,
            "explanation": Diagnosis::of(*cause).meaning(),
            "next": Diagnosis::of(*cause).next(),
        })
    });
    let (causes, next) = (Value::from_iter(causes), json!(next));
    writeln!(out, "\n],\"causes\":{causes},\"next\":{next}}}")
}

fn write_summary(causes: &[(Cause, Tally)], out: &mut dyn Write) -> io::Result<()> {
    let total = causes.iter().map(|(_, tally)| tally.stacks).sum();
    writeln!(out, "Found {}\n", count(total, "kernel stack"))?;
    for (cause, tally) in causes {
        let diagnosis = Diagnosis {
            confirmed: tally.unconfirmed < tally.stacks,
            ..Diagnosis::of(*cause)
        };
        let (stacks, share) = (tally.stacks, percent(tally.stacks, total));
        let (id, meaning) = (cause.id(), diagnosis.meaning());
        writeln!(out, "{stacks:>7} {share:>4}  {id}  {meaning}")?;
        for (example, times) in &tally.examples {
            let repeats = (*times > 1).then(|| format!(", {times} times"));
            writeln!(out, "{:16}{example}{}", "", repeats.unwrap_or_default())?;
        }
        let shown: u64 = tally.examples.iter().map(|example| example.1).sum();
        if shown < stacks {
            writeln!(out, "{:16}and {} more", "", stacks - shown)?;
        }
    }
    writeln!(out)?;
    for (rank, cause) in to_act_on(causes).take(MAX_NEXT_STEPS).enumerate() {
        let next = Diagnosis::of(cause).next();
        let lines = match rank {
            0 => phrases::labelled("Next", next),
            _ => phrases::labelled("Then", &format!("{}: {next}", cause.id())),
        };
        writeln!(out, "{}", lines.join("\n"))?;
    }
    Ok(())
}
