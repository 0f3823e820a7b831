//! What several hosts have in common, in words and in JSON.

use serde_json::{Value, json};

use super::phrases;
use crate::analysis::fleet::{Fleet, Spread, Stall};
use crate::capture::host_list;
use crate::output::names::plain;
use crate::output::units::{count, duration};

const MAX_HOSTS: usize = 8;
const MAX_STALLS: usize = 3;

fn clients(stall: &Stall) -> String {
    match stall.server {
        Some(server) => format!("{} clients of {}", stall.clients, plain(server)),
        None => format!("{} hosts", stall.clients),
    }
}

fn spread(stall: &Stall) -> String {
    let hosts = host_list(stall.hosts.iter().copied());
    let (hosts, clients) = (plain(&hosts), clients(stall));
    match stall.spread() {
        Spread::AllClients => format!("shared by all {clients}"),
        Spread::OneHost => format!("one host's: only {hosts} of the {clients}"),
        Spread::SomeClients => format!("on {} of the {clients}: {hosts}", stall.hosts.len()),
        Spread::OnlyClient => format!(
            "one host's: {hosts}, the only captured client of {}",
            plain(stall.server.unwrap_or("its server")),
        ),
    }
}

fn advice(stall: &Stall) -> &'static str {
    match stall.spread() {
        Spread::AllClients => "Look at the server, or at the network in front of it.",
        Spread::OneHost => "Look at that host: its workload, its mount and its path to the server.",
        Spread::SomeClients => "Look for what those hosts share: a file, a workload or a switch.",
        Spread::OnlyClient => "Capture a second client to tell the host from the server.",
    }
}

/// The largest stall, as a clause.
pub fn conclusion(fleet: &Fleet) -> String {
    match fleet.stalls.first() {
        Some(stall) => format!("the stall was {}", spread(stall)),
        None => format!("none of the {} hosts stalled", fleet.hosts.len()),
    }
}

pub fn summary(fleet: &Fleet) -> Vec<String> {
    let rows = fleet.hosts.iter().take(MAX_HOSTS).map(|host| {
        let mut facts = Vec::from_iter(host.leading_cause().map(|cause| cause.id().to_owned()));
        facts.extend((host.totals.waits > 0).then(|| count(host.totals.waits, "wait")));
        let state = if host.stalled() {
            "stalled"
        } else {
            "no stall"
        };
        facts.push(state.into());
        let time = duration(host.totals.blocked_ns);
        format!("{time:>7}  {} ({})", plain(host.name), facts.join(", "))
    });
    let hidden = fleet.hosts.len().saturating_sub(MAX_HOSTS);
    let more = (hidden > 0).then(|| format!("and {hidden} more"));
    let stalls = fleet.stalls.iter().take(MAX_STALLS).flat_map(|stall| {
        let time = duration(stall.slow_ns);
        let text = format!("{time}, {}. {}", spread(stall), advice(stall));
        phrases::labelled("Stall", &text)
    });
    [phrases::block("Hosts", rows.chain(more)), stalls.collect()].concat()
}

pub fn json(fleet: &Fleet) -> Value {
    let hosts = fleet.hosts.iter().map(|host| {
        json!({
            "host": host.name,
            "window_ns": host.window_ns,
            "blocked_ns": host.totals.blocked_ns,
            "waits": host.totals.waits,
            "cause": host.leading_cause().map(|cause| cause.id()),
            "stalled": host.stalled(),
        })
    });
    let stalls = fleet.stalls.iter().map(|stall| {
        json!({
            "server": stall.server,
            "spread": stall.spread().id(),
            "hosts": stall.hosts,
            "clients": stall.clients,
            "slow_ns": stall.slow_ns,
            "next": advice(stall),
        })
    });
    json!({
        "conclusion": conclusion(fleet),
        "hosts": Vec::from_iter(hosts),
        "stalls": Vec::from_iter(stalls),
    })
}
