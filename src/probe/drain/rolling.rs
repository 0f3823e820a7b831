//! What a trace without an end needs: a look at the waits in progress, and tables that empty.

use anyhow::Result;
use libbpf_rs::{MapCore, MapFlags};

use super::Probes;
use crate::probe::decode::{self, Window};
use crate::probe::sys::{from_bytes, store, types};
use crate::recording::{Record, Tick};

impl Probes<'_> {
    /// The threads that may be in a wait or an open. On a healthy host that is often none.
    fn gated_threads(&self) -> Result<Vec<types::thread>> {
        let maps = &self.skel.maps;
        let gate = maps
            .data_gate_data
            .as_ref()
            .map_or(&[][..], |data| &data.gate);
        if gate.iter().fold(0, |any, count| any | count) == 0 {
            return Ok(Vec::new());
        }
        let read = |key: &[u8]| -> Result<Option<types::thread>> {
            let value = maps.threads.lookup(key, MapFlags::ANY)?;
            Ok(value.map(|value| from_bytes(&value)))
        };
        let mut threads = Vec::new();
        for key in Vec::from_iter(maps.threads.keys()) {
            if gate[from_bytes::<u32>(&key) as usize % gate.len()] == 0 {
                continue;
            }
            // One copy could join the start of an old wait to the phase of a new one.
            if let (Some(first), Some(second)) = (read(&key)?, read(&key)?)
                && (first.wait.start_ns, first.phase) == (second.wait.start_ns, second.phase)
            {
                threads.push(second);
            }
        }
        Ok(threads)
    }

    /// Reports everything up to now, and leaves the window open.
    pub fn tick(&mut self) -> Result<()> {
        let end_ns = self.clock.now_ns();
        let window = Window {
            end_ns,
            ..self.window.get()
        };
        let mut tick = Tick {
            sums: self.take_sums()?,
            ending: self.ending(end_ns),
            ..Tick::default()
        };
        for mut thread in self.gated_threads()? {
            decode::settle_rpc(&mut thread, window);
            let request = &self.request;
            (tick.waits).extend(decode::unfinished_wait(&thread, window, request));
            (tick.opens).extend(decode::unfinished_open(&thread, window, request));
        }
        self.ring.consume()?;
        self.send(Record::Tick(tick));
        Ok(())
    }

    /// Makes the programs explain each stack and name anew, so that unused ones can be dropped.
    pub fn forget_names(&mut self) -> Result<()> {
        self.ring.consume()?;
        self.send(Record::NamesForgotten);
        self.begin_lessons();
        let maps = &self.skel.maps;
        // In this order, since an entry of each stands for entries of the one before.
        for map in [
            &maps.announced,
            &maps.stacks,
            &maps.resolved_user_stacks,
            &maps.stack_memos,
        ] {
            for key in Vec::from_iter(map.keys()) {
                let _may_be_evicted = map.delete(&key);
            }
        }
        let generation = self.globals.ranges_generation.wrapping_add(1);
        store(&mut self.globals.ranges_generation, generation);
        Ok(())
    }
}
