//! Each measured fact as a sentence. Every name in them is harmless.

use crate::analysis::finding::{Basis, Fact, Work};
use crate::capture::{Probe, Process, Recall};
use crate::output::names::{self, plain};
use crate::output::units::{bytes as size, count, duration};

fn probed(probe: &Probe) -> String {
    match (
        probe.handshake_ns.map(duration),
        probe.reply_ns.map(duration),
    ) {
        _ if probe.was_refused => "A new connection was refused.".into(),
        (None, _) => "A new connection got no answer either.".into(),
        (Some(made), None) => {
            format!("A new connection was made in {made}, and its NULL call got no reply.")
        }
        (Some(made), Some(answered)) => {
            format!(
                "A new connection was made in {made}, and its NULL call was answered in {answered}."
            )
        }
    }
}

pub fn process(process: &Process) -> String {
    format!("{} ({})", names::task(&process.name), process.pid)
}

/// `WRITE from 10.0.0.5 on /srv/a (/dev/sdb1)`.
pub fn work(work: &Work) -> String {
    let export = work
        .export
        .iter()
        .map(|it| format!(" on {} ({})", plain(&it.path), plain(&it.device)));
    format!(
        "{} from {}{}",
        plain(&work.op),
        plain(&work.client),
        String::from_iter(export)
    )
}

fn recalled(recall: &Recall) -> String {
    let time = duration(recall.lasted_ns());
    match &*recall.client {
        "" => format!(
            "A delegation of inode {} has been under recall for {time}.",
            plain(&recall.inode)
        ),
        client => format!(
            "{} ({}) kept its delegation of {} for at least {time} after the recall.",
            plain(client),
            plain(&recall.client_name),
            plain(&recall.file),
        ),
    }
}

/// Where a thread of the server waited, or turned a request down.
pub fn server_function(fact: &Fact) -> Option<&str> {
    match fact {
        Fact::ServerWait { function, .. } | Fact::Refused { function, .. } => Some(function),
        _ => None,
    }
}

/// `far_end` is the address beyond the network, and `port` the one that was mounted.
pub fn sentence(fact: &Fact, far_end: &str, port: u16) -> String {
    let far_end = plain(far_end);
    match *fact {
        Fact::RoundTrip { ns, basis } => match (duration(ns), basis) {
            (time, Basis::Shortest) => format!("TCP's shortest round trip to {far_end} is {time}."),
            (time, Basis::Handshake) => {
                format!("A new connection to {far_end} showed a round trip of {time}.")
            }
            (time, Basis::Acknowledgements) => {
                format!(
                    "Even TCP's acknowledgements from {far_end} took {time}, longer than a server holds them back."
                )
            }
        },
        Fact::MeanReply { replies, ns } => format!(
            "{} took {} on average.",
            count(replies, "call"),
            duration(ns)
        ),
        Fact::ServerTime {
            ref op,
            reply_ns,
            server_ns,
        } => format!(
            "{} took {}, and {} of that was at the server.",
            plain(op),
            duration(reply_ns),
            duration(server_ns),
        ),
        Fact::Undivided { ns, shortest_ns } => format!(
            "Nothing shows where {} of each went. TCP's shortest round trip, {}, may be out of date.",
            duration(ns),
            duration(shortest_ns),
        ),
        Fact::Resent {
            resent: 0,
            sent,
            out_of_order: 0,
        } => format!("None of {} had to be sent again.", count(sent, "segment")),
        Fact::Resent {
            resent,
            sent,
            out_of_order,
        } => {
            format!(
                "{resent} of {sent} segments to {far_end} were sent again, and {out_of_order} arrived behind a hole."
            )
        }
        Fact::TypicalWait { ns } => format!(
            "Half of the waits for a reply took {} or less.",
            duration(ns)
        ),
        Fact::Delivered {
            bytes_per_s,
            is_outward,
        } => {
            let (rate, way) = (
                bytes_per_s as f64 * 8e-6,
                if is_outward { "to" } else { "from" },
            );
            format!("Data flowed {way} {far_end} at a steady {rate:.1} Mbit/s.")
        }
        Fact::Queued { bytes } => format!("Up to {} waited behind it in the socket.", size(bytes)),
        Fact::AlwaysArriving => "It was arriving at nearly every look, between replies too.".into(),
        Fact::UnreadHere => "Replies had arrived, and lay unread in this host's socket.".into(),

        Fact::Unacknowledged {
            bytes,
            timeouts,
            silent_ns,
        } => format!(
            "{} to {far_end} went unacknowledged through {}; it was last heard {} before.",
            size(bytes),
            count(timeouts, "TCP timeout"),
            duration(silent_ns),
        ),
        Fact::ProbesUnanswered { probes } => {
            format!("{far_end} did not answer {}.", count(probes, "TCP probe"))
        }
        Fact::Connecting { attempts } => format!(
            "{far_end} did not answer {} to connect.",
            count(attempts, "attempt")
        ),
        Fact::ConnectionFailed { ref error, times } => {
            format!("{} ended in {}.", count(times, "connection"), plain(error))
        }
        Fact::NoConnection => {
            format!("There was no connection to {far_end}, and no attempt at one was seen.")
        }
        Fact::Lasted { looks, ns } => format!(
            "The trouble showed at {looks} looks in a row, over {}.",
            duration(ns)
        ),
        Fact::FullSizeLost { mss } => {
            format!("They are this connection's first full segments, of {mss} bytes.")
        }
        Fact::SmallAcknowledged => "Small segments got through.".into(),
        Fact::Hole { ns } => format!(
            "A segment from {far_end} has been missing for {}, while later ones arrived.",
            duration(ns)
        ),
        Fact::OnlySmallReceived { largest, offered } => {
            format!(
                "This host invites segments of {offered} bytes, and has seen none above {largest} lately."
            )
        }
        Fact::SiblingAnswered {
            dead_port,
            answered,
        } => format!(
            "That is the connection from port {dead_port}; meanwhile {} to the same server got answers.",
            count(answered, "other"),
        ),
        Fact::SiblingsIdle { idle } => format!(
            "Nothing was sent meanwhile on {} to it.",
            count(idle, "other connection")
        ),
        Fact::Replaced => {
            "That connection was given up, and a new one was accepted at the first try.".into()
        }
        Fact::WindowShut { unsent_bytes } => {
            format!(
                "{far_end} has shut its TCP window, so it is up and not reading; {} waits.",
                size(unsent_bytes)
            )
        }
        Fact::AllAcknowledged { waited_ns } => {
            format!(
                "{far_end} acknowledged every byte, and a request went unanswered for {}.",
                duration(waited_ns)
            )
        }
        Fact::RepliesMeanwhile { replies: 0 } => "It answered no other call meanwhile.".into(),
        Fact::RepliesMeanwhile { replies } => {
            format!("It answered {} meanwhile.", count(replies, "other call"))
        }
        Fact::Probed(ref probe) => probed(probe),

        Fact::NothingListens => {
            format!("Nothing on this host listens on port {port}, which was mounted.")
        }
        Fact::Process(ref it) if it.is_stopped() => {
            format!("{} is stopped (state {}).", process(it), it.state)
        }
        Fact::Process(ref it) => format!(
            "{} is in state {}.",
            process(it),
            plain(&it.state.to_string())
        ),
        Fact::Unread { bytes } => format!("{} lay unread in its sockets.", size(bytes)),
        Fact::NotForwarded => "It has sent nothing on since our last request.".into(),
        Fact::NoUpstream => {
            format!("Port {port} is open, but no connection from its proxy to a server was seen.")
        }

        Fact::Grace => {
            "The server answered GRACE, as it does only after a restart or a failover.".into()
        }
        Fact::Reclaimed => "The client had to take a new lease.".into(),
        Fact::Connects { times: 0 } => "Its connection stayed up throughout.".into(),
        Fact::Connects { times } => format!("It made {}.", count(times, "new connection")),
        Fact::NewLeases { times } => {
            format!("The client lost its lease, and took a new one {times} times.")
        }
        Fact::LeaseLost => {
            "The client had to recover its state, and what upset it was not seen.".into()
        }
        Fact::LeaseExpired => {
            "The client found that its lease had expired, and had to take a new one.".into()
        }
        Fact::AskedToRetry => {
            "The server told the client to try again later, which it does while it recalls \
            a file from another user, and when it is busy."
                .into()
        }
        Fact::HelperWait { ref function, ns } => format!(
            "A task waited {} for a helper, in {}.",
            duration(ns),
            plain(function)
        ),
        Fact::NoSlot => "RPCs queued here because all slots were taken.".into(),
        Fact::NoWorker => "RPCs waited here for the client's own workers.".into(),
        Fact::Locked { ref function, .. } => format!(
            "Tasks waited in {} for what another one held.",
            plain(function)
        ),
        Fact::Avoidable(ref saving) => format!(
            "{} of {} were due to {}. They took {} each, and {} in all.",
            saving.rpcs,
            count(saving.all_rpcs, "RPC"),
            plain(saving.option.as_deref().unwrap_or_default()),
            duration(saving.time_ns / saving.rpcs.max(1)),
            duration(saving.time_ns),
        ),
        Fact::Failures { errors, timeouts } => {
            format!(
                "The mount counted {}, and {} failed.",
                count(timeouts, "RPC timeout"),
                count(errors, "call")
            )
        }
        Fact::Logged(ref text) => format!("The kernel logged \"{}\".", plain(text)),

        Fact::ServerWait {
            ref function,
            ref caller,
            work: ref served,
            ns,
        } => {
            let under = (caller != function).then(|| format!(", under {}", plain(caller)));
            format!(
                "nfsd waited{} in {}{}, while it served {}.",
                String::from_iter((ns > 0).then(|| format!(" {}", duration(ns)))),
                plain(function),
                under.unwrap_or_default(),
                work(served),
            )
        }
        Fact::AllBusy {
            threads,
            requests,
            longest_ns,
        } => format!(
            "{} waited up to {} for one of the server's {}.",
            count(requests, "request"),
            duration(longest_ns),
            count(threads.into(), "thread"),
        ),
        Fact::UnreadAtServer {
            threads,
            connections,
            bytes,
        } => format!(
            "{} of requests lay unread on {}, with none of the server's {} free.",
            size(bytes),
            count(connections, "connection"),
            count(threads.into(), "thread"),
        ),
        Fact::HeldBy {
            work: ref held,
            percent,
        } => {
            format!(
                "Meanwhile {percent}% of the threads' time went to {}.",
                work(held)
            )
        }
        Fact::PutAside => "nfsd put the request aside until a helper answered.".into(),
        Fact::Recalled(ref recall) => recalled(recall),
        Fact::Refused {
            ref function,
            times,
        } => format!(
            "nfsd turned {} for that file down, in {}.",
            count(times, "request"),
            plain(function),
        ),
        Fact::InGrace => {
            "nfsd was in its grace period, in which it grants no new opens or locks.".into()
        }
        Fact::NotAtServer { ns } => format!(
            "{} of one wait passed between the client's socket and nfsd's.",
            duration(ns)
        ),

        Fact::NoEvidence => "The capture holds no evidence on its connections.".into(),
        Fact::NoConnectionSeen => "These waits could not be tied to a TCP connection.".into(),
        Fact::TooBrief => {
            "The connection showed no fault, and too little happened on it to judge.".into()
        }
        Fact::OtherServers => "The mount uses pNFS, and its data servers were not examined.".into(),
    }
}
