//! Joins what a pair's stack says with what was seen of its file and RPC.

use super::cause::{Cause, Detail, Diagnosis, classify};
use super::filter::mount_of;
use super::frames::inside_out;
use crate::capture::{Capture, Pair, PairId, Role, RpcStage, Wait, WakerKind};

/// Replies that are quicker on average are no sign of a slow server.
pub const SLOW_REPLY_NS: u64 = 20_000_000;

/// The diagnosis of every pair in a capture.
pub struct Diagnoses<'a> {
    pub capture: &'a Capture,
    from_stack: Vec<Diagnosis>,
    began_earlier: Vec<bool>,
}

impl<'a> Diagnoses<'a> {
    pub fn new(capture: &'a Capture) -> Self {
        let mut known = vec![[None; 2]; capture.stacks.len() + 1];
        let from_stack = capture.pairs.iter().map(|pair| {
            let on_nfs = pair.rpc.is_some()
                || mount_of(capture, pair.file).is_some()
                || pair.role == Role::LeftOut;
            let stack = pair.blocked.kernel.unwrap_or(capture.stacks.len());
            *known[stack][usize::from(on_nfs)]
                .get_or_insert_with(|| classify(inside_out(capture, pair), on_nfs))
        });
        let mut began_earlier = vec![false; capture.pairs.len()];
        for wait in &capture.waits {
            began_earlier[wait.pair] |= wait.began_earlier;
        }
        Self {
            capture,
            from_stack: from_stack.collect(),
            began_earlier,
        }
    }

    pub fn of_pair(&self, id: PairId) -> Diagnosis {
        let totals = &self.capture.pairs[id].totals;
        let mean_ns = totals.blocked_ns / totals.waits.max(1);
        self.refined(id, mean_ns, self.began_earlier[id])
    }

    pub fn of_wait(&self, wait: &Wait) -> Diagnosis {
        self.refined(wait.pair, wait.blocked_ns, wait.began_earlier)
    }

    /// For a look at one instant, where every wait began earlier and that says nothing.
    #[cfg(any(feature = "record", test))]
    pub fn at_an_instant(&self, id: PairId) -> Diagnosis {
        self.refined(id, 0, false)
    }

    fn refined(&self, id: PairId, length_ns: u64, began_earlier: bool) -> Diagnosis {
        let pair = &self.capture.pairs[id];
        let from_stack = self.from_stack[id];
        let stage = pair.rpc.as_ref().map(|rpc| rpc.stage);
        let cause = match (from_stack.cause, stage) {
            (Cause::RpcWait | Cause::FileLock | Cause::Unknown, Some(RpcStage::Delay)) => {
                Cause::ServerDelay
            }
            (Cause::RpcWait | Cause::FileLock | Cause::Unknown, Some(RpcStage::Recovery)) => {
                Cause::StateRecovery
            }
            (Cause::Unknown, Some(_)) => Cause::RpcWait,
            (cause, _) => cause,
        };
        let detail = match cause {
            Cause::RpcWait => rpc_detail(pair, length_ns, began_earlier),
            Cause::ServerDelay => pair.backoff.as_deref().and_then(backoff_detail),
            _ => None,
        };
        Diagnosis {
            cause,
            detail,
            ..from_stack
        }
    }
}

fn rpc_detail(pair: &Pair, length_ns: u64, began_earlier: bool) -> Option<Detail> {
    let unanswered = pair.waker_kind == WakerKind::StillBlocked;
    Some(match pair.rpc.as_ref().map(|rpc| rpc.stage) {
        Some(RpcStage::Slots) => Detail::OutOfSlots,
        Some(RpcStage::Connect) => Detail::NotConnected,
        Some(RpcStage::Send) => Detail::SendQueue,
        Some(RpcStage::Seqid) => Detail::SeqidQueue,
        _ if unanswered && began_earlier => Detail::NoReplySinceBefore,
        _ if unanswered => Detail::NoReplyYet,
        Some(RpcStage::Server) if length_ns < SLOW_REPLY_NS => Detail::RoundTrips,
        Some(RpcStage::Server) => Detail::SlowServer,
        Some(RpcStage::Client) => Detail::InClient,
        _ => return None,
    })
}

fn backoff_detail(error: &str) -> Option<Detail> {
    match error.rsplit('_').next()? {
        "GRACE" => Some(Detail::Grace),
        "DELAY" | "JUKEBOX" | "EJUKEBOX" => Some(Detail::Delay),
        _ => None,
    }
}
