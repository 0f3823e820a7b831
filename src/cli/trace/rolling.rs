//! Runs the probes without an end, a second at a time.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, select_biased};

use super::session::POLL_INTERVAL;
use crate::capture::{Capture, Meta};
use crate::probe::{self, CLIENT_MODULES, Gap, HostFacts, Probes, Request};
use crate::recording::Record;
use crate::symbolize::{History, Second};

const SECOND: Duration = Duration::from_secs(1);
const NAME_LIFETIME: Duration = Duration::from_secs(300);

enum Order {
    CaptureSince(u64, Sender<Capture>),
    ForgetBefore(u64),
}

pub struct Recorder<'a, 'obj> {
    probes: &'a mut Probes<'obj>,
    orders: Sender<Order>,
    seconds: Receiver<Second>,
    ticked_at: Instant,
    forgot_at: Instant,
    stack_capacity: usize,
}

/// Keeps draining meanwhile, since the namer may be waiting for a binary on a dead mount.
fn receive<T>(answers: &Receiver<T>, probes: &mut Probes) -> Result<T> {
    loop {
        match answers.recv_timeout(POLL_INTERVAL) {
            Ok(answer) => return Ok(answer),
            // A failure that lasts shows again in the next second, and must not cost the answer.
            Err(RecvTimeoutError::Timeout) => drop(probes.poll_events(Duration::ZERO)),
            Err(_) => bail!("naming the stacks failed; please report this"),
        }
    }
}

impl Recorder<'_, '_> {
    /// Runs the probes for about a second, or until `stop` is set.
    pub fn next_second(&mut self, stop: &AtomicBool) -> Result<Second> {
        while let Some(left) = SECOND.checked_sub(self.ticked_at.elapsed())
            && !stop.load(Ordering::Relaxed)
        {
            // Whole milliseconds, or the last one would be spent spinning.
            let patience = left.min(POLL_INTERVAL) + Duration::from_millis(1);
            self.probes.poll_events(patience)?;
        }
        self.ticked_at = Instant::now();
        self.probes.tick()?;
        let second = receive(&self.seconds, self.probes)?;
        if second.stacks_known > self.stack_capacity / 2 || self.forgot_at.elapsed() > NAME_LIFETIME
        {
            self.forgot_at = Instant::now();
            self.probes.forget_names()?;
        }
        Ok(second)
    }

    /// From about `since_ns` to the end of the latest second, with the waits that have not ended.
    pub fn capture_since(&mut self, since_ns: u64) -> Result<Capture> {
        let (answer, answers) = crossbeam_channel::bounded(1);
        let _ = self.orders.send(Order::CaptureSince(since_ns, answer));
        receive(&answers, self.probes)
    }

    /// Lets go of the history before then. Memory is bounded even if this is never called.
    pub fn forget_before(&mut self, ns: u64) {
        let _ = self.orders.send(Order::ForgetBefore(ns));
    }

    pub fn gaps(&self) -> &[Gap] {
        self.probes.gaps()
    }

    pub fn chosen_have_exited(&self) -> bool {
        self.probes.chosen_have_exited()
    }
}

fn keep_history(
    mut history: History,
    records: Receiver<Record>,
    orders: Receiver<Order>,
    seconds: Sender<Second>,
) -> Option<()> {
    loop {
        select_biased! {
            recv(orders) -> order => match order.ok()? {
                Order::CaptureSince(ns, answer) => answer.send(history.capture_since(ns)).ok()?,
                Order::ForgetBefore(ns) => history.forget_before(ns),
            },
            recv(records) -> record => if let Some(second) = history.add(record.ok()?) {
                seconds.send(second).ok()?;
            },
        }
    }
}

/// Opens the window, and lends `body` the recorder.
pub fn roll(
    request: &Request,
    meta: Meta,
    body: impl FnOnce(&mut Recorder) -> Result<()>,
) -> Result<()> {
    let (sender, records) = crossbeam_channel::unbounded();
    let (orders, orders_given) = crossbeam_channel::unbounded();
    let (finished, seconds) = crossbeam_channel::unbounded();
    let history = History::new(meta, request.selection.chosen.ids());
    thread::Builder::new()
        .spawn(|| keep_history(history, records, orders_given, finished))
        .context("cannot start a thread")?;
    probe::with_probes(
        HostFacts::gather(CLIENT_MODULES),
        request,
        sender,
        |probes| {
            probes.open_window()?;
            body(&mut Recorder {
                probes,
                orders,
                seconds,
                ticked_at: Instant::now(),
                forgot_at: Instant::now(),
                stack_capacity: request.stack_capacity as usize,
            })
        },
    )
}
