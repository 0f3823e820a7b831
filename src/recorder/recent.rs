//! Keeps the latest seconds of a recording without an end, and makes captures of them.

use std::collections::VecDeque;

use ahash::{AHashMap, AHashSet};

use super::digest::{Digest, window_of};
use crate::capture::{Capture, Loss, LossKind, Meta, OpenLatency, ServerState, Totals};
use crate::recording::{
    Binary, Call, Counters, Id, Pair, Record, Side, StackRef, TimelineItem, Wait,
};
use crate::symbolize::{Dictionary, Files};

/// Sums, waits and calls in the whole history: about 15 MB.
const MAX_ENTRIES: usize = 50_000;
/// By then every name that was in use as the programs forgot it is in the history.
const TICKS_BEFORE_SWEEP: u32 = 2;

#[derive(Default)]
pub struct Second {
    /// On the kernel's monotonic clock.
    pub end_ns: u64,
    /// The waits that ended in it, each whole, though quick ones only in outline. Losses and open
    /// latency are this second's alone.
    pub ended: Capture,
    /// The waits in progress at its end, each with its length so far.
    pub blocked: Capture,
    /// As of the latest look, with times from the start of `ended`.
    pub server: Option<ServerState>,
}

/// What ended between two ticks.
#[derive(Default)]
struct Stretch {
    start_ns: u64,
    end_ns: u64,
    counters_at_start: Counters,
    sums: Vec<(Pair, Totals)>,
    items: Vec<TimelineItem>,
    /// Set once it has been coarsened.
    trimmed: Option<[Loss; 2]>,
}

fn ids_in_pair(pair: &Pair) -> impl Iterator<Item = Id> + use<> {
    let of_side = |side: Side| {
        let stacks = [side.kernel, side.user].map(StackRef::id);
        (stacks.into_iter()).chain(side.task.map(|task| task.full_name))
    };
    (of_side(pair.blocked).chain(of_side(pair.waker))).chain([
        pair.file,
        pair.rpc_op,
        pair.rpc_server,
    ])
}

fn ids_in_item(item: &TimelineItem) -> impl Iterator<Item = Id> {
    let own = match item {
        TimelineItem::Wait(wait) => [wait.rpc_queue, wait.holder.map_or(0, |task| task.full_name)],
        TimelineItem::Call(call) => [call.file, 0],
        TimelineItem::ManagerRun(run) => [0, run.task.full_name],
        TimelineItem::Change(event) => [event.server, 0],
        TimelineItem::Rpc(rpc) => [rpc.op, rpc.server],
        TimelineItem::Request(request) => [request.export, request.refusal_stack.id()],
        TimelineItem::QuickRun(_) => [0, 0],
    };
    item.wait()
        .into_iter()
        .flat_map(|wait| ids_in_pair(&wait.pair))
        .chain(own)
}

/// Adds a timeline's item to the digest, and takes its time before `cut_ns` out of both.
fn add_from(cut_ns: u64, mut item: TimelineItem, digest: &mut Digest) {
    match &mut item {
        TimelineItem::Wait(wait) if wait.start_ns < cut_ns && wait.blocked_ns > 0 => {
            let early_ns = (cut_ns - wait.start_ns).min(wait.blocked_ns);
            wait.start_ns += early_ns;
            wait.blocked_ns -= early_ns;
            wait.began_earlier = true;
            if let Some(totals) = digest.slice.get_mut(&wait.pair) {
                totals.blocked_ns = totals.blocked_ns.saturating_sub(early_ns);
                totals.longest_ns = totals.longest_ns.min(totals.blocked_ns);
            }
        }
        TimelineItem::Call(Call { unnamed: call, .. }) if call.start_at_ns < cut_ns => {
            let early_ns = (cut_ns - call.start_at_ns).min(call.duration_ns);
            call.start_at_ns += early_ns;
            call.duration_ns -= early_ns;
            call.blocked_ns = call.blocked_ns.saturating_sub(early_ns);
            call.began_earlier = true;
        }
        _ => {}
    }
    digest.timeline.add(item);
}

impl Stretch {
    fn entries(&self) -> usize {
        1 + self.sums.len() + self.items.len()
    }

    fn files(&self) -> impl Iterator<Item = Id> {
        (self.sums.iter().map(|sum| sum.0.file)).chain(self.items.iter().map(TimelineItem::file))
    }

    fn ids(&self) -> impl Iterator<Item = Id> {
        (self.sums.iter().flat_map(|sum| ids_in_pair(&sum.0)))
            .chain(self.items.iter().flat_map(ids_in_item))
    }

    /// Short waits give up their file and thread ids, and quick failures and requests go.
    fn coarsen(&mut self, slow_ns: u64) {
        let (mut digest, mut trimmed) = (Digest::default(), Totals::default());
        for (pair, totals) in self
            .sums
            .iter_mut()
            .filter(|sum| sum.1.longest_ns < slow_ns)
        {
            pair.file = 0;
            pair.forget_thread_ids();
            trimmed.add(totals);
        }
        let is_quick =
            |item: &mut TimelineItem| matches!(item, TimelineItem::Call(call) if !call.is_slow);
        trimmed.waits += self.items.extract_if(.., is_quick).count() as u64;
        let mut requests = 0;
        self.items.retain(|item| {
            let dropped = match item {
                TimelineItem::QuickRun(run) => run.requests(),
                TimelineItem::Request(request) => u64::from(
                    request.unnamed.duration_ns() < slow_ns && request.unnamed.refusal.is_none(),
                ),
                _ => 0,
            };
            requests += dropped;
            dropped == 0
        });
        digest.add_sums(std::mem::take(&mut self.sums));
        self.sums = digest.slice.into_iter().collect();
        self.trimmed = Some([
            trimmed.as_loss(LossKind::DetailTrimmed),
            Loss::counted(LossKind::RequestsDropped, requests),
        ]);
    }

    /// The sums, of which the quick ones keep only what decides their cause and their mount.
    fn outline(&self, slow_ns: u64, files: &Files) -> impl Iterator<Item = (Pair, Totals)> {
        let mut first_files = AHashMap::new();
        self.sums.iter().map(move |&(mut pair, totals)| {
            if totals.longest_ns < slow_ns && pair.lock.is_none() {
                pair.forget_thread_ids();
                (pair.blocked.user, pair.waker.user) = Default::default();
                if let Some(file) = files.peek(pair.file) {
                    let mount = (file.device, &*file.mount_point);
                    pair.file = *first_files.entry(mount).or_insert(pair.file);
                }
            }
            (pair, totals)
        })
    }

    fn replay_items(&self, cut_ns: u64, digest: &mut Digest) {
        (self.items.iter()).for_each(|item| add_from(cut_ns, item.clone(), digest));
        digest.losses.extend(self.trimmed.into_iter().flatten());
    }
}

/// What `now` has counted since `before`.
fn growth(now: &Counters, before: &Counters) -> Counters {
    let losses = now.losses.iter().map(|loss| {
        let old = before.losses.iter().find(|old| old.kind == loss.kind);
        Loss {
            kind: loss.kind,
            count: (loss.count).saturating_sub(old.map_or(0, |old| old.count)),
            blocked_ns: (loss.blocked_ns).saturating_sub(old.map_or(0, |old| old.blocked_ns)),
        }
    });
    let (new, old) = (&now.open_latency, &before.open_latency);
    let counts = new
        .log2_us
        .iter()
        .zip(old.log2_us.iter().chain(std::iter::repeat(&0)));
    Counters {
        losses: losses.collect(),
        open_latency: OpenLatency {
            log2_us: counts.map(|(new, old)| new.saturating_sub(*old)).collect(),
            total_ns: new.total_ns.saturating_sub(old.total_ns),
        },
        calls: Vec::new(),
    }
}

#[derive(Default)]
pub struct Recent {
    past: VecDeque<Stretch>,
    /// What has ended since the latest tick. It starts with that tick's time and counters.
    pending: Stretch,
    /// What has been reported as unfinished for the next tick, and what was for the latest.
    pending_unfinished: Vec<TimelineItem>,
    unfinished: Stretch,
    /// Names that the programs have not explained since they forgot them.
    stale: AHashSet<Id>,
    sweep_in: Option<u32>,
    /// The latest, until it is taken.
    pub second: Second,
}

impl Recent {
    /// `meta` is that of the whole recording.
    pub fn add(&mut self, record: Record, names: &mut Dictionary, meta: &Meta) {
        if let Record::KernelStack(id, _)
        | Record::UserStack(id, _)
        | Record::Text(id, _)
        | Record::File(id, _)
        | Record::Path(id, _)
        | Record::Export(id, _)
        | Record::Mapping(id, _)
        | Record::Binary(Binary { id, .. }) = &record
        {
            self.stale.remove(id);
        }
        match names.learn(record) {
            Some(Record::Start { monotonic_ns, .. }) => self.pending.start_ns = monotonic_ns,
            Some(Record::Finished(item)) => self.pending.items.push(item),
            Some(Record::Unfinished(item)) => self.pending_unfinished.push(item),
            Some(Record::Rpc(rpc)) => self.pending.items.extend(rpc.slow.map(TimelineItem::Rpc)),
            Some(Record::PairSums(sums)) => self.pending.sums.extend(sums),
            Some(Record::RpcStatus(status)) => {
                let latest = self
                    .past
                    .back_mut()
                    .into_iter()
                    .flat_map(|last| &mut last.items);
                let items = latest.chain(&mut self.pending.items);
                status.amend(items.rev().filter_map(TimelineItem::wait_mut));
            }
            Some(Record::NamesForgotten) => {
                (self.stale, self.sweep_in) = (names.ids().collect(), Some(TICKS_BEFORE_SWEEP));
            }
            Some(Record::Tick { end_ns, counters }) => {
                self.end_stretch(end_ns, counters);
                for file in self
                    .past
                    .back()
                    .into_iter()
                    .chain([&self.unfinished])
                    .flat_map(Stretch::files)
                {
                    names.files.keep(file, true);
                }
                self.second = Second {
                    end_ns,
                    ended: self.outline_latest(names, meta),
                    blocked: self.build(self.past.len(), 0, names, meta),
                    server: None,
                };
                self.shrink(names, meta.slow_ns);
            }
            _ => {}
        }
    }

    fn end_stretch(&mut self, end_ns: u64, counters: Counters) {
        // These ended while the tick was being taken, so their sums come with the next.
        let is_late =
            |item: &mut TimelineItem| item.wait().is_some_and(|wait| wait.ran_ns() > end_ns);
        let late = Vec::from_iter(self.pending.items.extract_if(.., is_late));
        let mut items = std::mem::take(&mut self.pending_unfinished);
        for late in late.iter().filter_map(TimelineItem::wait) {
            let is_same = |wait: &Wait| {
                (wait.first_seen_ns, wait.pair.blocked) == (late.first_seen_ns, late.pair.blocked)
            };
            if late.start_ns < end_ns && !items.iter().filter_map(TimelineItem::wait).any(is_same) {
                items.push(TimelineItem::Wait(Box::new(Wait {
                    blocked_ns: late.blocked_ns.min(end_ns - late.start_ns),
                    runqueue_ns: 0,
                    ..late.clone()
                })));
            }
        }
        let waits = items.iter().filter_map(TimelineItem::wait);
        let sums = waits.map(|wait| (wait.pair, wait.totals())).collect();
        self.unfinished = Stretch {
            sums,
            items,
            ..Stretch::default()
        };
        let next = Stretch {
            start_ns: end_ns,
            counters_at_start: counters,
            items: late,
            ..Stretch::default()
        };
        let ended = std::mem::replace(&mut self.pending, next);
        self.past.push_back(Stretch { end_ns, ..ended });
    }

    /// The stretches from `first` on and what is unfinished, with nothing from before `cut_ns`.
    fn build(&self, first: usize, cut_ns: u64, names: &mut Dictionary, whole: &Meta) -> Capture {
        let mut digest = Digest::default();
        for stretch in self.past.range(first..) {
            digest.add_sums(stretch.sums.iter().copied());
            stretch.replay_items(cut_ns, &mut digest);
            if stretch.end_ns < self.pending.start_ns {
                digest.end_slice(stretch.end_ns, whole.slow_ns, &mut names.files);
            }
        }
        digest.add_sums(self.unfinished.sums.iter().copied());
        self.unfinished.replay_items(cut_ns, &mut digest);
        self.finish(first, digest, names, whole)
    }

    /// Naming every pair each second would cost more than recording it.
    fn outline_latest(&self, names: &mut Dictionary, whole: &Meta) -> Capture {
        let mut digest = Digest::default();
        if let Some(latest) = self.past.back() {
            digest.add_sums(latest.outline(whole.slow_ns, &names.files));
            latest.replay_items(0, &mut digest);
        }
        self.finish(self.past.len() - 1, digest, names, whole)
    }

    fn finish(
        &self,
        first: usize,
        mut digest: Digest,
        names: &mut Dictionary,
        whole: &Meta,
    ) -> Capture {
        let end_ns = self.pending.start_ns;
        digest.end_slice(end_ns, whole.slow_ns, &mut names.files);
        let opening = self
            .past
            .get(first)
            .or(self.past.back())
            .unwrap_or(&self.pending);
        let before = self.past.get(first).unwrap_or(&self.pending);
        let counters = growth(&self.pending.counters_at_start, &before.counters_at_start);
        digest.into_capture(names, window_of(whole, opening.start_ns, end_ns), counters)
    }

    /// From the second that holds `since_ns`, or the oldest one kept, to the latest tick.
    pub fn capture_since(&self, since_ns: u64, names: &mut Dictionary, whole: &Meta) -> Capture {
        let first = (self.past).partition_point(|stretch| stretch.end_ns <= since_ns);
        let first = first.min(self.past.len().saturating_sub(1));
        let cut_ns = self.past.get(first).map_or(0, |first| first.start_ns);
        let mut capture = self.build(first, cut_ns, names, whole);
        if cut_ns > since_ns.max(whole.start_monotonic_ns) {
            let note = "The recorder had no room for the seconds before this window.";
            capture.meta.notes.push(note.into());
        }
        capture
    }

    pub fn forget_before(&mut self, ns: u64) {
        let old = self.past.partition_point(|stretch| stretch.end_ns < ns);
        self.past
            .drain(..old.min(self.past.len().saturating_sub(1)));
    }

    fn shrink(&mut self, names: &mut Dictionary, slow_ns: u64) {
        let mut entries: usize = self.past.iter().map(Stretch::entries).sum();
        for stretch in self
            .past
            .iter_mut()
            .filter(|stretch| stretch.trimmed.is_none())
        {
            if entries > MAX_ENTRIES {
                entries -= stretch.entries();
                stretch.coarsen(slow_ns);
                entries += stretch.entries();
            }
        }
        while entries > MAX_ENTRIES && self.past.len() > 1 {
            entries -= self.past.pop_front().map_or(0, |oldest| oldest.entries());
        }

        let all = || self.past.iter().chain([&self.pending, &self.unfinished]);
        self.sweep_in = self.sweep_in.map(|ticks| ticks - 1);
        let sweeps = self.sweep_in.take_if(|ticks| *ticks == 0).is_some();
        if sweeps || names.files.have_piled_up() {
            (names.files).keep_only(&all().flat_map(Stretch::files).collect());
        }
        if sweeps {
            let mut unused = std::mem::take(&mut self.stale);
            for id in all().flat_map(Stretch::ids) {
                unused.remove(&id);
            }
            names.forget(&mut unused);
        }
    }
}
