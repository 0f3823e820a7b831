//! Follows the recorder a second at a time, and decides when to save.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use super::hook::Hook;
use super::http;
use super::own_cost::{self, ProbeCost};
use super::saver::Saver;
use super::store::Store;
use crate::analysis::trigger::{self, Incident, Step, Trigger};
use crate::capture::{Loss, LossKind, Redactor};
use crate::console::note;
use crate::host::mounts::MountTable;
use crate::output::metrics::Metrics;
use crate::output::{View, notes, units};
use crate::probe::Request;
use crate::recorder::{self, Recorder};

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

pub struct Settings {
    pub directory: PathBuf,
    pub budget_bytes: u64,
    /// A wait or an open of this length is a stall.
    pub slow_ns: u64,
    pub before_ns: u64,
    pub after_ns: u64,
    pub redactor: Option<Redactor>,
    /// A program to run for each incident, and for how long at most.
    pub hook: Option<(PathBuf, Duration)>,
    pub listen: Option<SocketAddr>,
}

struct Watcher<'a> {
    settings: &'a Settings,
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
        let mut capture = recorder.capture(Some(incident.since_ns))?;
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
    fn watch(&mut self, recorder: &mut Recorder) -> Result<()> {
        let mut trigger = Trigger::new(self.settings.before_ns, self.settings.after_ns);
        let followed = self.follow(recorder, &mut trigger);
        let saved = (trigger.incident).map_or(Ok(()), |incident| self.save(recorder, incident));
        followed.and(saved)
    }

    fn follow(&mut self, recorder: &mut Recorder, trigger: &mut Trigger) -> Result<()> {
        let (slow_ns, mut kept_from_ns, mut is_over) = (self.settings.slow_ns, 0, false);
        let (mut gaps_told, mut mounts_read_at) = (Vec::new(), None::<Instant>);
        let mut probe_cost = ProbeCost::default();
        while !is_over {
            for gap in recorder.gaps() {
                if !gaps_told.contains(gap) {
                    note(&gap.note);
                    gaps_told.push(gap.clone());
                }
            }
            let second = recorder.next_second(kept_from_ns)?;
            is_over = recorder.is_over() || recorder.probes().chosen_have_exited();
            self.warn_if_blind(&second.ended.losses);
            let stalls =
                [&second.ended, &second.blocked].map(|part| trigger::stalls(part, slow_ns));
            let mut stalls = stalls.concat();
            stalls.extend(
                (second.server.iter()).flat_map(|it| trigger::standing_stalls(it, slow_ns)),
            );
            match trigger.advance(second.end_ns, &stalls) {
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
                let probe_cpus = probe_cost.advance(recorder.probes());
                self.metrics.set_own_cost(own_cost::cpu_time(), probe_cpus);
                page.set(self.metrics.text());
            }
            let history_ns = (trigger.before_ns.saturating_add(slow_ns)).saturating_add(SLACK_NS);
            let usual_ns = second.end_ns.saturating_sub(history_ns);
            kept_from_ns = (trigger.incident).map_or(usual_ns, |incident| incident.since_ns);
        }
        recorder
            .failure()
            .map_or(Ok(()), |failure| Err(anyhow!("{failure}")))
    }
}

/// `selection` is the request's, in words.
pub fn run(request: &Request, selection: String, settings: &Settings) -> Result<()> {
    let metrics = Metrics::new(settings.redactor)?;
    let failures = metrics.exec_failures.clone();
    let hook =
        (settings.hook.as_ref()).map(|(program, limit)| Hook::new(program, *limit, failures));
    let hook = hook.transpose()?;
    let store = Store::open(&settings.directory, settings.budget_bytes)?;
    let page = (settings.listen).map(|address| http::serve(address, metrics.text()));
    let page = page.transpose()?;
    let view = View {
        redactor: settings.redactor,
        ..View::default()
    };
    let saver = Saver::start(store, view, hook, &metrics)?;
    let mut watcher = Watcher {
        settings,
        metrics,
        page,
        saver: &saver,
        warned_at: BTreeMap::new(),
    };
    let meta = recorder::describe(request, selection);
    let outcome = Recorder::start(request, meta, None, None).and_then(|mut recorder| {
        note(format_args!(
            "Tracing waits {}, and saving those of {} or more in {}",
            notes::scope(&request.scope),
            units::duration(settings.slow_ns),
            settings.directory.display(),
        ));
        watcher.watch(&mut recorder)
    });
    outcome.and(saver.finish())
}
