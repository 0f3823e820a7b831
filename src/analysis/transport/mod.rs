//! What the evidence says of the way to each server, and which way a wait took.

mod burst;
mod calls;
mod flow;
mod interval;
mod outage;
mod round_trip;
mod route;
mod symptoms;
mod wire;

use std::ops::Range;

use ahash::AHashMap;

use super::filter::{mount_of, server_of};
use super::finding::Place;
use crate::capture::{Capture, Evidence, PairId, RpcStage, Sample, SourceId, Wait};
use flow::Flow;
use interval::Interval;
pub use outage::Outage;
pub use route::Route;

/// The way to one peer.
pub struct Path<'a> {
    pub evidence: &'a Evidence,
    pub route: Route<'a>,
    /// In order of time.
    pub outages: Vec<Outage>,
    pub flow: Flow<'a>,
}

pub type PathId = usize;

/// How long two stretches overlap.
pub fn shared_ns(a: &Range<i64>, b: &Range<i64>) -> u64 {
    let (start, end) = (a.start.max(b.start), a.end.min(b.end));
    if start < end { end.abs_diff(start) } else { 0 }
}

impl<'a> Path<'a> {
    fn new(evidence: &'a Evidence, route: Route<'a>) -> Self {
        let mut path = Self {
            evidence,
            route,
            outages: outage::outages(route),
            flow: Flow::new(route, Vec::new()),
        };
        let between = route.peer.samples.windows(2);
        let flowing = between.filter(|it| {
            path.outages_in(&(it[0].at_ns..it[1].at_ns))
                .next()
                .is_none()
        });
        let intervals = flowing.filter_map(|it| Interval::between(&route, &it[0], &it[1]));
        path.flow = Flow::new(route, intervals.collect());
        path
    }

    /// On the clock of the samples.
    pub fn span_of(&self, wait: &Wait) -> Range<i64> {
        let own = |at_ns: u64| {
            at_ns
                .saturating_sub(self.evidence.offset_ns)
                .min(i64::MAX as u64) as i64
        };
        own(wait.start_at_ns)..own(wait.end_at_ns())
    }

    /// Each with the time that it shares with the span.
    pub fn outages_in(&self, span: &Range<i64>) -> impl Iterator<Item = (&Outage, u64)> {
        let first = (self.outages).partition_point(|outage| outage.span.end <= span.start);
        let outages = self.outages[first..]
            .iter()
            .map(|it| (it, shared_ns(&it.span, span)));
        outages.take_while(|(_, ns)| *ns > 0)
    }

    pub fn samples_in(&self, span: &Range<i64>) -> &'a [Sample] {
        let samples = &self.route.peer.samples;
        let [first, end] =
            [span.start, span.end].map(|ns| samples.partition_point(|it| it.at_ns <= ns));
        samples.get(first..end).unwrap_or_default()
    }
}

/// How a wait for an RPC divides. What is left of it lay somewhere beyond this host's kernel.
#[derive(Clone, Copy, Default)]
pub struct Split {
    pub client_ns: u64,
    pub network_ns: u64,
    pub server_ns: u64,
    pub undivided_ns: u64,
}

pub struct Transport<'a> {
    capture: &'a Capture,
    pub paths: Vec<Path<'a>>,
    /// By a server's name and its mount's options, or by no options, or by neither.
    by_name: AHashMap<(SourceId, &'a str, &'a str), Vec<PathId>>,
    by_mount_point: AHashMap<(SourceId, &'a str, &'a str), PathId>,
}

impl<'a> Transport<'a> {
    pub fn new(capture: &'a Capture) -> Self {
        let (mut paths, mut by_mount_point) = (Vec::new(), AHashMap::new());
        let mut by_name = AHashMap::<_, Vec<PathId>>::new();
        for evidence in &capture.evidence {
            let routes = evidence.peers.iter().map(Route::to);
            for route in routes.filter(|it| it.is_tcp() && !it.peer.samples.is_empty()) {
                let (id, source) = (paths.len(), evidence.source);
                let mut names = vec![(&*route.peer.address, "")];
                for mount in route.peer.mounts.iter().map(|state| &state.mount) {
                    names.extend([
                        (&*mount.server, &*mount.options),
                        (&mount.server, ""),
                        ("", ""),
                    ]);
                    by_mount_point.insert((source, &*mount.path, &*mount.options), id);
                }
                for (server, options) in names {
                    let ids = by_name.entry((source, server, options)).or_default();
                    ids.extend((ids.last() != Some(&id)).then_some(id));
                }
                paths.push(Path::new(evidence, route));
            }
        }
        Self {
            capture,
            paths,
            by_name,
            by_mount_point,
        }
    }

    /// The paths that a pair's waits may have taken.
    pub fn candidates(&self, id: PairId) -> &[PathId] {
        let (pair, source) = (&self.capture.pairs[id], self.capture.source_of_pair(id));
        let mount = mount_of(self.capture, pair.file);
        let exact =
            mount.and_then(|it| self.by_mount_point.get(&(source, &*it.path, &*it.options)));
        let server = server_of(self.capture, pair).unwrap_or_default();
        let named = self
            .by_name
            .get(&(source, server, mount.map_or("", |it| &it.options)));
        (exact.map(std::slice::from_ref))
            .or(named.map(Vec::as_slice))
            .unwrap_or_default()
    }

    pub fn split(&self, wait: &Wait) -> Option<Split> {
        let (rpc, op) = (
            wait.rpc.as_ref()?,
            &self.capture.pairs[wait.pair].rpc.as_ref()?.op,
        );
        let (mut split, mut away_ns) = (Split::default(), 0u64);
        for (stage, &ns) in &rpc.stages_ns {
            let sum = match stage {
                RpcStage::Server | RpcStage::Connect => &mut away_ns,
                _ => &mut split.client_ns,
            };
            *sum = sum.saturating_add(ns);
        }
        if let &[id] = self.candidates(wait.pair) {
            let (path, mut in_outages) = (&self.paths[id], 0u64);
            for (outage, ns) in path.outages_in(&path.span_of(wait)) {
                let ns = ns.min(away_ns - in_outages);
                in_outages += ns;
                match outage.finding.fault.place() {
                    Place::Network => split.network_ns += ns,
                    Place::Server => split.server_ns += ns,
                    _ => {}
                }
            }
            let reply_ns = rpc.round_trip_ns.map(|ns| ns.min(away_ns - in_outages));
            if let Some((network_ns, server_ns)) = reply_ns.and_then(|ns| path.flow.split(op, ns)) {
                split.network_ns += network_ns;
                split.server_ns += server_ns;
            }
        }
        split.undivided_ns = away_ns - split.network_ns - split.server_ns;
        Some(split)
    }
}
