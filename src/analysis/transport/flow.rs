//! Divides the time of the replies that did come between the network and the server.

use std::collections::BTreeMap;

use super::burst::Burst;
use super::calls::{Calls, Tally};
use super::interval::{Interval, MS, from_us, is_bulk};
use super::round_trip;
use super::route::Route;
use super::wire::{Wire, inward_wire, is_disturbed, is_lossy, is_saturated};
use crate::analysis::finding::Fault::{self, *};
use crate::analysis::finding::{Basis, Fact, Finding, SLOW_REPLY_NS, Test};

pub struct Flow<'a> {
    route: Route<'a>,
    intervals: Vec<Interval<'a>>,
    by_op: BTreeMap<&'a str, Calls>,
    basis: Basis,
    wire: Wire,
}

impl<'a> Flow<'a> {
    pub fn new(route: Route<'a>, intervals: Vec<Interval<'a>>) -> Self {
        let wire = inward_wire(&intervals);
        let mut flow = Self {
            route,
            intervals: Vec::new(),
            by_op: BTreeMap::new(),
            basis: Basis::default(),
            wire,
        };
        let is_lossy = is_lossy(&intervals, wire);
        let active = intervals.iter().filter(|it| it.replies() > 0.0);
        let unread = (active.clone())
            .filter(|it| it.sample.connections.iter().any(|it| it.unread_bytes > 0));
        let is_unread = unread.count() * 2 > active.clone().count().max(2);
        let mut earlier_ack = None;
        for it in active {
            let is_near = |ack: f64| it.ack.max(ack) < 3.0 * it.ack.min(ack) + 3.0 * MS;

            let is_steady =
                !is_disturbed(it) && (is_near(it.ack_before) || earlier_ack.is_some_and(is_near));
            let bounds = match is_steady {
                true => {
                    let (bounds, basis) = round_trip::bounds(&route, it, earlier_ack);
                    flow.basis = flow.basis.max(basis);
                    bounds
                }
                // Without a timeout, every request was acknowledged before one passed.
                false if it.losses() == 0 => (it.shortest, from_us(it.main.timeout_us).max(it.ack)),
                false => (it.shortest, f64::MAX),
            };
            // A proxy that is short of CPU holds up every call that is passing through it.
            let in_proxy = it.in_proxy / it.replies() * (it.reply_time() / it.length).max(1.0);
            let burst = Burst::of(&route, it);
            let late = if is_unread { ClientBusy } else { ServerSlow };
            let whole = match () {
                () if is_saturated(it, wire) => Some(NetworkSaturated),
                () if is_lossy => Some(NetworkLoss),
                () if it.has_send_queue() && it.window_limited >= 0.5 => Some(ServerSlow),
                () => None,
            };
            for (op, sums) in it.calls() {
                let is_divisible = !is_bulk(sums) || wire == Wire::Idle;
                let most = bounds.1 * (1.0 + burst.round_trips_in(sums.count)) + in_proxy;
                let bounds = (bounds.0, if is_divisible { most } else { f64::MAX });
                let calls = flow.by_op.entry(op).or_default();
                match whole {
                    Some(fault) => calls.add_whole(sums, it.shortest, fault),
                    None => calls.add_divided(sums, bounds, late, is_steady),
                }
            }
            earlier_ack = Some(it.ack);
        }
        Self { intervals, ..flow }
    }

    /// Of these operations, or of all if none of them was answered.
    fn calls(&self, ops: &[&str]) -> Vec<(&'a str, &Calls)> {
        let all = self.by_op.iter().map(|(op, calls)| (*op, calls));
        let chosen = Vec::from_iter(all.clone().filter(|(op, _)| ops.contains(op)));
        if chosen.is_empty() {
            all.collect()
        } else {
            chosen
        }
    }

    fn tally(&self, ops: &[&str], fault: Fault) -> Tally {
        let mut sum = Tally::default();
        let tallies = self
            .calls(ops)
            .into_iter()
            .filter_map(|(_, it)| it.faults.get(&fault));
        tallies.for_each(|tally| sum.add(*tally));
        sum
    }

    pub fn mean_reply(&self, ops: &[&str]) -> Option<Fact> {
        let mut sum = Tally::default();
        self.calls(ops)
            .iter()
            .for_each(|(_, calls)| sum.add(calls.all));
        let (replies, ns) = (sum.replies as u64, sum.each(sum.reply_time));
        (replies > 0).then_some(Fact::MeanReply { replies, ns })
    }

    pub fn slowest_mean_ns(&self) -> Option<u64> {
        let means = self.by_op.values().map(|it| it.all.each(it.all.reply_time));
        means.max()
    }

    /// Each fault's share of these operations' time. What is left over is normal.
    pub fn shares(&self, ops: &[&str]) -> Vec<(Fault, f64)> {
        let (mut times, mut all, mut changing) = (BTreeMap::<Fault, f64>::new(), 0.0, 0.0);
        for (_, calls) in self.calls(ops) {
            (all, changing) = (all + calls.all.reply_time, changing + calls.changing);
            for (&fault, tally) in &calls.faults {
                *times.entry(fault).or_default() += tally.time;
            }
        }
        // The second in which a fault began is like those that follow.
        if changing > 0.0 && times.values().sum::<f64>() - changing >= changing / 4.0 {
            *times.entry(Undetermined).or_default() -= changing;
            all -= changing;
        }
        let shares = times.into_iter().map(|(fault, time)| (fault, time / all));
        shares.filter(|(_, share)| *share > 0.0).collect()
    }

    /// The parts of a reply's time that are known to be the network's and the server's.
    pub fn split(&self, op: &str, reply_ns: u64) -> Option<(u64, u64)> {
        let calls = self.by_op.get(op)?;
        let network_ns = calls.all.each(calls.all.time).min(reply_ns);
        let beyond = calls.all.reply_time - calls.all.time;
        let unknown_ns = calls.all.each(beyond - calls.served);
        // Losses and queues hit single calls, and nothing says which.
        let is_even = !calls
            .faults
            .keys()
            .any(|it| matches!(it, NetworkLoss | NetworkSaturated));
        let server_ns = match is_even && calls.served >= beyond / 2.0 {
            true => (reply_ns - network_ns).saturating_sub(unknown_ns),
            false => 0,
        };
        Some((network_ns, server_ns))
    }

    fn resent(&self) -> Fact {
        let sum = |count: fn(&Interval) -> u64| {
            self.intervals
                .iter()
                .map(count)
                .fold(0, u64::saturating_add)
        };
        Fact::Resent {
            resent: sum(|it| it.resent),
            sent: sum(|it| it.sent),
            out_of_order: sum(|it| it.out_of_order),
        }
    }

    fn delivery(&self) -> Vec<Fact> {
        let full = (self.intervals.iter()).filter(|it| is_saturated(it, self.wire));
        let sum = |value: fn(&Interval) -> f64| full.clone().map(value).sum::<f64>();
        let (outward, inward) = (sum(|it| it.bytes_out as f64), sum(|it| it.bytes_in as f64));
        let bytes_per_s = (outward.max(inward) * 1e9 / sum(|it| it.length)) as u64;
        let is_outward = outward > inward;
        let queue = match full.map(|it| it.main.queued_bytes).max() {
            Some(bytes) if is_outward => Fact::Queued { bytes },
            _ => Fact::AlwaysArriving,
        };
        vec![
            Fact::Delivered {
                bytes_per_s,
                is_outward,
            },
            queue,
        ]
    }

    /// For a fault that `shares` gave. `typical_ns` is the median wait for an RPC.
    pub fn finding(&self, fault: Fault, typical_ns: Option<u64>) -> Finding {
        let tally = self.tally(&[], fault);
        let each_ns = tally.each(tally.time);
        let reply = Fact::MeanReply {
            replies: tally.replies as u64,
            ns: tally.each(tally.reply_time),
        };
        let shortest_ns = self.intervals.last().map_or(0, |it| it.shortest as u64);
        let has = |fault| self.tally(&[], fault).time > tally.time / 10.0;
        let is_whole = self.intervals.iter().all(|it| it.losses() == 0);
        let not = |faults: &[Fault]| {
            let is_open =
                |it: Fault| has(it) || has(Undetermined) || it == NetworkLoss && !is_whole;
            Vec::from_iter(faults.iter().copied().filter(|&it| !is_open(it)))
        };
        let finding = match fault {
            NetworkLatency => {
                let round_trip = Fact::RoundTrip {
                    ns: each_ns,
                    basis: self.basis,
                };
                Finding::of(
                    fault,
                    [round_trip, reply, self.resent()],
                    &not(&[ServerSlow, NetworkLoss]),
                )
            }
            ServerSlow => {
                let ops = self
                    .by_op
                    .iter()
                    .filter_map(|(op, it)| Some((op, it.faults.get(&fault)?)));
                let slowest = ops.max_by(|a, b| a.1.time.total_cmp(&b.1.time));
                let served = slowest.map(|(op, it)| Fact::ServerTime {
                    op: op.to_string(),
                    reply_ns: it.each(it.reply_time),
                    server_ns: it.each(it.time),
                });
                let round_trip = Fact::RoundTrip {
                    ns: shortest_ns,
                    basis: Basis::Shortest,
                };
                let facts = served.into_iter().chain([round_trip, self.resent()]);
                Finding::of(fault, facts, &not(&[NetworkLatency, NetworkLoss]))
            }
            NetworkLoss => {
                let typical = typical_ns.map(|ns| Fact::TypicalWait { ns });
                let is_quick =
                    typical_ns.is_some_and(|ns| ns < SLOW_REPLY_NS.saturating_add(shortest_ns));
                let ruled_out = is_quick.then_some(ServerSlow);
                let facts = [self.resent(), reply].into_iter().chain(typical);
                return Finding::of(fault, facts, ruled_out.as_slice());
            }
            NetworkSaturated => {
                return Finding::of(
                    fault,
                    self.delivery().into_iter().chain([reply]),
                    &[Unreachable],
                );
            }
            ClientBusy => return Finding::of(fault, [Fact::UnreadHere, reply], &[]),
            _ => {
                return self.doubt(
                    reply,
                    Fact::Undivided {
                        ns: each_ns,
                        shortest_ns,
                    },
                );
            }
        };
        Finding {
            per_reply_ns: Some(each_ns),
            ..finding
        }
    }

    fn doubt(&self, reply: Fact, undivided: Fact) -> Finding {
        if self.intervals.iter().any(|it| it.losses() > 0) {
            let candidates = [NetworkLoss, NetworkLatency, ServerSlow];
            Finding::one_of(&candidates, [reply, self.resent()], Test::TraceLonger)
        } else if self.intervals.iter().any(Interval::has_bulk) {
            Finding::one_of(
                &[ServerSlow, NetworkSaturated],
                [reply, undivided],
                Test::MeasureLink,
            )
        } else {
            let can_probe = !self.route.is_proxied && self.route.probe().is_none();
            let test = if can_probe {
                Test::Probe
            } else {
                Test::AskServer
            };
            let proxy = self.route.is_proxied.then_some(ProxyStuck);
            let candidates = [&[NetworkLatency, ServerSlow], proxy.as_slice()].concat();
            Finding::one_of(&candidates, [reply, undivided], test)
        }
    }
}
