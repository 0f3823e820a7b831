//! What can be broken, and the facts that show it. docs/root-causes.md has the long form.

use strum::{EnumIter, IntoStaticStr};

use super::cause::Cause;
use super::savings::Saving;
use crate::capture::{Export, Probe, Process, Recall, Request};

/// Replies that are quicker on average are no sign of a fault.
pub const SLOW_REPLY_NS: u64 = 20_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Fault {
    NetworkLatency,
    NetworkLoss,
    NetworkSaturated,
    NetworkMtu,
    Unreachable,
    ConnectionDead,
    ServerRefusing,
    ServerSlow,
    ServerStuck,
    ServerRestarted,
    ServerThreads,
    ServerStorage,
    ServerFrozen,
    ServerHelper,
    DelegationUnreturned,
    ProxyDown,
    ProxyStuck,
    DuplicateClientId,
    HelperStuck,
    ClientBusy,
    MountOptions,
    Contention,
    #[allow(clippy::enum_variant_names)] // The name is the id.
    KernelFault,
    NetworkCard,
    Credentials,
    ExportRefused,
    ServerMisbehaving,
    Undetermined,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Place {
    Network,
    Server,
    Proxy,
    Client,
    Application,
    Unknown,
}

impl Fault {
    pub fn id(self) -> &'static str {
        self.into()
    }

    /// The others come only from pasted text.
    #[cfg(feature = "record")]
    pub fn is_found_by_traces(self) -> bool {
        use Fault::*;
        !matches!(
            self,
            KernelFault | NetworkCard | Credentials | ExportRefused | ServerMisbehaving
        )
    }

    pub fn place(self) -> Place {
        use Fault::*;
        match self {
            NetworkLatency | NetworkLoss | NetworkSaturated | NetworkMtu | Unreachable
            | ConnectionDead => Place::Network,
            ServerRefusing | ServerSlow | ServerStuck | ServerRestarted | ServerThreads
            | ServerStorage | ServerFrozen | ServerHelper | DelegationUnreturned => Place::Server,
            ProxyDown | ProxyStuck => Place::Proxy,
            DuplicateClientId | HelperStuck | ClientBusy | MountOptions => Place::Client,
            KernelFault | NetworkCard | Credentials => Place::Client,
            ExportRefused | ServerMisbehaving => Place::Server,
            Contention => Place::Application,
            Undetermined => Place::Unknown,
        }
    }
}

/// How the network's round trip is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    /// TCP's shortest.
    #[default]
    Shortest,
    /// Acknowledgements that came later than any server holds them back.
    Acknowledgements,
    Handshake,
}

/// What a server's thread was doing.
#[derive(Clone, Debug, PartialEq)]
pub struct Work {
    pub client: String,
    pub op: String,
    pub export: Option<Export>,
}

impl From<&Request> for Work {
    fn from(request: &Request) -> Self {
        Self {
            client: request.client.clone(),
            op: request.op.clone(),
            export: request.export.clone(),
        }
    }
}

/// Something that was measured.
#[derive(Clone, Debug, PartialEq)]
#[rustfmt::skip]
pub enum Fact {
    RoundTrip { ns: u64, basis: Basis },
    MeanReply { replies: u64, ns: u64 },
    ServerTime { op: String, reply_ns: u64, server_ns: u64 },
    Undivided { ns: u64, shortest_ns: u64 },
    Resent { resent: u64, sent: u64, out_of_order: u64 },
    TypicalWait { ns: u64 },
    Delivered { bytes_per_s: u64, is_outward: bool },
    Queued { bytes: u64 },
    AlwaysArriving,
    UnreadHere,

    Unacknowledged { bytes: u64, timeouts: u64, silent_ns: u64 },
    ProbesUnanswered { probes: u64 },
    Connecting { attempts: u64 },
    ConnectionFailed { error: String, times: u64 },
    NoConnection,
    Lasted { looks: u64, ns: u64 },
    FullSizeLost { mss: u64 },
    SmallAcknowledged,
    Hole { ns: u64 },
    OnlySmallReceived { largest: u64, offered: u64 },
    SiblingAnswered { dead_port: u16, answered: u64 },
    SiblingsIdle { idle: u64 },
    Replaced,
    WindowShut { unsent_bytes: u64 },
    AllAcknowledged { waited_ns: u64 },
    RepliesMeanwhile { replies: u64 },
    Probed(Probe),

    NothingListens,
    Process(Process),
    Unread { bytes: u64 },
    NotForwarded,
    NoUpstream,

    Grace,
    Reclaimed,
    Connects { times: u64 },
    NewLeases { times: u64 },
    LeaseLost,
    LeaseExpired,
    AskedToRetry,
    HelperWait { function: String, ns: u64 },
    NoSlot,
    NoWorker,
    Locked { function: String, cause: Cause },
    Avoidable(Saving),
    Failures { errors: u64, timeouts: u64 },
    Logged(String),

    ServerWait { function: String, caller: String, work: Work, ns: u64 },
    AllBusy { threads: u32, requests: u64, longest_ns: u64 },
    UnreadAtServer { threads: u32, connections: u64, bytes: u64 },
    HeldBy { work: Work, percent: u64 },
    PutAside,
    Recalled(Recall),
    Refused { function: String, times: u64 },
    InGrace,
    NotAtServer { ns: u64 },

    /// The capture has no evidence at all, or none of these waits' connection.
    NoEvidence,
    NoConnectionSeen,
    TooBrief,
    OtherServers,
}

/// What would decide between the candidates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test {
    Probe,
    ProbeInStall,
    TraceAgain,
    TraceLonger,
    LargePing,
    MeasureLink,
    AskServer,
    ReadProxyLog,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub fault: Fault,
    pub facts: Vec<Fact>,
    pub ruled_out: Vec<Fault>,
    /// Only if it is undetermined.
    pub candidates: Vec<Fault>,
    pub test: Option<Test>,
    /// What it adds to each reply, where that was measured.
    pub per_reply_ns: Option<u64>,
}

impl Finding {
    pub fn of(fault: Fault, facts: impl IntoIterator<Item = Fact>, ruled_out: &[Fault]) -> Self {
        Self {
            fault,
            facts: facts.into_iter().collect(),
            ruled_out: ruled_out.into(),
            candidates: Vec::new(),
            test: None,
            per_reply_ns: None,
        }
    }

    pub fn one_of(candidates: &[Fault], facts: impl IntoIterator<Item = Fact>, test: Test) -> Self {
        Self {
            candidates: candidates.into(),
            test: Some(test),
            ..Self::of(Fault::Undetermined, facts, &[])
        }
    }
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    #[test]
    fn the_manual_has_every_id_and_its_place() {
        let manual = include_str!("../../docs/root-causes.md");
        for fault in super::Fault::iter() {
            let row = format!("| `{}` | {} |", fault.id(), <&str>::from(fault.place()));
            assert!(manual.contains(&row), "{row}");
        }
    }
}
