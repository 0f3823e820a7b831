//! Turns unwound user stacks into memos, by which the programs recognize them next time.

use ahash::AHashMap;
use bytemuck::Zeroable;

use super::sys::types::{stack_memo, stack_memo_key};
use crate::recording::{Id, StackLayout};

const MEMO_WAYS: usize = 4;
const MAX_PLACES: usize = 50_000;

#[derive(Default)]
pub struct StackMemos {
    /// The stacks that share their registers, in the order of their ways.
    ways: AHashMap<[u64; 4], Vec<Id>>,
}

impl StackMemos {
    /// `None` for a stack that is too deep for a memo.
    pub fn memo(&mut self, layout: &StackLayout) -> Option<(stack_memo_key, stack_memo)> {
        let mut memo = stack_memo::zeroed();
        (memo.id, memo.count) = (layout.stack, layout.slots.len() as u64);
        for (at, &slot) in layout.slots.iter().enumerate() {
            (*memo.addresses.get_mut(at)?, memo.values[at]) = slot;
        }
        if self.ways.len() >= MAX_PLACES {
            self.ways.clear();
        }
        let (space, registers) = (layout.space, layout.registers);
        let (ip, sp, lr) = (registers.ip, registers.sp, registers.lr);
        let ways = self.ways.entry([space, ip, sp, lr]).or_default();
        if !ways.contains(&layout.stack) {
            match ways.len() {
                MEMO_WAYS => ways[layout.stack as usize / 8 % MEMO_WAYS] = layout.stack,
                _ => ways.push(layout.stack),
            }
        }
        let way = ways.iter().position(|&stack| stack == layout.stack)? as u64;
        Some((
            stack_memo_key {
                space,
                ip,
                sp,
                lr,
                way,
            },
            memo,
        ))
    }
}
