//! User space's part in taking snapshots: their budget, the sleepers, and the programs' memos.

use ahash::AHashMap;
use anyhow::Result;
use bytemuck::Zeroable;
use crossbeam_channel::Receiver;
use libbpf_rs::{MapCore, MapFlags};

use super::Probes;
use crate::probe::sys::types::{census, stack_memo, stack_memo_key};
use crate::probe::sys::{load, store};
use crate::recording::{Id, Lesson, Record};

const SNAPSHOTS_PER_SECOND: i64 = 500;
/// Records that wait to be named. A snapshot among them takes up to 128 KiB.
const MAX_BACKLOG: usize = 500;
const SECOND_NS: u64 = 1_000_000_000;
const MIN_CENSUS_INTERVAL_NS: u64 = 45_000_000;
const MEMO_WAYS: usize = 4;
const MAX_TAUGHT: usize = 50_000;

#[derive(Default)]
pub struct Unwinding {
    lessons: Option<Receiver<Lesson>>,
    /// The stacks that share their registers, in the order of their ways.
    taught: AHashMap<[u64; 4], Vec<Id>>,
    granted_at_ns: u64,
    census_at_ns: u64,
}

impl Unwinding {
    /// `None` for a stack that is too deep for a memo.
    fn memo(&mut self, lesson: &Lesson) -> Option<(stack_memo_key, stack_memo)> {
        let mut memo = stack_memo::zeroed();
        (memo.id, memo.count) = (lesson.stack, lesson.slots.len() as u64);
        for (at, &slot) in lesson.slots.iter().enumerate() {
            (*memo.addresses.get_mut(at)?, memo.values[at]) = slot;
        }
        if self.taught.len() >= MAX_TAUGHT {
            self.taught.clear();
        }
        let (space, registers) = (lesson.space, lesson.registers);
        let (ip, sp, lr) = (registers.ip, registers.sp, registers.lr);
        let ways = self.taught.entry([space, ip, sp, lr]).or_default();
        if !ways.contains(&lesson.stack) {
            match ways.len() {
                MEMO_WAYS => ways[lesson.stack as usize / 8 % MEMO_WAYS] = lesson.stack,
                _ => ways.push(lesson.stack),
            }
        }
        let way = ways.iter().position(|&stack| stack == lesson.stack)? as u64;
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

impl Probes<'_> {
    /// Lessons that are still on their way are dropped, since their stacks may be forgotten.
    pub(super) fn begin_lessons(&mut self) {
        let (sender, lessons) = crossbeam_channel::unbounded();
        self.unwinding.lessons = Some(lessons);
        self.unwinding.taught.clear();
        store(&mut self.globals.has_stack_memos, 0);
        self.send(Record::Teach(sender));
    }

    pub(super) fn grant_snapshots(&mut self) {
        if self.records.len() < MAX_BACKLOG {
            self.unwinding.granted_at_ns = self.clock.now_ns();
            store(&mut self.globals.snapshots_left, SNAPSHOTS_PER_SECOND);
        }
    }

    pub(super) fn snapshot_sleepers(&mut self) -> Result<()> {
        if load(&self.globals.has_new_sleepers) != 0 {
            store(&mut self.globals.has_new_sleepers, 0);
            self.take_census(census::CENSUS_SNAPSHOTS)?;
            self.ring.consume()?;
        }
        Ok(())
    }

    pub(super) fn serve_unwinding(&mut self) -> Result<()> {
        while let Some(Ok(lesson)) = self.unwinding.lessons.as_ref().map(Receiver::try_recv) {
            if let Some((key, memo)) = self.unwinding.memo(&lesson) {
                let (key, memo) = (bytemuck::bytes_of(&key), bytemuck::bytes_of(&memo));
                (self.skel.maps.stack_memos).update(key, memo, MapFlags::ANY)?;
                store(&mut self.globals.has_stack_memos, 1);
            }
        }
        let now_ns = self.clock.now_ns();
        if now_ns - self.unwinding.granted_at_ns >= SECOND_NS {
            self.grant_snapshots();
        }
        // The census takes waits from a quarter of --slow on, so none becomes slow unseen.
        let interval_ns = (self.request.slow_ns / 4).clamp(MIN_CENSUS_INTERVAL_NS, SECOND_NS);
        if now_ns - self.unwinding.census_at_ns >= interval_ns {
            self.unwinding.census_at_ns = now_ns;
            self.snapshot_sleepers()?;
        }
        Ok(())
    }
}
