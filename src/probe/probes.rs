//! The attached probes: opens the window, passes on what they see, and closes it.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytemuck::bytes_of;
use libbpf_rs::libbpf_sys::bpf_prog_info;
use libbpf_rs::skel::Skel;
use libbpf_rs::{Iter, Link, MapCore, MapFlags};

use super::decode::Decoder;
use super::facts::{HostFacts, read_kernel_symbols};
use super::family::wanted_types;
use super::gaps::Gap;
use super::kernel_types::KernelTypes;
use super::load::Families;
use super::modules;
use super::plan::Plan;
use super::request::{Chosen, Purpose, Request};
use super::stack_memos::StackMemos;
use super::stream::Stream;
use super::sys::types::{self, census, event_kind, loss_id, window_state};
use super::sys::{self, OffwakeSkel, from_bytes, load, raise, store};
use super::tables::{self, Turns};
use crate::host::system::{KernelClock, count_modules};
use crate::recording::{KernelSymbols, Record, StackLayout};

const SNAPSHOTS_PER_SECOND: i64 = 500;
const SECOND_NS: u64 = 1_000_000_000;
const HOLDER_CENSUS_INTERVAL_NS: u64 = 100_000_000;
const MIN_SNAPSHOT_CENSUS_INTERVAL_NS: u64 = 45_000_000;

/// Whether the interval has passed since `done_at_ns`, which then becomes now.
fn is_due(done_at_ns: &mut u64, interval_ns: u64, now_ns: u64) -> bool {
    let is_due = now_ns - *done_at_ns >= interval_ns;
    if is_due {
        *done_at_ns = now_ns;
    }
    is_due
}

pub struct Probes {
    families: Families,
    /// `None` if no waits are followed.
    census: Option<Link>,
    stream: Stream,
    skel: OffwakeSkel<'static>,
    globals: &'static mut types::bss,
    window_start_ns: &'static mut u64,
    plan: Plan,
    gaps: Vec<Gap>,
    clock: KernelClock,
    turns: Turns,
    memos: StackMemos,
    /// How many had loaded when they were last read; `None` if they must be read again.
    modules_known: Option<u32>,
    /// Gives how many of them were NFS's, and what it has read.
    reading: Option<JoinHandle<io::Result<(u32, KernelSymbols, KernelTypes)>>>,
    locks_known: u32,
    holders_sought_at_ns: u64,
    snapshots_granted_at_ns: u64,
    snapshots_taken_at_ns: u64,
}

impl Probes {
    pub fn attach(request: &Request) -> Result<Self> {
        const UNMAPPED: &str = "this kernel can't map BPF globals; Linux 5.10 or later is needed";
        sys::return_large_blocks();
        let plan = Plan::new(HostFacts::gather(&wanted_types(request)), request.clone())?;
        let (families, mut skel) = Families::load(&plan)?;
        let iterator = (request.query().is_none()).then(|| skel.progs.take_census.attach());
        let decoder = Decoder::new(request.query().cloned().unwrap_or_default());
        // A module may have arrived after the host was read, but before its loading was watched.
        let missed_module = plan.traces() && count_modules() != plan.host.modules;
        let mut probes = Self {
            families,
            census: iterator
                .transpose()
                .context("cannot attach the task iterator")?,
            stream: Stream::new(&skel.maps.events, decoder)?,
            globals: skel.maps.bss_data.take().context(UNMAPPED)?,
            window_start_ns: &mut skel
                .maps
                .data_data
                .take()
                .context(UNMAPPED)?
                .window_start_ns,
            skel,
            plan,
            gaps: Vec::new(),
            clock: KernelClock::new(),
            turns: Turns::default(),
            memos: StackMemos::default(),
            modules_known: (!missed_module).then_some(0),
            reading: None,
            locks_known: 0,
            holders_sought_at_ns: 0,
            snapshots_granted_at_ns: 0,
            snapshots_taken_at_ns: 0,
        };
        probes.adopt_modules();
        probes.find_chosen()?;
        probes.follow_modules(true)?;
        Ok(probes)
    }

    /// What can't be observed with the modules that are loaded by now.
    pub fn gaps(&self) -> &[Gap] {
        &self.gaps
    }

    /// All that has been read since the last call, in order.
    pub fn take_records(&self) -> Vec<Record> {
        self.stream.take_records()
    }

    fn take_census(&mut self, pass: census) -> Result<()> {
        let Some(iterator) = &self.census else {
            return Ok(());
        };
        store(&mut self.globals.census, pass.0);
        let mut tasks = Iter::new(iterator)?;
        loop {
            match tasks.read_to_end(&mut Vec::new()) {
                // The kernel pauses after a million tasks.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                outcome => return outcome.map(drop).context("cannot list the tasks"),
            }
        }
    }

    /// Also lets go of the symbols and types, which are large and not needed until the next load.
    fn adopt_modules(&mut self) {
        modules::describe(self.globals, &self.plan, &self.families);
        self.gaps = self.families.gaps(&self.plan);
        self.plan.host.types = KernelTypes::default();
        let symbols = std::mem::take(&mut self.plan.host.symbols);
        if self.census.is_some() {
            self.stream.add_record(Record::KernelSymbols(symbols));
        }
    }

    /// Reading their symbols takes long enough to miss a slow wait, so a thread does it. With
    /// `waits`, this returns only when all modules so far are known.
    fn follow_modules(&mut self, waits: bool) -> Result<()> {
        let loaded = load(&self.globals.modules_loaded);
        if self.reading.is_none() && self.modules_known.replace(loaded) != Some(loaded) {
            let (nfs_loaded, wanted) = (
                load(&self.globals.nfs_modules_loaded),
                wanted_types(&self.plan.request),
            );
            let read = move || {
                Ok((
                    nfs_loaded,
                    read_kernel_symbols()?,
                    KernelTypes::read(&wanted),
                ))
            };
            self.reading = Some(thread::Builder::new().spawn(read)?);
        }
        let Some(reading) = self.reading.take_if(|thread| waits || thread.is_finished()) else {
            return Ok(());
        };
        let read = reading.join().unwrap_or(Err(io::ErrorKind::Other.into()));
        let (nfs_loaded, symbols, types) = read.context("cannot read /proc/kallsyms")?;
        (self.plan.host.symbols, self.plan.host.types) = (symbols.into(), types);
        self.families.attach(&mut self.skel, &self.plan)?;
        self.adopt_modules();
        store(&mut self.globals.nfs_modules_known, nfs_loaded);
        if load(&self.globals.nfs_modules_loaded) != nfs_loaded {
            store(&mut self.globals.suspect_states, u64::MAX);
        }
        self.take_census(census::CENSUS_RPCS)?;
        self.follow_modules(waits)
    }

    fn find_chosen(&mut self) -> Result<()> {
        let chosen = self.plan.request.selection.chosen.clone();
        for id in chosen.ids() {
            (self.skel.maps.requested).update(&id.to_ne_bytes(), &[0], MapFlags::ANY)?;
        }
        self.take_census(census::CENSUS_CHOOSE)?;
        for id in chosen.ids() {
            let found = (self.skel.maps.requested).lookup(&id.to_ne_bytes(), MapFlags::ANY)?;
            match (
                found.is_some_and(|found| from_bytes::<u8>(&found) != 0),
                &chosen,
            ) {
                (true, _) => {}
                (_, Chosen::Threads(_)) => {
                    bail!("no live thread has the id {id}; list threads with `ps -eT`")
                }
                _ => bail!("no live process has the PID {id}; if it is a thread's id, use -t {id}"),
            }
        }
        Ok(())
    }

    /// The children of this thread of ours are `Chosen::Command`.
    pub fn set_launcher(&mut self, tid: u32) {
        store(&mut self.globals.launcher_tid, tid);
    }

    pub fn chosen_have_exited(&self) -> bool {
        self.plan.request.selection.chosen != Chosen::Everyone
            && self.skel.maps.chosen.keys().next().is_none()
    }

    /// When the last of them did, if they all have.
    pub fn chosen_exited_at_ns(&self) -> Option<u64> {
        (self.chosen_have_exited()).then(|| load(&self.globals.chosen_died_ns))
    }

    pub fn now_ns(&self) -> u64 {
        self.clock.now_ns()
    }

    /// Finds who is asleep already, and only then starts the clock. Operations count for no more
    /// than `length`, even if closing the window is held up.
    pub fn open_window(&mut self, length: Option<Duration>) -> Result<()> {
        store(&mut self.globals.snapshots_left, SNAPSHOTS_PER_SECOND);
        store(&mut self.globals.window_state, window_state::WINDOW_OPEN.0);
        self.take_census(census::CENSUS_SLEEPERS)?;
        self.seek_holders()?;
        let monotonic_ns = self.clock.now_ns();
        store(self.window_start_ns, monotonic_ns);
        let length_ns = length
            .filter(|_| self.census.is_none())
            .map(|length| length.as_nanos());
        let length_ns = length_ns
            .and_then(|ns| ns.try_into().ok())
            .unwrap_or(u64::MAX);
        store(
            &mut self.globals.window_end_ns,
            monotonic_ns.saturating_add(length_ns),
        );
        self.snapshots_granted_at_ns = monotonic_ns;
        self.stream.add(bytes_of(&types::start_event {
            kind: event_kind::EVENT_START.0.into(),
            monotonic_ns,
            unix_ns: jiff::Timestamp::now().as_nanosecond() as i64,
        }));
        Ok(())
    }

    fn seek_holders(&mut self) -> Result<()> {
        let (noted, now_ns) = (load(&self.globals.locks_noted), self.clock.now_ns());
        if noted != self.locks_known
            && is_due(
                &mut self.holders_sought_at_ns,
                HOLDER_CENSUS_INTERVAL_NS,
                now_ns,
            )
        {
            self.locks_known = noted;
            self.take_census(census::CENSUS_HOLDERS)?;
        }
        Ok(())
    }

    fn snapshot_sleepers(&mut self) -> Result<()> {
        if load(&self.globals.has_new_sleepers) != 0 {
            store(&mut self.globals.has_new_sleepers, 0);
            self.take_census(census::CENSUS_SNAPSHOTS)?;
            self.stream.catch_up()?;
        }
        Ok(())
    }

    /// Waits up to `patience` for events, and answers those that need it. `has_room` says whether
    /// the records that wait to be named leave room for more snapshots.
    pub fn poll(&mut self, patience: Duration, has_room: bool) -> Result<()> {
        self.stream.wait(patience)?;
        self.follow_modules(false)?;
        let now_ns = self.clock.now_ns();
        if has_room && is_due(&mut self.snapshots_granted_at_ns, SECOND_NS, now_ns) {
            store(&mut self.globals.snapshots_left, SNAPSHOTS_PER_SECOND);
        }
        // The census takes waits from a quarter of --slow on, so none becomes slow unseen.
        let interval_ns =
            (self.plan.request.slow_ns / 4).clamp(MIN_SNAPSHOT_CENSUS_INTERVAL_NS, SECOND_NS);
        if is_due(&mut self.snapshots_taken_at_ns, interval_ns, now_ns) {
            self.snapshot_sleepers()?;
        }
        self.seek_holders()
    }

    pub fn remember_stack(&mut self, layout: &StackLayout) -> Result<()> {
        if let Some((key, memo)) = self.memos.memo(layout) {
            (self.skel.maps.stack_memos).update(bytes_of(&key), bytes_of(&memo), MapFlags::ANY)?;
            store(&mut self.globals.has_stack_memos, 1);
        }
        Ok(())
    }

    /// Whether the sums should be taken early, before files have to be totalled as "other".
    pub fn sums_are_filling(&self) -> bool {
        let added = load(&self.globals.entries_added);
        (self.plan).queries(|query| !query.streams && added >= u64::from(query.capacity / 4))
    }

    pub fn operations_dropped(&self) -> u64 {
        load(&self.globals.counters.losses[loss_id::LOSS_OPERATIONS_DROPPED.0 as usize].count)
    }

    fn drain_sums(&mut self) -> Result<()> {
        let maps = &self.skel.maps;
        let is_open = self.globals.window_state == window_state::WINDOW_OPEN.0;
        let (kind, tables) = match self.plan.request.query() {
            Some(query) if is_open && query.streams => return Ok(()),
            None if is_open && load(&self.globals.has_new_pairs) == 0 => {
                return self.stream.catch_up();
            }
            Some(_) => (
                event_kind::EVENT_OPERATION_SUMS,
                [&maps.active_sums, &maps.even_sums, &maps.odd_sums],
            ),
            None => (
                event_kind::EVENT_PAIR_SUMS,
                [&maps.active_pairs, &maps.even_pairs, &maps.odd_pairs],
            ),
        };
        // The swap takes effect at once but returns late, so these are reset before it.
        store(&mut self.globals.has_new_pairs, 0);
        store(&mut self.globals.entries_added, 0);
        let mut event = Vec::from(u64::from(kind.0).to_ne_bytes());
        // A pair's key is only a hash of its value.
        let with_keys = kind != event_kind::EVENT_PAIR_SUMS;
        (self.turns.drain(tables, with_keys, &mut event)).context("cannot read the sums")?;
        // The ring has the stacks and names that the sums refer to.
        self.stream.catch_up()?;
        self.stream.add(&event);
        Ok(())
    }

    /// The threads that may be in a wait or a call. On a healthy host that is often none.
    fn gated_threads(&self) -> Vec<u32> {
        let maps = &self.skel.maps;
        let gate = maps
            .data_gate_data
            .as_ref()
            .map_or(&[][..], |data| &data.gate);
        if gate.iter().fold(0, |any, count| any | count) == 0 {
            return Vec::new();
        }
        // A key comes twice if the one before it is deleted meanwhile.
        let tids =
            BTreeSet::from_iter(maps.thread_places.keys().map(|key| from_bytes::<u32>(&key)));
        Vec::from_iter(
            tids.into_iter()
                .filter(|&tid| gate[tid as usize % gate.len()] != 0),
        )
    }

    fn list_unfinished(&mut self, end_ns: u64) -> Result<()> {
        store(&mut self.globals.listed_at_ns, end_ns);
        for tids in self.gated_threads().chunks(self.globals.listed_tids.len()) {
            self.globals.listed_tids[..tids.len()].copy_from_slice(tids);
            store(&mut self.globals.threads_to_list, tids.len() as u32);
            // A census lists a few for each task that it visits, and this process is always one.
            while load(&self.globals.threads_to_list) > 0 {
                self.take_census(census::CENSUS_UNFINISHED)?;
            }
            self.stream.catch_up()?;
        }
        Ok(())
    }

    fn sum_over_programs(&self, figure: impl Fn(bpf_prog_info) -> u64) -> u64 {
        let loaded = (self.skel.object().progs()).filter(|program| program.autoload());
        (loaded.map(|program| figure(sys::program_info(program.as_fd())))).sum()
    }

    /// Rises only while a `ProgramTimer` lives.
    pub fn run_time(&self) -> Duration {
        Duration::from_nanos(self.sum_over_programs(|info| info.run_time_ns))
    }

    fn add_tick(&self, end_ns: u64) {
        let mut counters = load(&self.globals.counters);
        let skipped = &mut counters.losses[loss_id::LOSS_PROBE_SKIPPED.0 as usize].count;
        *skipped += self.sum_over_programs(|info| info.recursion_misses);
        let kind = event_kind::EVENT_TICK.0.into();
        self.stream.add(bytes_of(&types::tick_event {
            kind,
            end_ns,
            counters,
        }));
    }

    /// Reports everything up to now, and leaves the window open. Even a failure ends in a tick.
    pub fn tick(&mut self) -> Result<()> {
        let end_ns = self.clock.now_ns().min(self.globals.window_end_ns);
        let mut outcome = self.drain_sums();
        if matches!(self.plan.request.purpose, Purpose::Watch) {
            outcome = outcome.and_then(|()| self.list_unfinished(end_ns));
        }
        self.add_tick(end_ns);
        outcome
    }

    /// Stops the clock, and reports the rest as `tick` does.
    pub fn close_window(&mut self, has_room: bool) -> Result<()> {
        store(
            &mut self.globals.window_state,
            window_state::WINDOW_CLOSED.0,
        );
        let end_ns = self.clock.now_ns().min(self.globals.window_end_ns);
        store(&mut self.globals.window_end_ns, end_ns);
        if has_room {
            store(&mut self.globals.snapshots_left, SNAPSHOTS_PER_SECOND);
        }
        let outcome = (self.drain_sums())
            .and_then(|()| self.take_census(census::CENSUS_HOLDERS))
            .and_then(|()| self.snapshot_sleepers())
            .and_then(|()| self.list_unfinished(end_ns))
            .and_then(|()| self.follow_modules(true));
        self.add_tick(end_ns);
        outcome
    }

    /// Makes the programs explain each stack and name anew, so that unused ones can be dropped.
    pub fn forget_names(&mut self) -> Result<()> {
        self.stream.catch_up()?;
        self.stream.add_record(Record::NamesForgotten);
        self.memos = StackMemos::default();
        store(&mut self.globals.has_stack_memos, 0);
        // In this order, since an entry of each stands for entries of the one before.
        raise(&mut self.globals.generation);
        tables::clear(&self.skel.maps.stacks);
        tables::clear(&self.skel.maps.stack_memos);
        raise(&mut self.globals.generation);
        raise(&mut self.globals.ranges_generation);
        Ok(())
    }
}
