//! Keeps the latest seconds of a trace without an end, and makes captures of them on request.

use std::collections::VecDeque;

use ahash::AHashSet;
use indexmap::IndexMap;

use super::Dictionary;
use super::build::Builder;
use super::singles::{self, Singles};
use super::sums::Sums;
use crate::capture::{Capture, Loss, LossKind, Meta, OpenLatency, Totals, WakerKind};
use crate::recording::{
    Ending, Id, ManagerRun, Open, Pair, Record, Side, StackRef, StateEvent, Task, Tick, Wait,
};

/// Sums, waits and opens in the whole history: about 15 MB.
const MAX_ENTRIES: usize = 50_000;
/// By then every name that was in use as the programs forgot it is in the history.
const TICKS_BEFORE_SWEEP: u32 = 2;

pub struct Second {
    /// On the kernel's monotonic clock.
    pub end_ns: u64,
    /// The waits that ended in it, each whole. Losses and open latency are this second's alone.
    pub ended: Capture,
    /// The waits in progress at its end, each with its length so far.
    pub blocked: Capture,
    /// How many stacks the kernel's table holds.
    pub stacks_known: usize,
}

/// What ended between two ticks.
#[derive(Default)]
struct Stretch {
    start_ns: u64,
    end_ns: u64,
    sums: Vec<(Pair, Totals)>,
    waits: Vec<Wait>,
    opens: Vec<Open>,
    manager_runs: Vec<ManagerRun>,
    changes: Vec<StateEvent>,
    losses: Vec<Loss>,
    open_latency: OpenLatency,
    is_coarse: bool,
}

impl Stretch {
    fn entries(&self) -> usize {
        1 + self.sums.len()
            + self.waits.len()
            + self.opens.len()
            + self.manager_runs.len()
            + self.changes.len()
    }

    fn files(&self) -> impl Iterator<Item = Id> {
        let pairs = self.pairs().map(|pair| pair.file);
        pairs.chain(self.opens.iter().map(|open| open.file))
    }

    fn pairs(&self) -> impl Iterator<Item = &Pair> {
        let summed = self.sums.iter().map(|sum| &sum.0);
        summed.chain(self.waits.iter().map(|wait| &wait.pair))
    }

    /// The stacks and texts that it refers to.
    fn names(&self) -> impl Iterator<Item = Id> {
        let of_side = |side: Side| {
            let stacks = [side.kernel, side.user].map(|stack| match stack {
                StackRef::Known(id) => id,
                _ => 0,
            });
            (stacks.into_iter()).chain(side.task.map(|task| task.full_name))
        };
        let of_pairs = self.pairs().flat_map(move |pair| {
            (of_side(pair.blocked).chain(of_side(pair.waker))).chain([pair.rpc_op, pair.rpc_server])
        });
        let queues = (self.waits.iter()).filter_map(|wait| Some(wait.rpc.as_ref()?.queue));
        let tasks = (self.waits.iter().filter_map(|wait| wait.holder))
            .chain(self.opens.iter().map(|open| open.task))
            .chain(self.manager_runs.iter().map(|run| run.task));
        let servers = self.changes.iter().map(|event| event.server);
        (of_pairs.chain(queues).chain(servers)).chain(tasks.map(|task: Task| task.full_name))
    }

    /// Short waits give up their file and thread ids.
    fn coarsen(&mut self, slow_ns: u64) {
        let mut sums = IndexMap::<Pair, Totals, ahash::RandomState>::default();
        let mut trimmed = Totals::default();
        for (mut pair, totals) in std::mem::take(&mut self.sums) {
            if totals.longest_ns < slow_ns {
                pair.file = 0;
                pair.forget_thread_ids();
                trimmed.add(&totals);
            }
            sums.entry(pair).or_default().add(&totals);
        }
        self.sums = sums.into_iter().collect();
        self.losses.push(Loss {
            kind: LossKind::DetailTrimmed,
            count: trimmed.waits,
            blocked_ns: trimmed.blocked_ns,
        });
        self.is_coarse = true;
    }

    /// Adds itself to a capture in the making, without what lies before `cut_ns`.
    fn replay(&self, cut_ns: u64, slow_ns: u64, into: &mut Replay, names: &mut Dictionary) {
        let mut sums: IndexMap<_, _, ahash::RandomState> = IndexMap::default();
        for (pair, totals) in &self.sums {
            sums.entry(*pair)
                .or_insert_with(Totals::default)
                .add(totals);
        }
        for mut wait in self.waits.iter().cloned() {
            let early_ns = cut_ns.saturating_sub(wait.start_ns).min(wait.blocked_ns);
            if early_ns > 0 {
                wait.start_ns += early_ns;
                wait.blocked_ns -= early_ns;
                wait.began_earlier = true;
                if let Some(totals) = sums.get_mut(&wait.pair) {
                    totals.blocked_ns = totals.blocked_ns.saturating_sub(early_ns);
                    totals.longest_ns = totals.longest_ns.min(totals.blocked_ns);
                }
            }
            into.singles.add_wait(wait);
        }
        for event in &self.changes {
            into.singles.add_change(event.clone());
        }
        for mut open in self.opens.iter().cloned() {
            let early_ns = cut_ns.saturating_sub(open.start_ns).min(open.duration_ns);
            open.start_ns += early_ns;
            open.duration_ns -= early_ns;
            open.blocked_ns = open.blocked_ns.saturating_sub(early_ns);
            open.began_earlier |= early_ns > 0;
            into.singles.add_open(open);
        }
        for run in &self.manager_runs {
            into.singles.add_manager_run(run.clone());
        }
        into.drained.extend(sums);
        if self.end_ns > self.start_ns {
            let drained = std::mem::take(&mut into.drained);
            (into.sums).add(self.end_ns, drained, slow_ns, &mut names.files);
        }
        into.losses.extend(&self.losses);
        into.open_latency.add(&self.open_latency);
    }
}

#[derive(Default)]
struct Replay {
    /// Sums that wait for a slice to join.
    drained: Vec<(Pair, Totals)>,
    sums: Sums,
    singles: Singles,
    losses: Vec<Loss>,
    open_latency: OpenLatency,
}

/// What `now` has counted since `before`.
fn growth(now: &Ending, before: &Ending) -> (Vec<Loss>, OpenLatency) {
    let losses = now.losses.iter().map(|loss| {
        let old = before.losses.iter().find(|old| old.kind == loss.kind);
        Loss {
            kind: loss.kind,
            count: (loss.count).saturating_sub(old.map_or(0, |old| old.count)),
            blocked_ns: (loss.blocked_ns).saturating_sub(old.map_or(0, |old| old.blocked_ns)),
        }
    });
    let (new, old) = (&now.open_latency, &before.open_latency);
    let old_counts = old.log2_us.iter().chain(std::iter::repeat(&0));
    let counts = new.log2_us.iter().zip(old_counts);
    let latency = OpenLatency {
        log2_us: counts.map(|(new, old)| new.saturating_sub(*old)).collect(),
        total_ns: new.total_ns.saturating_sub(old.total_ns),
    };
    (losses.filter(|loss| loss.count > 0).collect(), latency)
}

pub struct History {
    names: Dictionary,
    meta: Meta,
    pids: Vec<u32>,
    past: VecDeque<Stretch>,
    /// What has been reported since the latest tick.
    pending: Stretch,
    /// What had not ended at the latest tick, as a stretch of no length.
    in_progress: Stretch,
    latest: Ending,
    /// Names that the programs have not explained since they forgot them.
    stale: AHashSet<Id>,
    sweep_in: Option<u32>,
    stacks_known: usize,
}

impl History {
    /// `meta` holds what the request alone decides.
    pub fn new(meta: Meta, pids: &[u32]) -> Self {
        Self {
            names: Dictionary::default(),
            meta,
            pids: pids.into(),
            past: VecDeque::new(),
            pending: Stretch::default(),
            in_progress: Stretch::default(),
            latest: Ending::default(),
            stale: AHashSet::new(),
            sweep_in: None,
            stacks_known: 0,
        }
    }

    /// A tick completes a second.
    pub fn add(&mut self, record: Record) -> Option<Second> {
        if let Record::KernelStack(id, _)
        | Record::UserStack(id, _)
        | Record::Text(id, _)
        | Record::File(id, _)
        | Record::Mapping(id, _)
        | Record::Binary(id, _) = &record
        {
            self.stale.remove(id);
        }
        if let Record::KernelStack(..) | Record::UserStack(..) = record {
            self.stacks_known += 1;
        }
        match self.names.learn(record)? {
            Record::Start {
                monotonic_ns,
                unix_ns,
            } => {
                (self.meta.start_monotonic_ns, self.meta.start_unix_ns) = (monotonic_ns, unix_ns);
                self.latest.monotonic_ns = monotonic_ns;
                self.names.files.read_mounts(&self.pids);
            }
            Record::Wait(wait) => self.pending.waits.push(*wait),
            Record::Open(open) => self.pending.opens.push(open),
            Record::Change(event) => self.pending.changes.push(event),
            Record::ManagerRun(run) => self.pending.manager_runs.push(run),
            Record::RpcStatus {
                tid,
                wait_start_ns,
                status,
            } => singles::set_rpc_status(&mut self.pending.waits, tid, wait_start_ns, status),
            Record::NamesForgotten => {
                self.stale = self.names.ids().collect();
                (self.sweep_in, self.stacks_known) = (Some(TICKS_BEFORE_SWEEP), 0);
            }
            Record::Tick(tick) => return Some(self.end_second(tick)),
            _ => {}
        }
        None
    }

    fn end_second(&mut self, tick: Tick) -> Second {
        let (start_ns, end_ns) = (self.latest.monotonic_ns, tick.ending.monotonic_ns);
        let mut stretch = std::mem::take(&mut self.pending);
        // These ended while the tick was being taken, so their sums come with the next.
        self.pending.waits = (stretch.waits)
            .extract_if(.., |wait| wait.ran_ns() > end_ns)
            .collect();
        (stretch.losses, stretch.open_latency) = growth(&tick.ending, &self.latest);
        (stretch.start_ns, stretch.end_ns, stretch.sums) = (start_ns, end_ns, tick.sums);
        self.latest = tick.ending;

        let mut waits = tick.waits;
        let is_same = |a: &Wait, b: &Wait| {
            (a.first_seen_ns, a.pair.blocked) == (b.first_seen_ns, b.pair.blocked)
        };
        for late in &self.pending.waits {
            if late.start_ns < end_ns && !waits.iter().any(|wait| is_same(wait, late)) {
                waits.push(Wait {
                    blocked_ns: late.blocked_ns.min(end_ns - late.start_ns),
                    runqueue_ns: 0,
                    ..late.clone()
                });
            }
        }
        waits.retain(|wait| wait.pair.waker_kind != WakerKind::Preempted);
        self.in_progress = Stretch {
            sums: (waits.iter().map(|wait| (wait.pair, wait.totals()))).collect(),
            waits,
            opens: tick.opens,
            ..Stretch::default()
        };
        for file in stretch.files().chain(self.in_progress.files()) {
            self.names.files.keep(file, true);
        }
        self.past.push_back(stretch);
        let second = Second {
            end_ns,
            ended: self.build(self.past.len() - 1, 0, false),
            blocked: self.build(self.past.len(), 0, true),
            stacks_known: self.stacks_known,
        };
        self.shrink();
        second
    }

    /// The stretches from `first` on, and if asked the waits in progress.
    fn build(&mut self, first: usize, cut_ns: u64, with_unfinished: bool) -> Capture {
        let end_ns = self.latest.monotonic_ns;
        let opening = self.past.get(first).or(self.past.back());
        let start_ns = opening.map_or(end_ns, |stretch| stretch.start_ns);
        let mut meta = Meta {
            start_monotonic_ns: start_ns,
            start_unix_ns: self.meta.start_unix_ns
                + start_ns.saturating_sub(self.meta.start_monotonic_ns) as i64,
            window_ns: end_ns - start_ns,
            nfs_loaded: self.names.kernel.has_nfs_client(),
            ..self.meta.clone()
        };
        meta.notes.extend(self.latest.notes.iter().cloned());
        let (mut replay, slow_ns) = (Replay::default(), meta.slow_ns);
        let mut stretches: Vec<_> = self.past.range(first..).collect();
        if with_unfinished {
            // Before the last, whose slice they share.
            stretches.insert(stretches.len().saturating_sub(1), &self.in_progress);
        }
        for stretch in stretches {
            stretch.replay(cut_ns, slow_ns, &mut replay, &mut self.names);
        }
        if !replay.drained.is_empty() {
            (replay.sums).add(end_ns, replay.drained, slow_ns, &mut self.names.files);
        }
        let mut builder = Builder::new(&self.names, meta);
        for loss in replay.losses {
            builder.add_loss(loss);
        }
        replay.sums.build(&mut builder);
        replay.singles.build(&mut builder);
        Capture {
            open_latency: replay.open_latency,
            ..builder.finish()
        }
    }

    /// From the second that holds `since_ns`, or the oldest one kept, to the latest tick.
    pub fn capture_since(&mut self, since_ns: u64) -> Capture {
        self.names.files.read_mounts(&self.pids);
        let first = (self.past).partition_point(|stretch| stretch.end_ns <= since_ns);
        let first = first.min(self.past.len().saturating_sub(1));
        let cut_ns = self.past.get(first).map_or(0, |first| first.start_ns);
        let mut capture = self.build(first, cut_ns, true);
        if cut_ns > since_ns.max(self.meta.start_monotonic_ns) {
            let note = "The recorder had no room for the seconds before this window.";
            capture.meta.notes.push(note.into());
        }
        let unread = self.names.user.loss();
        capture.losses.extend((unread.count > 0).then_some(unread));
        capture
    }

    pub fn forget_before(&mut self, ns: u64) {
        let old = self.past.partition_point(|stretch| stretch.end_ns < ns);
        self.past
            .drain(..old.min(self.past.len().saturating_sub(1)));
    }

    fn shrink(&mut self) {
        let mut entries: usize = self.past.iter().map(Stretch::entries).sum();
        for stretch in self.past.iter_mut().filter(|stretch| !stretch.is_coarse) {
            if entries > MAX_ENTRIES {
                entries -= stretch.entries();
                stretch.coarsen(self.meta.slow_ns);
                entries += stretch.entries();
            }
        }
        while entries > MAX_ENTRIES && self.past.len() > 1 {
            entries -= self.past.pop_front().map_or(0, |oldest| oldest.entries());
        }

        let all = || self.past.iter().chain([&self.pending, &self.in_progress]);
        (self.names.files).keep_only(&all().flat_map(Stretch::files).collect());
        self.sweep_in = self.sweep_in.map(|ticks| ticks - 1);
        if self.sweep_in.take_if(|ticks| *ticks == 0).is_some() {
            let mut unused = std::mem::take(&mut self.stale);
            for id in all().flat_map(|stretch| stretch.names().chain(stretch.files())) {
                unused.remove(&id);
            }
            self.names.forget(&mut unused);
            self.names.files.read_mounts(&self.pids);
        }
    }
}
