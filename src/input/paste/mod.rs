//! Finds kernel stacks in pasted text, in constant memory.
//!
//! `lines` undoes what transport did to the text, `tokens` recognises what is on a line, and
//! `assemble` decides where one stack ends and the next begins.

mod assemble;
mod lines;
#[cfg(test)]
mod tests;
mod tokens;

use std::io::{self, Read};

use crate::capture::pasted::Stack;
use assemble::Assembler;
use lines::Lines;

pub fn stacks(input: impl Read) -> impl Iterator<Item = io::Result<Stack>> {
    let mut lines = Lines::new(input);
    let mut assembler = Assembler::default();
    std::iter::from_fn(move || {
        loop {
            if let Some(stack) = assembler.pop() {
                return Some(Ok(stack));
            }
            match lines.next_line() {
                Ok(Some((number, text))) => {
                    text.split('\n')
                        .for_each(|line| assembler.read(number, line));
                }
                Ok(None) => {
                    assembler.end_stack();
                    return assembler.pop().map(Ok);
                }
                Err(error) => return Some(Err(error)),
            }
        }
    })
}
