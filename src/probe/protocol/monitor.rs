//! The protocol's attached probes: passes on their events or their sums.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use ahash::AHashMap;
use anyhow::{Context, Result};
use libbpf_rs::skel::Skel;
use libbpf_rs::{RingBuffer, RingBufferBuilder};

use super::names::Names;
use super::{Query, decode};
use crate::capture::{Event, Loss, LossKind, Measures, OperationRow};
use crate::probe::attach::recursion_misses;
use crate::probe::host::KernelClock;
use crate::probe::sys::protocol::ProtocolSkel;
use crate::probe::sys::protocol::types::{self, event_kind, measure};
use crate::probe::sys::{from_bytes, load, store};
use crate::probe::tables::{Turns, entries};
use crate::recording::text;

/// More than the ring holds. Without a limit, a fast producer would keep a read from returning.
const MAX_EVENTS_AT_ONCE: usize = 100_000;

#[derive(Default)]
struct Inbox {
    names: Names,
    events: Vec<Event>,
    boot_unix_ns: i64,
}

pub struct Monitor<'obj> {
    ring: RingBuffer<'static>,
    skel: ProtocolSkel<'obj>,
    globals: &'obj mut types::bss,
    query: Query,
    inbox: Rc<RefCell<Inbox>>,
    turns: Turns,
    clock: KernelClock,
    start_ns: u64,
    /// What this host can't observe, a sentence each.
    pub notes: Vec<String>,
}

impl Inbox {
    fn add(&mut self, bytes: &[u8], query: &Query) {
        match event_kind(from_bytes::<u64>(bytes) as u32) {
            event_kind::EVENT_TEXT => {
                let event: types::text_event = from_bytes(bytes);
                self.names.add_text(event.id, text(&event.text));
            }
            event_kind::EVENT_PATH => self.names.add_path(&from_bytes(bytes)),
            _ => {
                let (operation, boot_unix_ns) = (from_bytes(bytes), self.boot_unix_ns);
                let event = decode::event(&operation, query, &mut self.names, boot_unix_ns);
                self.events.push(event);
            }
        }
    }
}

impl<'obj> Monitor<'obj> {
    pub(super) fn new(
        mut skel: ProtocolSkel<'obj>,
        query: &Query,
        notes: Vec<String>,
    ) -> Result<Self> {
        let inbox = Rc::<RefCell<Inbox>>::default();
        let mut ring = RingBufferBuilder::new();
        ring.add(&skel.maps.events, {
            let (inbox, query) = (inbox.clone(), query.clone());
            move |bytes| {
                inbox.borrow_mut().add(bytes, &query);
                0
            }
        })?;
        Ok(Self {
            ring: ring.build()?,
            globals: (skel.maps.bss_data.take()).context("this kernel can't map BPF globals")?,
            skel,
            query: query.clone(),
            inbox,
            turns: Turns::default(),
            clock: KernelClock::new(),
            start_ns: 0,
            notes,
        })
    }

    /// Starts counting. Returns the time on CLOCK_MONOTONIC and on the wall clock.
    pub fn open_window(&mut self, length: Option<Duration>) -> (u64, i64) {
        self.start_ns = self.clock.now_ns();
        let unix_ns = jiff::Timestamp::now().as_nanosecond() as i64;
        self.inbox.borrow_mut().boot_unix_ns = unix_ns - self.start_ns as i64;
        let length_ns = length.and_then(|length| length.as_nanos().try_into().ok());
        let end_ns = self.start_ns.saturating_add(length_ns.unwrap_or(u64::MAX));
        store(&mut self.globals.closes_at_ns, end_ns);
        (self.start_ns, unix_ns)
    }

    pub fn close_window(&mut self) {
        let end_ns = self.start_ns + self.window_ns();
        store(&mut self.globals.closes_at_ns, end_ns);
    }

    pub fn is_open(&self) -> bool {
        self.clock.now_ns() < self.globals.closes_at_ns
    }

    /// Its length so far.
    pub fn window_ns(&self) -> u64 {
        self.clock.now_ns().min(self.globals.closes_at_ns) - self.start_ns
    }

    /// Reads what the ring has, without waiting.
    pub fn poll(&mut self) {
        self.ring.consume_raw_n(MAX_EVENTS_AT_ONCE);
    }

    /// Only when no id from before the last call can still arrive.
    fn age_names(&mut self) {
        if self.inbox.borrow_mut().names.age() {
            let generation = self.globals.generation + 1;
            store(&mut self.globals.generation, generation);
        }
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        self.poll();
        self.age_names();
        std::mem::take(&mut self.inbox.borrow_mut().events)
    }

    /// Whether the sums should be taken early, before files have to be totalled as "other".
    pub fn is_filling(&self) -> bool {
        load(&self.globals.entries_added) >= u64::from(self.query.capacity / 4)
    }

    /// All since the last call.
    pub fn take_sums(&mut self) -> Result<Vec<OperationRow>> {
        let maps = &self.skel.maps;
        // The swap takes effect at once but returns late, so the count is reset before it.
        store(&mut self.globals.entries_added, 0);
        let full = (self.turns).swap(&maps.active_sums, &maps.even_sums, &maps.odd_sums)?;
        let sums = entries::<types::labels, types::sum>(full, true);
        let mut rows = AHashMap::<[u64; 8], Measures>::new();
        for (mut key, sum) in sums.context("cannot read the sums")? {
            let (measured, bucket) = (measure(key.measure.into()), key.bucket);
            (key.measure, key.bucket) = (0, 0);
            let row = rows.entry(bytemuck::cast(key)).or_default();
            (row.bytes, row.errors) = (row.bytes + sum.bytes, row.errors + sum.errors);
            let latency = match measured {
                measure::MEASURE_QUEUE => &mut row.queue,
                measure::MEASURE_ROUND_TRIP => &mut row.round_trip,
                _ => &mut row.latency,
            };
            latency.add_bucket(bucket, sum.count, sum.total_ns, sum.longest_ns);
        }
        // The ring has the names that the sums refer to.
        self.poll();
        let rows = rows.into_iter().map(|(key, measures)| {
            let names = &mut self.inbox.borrow_mut().names;
            let labels = decode::labels(&bytemuck::cast(key), &self.query, names);
            OperationRow { labels, measures }
        });
        let rows = rows.collect();
        self.age_names();
        Ok(rows)
    }

    pub fn dropped(&self) -> u64 {
        load(&self.globals.operations_dropped)
    }

    pub fn losses(&self) -> Vec<Loss> {
        let counts = [
            (LossKind::ProbeSkipped, recursion_misses(self.skel.object())),
            (LossKind::OperationsDropped, self.dropped()),
        ];
        let losses = counts.map(|(kind, count)| Loss::counted(kind, count));
        losses.into_iter().filter(|loss| loss.count > 0).collect()
    }
}
