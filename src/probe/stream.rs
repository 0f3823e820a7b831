//! The one stream of events: reads the ring, and decodes what it and the tables hold.

use std::cell::RefCell;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use libbpf_rs::{ErrorKind, MapCore, RingBuffer, RingBufferBuilder};

use super::decode::{Decoder, kind_of};
use super::sys::types::event_kind;
use crate::recording::Record;

/// Names a new file that gets each event's length and bytes, padded to 8, for tests/streams.
const COPY_VARIABLE: &str = "OFFWAKE_EVENTS_FILE";
/// More than the ring holds. Without a limit, a fast producer would keep a read from returning.
const MAX_EVENTS_AT_ONCE: usize = 100_000;
/// Few enough that a backlog stays in the ring, where it is bounded and its losses are counted.
const EVENTS_IN_A_BATCH: usize = 2_000;

struct Inbox {
    decoder: Decoder,
    records: Vec<Record>,
    events_left: usize,
    copy: Option<File>,
}

impl Inbox {
    fn add(&mut self, event: &[u8]) {
        // A snapshot may hold anything that its process does.
        if let Some(mut copy) = self
            .copy
            .as_ref()
            .filter(|_| kind_of(event) != event_kind::EVENT_SNAPSHOT)
        {
            let padding = &[0; 8][..event.len().wrapping_neg() % 8];
            let _ = copy.write_all(&[&(event.len() as u64).to_ne_bytes(), event, padding].concat());
        }
        self.records.extend(self.decoder.decode(event));
    }
}

pub struct Stream {
    ring: RingBuffer<'static>,
    inbox: Rc<RefCell<Inbox>>,
}

impl Stream {
    pub fn new(ring: &dyn MapCore, decoder: Decoder) -> Result<Self> {
        let create = |path| {
            File::options()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(path)
        };
        let copy = std::env::var_os(COPY_VARIABLE).map(create).transpose();
        let inbox = Rc::new(RefCell::new(Inbox {
            decoder,
            records: Vec::new(),
            events_left: 0,
            copy: copy
                .with_context(|| format!("cannot create {COPY_VARIABLE}; give it a new path"))?,
        }));
        let (mut builder, shared) = (RingBufferBuilder::new(), inbox.clone());
        builder.add(ring, move |event| {
            let mut inbox = shared.borrow_mut();
            inbox.add(event);
            inbox.events_left -= 1;
            if inbox.events_left == 0 {
                -libc::EINTR
            } else {
                0
            }
        })?;
        Ok(Self {
            ring: builder.build()?,
            inbox,
        })
    }

    fn read(&self, most: usize, patience: Option<Duration>) -> Result<()> {
        self.inbox.borrow_mut().events_left = most;
        let waited = patience.map_or(Ok(()), |patience| self.ring.poll(patience));
        match waited.and_then(|()| self.ring.consume()) {
            Err(error) if error.kind() != ErrorKind::Interrupted => {
                Err(error).context("cannot read the kernel's events")
            }
            _ => Ok(()),
        }
    }

    /// Reads all that is in the ring by now.
    pub fn catch_up(&self) -> Result<()> {
        self.read(MAX_EVENTS_AT_ONCE, None)
    }

    /// Reads a batch after `patience`. An urgent event or a backlog ends the wait at once.
    pub fn wait(&self, patience: Duration) -> Result<()> {
        let is_behind = self.inbox.borrow().events_left == 0;
        self.read(EVENTS_IN_A_BATCH, (!is_behind).then_some(patience))
    }

    /// Adds an event that did not come through the ring.
    pub fn add(&self, event: &[u8]) {
        self.inbox.borrow_mut().add(event);
    }

    pub fn add_record(&self, record: Record) {
        self.inbox.borrow_mut().records.push(record);
    }

    pub fn take_records(&self) -> Vec<Record> {
        std::mem::take(&mut self.inbox.borrow_mut().records)
    }
}
