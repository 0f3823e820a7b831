//! Finds the stretches in which a connection carried nothing, and says why.

use std::collections::BTreeMap;
use std::ops::Range;

use super::route::{Route, process_of};
use super::symptoms::{
    STUCK_MS, failures, has_hole, is_connected, is_not_forwarded, is_shut, is_troubled,
    unread_by_proxy,
};
use crate::analysis::finding::Fault::*;
use crate::analysis::finding::{Fact, Finding, Test};
use crate::capture::{CallSums, Connection, ConnectionError, Probe, Sample, TcpState};

/// TCP's timeouts in a row that make a path dead: 1.6 s of them, or 6.4 s on one that loses packets.
const DEAD_TIMEOUTS: u64 = 3;
const DEAD_TIMEOUTS_IF_LOSSY: u64 = 5;
/// Every path carries smaller segments than this.
const SAFE_MSS: u64 = 1200;
const NFS_PORT: u16 = 2049;

pub struct Outage {
    /// From the last good sample to the next one.
    pub span: Range<i64>,
    pub finding: Finding,
}

fn ms_as_ns(ms: u64) -> u64 {
    ms.saturating_mul(1_000_000)
}

/// Samples in a row that show trouble.
struct Trouble<'a> {
    route: Route<'a>,
    run: Range<usize>,
    span: Range<i64>,
}

impl<'a> Trouble<'a> {
    fn samples(&self) -> &'a [Sample] {
        &self.route.peer.samples[self.run.clone()]
    }

    fn connections(&self) -> impl Iterator<Item = (&'a Sample, &'a Connection)> {
        let of = |sample| (self.route.connections(sample).iter()).map(move |it| (sample, it));
        self.samples().iter().flat_map(of)
    }

    /// A probe comes after the window, and says nothing of trouble that had ended.
    fn probe(&self) -> Option<&'a Probe> {
        self.route.probe().filter(|_| self.span.end == i64::MAX)
    }

    fn probed(&self) -> Option<Fact> {
        self.probe().cloned().map(Fact::Probed)
    }

    fn is_lasting(&self, is_so: impl Fn(&Sample) -> bool) -> bool {
        let stuck = self
            .samples()
            .chunk_by(|a, b| is_so(a) && is_so(b) && b.calls.is_empty());
        stuck
            .map(|run| run[run.len() - 1].at_ns.abs_diff(run[0].at_ns))
            .max()
            > Some(900_000_000)
    }

    fn of_local_end(&self) -> Option<Finding> {
        let is_gone = |sample: &&Sample| {
            sample.connections.is_empty() && sample.local.as_ref().is_some_and(|end| !end.listens)
        };
        if self.samples().iter().any(|sample| is_gone(&sample)) {
            let is_server = !self.route.is_proxied && self.route.peer.port == NFS_PORT;
            let fault = if is_server { ServerRefusing } else { ProxyDown };
            let facts = [Fact::NothingListens]
                .into_iter()
                .chain(self.error().map(|it| it.1));
            return Some(Finding::of(fault, facts, &[]));
        }
        let mut samples = self.samples().iter();
        let stopped = samples.rfind(|it| process_of(it).is_some_and(|it| it.is_stopped()))?;
        Some(self.of_stuck_process(stopped))
    }

    fn of_stuck_process(&self, sample: &Sample) -> Finding {
        let process = process_of(sample).cloned().map(Fact::Process);
        let held = match unread_by_proxy(sample) {
            0 if self.route.is_proxied && is_not_forwarded(&self.route, sample) => {
                Some(Fact::NotForwarded)
            }
            0 => None,
            bytes => Some(Fact::Unread { bytes }),
        };
        let fault = if self.route.is_proxied {
            ProxyStuck
        } else {
            ServerStuck
        };
        Finding::of(fault, process.into_iter().chain(held), &[])
    }

    fn errors(&self) -> impl DoubleEndedIterator<Item = &'a ConnectionError> {
        (self.route.peer.errors.iter()).filter(|it| self.span.contains(&it.at_ns))
    }

    /// The last error that says why no connection could be made or kept.
    fn error(&self) -> Option<(&'a str, Fact)> {
        let mut telling = self
            .errors()
            .filter(|it| !["ECONNRESET", "EPIPE"].contains(&&*it.name));
        let last = telling.next_back()?;
        let times = 1 + telling.filter(|it| it.name == last.name).count() as u64;
        let error = last.name.clone();
        Some((&last.name, Fact::ConnectionFailed { error, times }))
    }

    /// Whether packets were lost, and replies still came, outside this trouble.
    fn is_lossy(&self, dead: &Connection) -> bool {
        let others = dead
            .segments_resent
            .saturating_sub(dead.timeouts.saturating_add(1));
        others >= 3 && others > dead.segments_sent / 100
    }

    /// Whether the stuck request is the first of the connection that fills a segment.
    fn is_first_large(&self, sample: &Sample, dead: &Connection) -> bool {
        let peer = self.route.peer;
        let writes = |calls: &'a BTreeMap<String, CallSums>| calls.get("WRITE");
        let add = |sum: CallSums, more: &CallSums| sum.combine(more, u64::saturating_add);
        let since = peer.samples[self.run.start + 1..]
            .iter()
            .filter_map(|it| writes(&it.calls));
        let since = since.fold(CallSums::default(), add);
        let mut before = (peer.mounts.iter().filter_map(|state| writes(&state.calls)))
            .map(|all| all.combine(&since, u64::saturating_sub));
        (dead.send_mss >= SAFE_MSS && dead.queued_bytes / sample.unanswered.max(1) >= dead.send_mss)
            && dead.bytes_acked / dead.segments_delivered.max(1) < dead.send_mss / 2
            && !before.any(|it| it.bytes_sent / it.count.max(1) >= dead.send_mss)
    }

    /// Others to the same address: those that were acknowledged well after `dead` fell silent, and all.
    fn siblings(&self, sample: &'a Sample, dead: &Connection) -> (u64, u64) {
        let all = (self.route.connections(sample).iter())
            .filter(|it| it.address == dead.address && it.state == TcpState::Established)
            .filter(|it| failures(it) == 0);
        let answered = (all.clone()).filter(|it| it.acked_ms_ago < dead.timeout_us / 2000);
        (answered.count() as u64, all.count() as u64)
    }

    /// Whether the trouble ended when the client gave `dead` up, and connected anew at the first try.
    fn is_ended_by_replacing(&self, dead: &Connection) -> bool {
        let Some(after) = self.route.peer.samples.get(self.run.end) else {
            return false;
        };
        let connections = self.route.connections(after);
        let was_retried = |it: &Connection| it.state == TcpState::Connecting && it.timeouts > 0;
        let is_new = |new: &Connection| {
            (self.route.connections(&self.samples()[0]).iter()).all(|old| old.id != new.id)
        };
        connections.iter().all(|it| it.id != dead.id)
            && (connections.iter()).any(|it| is_new(it) && it.segments_resent == 0)
            && self.errors().all(|it| it.name == "ETIMEDOUT")
            && !self.connections().any(|(_, it)| was_retried(it))
    }

    fn of_silence(&self, sample: &'a Sample, dead: &Connection) -> Finding {
        let silence = match dead.state {
            TcpState::Connecting => Fact::Connecting {
                attempts: dead.timeouts.saturating_add(1),
            },
            _ if dead.timeouts == 0 => Fact::ProbesUnanswered {
                probes: dead.probes,
            },
            _ => Fact::Unacknowledged {
                bytes: dead.queued_bytes,
                timeouts: dead.timeouts,
                silent_ns: ms_as_ns(dead.acked_ms_ago),
            },
        };
        let with = |more: &[Fact]| {
            let facts = [std::slice::from_ref(&silence), more].concat().into_iter();
            facts.chain(self.probed())
        };
        let connects = self.probe().map(|probe| probe.handshake_ns.is_some());
        let (answered, siblings) = self.siblings(sample, dead);
        if self.probe().is_some_and(|probe| probe.was_refused) {
            return Finding::of(ServerRefusing, with(&[]), &[]);
        }
        if connects != Some(false) && self.is_first_large(sample, dead) {
            // The timeout doubles, so it is also the time from the first try to the last.
            let first_try_ms_ago = dead.sent_ms_ago.saturating_add(dead.timeout_us / 1000);
            let was_just_alive = dead.acked_ms_ago < first_try_ms_ago.saturating_add(500);
            let full_size = Fact::FullSizeLost { mss: dead.send_mss };
            return match was_just_alive || connects.is_some() || dead.segments_past_hole > 0 {
                true => Finding::of(
                    NetworkMtu,
                    with(&[full_size, Fact::SmallAcknowledged]),
                    &[ServerStuck],
                ),
                false => {
                    Finding::one_of(&[NetworkMtu, Unreachable], with(&[full_size]), Test::Probe)
                }
            };
        }
        if answered > 0 || connects == Some(true) {
            let dead_port = dead.local_port;
            let sibling = (answered > 0).then_some(Fact::SiblingAnswered {
                dead_port,
                answered,
            });
            return Finding::of(
                ConnectionDead,
                with(sibling.as_slice()),
                &[Unreachable, ServerStuck],
            );
        }
        // The path may also have come back since TCP's last try, which can be minutes old.
        if self.is_ended_by_replacing(dead) {
            let facts = with(&[Fact::Replaced]);
            return Finding::one_of(&[Unreachable, ConnectionDead], facts, Test::ProbeInStall);
        }
        if siblings > 0 && connects.is_none() {
            let idle = Fact::SiblingsIdle { idle: siblings };
            return Finding::one_of(&[Unreachable, ConnectionDead], with(&[idle]), Test::Probe);
        }
        Finding::of(Unreachable, with(&[]), &[ServerSlow, ServerStuck])
    }

    fn of_failed_connections(&self) -> Option<Finding> {
        let (error, fact) = self.error().filter(|_| !self.route.is_proxied)?;
        let facts = [fact].into_iter().chain(self.probed());
        match error {
            "ECONNREFUSED" => Some(Finding::of(ServerRefusing, facts, &[Unreachable])),
            "ETIMEDOUT" | "EHOSTUNREACH" | "ENETUNREACH" | "EHOSTDOWN" | "ENETDOWN" => {
                Some(Finding::of(Unreachable, facts, &[ServerSlow, ServerStuck]))
            }
            _ => None,
        }
    }

    fn of_no_connection(&self) -> Finding {
        let facts = [Fact::NoConnection].into_iter().chain(self.probed());
        match self.probe() {
            _ if self.route.is_proxied => {
                let candidates = [ProxyStuck, ServerRefusing, Unreachable];
                Finding::one_of(&candidates, [Fact::NoUpstream], Test::ReadProxyLog)
            }
            Some(probe) if probe.was_refused => Finding::of(ServerRefusing, facts, &[Unreachable]),
            Some(probe) if probe.handshake_ns.is_none() => {
                Finding::of(Unreachable, facts, &[ServerRefusing])
            }
            Some(_) => {
                Finding::one_of(&[ServerRestarted, ConnectionDead], facts, Test::TraceLonger)
            }
            None => Finding::one_of(&[ServerRefusing, Unreachable], facts, Test::Probe),
        }
    }

    /// `None` if it was too brief to be an outage.
    fn judge(&self) -> Option<Finding> {
        if let Some(finding) = self.of_local_end() {
            return Some(finding);
        }
        let failed = self.of_failed_connections();
        if failed.as_ref().is_some_and(|it| it.fault == ServerRefusing) {
            return failed;
        }
        let is_dead = |it: &Connection| match it.state {
            TcpState::Connecting => it.timeouts >= 2,
            _ if self.is_lossy(it) => failures(it) >= DEAD_TIMEOUTS_IF_LOSSY,
            _ => failures(it) >= DEAD_TIMEOUTS,
        };
        // An old connection says more than the attempts to replace it.
        let worst = self.connections().max_by_key(|(_, it)| {
            (
                is_dead(it),
                it.state != TcpState::Connecting && is_dead(it),
                failures(it),
            )
        });
        if let Some((sample, dead)) = worst.filter(|(_, it)| is_dead(it)) {
            return Some(self.of_silence(sample, dead));
        }
        if failed.is_some() {
            return failed;
        }
        if let Some((_, it)) = self.connections().find(|(_, it)| has_hole(it)) {
            let ns = ms_as_ns(it.received_ms_ago);
            return Some(
                match it.acked_ms_ago.saturating_add(STUCK_MS) < it.received_ms_ago {
                    true => Finding::of(
                        NetworkMtu,
                        [Fact::Hole { ns }, Fact::SmallAcknowledged],
                        &[ServerStuck],
                    ),
                    false => Finding::one_of(
                        &[NetworkMtu, Unreachable],
                        [Fact::Hole { ns }],
                        Test::LargePing,
                    ),
                },
            );
        }
        let is_long_shut = |it: &Connection| is_shut(it) && it.sent_ms_ago >= STUCK_MS;
        if let Some((_, shut)) = self.connections().find(|(_, it)| is_long_shut(it)) {
            let unsent_bytes = shut.unsent_bytes;
            let facts = [Fact::WindowShut { unsent_bytes }]
                .into_iter()
                .chain(self.probed());
            return Some(Finding::of(
                ServerStuck,
                facts,
                &[Unreachable, NetworkSaturated],
            ));
        }
        let last = self.samples().last()?;
        if self.route.is_proxied && is_connected(&self.route, last) {
            let mut samples = self.samples().iter();
            let holding = samples.rfind(|sample| is_not_forwarded(&self.route, sample));
            let is_unread = self.is_lasting(|sample| unread_by_proxy(sample) > 0);
            if let Some(sample) = holding.or(is_unread.then_some(last)) {
                return Some(self.of_stuck_process(sample));
            }
        }
        if self
            .samples()
            .iter()
            .any(|it| self.route.connections(it).is_empty())
        {
            return Some(self.of_no_connection());
        }
        let (sample, ailing) = worst.filter(|(_, it)| failures(it) > 0 && !self.is_lossy(it))?;
        (self.span.end == i64::MAX).then(|| {
            let facts = self.of_silence(sample, ailing).facts.into_iter().take(1);
            Finding::one_of(&[Unreachable, NetworkLoss], facts, Test::TraceLonger)
        })
    }
}

pub fn outages(route: Route) -> Vec<Outage> {
    let samples = &route.peer.samples;
    let troubled = Vec::from_iter(samples.iter().map(|sample| is_troubled(&route, sample)));
    let (mut outages, mut end) = (Vec::new(), 0usize);
    for run in troubled.chunk_by(|a, b| a == b) {
        let start = end;
        end += run.len();
        let span = start
            .checked_sub(1)
            .map_or(i64::MIN, |before| samples[before].at_ns)
            ..samples.get(end).map_or(i64::MAX, |after| after.at_ns);
        let trouble = Trouble {
            route,
            run: start..end,
            span: span.clone(),
        };
        let finding = run[0].then(|| trouble.judge()).flatten();
        if let Some(mut finding) = finding {
            let (looks, ns) = (
                run.len() as u64,
                samples[end - 1].at_ns.abs_diff(samples[start].at_ns),
            );
            let is_wanted = finding.facts.len() < 2 && looks > 1;
            finding
                .facts
                .extend(is_wanted.then_some(Fact::Lasted { looks, ns }));
            outages.push(Outage { span, finding });
        }
    }
    outages
}
