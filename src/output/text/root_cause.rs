//! Root causes in words: what is broken, the evidence, and one step that mends it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::phrases::in_advice;
use super::{advice, facts, phrases, savings};
use crate::analysis::cause::{Cause, Diagnosis};
use crate::analysis::chain::Chains;
use crate::analysis::diagnosis::Diagnoses;
use crate::analysis::finding::{Fact, Fault, Test};
use crate::analysis::root_cause::{Moment, RootCause, RootCauses};
use crate::analysis::verdict::heaviest_file;
use crate::capture::{Capture, PairId, SourceId};
use crate::output::names::plain;
use crate::output::units::{count, duration, percent};

pub const MAX_SHOWN: usize = 3;

/// What it means, and the step that mends it, whose blanks `fill` fills in.
fn words(fault: Fault) -> (&'static str, &'static str) {
    match fault {
        Fault::NetworkLatency => (
            "The network's round trip is long",
            "Have the network's owner shorten the route to {server}, or mount a server that is nearer.",
        ),
        Fault::NetworkLoss => (
            "The network loses packets",
            "Have the network's owner find the link that drops packets between this host and {server}.",
        ),
        Fault::NetworkSaturated => (
            "The link to the server is full",
            "Move less data at once, or get more bandwidth between this host and {server}.",
        ),
        Fault::NetworkMtu => (
            "The network drops large packets, and does not say so",
            "Lower the MTU of both ends to what the path to {server} carries, or mend the hop that drops them.",
        ),
        Fault::Unreachable => (
            "The network to the server is cut, or its host is down, which looks the same",
            "Restore the route or firewall rule to {server}, or start its host.",
        ),
        Fault::ConnectionDead => (
            "The network drops one connection, while the server can be reached",
            "Find the firewall, NAT or link that lost this connection to {server}. `ss -K` on it makes the client connect anew.",
        ),
        Fault::ServerRefusing => (
            "The server's host is up, and refuses connections",
            "Start NFS on {server}; if it runs, remove the firewall rule that rejects this host.",
        ),
        Fault::ServerSlow => (
            "The server is slow to answer",
            "Hand this to the owner of {server}. On Linux, `offwake-nfs --nfsd 10` there names the cause, and `report` joins both captures.",
        ),
        Fault::ServerStuck => (
            "The server has the requests, and does not answer",
            "Have the owner of {server} free its export or its NFS threads. On Linux, `offwake-nfs --nfsd 10` there names the cause, and `report` joins both captures.",
        ),
        Fault::ServerRestarted => (
            "The server restarted or failed over",
            "Wait for its grace period to end, usually within 90 s, and find out why {server} restarted.",
        ),
        Fault::ServerThreads => (
            "Every thread of the server is busy, and requests queue",
            "Give {server} more threads (`rpc.nfsd N`, and `threads` in /etc/nfs.conf), or slow down {busy client}.",
        ),
        Fault::ServerStorage => (
            "The server's storage is slow",
            "Mend or unload the storage behind {export} on {server}, or move the export to a faster device.",
        ),
        Fault::ServerFrozen => (
            "An exported filesystem is frozen",
            "Thaw {export} on {server} with `fsfreeze --unfreeze`, or let the snapshot or backup that froze it end.",
        ),
        Fault::ServerHelper => (
            "A helper program on the server does not answer",
            "Restart rpc.mountd on {server}, or mend the DNS or LDAP that it or rpc.idmapd waits for.",
        ),
        Fault::DelegationUnreturned => (
            "A client does not give back a file that the server has recalled",
            "Mend {holding client}, or its way to {server}. Otherwise the server takes {recalled file} back when the lease ends, usually within 90 s.",
        ),
        Fault::ProxyDown => (
            "The proxy on this host is not running",
            "Start the proxy again. On EFS, amazon-efs-mount-watchdog does that, so restart it.",
        ),
        Fault::ProxyStuck => (
            "The proxy on this host does not pass requests on",
            "Continue {proxy} with `kill -CONT` if it is stopped; otherwise restart it.",
        ),
        Fault::DuplicateClientId => (
            "Another client has this one's name, and each takes the other's lease",
            "Give this host a name, or an nfs.nfs4_unique_id, that no other client of {server} has, and mount again.",
        ),
        Fault::HelperStuck => (
            "A helper on this host does not answer the kernel",
            "Restart rpc.gssd for Kerberos, or mend the DNS or LDAP that it or nfsidmap waits for.",
        ),
        Fault::ClientBusy => (
            "This host holds its own requests up",
            "Free this host's CPUs of whatever keeps the NFS client's workers from running.",
        ),
        Fault::MountOptions => ("An option of the mount makes needless round trips", ""),
        Fault::Contention => (
            "Tasks wait for each other",
            "Have the tasks hold {file} for less time, or spread them over several.",
        ),
        // Only pasted text shows these, and `explain` has its own words for them.
        Fault::KernelFault
        | Fault::NetworkCard
        | Fault::Credentials
        | Fault::ExportRefused
        | Fault::ServerMisbehaving
        | Fault::Undetermined => ("The evidence does not decide", ""),
    }
}

fn test(test: Test) -> &'static str {
    match test {
        Test::Probe => {
            "Run this again with --probe, which settles it with one new connection to {server}."
        }
        Test::ProbeInStall => {
            "It is over. If it comes again, `offwake-nfs now --probe` settles it while it lasts."
        }
        Test::TraceAgain => "Trace the stall again with this release, which gathers the evidence.",
        Test::TraceLonger => "Trace for 20 s or more; a longer look settles it.",
        Test::LargePing => {
            "`ping -M do -s SIZE {address}`, at this host's MTU less 28, settles it: no answer means the MTU."
        }
        Test::MeasureLink => {
            "`offwake-nfs top --nfsd` on {server} settles it: if its times are short, the link is full."
        }
        Test::AskServer => {
            "The server's side settles it: read its log, or run `offwake-nfs events --nfsd` on {server}."
        }
        Test::ReadProxyLog => "The proxy's log settles it; on EFS it is in /var/log/amazon/efs.",
    }
}

pub fn ids(faults: &[Fault]) -> Vec<&'static str> {
    faults.iter().map(|fault| fault.id()).collect()
}

/// One root cause, ready for any format.
pub struct Told {
    pub fault: Fault,
    /// Without evidence of the connection, a cause's own next step says more than this one.
    pub has_evidence: bool,
    pub sentence: String,
    pub evidence: Vec<String>,
    pub ruled_out: Vec<&'static str>,
    pub next: String,
    pub json: Value,
    pub source: SourceId,
    pub candidates: Vec<Fault>,
    /// What is broken, without its id.
    pub meaning: &'static str,
    /// `59% of the 8.05 s of waiting for NFS`.
    pub weight: String,
    /// `server 10.0.3.7`, or `the server`.
    pub server: String,
    /// The one with the most time is first.
    pub mounts: Vec<String>,
    pub pairs: BTreeSet<PairId>,
    pub blocked_ns: u64,
}

/// `/mnt/efs (server fs-0123, through stunnel (812) to 10.0.3.7)`.
fn place(capture: &Capture, cause: &RootCause) -> Option<String> {
    let file_system = cause
        .route
        .and_then(|route| route.peer.file_system.as_deref());
    let mut server = format!("server {}", plain(file_system.or(cause.server)?));
    if let Some((route, proxy)) = cause.route.and_then(|it| Some((it, it.proxy()?))) {
        server += &format!(
            ", through {} to {}",
            facts::process(proxy),
            plain(route.far_end())
        );
    }
    let mut text = match (
        cause.mount.map(|mount| plain(&mount.path)),
        cause.mounts.len(),
    ) {
        (None, _) => server,
        (Some(path), ..=1) => format!("{path} ({server})"),
        (Some(path), mounts) => format!("{mounts} mounts, above all {path} ({server})"),
    };
    if capture.is_merged() && cause.server != Some(&capture.meta_of(cause.source).host) {
        text += &format!(" of {}", phrases::source(capture, cause.source));
    }
    Some(text)
}

/// The server's, beyond any proxy.
fn address<'a>(cause: &RootCause<'a>) -> Option<&'a str> {
    cause.route.map(|route| route.far_end()).or(cause.server)
}

/// Names what a step speaks of, where the facts have it.
fn fill(text: &str, capture: &Capture, cause: &RootCause, server: &str) -> String {
    let facts = || cause.finding.facts.iter();
    let recall = facts().find_map(|fact| match fact {
        Fact::Recalled(recall) if !recall.client.is_empty() => Some(recall),
        _ => None,
    });
    let busy_client = facts().find_map(|fact| match fact {
        Fact::HeldBy { work, .. } => Some(format!("client {}, which holds them", work.client)),
        _ => None,
    });
    let export = facts().find_map(|fact| match fact {
        Fact::ServerWait { work, .. } => Some(work.export.as_ref()?.path.clone()),
        _ => None,
    });
    let file = || heaviest_file(capture, &Vec::from_iter(cause.pairs.iter().copied()));
    let blank = |name: &str| {
        let (found, otherwise) = match name {
            "busy client" => (busy_client.clone(), "the client that holds them"),
            "holding client" => (
                recall.map(|it| format!("client {}", it.client)),
                "that client",
            ),
            "recalled file" => (recall.map(|it| it.file.clone()), "the file"),
            "export" => (export.clone(), "the export"),
            "proxy" => (
                cause.route.and_then(|it| it.proxy()).map(facts::process),
                "the proxy",
            ),
            "file" => (
                file().map(|it| format!("{} or its directory", it.0)),
                "the file or directory",
            ),
            "address" => (address(cause).map(Into::into), "SERVER"),
            _ => (None, server),
        };
        in_advice(
            found
                .as_deref()
                .filter(|it| !it.is_empty())
                .unwrap_or(otherwise),
        )
    };
    let parts = text.split(['{', '}']).enumerate();
    String::from_iter(parts.map(|(at, part)| {
        if at % 2 == 1 {
            blank(part)
        } else {
            part.into()
        }
    }))
}

/// For tasks that wait for each other; `None` if no holder of their lock was seen.
fn contended(chains: &Chains, cause: &RootCause, kind: Cause) -> Option<String> {
    let pairs = cause.pairs.iter().copied();
    let pairs = Vec::from_iter(pairs.filter(|&id| chains.diagnoses.of_pair(id).cause == kind));
    let has_holder = || !chains.of_pairs(pairs.iter().copied()).links().is_empty();
    let diagnosis = pairs
        .first()
        .map_or(Diagnosis::of(kind), |&id| chains.diagnoses.of_pair(id));
    (matches!(kind, Cause::FileLock | Cause::StateidOrder)
        || kind == Cause::VfsLock && has_holder())
    .then(|| advice::step(chains, diagnosis, &pairs))
}

fn next(chains: &Chains, cause: &RootCause, server: &str) -> String {
    let (capture, finding) = (chains.diagnoses.capture, &cause.finding);
    let text = match (finding.test, finding.facts.first()) {
        (Some(wanted), _) => test(wanted),
        (_, Some(Fact::Avoidable(saving))) => return savings::change(capture, saving),
        (_, Some(Fact::NoSlot)) => {
            "Run fewer tasks on this mount at once, or raise nfs.max_session_slots (before v4.1, \
             sunrpc.tcp_max_slot_table_entries) and the server's limit."
        }
        (_, Some(&Fact::Locked { cause: kind, .. })) => match contended(chains, cause, kind) {
            Some(step) => return step,
            None => words(finding.fault).1,
        },
        _ => words(finding.fault).1,
    };
    let has_probe = cause.route.is_some_and(|route| route.peer.probe.is_some());
    let hint = match finding.fault {
        Fault::Unreachable if !has_probe => " --probe tells whether only this connection is dead.",
        _ => "",
    };
    fill(text, capture, cause, server) + hint
}

fn tell(chains: &Chains, cause: &RootCause, all_ns: u64, moment: Moment) -> Told {
    let capture = chains.diagnoses.capture;
    let (finding, peer) = (&cause.finding, cause.route.map(|route| route.peer));
    let address = address(cause);
    let far_end = address.unwrap_or("the server");
    let server = address.map_or(far_end.into(), |it| format!("server {}", plain(it)));
    let port = peer.map_or(0, |peer| peer.port);
    let mut evidence = Vec::from_iter(
        finding
            .facts
            .iter()
            .map(|it| facts::sentence(it, far_end, port)),
    );
    if finding.facts.contains(&Fact::NoConnectionSeen) {
        let own = capture
            .evidence
            .iter()
            .filter(|it| it.source == cause.source);
        evidence.extend(
            own.flat_map(|it| &it.gaps)
                .map(|gap| plain(gap).into_owned()),
        );
    }
    let weight = match moment {
        Moment::Window => {
            let share = percent(cause.blocked_ns, all_ns);
            format!("{share} of the {} of waiting for NFS", duration(all_ns))
        }
        Moment::Instant if cause.tasks == 0 => "no thread waits".into(),
        Moment::Instant => count(cause.tasks as u64, "task"),
    };
    let on = place(capture, cause).map_or(String::new(), |place| format!(", on {place}"));
    let (id, meaning) = (finding.fault.id(), words(finding.fault).0);
    let claim = match finding.fault {
        Fault::Undetermined if finding.facts.contains(&Fact::LeaseExpired) => {
            "This host's lease expired, for a reason that was not seen".into()
        }
        Fault::Undetermined => format!("It may be {}", ids(&finding.candidates).join(" or ")),
        _ => meaning.into(),
    };
    let (sentence, next) = (
        format!("{claim} ({id}): {weight}{on}."),
        next(chains, cause, &server),
    );
    let proxy = cause.route.and_then(|route| Some((route, route.proxy()?)));
    let json = json!({
        "id": finding.fault.id(),
        "where": <&str>::from(finding.fault.place()),
        "explanation": words(finding.fault).0,
        "blocked_ns": (moment == Moment::Window).then_some(cause.blocked_ns),
        "tasks": cause.tasks,
        "per_reply_ns": finding.per_reply_ns,
        "host": capture.meta_of(cause.source).host,
        "mount": cause.mount.map(|mount| &mount.path),
        "server": cause.server,
        "port": peer.map(|peer| peer.port),
        "file_system": peer.and_then(|peer| peer.file_system.as_ref()),
        "via": proxy.map(|(route, it)| json!({"process": it.name, "pid": it.pid, "upstream": route.far_end()})),
        "server_function": finding.facts.iter().find_map(facts::server_function),
        "evidence": evidence,
        "ruled_out": ids(&finding.ruled_out),
        "candidates": ids(&finding.candidates),
        "next": next,
    });
    let others = (cause.mounts.iter().copied()).filter(|&mount| Some(mount) != cause.mount);
    let mounts = cause.mount.into_iter().chain(others);
    Told {
        fault: finding.fault,
        has_evidence: finding.fault != Fault::Undetermined || cause.route.is_some(),
        sentence,
        evidence,
        ruled_out: ids(&finding.ruled_out),
        next,
        json,
        source: cause.source,
        candidates: finding.candidates.clone(),
        meaning,
        weight,
        server,
        mounts: mounts.map(|mount| mount.path.clone()).collect(),
        pairs: cause.pairs.clone(),
        blocked_ns: cause.blocked_ns,
    }
}

pub fn tell_all(chains: &Chains, moment: Moment) -> Vec<Told> {
    tell_each(chains, &RootCauses::of(chains, moment), moment)
}

pub fn tell_each(chains: &Chains, causes: &RootCauses, moment: Moment) -> Vec<Told> {
    let each = causes.list.iter();
    each.map(|cause| tell(chains, cause, causes.blocked_ns, moment))
        .collect()
}

pub fn of_capture(capture: &Capture) -> Vec<Told> {
    tell_all(&Chains::new(&Diagnoses::new(capture)), Moment::Window)
}

/// That of the weightiest root cause, if it rests on evidence.
#[cfg_attr(not(feature = "record"), allow(dead_code))]
pub fn next_step(told: &[Told]) -> Option<&str> {
    told.first()
        .filter(|it| it.has_evidence)
        .map(|it| &*it.next)
}

/// The weightiest few, and a line for the rest.
pub fn shown(told: &[Told]) -> (&[Told], Option<String>) {
    let (shown, rest) = told.split_at(told.len().min(MAX_SHOWN));
    (shown, phrases::more(rest.len()))
}

/// A paragraph for each.
#[cfg_attr(not(feature = "record"), allow(dead_code))]
pub fn paragraphs(told: &[Told]) -> Vec<Vec<String>> {
    paragraphs_after(told, None)
}

/// As `paragraphs`, where one step has been `said` already.
pub fn paragraphs_after(told: &[Told], said: Option<&str>) -> Vec<Vec<String>> {
    let (shown, more) = shown(told);
    let paragraphs = shown.iter().map(|it| {
        let mut lines = phrases::labelled("Root cause", &it.sentence);
        lines.extend(phrases::labelled_list("Evidence", &it.evidence));
        if !it.ruled_out.is_empty() {
            lines.extend(phrases::labelled("Ruled out", &it.ruled_out.join(", ")));
        }
        lines.extend(phrases::next_step(
            Some(&*it.next).filter(|&it| said != Some(it)),
        ));
        lines
    });
    paragraphs
        .chain(more.map(|more| phrases::labelled("Root cause", &more)))
        .collect()
}

pub fn json(told: &[Told]) -> Vec<&Value> {
    told.iter().map(|it| &it.json).collect()
}

/// The kernel's messages, each with its time from the start of the window.
pub fn kernel_log(capture: &Capture) -> Vec<Value> {
    let lines = capture.evidence.iter().flat_map(|evidence| {
        let host = &capture.meta_of(evidence.source).host;
        (evidence.kernel_log.iter())
            .map(move |line| json!({"host": host, "at_ns": line.at_ns, "text": plain(&line.text)}))
    });
    lines.collect()
}
