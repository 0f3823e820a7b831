//! The recorder's metrics, in Prometheus's text format. Their names and labels are stable.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use prometheus::proto::{Bucket, Histogram, Metric, MetricFamily, MetricType};
use prometheus::{
    Counter, CounterVec, Gauge, GaugeVec, IntCounter, IntCounterVec, Opts, Registry, TextEncoder,
    core::Collector,
};
use strum::IntoEnumIterator;

use crate::analysis::breakdown::sleep_ids;
use crate::analysis::cause::Cause;
use crate::analysis::diagnosis::Diagnoses;
use crate::analysis::filter::mount_of;
use crate::analysis::finding::Fault;
use crate::capture::{Capture, Labels, LossKind, OpenLatency, Redactor, Totals};
use crate::output::names::plain;

pub const CONTENT_TYPE: &str = prometheus::TEXT_FORMAT;
const MAX_MOUNTS: usize = 32;
const NO_MOUNT: &str = "[no mount]";
/// A mount that has been quiet this long gives up its label, and its counters start again.
const MOUNT_LIFETIME_NS: u64 = 3_600_000_000_000;
/// From 128 µs to 67 s.
const LATENCY_BUCKETS: std::ops::RangeInclusive<usize> = 6..=25;

type Series = (Cause, String);

#[derive(Clone)]
pub struct RootCauseCounts(IntCounterVec);

impl RootCauseCounts {
    pub fn add(&self, fault: Fault, incidents: u64) {
        let labels = [fault.id(), fault.place().into()];
        self.0.with_label_values(&labels).inc_by(incidents);
    }
}

pub struct Metrics {
    registry: Registry,
    blocked: CounterVec,
    tasks: GaugeVec,
    longest: GaugeVec,
    incidents: IntCounterVec,
    pub root_causes: RootCauseCounts,
    losses: IntCounterVec,
    updated: Gauge,
    own_cpu: Counter,
    /// Without labels. It has no value until one has been measured.
    probe_cpus: GaugeVec,
    pub save_failures: IntCounter,
    pub exec_failures: IntCounter,
    ended_ns: BTreeMap<Series, u64>,
    /// When each was last waited on.
    mounts: BTreeMap<String, u64>,
    /// The host's own mounts, waited on or not.
    mounted: BTreeSet<String>,
    open_latency: OpenLatency,
    redactor: Option<Redactor>,
}

fn registered<C: Collector + Clone + 'static>(
    registry: &Registry,
    collector: prometheus::Result<C>,
) -> prometheus::Result<C> {
    collector.and_then(|collector| {
        registry
            .register(Box::new(collector.clone()))
            .map(|()| collector)
    })
}

fn seconds(ns: u64) -> f64 {
    ns as f64 / 1e9
}

impl Metrics {
    pub fn new(redactor: Option<Redactor>) -> prometheus::Result<Self> {
        let registry = Registry::new();
        let about = |name: &str, help: &str| Opts::new(name, help).namespace("offwake_nfs");
        let by_place = ["cause", "mount"];
        let blocked = about(
            "blocked_seconds_total",
            "Time blocked, unfinished waits included.",
        );
        let tasks = about("tasks_blocked", "Tasks that are blocked now.");
        let longest = about("longest_wait_seconds", "The longest wait in progress.");
        let incidents = about(
            "incidents_total",
            "Stalls that passed --slow, by their first cause.",
        );
        let root_causes = about(
            "root_causes_total",
            "Incidents, by their weightiest root cause.",
        );
        let root_causes = IntCounterVec::new(root_causes, &["root_cause", "where"]);
        let losses = about("losses_total", "What the recorder failed to record.");
        let updated = about("updated_timestamp_seconds", "When these were last updated.");
        let saves = about(
            "save_failures_total",
            "Attempts to save an incident that failed.",
        );
        let execs = about(
            "exec_failures_total",
            "Runs of --exec that failed or were skipped.",
        );
        let own_cpu = about(
            "cpu_seconds_total",
            "The recorder's own CPU time, without its probes.",
        );
        let probe_cpus = about(
            "probe_cpus",
            "CPUs that the probes kept busy in the latest sampled second.",
        );
        let metrics = Self {
            own_cpu: registered(&registry, Counter::with_opts(own_cpu))?,
            probe_cpus: registered(&registry, GaugeVec::new(probe_cpus, &[]))?,
            blocked: registered(&registry, CounterVec::new(blocked, &by_place))?,
            tasks: registered(&registry, GaugeVec::new(tasks, &by_place))?,
            longest: registered(&registry, GaugeVec::new(longest, &by_place))?,
            incidents: registered(&registry, IntCounterVec::new(incidents, &["cause"]))?,
            root_causes: RootCauseCounts(registered(&registry, root_causes)?),
            losses: registered(&registry, IntCounterVec::new(losses, &["kind"]))?,
            updated: registered(&registry, Gauge::with_opts(updated))?,
            save_failures: registered(&registry, IntCounter::with_opts(saves))?,
            exec_failures: registered(&registry, IntCounter::with_opts(execs))?,
            registry,
            ended_ns: BTreeMap::new(),
            mounts: BTreeMap::new(),
            mounted: BTreeSet::new(),
            open_latency: OpenLatency::default(),
            redactor,
        };
        // From zero, or an alert on their increase would miss the first.
        Cause::all().for_each(|cause| drop(metrics.incidents.with_label_values(&[cause.id()])));
        (Fault::iter().filter(|fault| fault.is_found_by_traces()))
            .for_each(|fault| metrics.root_causes.add(fault, 0));
        LossKind::iter().for_each(|kind| drop(metrics.losses.with_label_values(&[kind.id()])));
        metrics.start_counters(NO_MOUNT);
        Ok(metrics)
    }

    fn label(&self, path: &str) -> String {
        match self.redactor {
            Some(redactor) => redactor.path(path),
            None => plain(path).into(),
        }
    }

    /// Those that are missing start at zero, so that `rate()` sees the first stall of each cause.
    fn start_counters(&self, mount: &str) {
        Cause::all().for_each(|cause| drop(self.blocked.with_label_values(&[cause.id(), mount])));
    }

    fn remove_series(&self, mount: &str) {
        for labels in Cause::all().map(|cause| [cause.id(), mount]) {
            let _ = self.blocked.remove_label_values(&labels);
            let _ = self.tasks.remove_label_values(&labels);
            let _ = self.longest.remove_label_values(&labels);
        }
        if mount == NO_MOUNT || self.mounted.contains(mount) {
            self.start_counters(mount);
        }
    }

    /// Gives these mount points their counters before anything waits on them.
    pub fn set_mounted<'a>(&mut self, paths: impl Iterator<Item = &'a str>) {
        let labels = paths
            .take(MAX_MOUNTS)
            .map(|path| self.label(path))
            .collect();
        let before = std::mem::replace(&mut self.mounted, labels);
        (before.difference(&self.mounted))
            .filter(|mount| !self.mounts.contains_key(*mount))
            .for_each(|mount| self.remove_series(mount));
        (self.mounted.difference(&before)).for_each(|mount| self.start_counters(mount));
    }

    pub fn count_incident(&self, cause: Cause) {
        self.incidents.with_label_values(&[cause.id()]).inc();
    }

    pub fn set_own_cost(&self, cpu_time: Duration, probe_cpus: Option<f64>) {
        (self.own_cpu).inc_by((cpu_time.as_secs_f64() - self.own_cpu.get()).max(0.0));
        if let Some(cpus) = probe_cpus {
            self.probe_cpus.with_label_values::<&str>(&[]).set(cpus);
        }
    }

    fn sums(&mut self, capture: &Capture, now_ns: u64) -> BTreeMap<Series, Totals> {
        let (diagnoses, mut sums) = (Diagnoses::new(capture), BTreeMap::<_, Totals>::new());
        for id in sleep_ids(capture) {
            let pair = &capture.pairs[id];
            let mount = mount_of(capture, pair.file).map(|mount| self.label(&mount.path));
            let mut mount = mount.unwrap_or_else(|| NO_MOUNT.into());
            if self.mounts.len() >= MAX_MOUNTS && !self.mounts.contains_key(&mount) {
                mount = Labels::OTHER.into();
            }
            if self.mounts.insert(mount.clone(), now_ns).is_none() {
                self.start_counters(&mount);
            }
            sums.entry((diagnoses.of_pair(id).cause, mount))
                .or_default()
                .add(&pair.totals);
        }
        sums
    }

    fn forget_quiet_mounts(&mut self, now_ns: u64) {
        let (kept, quiet): (BTreeMap<_, _>, _) = (std::mem::take(&mut self.mounts).into_iter())
            .partition(|(_, seen_ns)| now_ns - seen_ns < MOUNT_LIFETIME_NS);
        quiet.keys().for_each(|mount| self.remove_series(mount));
        self.ended_ns
            .retain(|(_, mount), _| kept.contains_key(mount));
        self.mounts = kept;
    }

    /// Takes the waits that ended since the last call, and those in progress.
    pub fn update(&mut self, now_ns: u64, ended: &Capture, blocked: &Capture) {
        self.forget_quiet_mounts(now_ns);
        let in_progress = self.sums(blocked, now_ns);
        let newly_blocked = in_progress
            .keys()
            .map(|series| (series.clone(), Totals::default()));
        for (series, totals) in self.sums(ended, now_ns).into_iter().chain(newly_blocked) {
            *self.ended_ns.entry(series).or_default() += totals.blocked_ns;
        }
        for (series, &ended_ns) in &self.ended_ns {
            let labels = [series.0.id(), &series.1];
            let now = in_progress.get(series).copied().unwrap_or_default();
            self.tasks.with_label_values(&labels).set(now.waits as f64);
            self.longest
                .with_label_values(&labels)
                .set(seconds(now.longest_ns));
            // A wait may end under another cause than it had, but a counter never falls.
            let counter = self.blocked.with_label_values(&labels);
            counter.inc_by((seconds(ended_ns + now.blocked_ns) - counter.get()).max(0.0));
        }
        for loss in &ended.losses {
            self.losses
                .with_label_values(&[loss.kind.id()])
                .inc_by(loss.count);
        }
        self.open_latency.add(&ended.open_latency);
        self.updated.set(jiff::Timestamp::now().as_second() as f64);
    }

    /// The crate's own histogram takes single observations, and the kernel gives counts.
    fn open_latency(&self) -> MetricFamily {
        let latency = &self.open_latency;
        let buckets = LATENCY_BUCKETS.map(|power| {
            let mut bucket = Bucket::default();
            bucket.set_upper_bound(seconds(2000 << power));
            bucket.set_cumulative_count(latency.log2_us.iter().take(power + 1).sum());
            bucket
        });
        let (mut histogram, mut metric) = (Histogram::default(), Metric::default());
        histogram.set_bucket(buckets.collect());
        histogram.set_sample_count(latency.opens());
        histogram.set_sample_sum(seconds(latency.total_ns));
        metric.set_histogram(histogram);
        let mut family = MetricFamily::default();
        family.set_name("offwake_nfs_open_duration_seconds".into());
        family.set_help("The time that opens of NFS files took.".into());
        family.set_field_type(MetricType::HISTOGRAM);
        family.set_metric(vec![metric]);
        family
    }

    pub fn text(&self) -> String {
        let mut families = self.registry.gather();
        families.push(self.open_latency());
        TextEncoder.encode_to_string(&families).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::capture::{File, Mount, Pair};

    fn a_second_on(mounts: impl Iterator<Item = String>) -> Capture {
        let mut capture = Capture::default();
        for (id, path) in mounts.enumerate() {
            capture.mounts.push(Mount {
                path,
                ..Mount::default()
            });
            capture.files.push(File {
                mount: Some(id),
                ..File::default()
            });
            let totals = Totals {
                blocked_ns: 1_000_000_000,
                waits: 1,
                ..Totals::default()
            };
            capture.pairs.push(Pair {
                file: Some(id),
                totals,
                ..Pair::default()
            });
        }
        capture
    }

    fn blocked(metrics: &Metrics) -> Vec<String> {
        let text = metrics.text();
        let lines = text
            .lines()
            .filter_map(|line| line.strip_prefix("offwake_nfs_blocked_seconds_total"));
        lines.map(Into::into).collect()
    }

    fn above_zero(metrics: &Metrics) -> Vec<String> {
        let lines = blocked(metrics).into_iter();
        lines.filter(|line| !line.ends_with(" 0")).collect()
    }

    #[test]
    fn counters_are_there_at_zero_before_the_first_stall_or_loss() {
        let (mut metrics, nothing) = (Metrics::new(None).unwrap(), Capture::default());
        let has = |metrics: &Metrics, mount| {
            blocked(metrics).contains(&format!(r#"{{cause="state-recovery",mount="{mount}"}} 0"#))
        };
        assert!((metrics.text()).contains(r#"losses_total{kind="task-table-full"} 0"#));
        metrics.set_mounted(["/idle", "/gone"].into_iter());
        assert!(has(&metrics, "/gone") && has(&metrics, NO_MOUNT));
        let waits = a_second_on(["/idle".into(), "/in-container".into()].into_iter());
        metrics.update(0, &waits, &nothing);
        assert!(has(&metrics, "/in-container"));
        metrics.set_mounted(["/idle"].into_iter());
        metrics.update(MOUNT_LIFETIME_NS, &nothing, &nothing);
        let left = ["/idle", "/gone", "/in-container"].map(|mount| has(&metrics, mount));
        assert_eq!(left, [true, false, false]);
    }

    #[test]
    fn mounts_are_redacted_as_in_the_incidents() {
        let redactor = Redactor::new(b"key");
        let mut metrics = Metrics::new(Some(redactor)).unwrap();
        let waits = a_second_on(["/secret/a".into()].into_iter());
        metrics.set_mounted(["/secret/b"].into_iter());
        metrics.update(0, &waits, &waits);
        assert!(!metrics.text().contains("secret"));
        assert!(above_zero(&metrics)[0].contains(&redactor.redact(&waits).mounts[0].path));
    }

    #[test]
    fn labels_stay_bounded_and_escaped_and_a_wait_counts_once() {
        let (mut metrics, nothing) = (Metrics::new(None).unwrap(), Capture::default());
        metrics.update(
            0,
            &a_second_on((0..1000).map(|n| format!("/{n}"))),
            &nothing,
        );
        assert_eq!(above_zero(&metrics).len(), MAX_MOUNTS + 1);
        assert_eq!(
            blocked(&metrics).len(),
            (MAX_MOUNTS + 2) * Cause::all().count()
        );
        assert!(above_zero(&metrics)[MAX_MOUNTS].ends_with(r#"mount="[other]"} 968"#));

        let awkward = a_second_on(["/a\"\n".into()].into_iter());
        metrics.update(MOUNT_LIFETIME_NS, &nothing, &awkward);
        metrics.update(MOUNT_LIFETIME_NS, &awkward, &nothing);
        assert_eq!(
            above_zero(&metrics),
            [r#"{cause="unknown",mount="/a\"\\x0a"} 1"#]
        );
    }
}
