//! `offwake-nfs watch`: a flight recorder.

mod directory;
mod exec;
mod http;
mod saver;
mod store;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use bytesize::ByteSize;
use clap::Args;

use super::note;
use super::redaction::REDACTOR;
use super::trace::rolling::{self, Recorder};
use super::trace::{ScopeName, TableArgs, TaskArgs, select, session};
use super::values::{SECOND, nanoseconds, positive_length};
use crate::analysis::trigger::{self, Incident, Step, Trigger};
use crate::capture::{Loss, LossKind};
use crate::output::metrics::Metrics;
use crate::output::{View, notes, units};
use crate::probe::Request;
use crate::recording::MountTable;
use exec::Hook;
use saver::Saver;
use store::Store;

/// A stall is noticed up to a second late, and its history must still be there.
const SLACK_NS: u64 = 2_000_000_000;
/// These can hide a stall altogether, so there may be no incident to tell of them.
const BLINDING_LOSSES: [LossKind; 3] = [
    LossKind::TaskTableFull,
    LossKind::PairTableFull,
    LossKind::EventsDropped,
];
const MOUNT_TABLE_INTERVAL: Duration = Duration::from_secs(10);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

fn seconds(text: &str) -> Result<Duration, &'static str> {
    positive_length(text, SECOND)
}

#[derive(Debug, Args)]
#[command(args_override_self = true)]
pub struct WatchArgs {
    /// Save incidents here; it is made if need be, and must not be on NFS
    #[arg(long, value_name = "DIR")]
    dir: PathBuf,
    /// A wait or an open of this length is a stall; a bare number is seconds
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = seconds)]
    slow: Duration,
    /// How much of the time before a stall to save
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = seconds)]
    before: Duration,
    /// And after it; a stall within this time joins the same incident
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = seconds)]
    after: Duration,
    /// Which waits to record
    #[arg(long, default_value = "nfs")]
    scope: ScopeName,
    /// Delete the oldest incidents to stay within this
    #[arg(long, value_name = "SIZE", default_value = "200MiB")]
    budget: ByteSize,
    /// Replace paths, addresses and the names of hosts and tasks in the saved files and metrics
    #[arg(long)]
    redact: bool,
    /// Run PROGRAM for each incident, with OFFWAKE_* in its environment
    #[arg(long, value_name = "PROGRAM")]
    exec: Option<PathBuf>,
    /// Kill it after this long
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = seconds)]
    exec_timeout: Duration,
    /// Serve Prometheus metrics at /metrics, on loopback unless an address is given
    #[arg(long, value_name = "[ADDRESS:]PORT", value_parser = http::address)]
    #[arg(num_args = 0..=1, default_missing_value = "9725")]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    tasks: TaskArgs,
    #[command(flatten)]
    tables: TableArgs,
}

struct Watcher<'a> {
    args: &'a WatchArgs,
    metrics: Metrics,
    page: Option<http::Page>,
    saver: &'a Saver,
    warned_at: BTreeMap<LossKind, Instant>,
}

impl Watcher<'_> {
    fn warn_if_blind(&mut self, losses: &[Loss]) {
        for loss in losses
            .iter()
            .filter(|loss| BLINDING_LOSSES.contains(&loss.kind))
        {
            let warned_at = self.warned_at.get(&loss.kind);
            if warned_at.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL) {
                self.warned_at.insert(loss.kind, Instant::now());
                note(format_args!(
                    "A stall could go unseen. {}",
                    notes::loss(loss)
                ));
            }
        }
    }

    fn save(&self, recorder: &mut Recorder, incident: Incident) -> Result<()> {
        let mut capture = recorder.capture_since(incident.since_ns)?;
        // On a busy host, healthy waits may add up to more than the stall.
        let noticed_ns = incident
            .triggered_ns
            .saturating_sub(capture.meta.start_monotonic_ns);
        capture.meta.notes.push(format!(
            "Saved for a stall with the cause {}, noticed {} into the window.",
            incident.cause.id(),
            units::duration(noticed_ns),
        ));
        self.saver.save(incident, capture);
        Ok(())
    }

    /// Saves the incident in progress, however the watch ends.
    fn watch(&mut self, recorder: &mut Recorder, stop: &AtomicBool) -> Result<()> {
        let mut trigger = Trigger::new(nanoseconds(self.args.before), nanoseconds(self.args.after));
        let followed = self.follow(recorder, &mut trigger, stop);
        let saved = (trigger.incident).map_or(Ok(()), |incident| self.save(recorder, incident));
        followed.and(saved)
    }

    fn follow(
        &mut self,
        recorder: &mut Recorder,
        trigger: &mut Trigger,
        stop: &AtomicBool,
    ) -> Result<()> {
        let slow_ns = nanoseconds(self.args.slow);
        let (mut gaps_told, mut mounts_read_at) = (Vec::new(), None::<Instant>);
        while !stop.load(Ordering::Relaxed) && !recorder.chosen_have_exited() {
            for gap in recorder.gaps() {
                if !gaps_told.contains(gap) {
                    note(&gap.note);
                    gaps_told.push(gap.clone());
                }
            }
            let second = recorder.next_second(stop)?;
            self.warn_if_blind(&second.ended.losses);
            let stalls =
                [&second.ended, &second.blocked].map(|part| trigger::stalls(part, slow_ns));
            match trigger.advance(second.end_ns, &stalls.concat()) {
                Some(Step::Began(incident)) => {
                    self.metrics.count_incident(incident.cause);
                    note(format_args!("A stall has begun: {}", incident.cause.id()));
                }
                Some(Step::Save(incident)) => {
                    self.save(recorder, incident)?;
                }
                None => {}
            }
            if let Some(page) = &self.page {
                if mounts_read_at.is_none_or(|at| at.elapsed() >= MOUNT_TABLE_INTERVAL) {
                    mounts_read_at = Some(Instant::now());
                    let mounts = MountTable::of("self");
                    (self.metrics).set_mounted(mounts.nfs().map(|(_, mount)| &*mount.path));
                }
                self.metrics
                    .update(second.end_ns, &second.ended, &second.blocked);
                page.set(self.metrics.text());
            }
            let history_ns = (trigger.before_ns.saturating_add(slow_ns)).saturating_add(SLACK_NS);
            let usual_ns = second.end_ns.saturating_sub(history_ns);
            recorder.forget_before(
                trigger
                    .incident
                    .map_or(usual_ns, |incident| incident.since_ns),
            );
        }
        Ok(())
    }
}

pub fn run(args: &WatchArgs) -> Result<()> {
    let usual = args.tables.request();
    let request = Request {
        scope: args.scope.into(),
        selection: select::selection(&args.tasks, &[])?,
        slow_ns: usual.slow_ns.min(nanoseconds(args.slow)),
        manager_is_context: true,
        awaits_nfs: true,
        ..usual
    };
    let redactor = args.redact.then(|| *REDACTOR);
    let metrics = Metrics::new(redactor)?;
    let failures = metrics.exec_failures.clone();
    let hook = (args.exec.as_ref()).map(|program| Hook::new(program, args.exec_timeout, failures));
    let (hook, store) = (
        hook.transpose()?,
        Store::open(&args.dir, args.budget.as_u64())?,
    );
    let page = (args.listen)
        .map(|address| http::serve(address, metrics.text()))
        .transpose()?;
    let view = View {
        redactor,
        ..View::default()
    };
    let saver = Saver::start(store, view, hook, metrics.save_failures.clone())?;
    let mut watcher = Watcher {
        args,
        metrics,
        page,
        saver: &saver,
        warned_at: BTreeMap::new(),
    };
    let meta = session::meta(&request, select::describe(&args.tasks, &[]));
    let outcome = rolling::roll(&request, meta, |recorder| {
        let stop = session::catch_signals()?;
        note(format_args!(
            "Tracing waits {}, and saving those of {} or more in {}",
            notes::scope(&request.scope),
            units::duration(nanoseconds(args.slow)),
            args.dir.display(),
        ));
        watcher.watch(recorder, &stop)
    });
    outcome.and(saver.finish())
}
