//! The attached probes: opens the window, passes on what they see, and closes it.

mod modules;
mod rolling;
mod unwinding;

use std::cell::Cell;
use std::io::{self, Read};
use std::process::{Child, Command};
use std::rc::Rc;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use crossbeam_channel::Sender;
use libbpf_rs::skel::Skel;
use libbpf_rs::{Link, MapCore, MapFlags, RingBuffer, RingBufferBuilder};

use super::attach::{self, Attachments};
use super::decode::{self, Window};
use super::host::KernelClock;
use super::plan::Plan;
use super::sys::types::{self, census, loss_id, window_state};
use super::sys::{OffwakeSkel, load, store};
use super::tables::{Turns, entries};
use super::{Chosen, Gap, HostFacts, Request, Unwind, running};
use crate::capture::{Calls, Loss, LossKind, OpenLatency};
use crate::recording::{Effort, Ending, KernelSymbols, Record};
use unwinding::Unwinding;

const DRAIN_INTERVAL_NS: u64 = 1_000_000_000;
const HOLDER_CENSUS_INTERVAL_NS: u64 = 100_000_000;

pub struct Probes<'obj> {
    attachments: Attachments,
    _running: Vec<Link>,
    census: Link,
    ring: RingBuffer<'static>,
    skel: OffwakeSkel<'obj>,
    globals: &'obj mut types::bss,
    window_start: &'obj mut u64,
    request: Request,
    plan: Plan,
    symbols: Arc<KernelSymbols>,
    clock: KernelClock,
    window: Rc<Cell<Window>>,
    records: Sender<Record>,
    refusals: Vec<Gap>,
    gaps: Vec<Gap>,
    /// A note for each failure that ended the trace.
    failures: Vec<String>,
    turns: Turns,
    unwinding: Unwinding,
    drained_at_ns: u64,
    /// How many had loaded when they were last read; `None` if they must be read again.
    modules_known: Option<u32>,
    locks_known: u32,
    holders_sought_at_ns: u64,
}

impl<'obj> Probes<'obj> {
    pub(super) fn attach(
        mut skel: OffwakeSkel<'obj>,
        host: HostFacts,
        request: &Request,
        plan: Plan,
        records: Sender<Record>,
        refusals: Vec<Gap>,
    ) -> Result<Self> {
        const UNMAPPED: &str = "this kernel can't map BPF globals; Linux 5.10 or later is needed";
        let globals = skel.maps.bss_data.take().context(UNMAPPED)?;
        let data = skel.maps.data_data.take().context(UNMAPPED)?;
        let window = Rc::new(Cell::new(Window::UNOPENED));
        let running = running::attach(&mut skel, &host.symbols, request)?;
        let mut ring = RingBufferBuilder::new();
        ring.add(&skel.maps.events, {
            let (records, window) = (records.clone(), window.clone());
            move |bytes| {
                if let Some(record) = decode::event(bytes, window.get()) {
                    let _ = records.send(record);
                }
                0
            }
        })?;
        let mut probes = Self {
            attachments: Attachments::scheduler(&skel, &plan, &host.symbols)?,
            _running: running,
            census: skel
                .progs
                .take_census
                .attach()
                .context("cannot attach the task iterator")?,
            ring: ring.build()?,
            skel,
            globals,
            window_start: &mut data.window_start_ns,
            request: request.clone(),
            plan,
            symbols: host.symbols,
            clock: KernelClock::new(),
            window,
            records,
            refusals,
            gaps: Vec::new(),
            failures: Vec::new(),
            turns: Turns::default(),
            unwinding: Unwinding::default(),
            drained_at_ns: 0,
            modules_known: Some(0),
            locks_known: 0,
            holders_sought_at_ns: 0,
        };
        probes.send(Record::Effort(Effort {
            unwinds_slow_waits: request.unwind == Unwind::Slow,
            unwinds_every_wait: request.unwind == Unwind::Full,
            reads_large_dwarf: request.lines || request.sample_ns.is_some(),
            reads_libc_dwarf: request.lines,
        }));
        probes.begin_lessons();
        if let Some(open_call) = probes.plan.open_call {
            probes.attachments.opens(&probes.skel, open_call);
        }
        probes.adopt_modules(&host.types);
        probes.find_chosen()?;
        probes.catch_up_with_modules(host.modules)?;
        Ok(probes)
    }

    pub fn has_fentry(&self) -> bool {
        self.attachments.has_fentry
    }

    /// What can't be observed with the modules that are loaded by now.
    pub fn gaps(&self) -> &[Gap] {
        &self.gaps
    }

    /// The receiver outlives the probes, unless it has panicked; that surfaces when it is joined.
    fn send(&self, record: Record) {
        let _ = self.records.send(record);
    }

    fn take_census(&mut self, pass: census) -> Result<()> {
        store(&mut self.globals.census, pass.0);
        let mut tasks = libbpf_rs::Iter::new(&self.census)?;
        loop {
            match tasks.read_to_end(&mut Vec::new()) {
                // The kernel pauses after a million tasks.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                outcome => return outcome.map(drop).context("cannot list the tasks"),
            }
        }
    }

    fn find_chosen(&mut self) -> Result<()> {
        let chosen = self.request.selection.chosen.clone();
        for id in chosen.ids() {
            self.skel
                .maps
                .requested
                .update(&id.to_ne_bytes(), &[0], MapFlags::ANY)?;
        }
        self.take_census(census::CENSUS_CHOOSE)?;
        let requests = entries::<u32, u8>(&self.skel.maps.requested, false)?;
        match (
            requests.into_iter().filter(|request| request.1 == 0).min(),
            chosen,
        ) {
            (None, _) => Ok(()),
            (Some((id, _)), Chosen::Threads(_)) => {
                bail!("no live thread has the id {id}; list threads with `ps -eT`")
            }
            (Some((id, _)), _) => {
                bail!("no live process has the PID {id}; if it is a thread's id, use -t {id}")
            }
        }
    }

    /// Finds who is asleep already, and only then starts the clock.
    pub fn open_window(&mut self) -> Result<()> {
        self.grant_snapshots();
        store(&mut self.globals.window_state, window_state::WINDOW_OPEN.0);
        self.take_census(census::CENSUS_SLEEPERS)?;
        self.seek_holders()?;
        let start_ns = self.clock.now_ns();
        store(self.window_start, start_ns);
        self.window.set(Window {
            start_ns,
            ..Window::UNOPENED
        });
        self.drained_at_ns = start_ns;
        let unix_ns = jiff::Timestamp::now().as_nanosecond() as i64;
        self.send(Record::Start {
            monotonic_ns: start_ns,
            unix_ns,
        });
        Ok(())
    }

    /// Starts the command of `Chosen::Command`, on a thread since its binary may be on a dead mount.
    pub fn launch(&mut self, mut command: Command) -> Result<JoinHandle<io::Result<Child>>> {
        // No buffer: each side waits for the other.
        let (tid_sender, tids) = crossbeam_channel::bounded(0);
        let launcher = thread::Builder::new().spawn(move || {
            let tid = rustix::thread::gettid().as_raw_nonzero().get() as u32;
            let _ = tid_sender.send(tid).and_then(|()| tid_sender.send(tid));
            command.spawn()
        })?;
        store(&mut self.globals.launcher_tid, tids.recv()?);
        tids.recv()?;
        Ok(launcher)
    }

    pub fn chosen_have_exited(&self) -> bool {
        self.request.selection.chosen != Chosen::Everyone
            && self.skel.maps.chosen.keys().next().is_none()
    }

    fn seek_holders(&mut self) -> Result<()> {
        let (noted, now_ns) = (load(&self.globals.locks_noted), self.clock.now_ns());
        if noted != self.locks_known
            && now_ns - self.holders_sought_at_ns >= HOLDER_CENSUS_INTERVAL_NS
        {
            (self.locks_known, self.holders_sought_at_ns) = (noted, now_ns);
            self.take_census(census::CENSUS_HOLDERS)?;
        }
        Ok(())
    }

    /// Swaps the pair tables and empties the one that was in use.
    fn take_sums(&mut self) -> Result<Vec<(crate::recording::Pair, crate::capture::Totals)>> {
        let maps = &self.skel.maps;
        let full = (self.turns).swap(&maps.active_pairs, &maps.even_pairs, &maps.odd_pairs)?;
        // The ring has the stacks and names that the sums refer to.
        self.ring.consume()?;
        let sums = entries(full, true).context("cannot read the sums")?;
        Ok(sums
            .iter()
            .map(|(key, total)| decode::sum(key, total))
            .collect())
    }

    /// Waits up to `patience` for events, and answers those that need it.
    pub fn poll_events(&mut self, patience: Duration) -> Result<()> {
        match self.ring.poll(patience) {
            Err(error) if error.kind() != libbpf_rs::ErrorKind::Interrupted => {
                return Err(error).context("cannot wait for the kernel's events");
            }
            // Most events wake nobody.
            _ => self.ring.consume()?,
        }
        self.follow_modules()?;
        self.serve_unwinding()?;
        self.seek_holders()
    }

    /// Returns whether the trace can go on. If not, its capture says why.
    pub fn poll(&mut self, patience: Duration) -> bool {
        if let Err(error) = self.poll_and_drain(patience) {
            self.failures
                .push(format!("The trace ended early: {error:#}."));
        }
        self.failures.is_empty()
    }

    /// As `poll_events`, and drains the sums when that is due.
    fn poll_and_drain(&mut self, patience: Duration) -> Result<()> {
        self.poll_events(patience)?;
        let now_ns = self.clock.now_ns();
        if now_ns - self.drained_at_ns >= DRAIN_INTERVAL_NS {
            self.drained_at_ns = now_ns;
            let sums = self.take_sums()?;
            self.send(Record::Sums {
                end_ns: now_ns,
                sums,
            });
        }
        Ok(())
    }

    /// Stops the clock, and reports what has not ended.
    pub fn close_window(&mut self) {
        store(
            &mut self.globals.window_state,
            window_state::WINDOW_CLOSED.0,
        );
        let end_ns = self.clock.now_ns();
        store(&mut self.globals.window_end_ns, end_ns);
        if let Err(error) = self.drain_the_rest(end_ns) {
            self.failures.push(format!(
                "The last second and the unfinished waits may be missing: {error:#}."
            ));
        }
        self.send(Record::End(self.ending(end_ns)));
    }

    fn drain_the_rest(&mut self, end_ns: u64) -> Result<()> {
        let window = Window {
            end_ns,
            ..self.window.get()
        };
        let mut sums = self.take_sums()?;
        self.take_census(census::CENSUS_HOLDERS)?;
        self.grant_snapshots();
        self.snapshot_sleepers()?;
        self.ring.consume()?;
        for (_, thread) in entries::<u32, types::thread>(&self.skel.maps.threads, false)? {
            if let Some(wait) = decode::unfinished_wait(&thread, window, &self.request) {
                sums.push((wait.pair, wait.totals()));
                self.send(Record::Wait(wait.into()));
            }
            if let Some(open) = decode::unfinished_open(&thread, window, &self.request) {
                self.send(Record::Open(open));
            }
        }
        self.send(Record::Sums { end_ns, sums });
        self.follow_modules()
    }

    fn ending(&self, monotonic_ns: u64) -> Ending {
        let mut totals = load(&self.globals.losses);
        totals[loss_id::LOSS_PROBE_SKIPPED.0 as usize].count +=
            attach::recursion_misses(self.skel.object());
        let mut losses = decode::losses(&totals);
        let failed = Loss::counted(LossKind::ReadFailed, self.failures.len() as u64);
        losses.extend((failed.count > 0).then_some(failed));
        let gaps = self.gaps.iter().map(|gap| &gap.note);
        let latency = load(&self.globals.open_latency);
        let buckets = latency
            .log2_us
            .iter()
            .rposition(|&count| count > 0)
            .map_or(0, |last| last + 1);

        let counts = self.request.counted.iter().zip(load(&self.globals.calls));
        let calls = counts.map(|(counted, count)| Calls {
            function: counted.function.clone(),
            in_kernel: counted.entries.is_empty(),
            count,
        });
        Ending {
            calls: calls.collect(),
            monotonic_ns,
            losses,
            open_latency: OpenLatency {
                log2_us: latency.log2_us[..buckets].to_vec(),
                total_ns: latency.total_ns,
            },
            notes: gaps.chain(&self.failures).cloned().collect(),
        }
    }
}
