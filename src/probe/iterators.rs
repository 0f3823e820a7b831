//! Runs the programs that go through all tasks, or all threads that are followed.

use std::io::{self, Read};
use std::os::fd::AsFd;

use anyhow::{Context, Result};
use libbpf_rs::{Iter, Link};

use super::decode::kind_of;
use super::sys::types::{self, census, event_kind};
use super::sys::{OffwakeSkel, store};

fn run(iterator: &Link) -> Result<Vec<u8>> {
    let (mut file, mut bytes) = (Iter::new(iterator)?, Vec::new());
    loop {
        match file.read_to_end(&mut bytes) {
            // The kernel pauses after a million steps.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            outcome => return outcome.map(|_| bytes).context("cannot list the tasks"),
        }
    }
}

pub struct Iterators {
    census: Link,
    unfinished: Link,
}

impl Iterators {
    pub fn attach(skel: &OffwakeSkel) -> libbpf_rs::Result<Self> {
        Ok(Self {
            census: skel.progs.take_census.attach()?,
            unfinished: (skel.progs.list_unfinished).attach_iter(skel.maps.threads.as_fd())?,
        })
    }

    pub fn take_census(&self, globals: &mut types::bss, pass: census) -> Result<()> {
        store(&mut globals.census, pass.0);
        run(&self.census).map(drop)
    }

    /// An event for each wait and slow open that had not ended by `end_ns`.
    pub fn unfinished(&self, globals: &mut types::bss, end_ns: u64) -> Result<Vec<Vec<u8>>> {
        store(&mut globals.listed_at_ns, end_ns);
        let (bytes, mut events) = (run(&self.unfinished)?, Vec::new());
        let mut rest = &bytes[..];
        while let Some((event, after)) = rest.split_at_checked(match kind_of(rest) {
            event_kind::EVENT_UNFINISHED_WAIT => size_of::<types::wait_event>(),
            _ => size_of::<types::open_event>(),
        }) {
            events.push(event.into());
            rest = after;
        }
        Ok(events)
    }
}
