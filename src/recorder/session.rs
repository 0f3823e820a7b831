//! The one recording loop: passes the probes' records to the history, a second at a time.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use super::history::{History, OpenListener};
use super::quick_runs::QuickRuns;
use super::recent::Second;
use crate::capture::{Capture, Event, Loss, LossKind, Meta};
use crate::host::evidence::Sampler;
use crate::host::signals;
use crate::host::text::text;
use crate::host::user_memory::MemoryRead;
use crate::probe::{Gap, Probes, Purpose, Request};
use crate::recording::{File, Memory, Record, StackCopy, StackLayout, TimelineItem};

/// Most events wake nobody, so this is how long one may wait in the ring.
pub const POLL_INTERVAL: Duration = Duration::from_millis(50);
const TICK_INTERVAL: Duration = Duration::from_secs(1);
/// Records that wait to be named. A snapshot among them takes up to 128 KiB.
const MAX_BACKLOG_WITH_SNAPSHOTS: usize = 500;
/// Past this the ring is left to fill, and the programs count what does not fit.
const MAX_BACKLOG: usize = 100_000;
const NAME_LIFETIME: Duration = Duration::from_secs(300);
const MAX_OPERATION_NAMES: usize = 20_000;
const HISTORY_FAILED: &str = "naming the stacks failed; please report this";

/// Something for the history's thread to do.
type Work = Box<dyn FnOnce(&mut History) + Send>;

/// Work is sent in batches, since each message may cost a wakeup.
enum Task {
    Add(Record),
    Do(Work),
}

pub struct Recorder {
    probes: Probes,
    /// `None` where no root cause is sought, or the caller gathers the evidence.
    sampler: Option<Sampler>,
    request: Request,
    /// Too many to pass on one by one.
    quick_runs: QuickRuns,
    batches: Sender<(u32, Vec<Task>)>,
    /// The tasks that have been sent and not yet done.
    backlog: Arc<AtomicUsize>,
    /// Each with how often names had been forgotten before its stack was reported.
    layouts: Receiver<(u32, StackLayout)>,
    times_forgotten: u32,
    forgot_at: Instant,
    /// The stacks, or the names of operations, that have been reported since then.
    names_reported: usize,
    ends_at: Option<Instant>,
    ticked_at: Instant,
    /// What ended the recording early, or cost it its last second.
    failures: Vec<String>,
}

fn task_for(record: Record) -> Task {
    Task::Do(match record {
        Record::Snapshot(mut snapshot) => {
            // At once, as the task may wake.
            let base = snapshot.registers.sp;
            let read = match snapshot.memory {
                Memory::Asleep { tid, switches } => Some(MemoryRead::start(tid, switches, base)),
                _ => None,
            };
            Box::new(move |history| {
                if let Some(bytes) = read.and_then(MemoryRead::finish) {
                    snapshot.memory = Memory::Copied(StackCopy { base, bytes });
                }
                history.add(Record::Snapshot(snapshot));
            })
        }
        Record::MountArguments(id, at) => {
            let reads = [at.target_address, at.source_address]
                .map(|address| MemoryRead::start(at.tid, at.switches, address));
            Box::new(move |history| {
                if let [Some(target), source] = reads.map(|read| Some(text(&read.finish()?))) {
                    history.add(Record::File(
                        id,
                        File::of_mount_point(target, source.unwrap_or_default()),
                    ));
                }
            })
        }
        record => return Task::Add(record),
    })
}

fn with_evidence(mut capture: Capture, sampler: &Option<Sampler>) -> Capture {
    capture.evidence = Vec::from_iter(sampler.iter().map(|it| it.evidence(&capture.meta)));
    capture
}

impl Recorder {
    /// Attaches the probes and opens the window, for `length` or until a signal.
    pub fn start(
        request: &Request,
        meta: Meta,
        length: Option<Duration>,
        listener: Option<OpenListener>,
    ) -> Result<Self> {
        let samples = matches!(request.purpose, Purpose::Trace | Purpose::Watch);
        let sampler = samples
            .then(|| Sampler::start(request.follows_server))
            .transpose();
        let sampler = sampler.context("cannot start a thread")?;
        // The first look may load a module, which must not happen inside the window.
        sampler.iter().for_each(Sampler::look);
        let mut probes = Probes::attach(request)?;
        let (batches, pending) = crossbeam_channel::unbounded::<(u32, Vec<Task>)>();
        let backlog = Arc::<AtomicUsize>::default();
        let undone = backlog.clone();
        let (unwound, layouts) = crossbeam_channel::unbounded();
        let mut history = History::new(request, meta);
        history.listener = listener;
        let keep_history = move || {
            for (times_forgotten, batch) in pending {
                for task in batch {
                    match task {
                        Task::Add(record) => history.add(record),
                        Task::Do(work) => work(&mut history),
                    }
                    undone.fetch_sub(1, Relaxed);
                    for layout in history.take_layouts() {
                        let _may_have_ended = unwound.send((times_forgotten, layout));
                    }
                }
            }
        };
        (thread::Builder::new().spawn(keep_history)).context("cannot start a thread")?;
        probes.open_window(length)?;
        if !matches!(request.purpose, Purpose::Now) {
            signals::catch()?;
        }
        let now = Instant::now();
        let mut recorder = Self {
            probes,
            sampler,
            request: request.clone(),
            quick_runs: QuickRuns::default(),
            batches,
            backlog,
            layouts,
            times_forgotten: 0,
            forgot_at: now,
            names_reported: 0,
            ends_at: length.and_then(|length| now.checked_add(length)),
            ticked_at: now,
            failures: Vec::new(),
        };
        recorder.pass_on();
        recorder.sampler.iter().for_each(Sampler::look_soon);
        Ok(recorder)
    }

    /// If the history's thread has panicked, that shows in the next answer.
    fn send(&self, batch: Vec<Task>) {
        if !batch.is_empty() {
            self.backlog.fetch_add(batch.len(), Relaxed);
            let _ = self.batches.send((self.times_forgotten, batch));
        }
    }

    fn pass_on(&mut self) {
        let is_watch = matches!(self.request.purpose, Purpose::Watch);
        let records = self.probes.take_records();
        let mut batch = Vec::with_capacity(records.len());
        for record in records {
            match record {
                Record::KernelStack(..) | Record::UserStack(..) if is_watch => {
                    self.names_reported += 1
                }
                Record::Text(..) | Record::Path(..) if self.request.query().is_some() => {
                    self.names_reported += 1
                }
                Record::NamesForgotten => {
                    self.send(std::mem::take(&mut batch));
                    self.times_forgotten += 1;
                    (self.names_reported, self.forgot_at) = (0, Instant::now());
                }
                Record::ConnectionError(address, port, error) => {
                    if let Some(sampler) = &self.sampler {
                        sampler.add_error(address, port, error);
                    }
                    continue;
                }
                Record::QuickRequest(request) => {
                    self.quick_runs.add(&request);
                    continue;
                }
                Record::Finished(TimelineItem::Request(ref request))
                    if request.unnamed.refusal.is_some() =>
                {
                    self.sampler.iter().for_each(Sampler::seek_recalls);
                }
                Record::Tick { .. } => {
                    for run in self.quick_runs.take() {
                        batch.push(Task::Add(Record::Finished(TimelineItem::QuickRun(run))));
                    }
                }
                _ => {}
            }
            batch.push(task_for(record));
        }
        self.send(batch);
    }

    fn has_room(&self) -> bool {
        self.backlog.load(Relaxed) < MAX_BACKLOG_WITH_SNAPSHOTS
    }

    fn poll(&mut self, patience: Duration) -> Result<()> {
        if self.backlog.load(Relaxed) >= MAX_BACKLOG {
            thread::sleep(patience);
            return Ok(());
        }
        let polled = self.probes.poll(patience, self.has_room());
        self.pass_on();
        // An older layout is of a stack that may have been forgotten.
        let mut layouts =
            (self.layouts.try_iter()).filter(|layout| layout.0 == self.times_forgotten);
        polled.and(layouts.try_for_each(|layout| self.probes.remember_stack(&layout.1)))
    }

    /// A trace keeps every name. The others could not go on for ever that way.
    fn has_too_many_names(&self) -> bool {
        match self.request.purpose {
            Purpose::Trace | Purpose::Now => false,
            Purpose::Watch => {
                self.names_reported > self.request.stack_capacity as usize / 2
                    || self.forgot_at.elapsed() > NAME_LIFETIME
            }
            Purpose::Operations(_) => self.names_reported > MAX_OPERATION_NAMES,
        }
    }

    fn note_failure(&mut self, outcome: Result<()>) {
        if let (Err(error), true) = (outcome, self.failures.is_empty()) {
            self.failures
                .push(format!("The trace ended early: {error:#}."));
        }
    }

    fn tick(&mut self) {
        self.ticked_at = Instant::now();
        if matches!(self.request.purpose, Purpose::Trace) {
            self.sampler.iter().for_each(Sampler::look_soon);
        }
        let mut outcome = self.probes.tick();
        if self.has_too_many_names() {
            outcome = outcome.and_then(|()| self.probes.forget_names());
        }
        self.pass_on();
        self.note_failure(outcome);
    }

    /// Whether its time is up, a signal has come or reading has failed.
    pub fn is_over(&self) -> bool {
        self.ends_at.is_some_and(|end| end <= Instant::now())
            || signals::caught()
            || !self.failures.is_empty()
    }

    /// Records for up to `patience`, unless the recording is over. Returns whether it was not.
    pub fn turn(&mut self, patience: Duration) -> bool {
        if self.is_over() {
            return false;
        }
        let next_tick = self.ticked_at + TICK_INTERVAL;
        let until = self.ends_at.map_or(next_tick, |end| end.min(next_tick));
        // Whole milliseconds, or the last one would be spent spinning.
        let left = until.saturating_duration_since(Instant::now()) + Duration::from_micros(999);
        let polled = self.poll(left.min(patience));
        self.note_failure(polled);
        let streams = self.request.query().is_some_and(|query| query.streams);
        if next_tick <= Instant::now()
            || self.probes.sums_are_filling()
            || streams && self.has_too_many_names()
        {
            self.tick();
        }
        true
    }

    fn request_of<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut History) -> T + Send + 'static,
    ) -> Receiver<T> {
        let (answer, answers) = crossbeam_channel::bounded(1);
        let work = move |history: &mut History| drop(answer.send(question(history)));
        self.send(vec![Task::Do(Box::new(work))]);
        answers
    }

    /// Goes on polling meanwhile, since the history may be waiting for a binary on a dead mount.
    fn ask<T: Send + 'static>(
        &mut self,
        question: impl FnOnce(&mut History) -> T + Send + 'static,
    ) -> Result<T> {
        let answers = self.request_of(question);
        loop {
            match answers.recv_timeout(POLL_INTERVAL) {
                Ok(answer) => return Ok(answer),
                // A failure that lasts shows again in the next turn, and must not cost the answer.
                Err(RecvTimeoutError::Timeout) => drop(self.poll(Duration::ZERO)),
                Err(_) => bail!(HISTORY_FAILED),
            }
        }
    }

    /// Records until the next tick or the end. Seconds before `kept_from_ns` are then let go.
    pub fn next_second(&mut self, kept_from_ns: u64) -> Result<Second> {
        let ticked_at = self.ticked_at;
        while self.ticked_at == ticked_at {
            if !self.turn(POLL_INTERVAL) {
                self.tick();
            }
        }
        let mut second = self.ask(move |history| history.take_second(kept_from_ns))?;
        if let Some(sampler) = &self.sampler {
            sampler.forget_before(kept_from_ns);
            // A quiet host pays nothing for the evidence.
            let pairs = second.ended.pairs.iter().chain(&second.blocked.pairs);
            if pairs.map(|pair| pair.totals.blocked_ns).sum::<u64>() >= self.request.slow_ns
                || sampler.server_is_troubled(!second.ended.served.is_empty())
            {
                sampler.look_soon();
            }
            second.server = sampler.server_state(&second.ended.meta);
        }
        Ok(second)
    }

    /// Leaves the ring alone meanwhile, so that it is all that a slow reader can fill.
    pub fn take_events(&self) -> Result<Vec<Event>> {
        (self.request_of(History::take_events).recv()).context(HISTORY_FAILED)
    }

    /// Adds what only the loop knows.
    fn completion(&self) -> impl FnOnce(Capture) -> Capture + use<> {
        let gaps = self.gaps().iter().map(|gap| &gap.note);
        let notes = Vec::from_iter(gaps.chain(&self.failures).cloned());
        let failed = Loss::counted(LossKind::ReadFailed, self.failures.len() as u64);
        move |mut capture| {
            capture.meta.notes.splice(..0, notes);
            capture.losses.extend((failed.count > 0).then_some(failed));
            capture
        }
    }

    /// As `History::capture`, while the recording goes on. Operations are brought up to now.
    pub fn capture(&mut self, since_ns: Option<u64>) -> Result<Capture> {
        if self.request.query().is_some() {
            self.tick();
        }
        // The looks that nobody waits for may all have been skipped since the stall began.
        self.sampler.iter().for_each(Sampler::look);
        let capture = self.ask(move |history| history.capture(since_ns))?;
        Ok(with_evidence(self.completion()(capture), &self.sampler))
    }

    /// Closes the window. Returns the last events, and the capture of the whole recording.
    pub fn finish(mut self) -> Result<(Vec<Event>, Capture)> {
        if let Err(error) = self.probes.close_window(self.has_room()) {
            self.failures.push(format!(
                "The last second and the unfinished waits may be missing: {error:#}."
            ));
        }
        self.pass_on();
        let answers = self.request_of(|history| (history.take_events(), history.capture(None)));
        let (complete, sampler) = (self.completion(), self.sampler.take());
        sampler.iter().for_each(Sampler::look);
        drop(self); // The probes go now, however long naming takes.
        let (events, capture) = answers.recv().context(HISTORY_FAILED)?;
        Ok((events, with_evidence(complete(capture), &sampler)))
    }

    /// Why the recording ended, if that was a failure.
    pub fn failure(&self) -> Option<&str> {
        self.failures.first().map(String::as_str)
    }

    pub fn gaps(&self) -> &[Gap] {
        self.probes.gaps()
    }

    pub fn probes(&mut self) -> &mut Probes {
        &mut self.probes
    }
}

/// A trace that ended early is reported, and still counts as a failure.
pub fn ensure_whole(capture: &Capture) -> Result<()> {
    ensure!(
        (capture.losses.iter()).all(|loss| loss.kind != LossKind::ReadFailed),
        "reading from the kernel failed, so the trace ended early; try again"
    );
    Ok(())
}
