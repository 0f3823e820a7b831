//! The JSON objects for causes, chains and slow opens.

use serde_json::{Value, json};

use crate::analysis::breakdown::{Waker, operation, sum};
use crate::analysis::cause::Cause;
use crate::analysis::chain::{Chain, Chains, Evidence};
use crate::analysis::diagnosis::Diagnoses;
use crate::analysis::filter::{mount_of, path_of, server_of};
use crate::analysis::frames::waiting_function;
use crate::analysis::timeline::{Step, Timeline};
use crate::analysis::verdict::{self, Group, RpcTimes};
use crate::capture::{Pair, Wait};

/// In a convoy every task is behind every other, which would make the output quadratic.
const MAX_LINKS_PER_WAIT: usize = 8;
const MAX_EVENTS_PER_OPEN: usize = 32;

pub fn rpc(pair: &Pair, wait: &Wait) -> Value {
    if pair.rpc.is_none() && wait.rpc.is_none() {
        return Value::Null;
    }
    let rpc = wait.rpc.as_ref();
    json!({
        "op": operation(pair),
        "server": pair.rpc.as_ref().map(|rpc| &rpc.server),
        "stage": pair.rpc.as_ref().map(|rpc| rpc.stage),
        "xid": rpc.and_then(|rpc| rpc.xid),
        "queue": rpc.and_then(|rpc| rpc.queue.as_ref()),
        "queued_ns": rpc.map(|rpc| RpcTimes::of(rpc).queued_ns),
        "stages_ns": rpc.map(|rpc| &rpc.stages_ns),
        "round_trip_ns": rpc.and_then(|rpc| rpc.round_trip_ns),
        "retransmissions": rpc.map(|rpc| rpc.transmissions.saturating_sub(1)),
        "status": rpc.and_then(|rpc| rpc.status.as_ref()),
        "age_ns": rpc.map(|rpc| rpc.age_ns),
    })
}

pub struct Objects<'a> {
    diagnoses: &'a Diagnoses<'a>,
    chains: &'a Chains<'a>,
}

impl<'a> Objects<'a> {
    pub fn new(diagnoses: &'a Diagnoses<'a>, chains: &'a Chains<'a>) -> Self {
        Self { diagnoses, chains }
    }

    pub fn cause(&self, cause: &Group<Cause>) -> Value {
        let capture = self.diagnoses.capture;
        let diagnosis = cause.leading_part(self.diagnoses).key.diagnosis;
        let ids = cause.pairs.iter().copied();
        let unconfirmed = (ids.clone()).filter(|&id| !self.diagnoses.of_pair(id).confirmed);
        let parts = cause.parts(self.diagnoses).into_iter().map(|part| {
            json!({
                "detail": part.key.diagnosis.detail_id(),
                "explanation": part.key.diagnosis.meaning(),
                "confirmed": part.key.diagnosis.confirmed,
                "op": part.key.op,
                "function": part.key.function,
                "waker": part.wakers(capture)[0].0.name(),
                "blocked_ns": part.totals.blocked_ns,
                "waits": part.totals.waits,
            })
        });
        json!({
            "id": cause.key.id(),
            "blocked_ns": cause.totals.blocked_ns,
            "waits": cause.totals.waits,
            "longest_ns": cause.totals.longest_ns,
            "unconfirmed_ns": sum(unconfirmed.map(|id| &capture.pairs[id])).blocked_ns,
            "detail": diagnosis.detail_id(),
            "explanation": diagnosis.meaning(),
            "next": diagnosis.next(),
            "parts": Vec::from_iter(parts),
            "chain": self.chain(cause.key, &self.chains.of_pairs(ids), usize::MAX),
        })
    }

    fn chain(&self, cause: Cause, chain: &Chain, max_links: usize) -> Value {
        let links = chain.links().into_iter().take(max_links);
        let links = links.map(|(task, link)| {
            let host = self.diagnoses.capture.host_of_task(task);
            let task = &self.diagnoses.capture.tasks[task];
            let hops = verdict::hops(self.diagnoses, &link.blocked_on).into_iter();
            let hops = hops.map(|(part, ns)| {
                json!({
                    "cause": part.diagnosis.cause.id(),
                    "detail": part.diagnosis.detail_id(),
                    "op": part.op,
                    "function": part.function,
                    "blocked_ns": ns,
                })
            });
            json!({
                "role": if cause == Cause::VfsLock { "holder" } else { "manager" },
                "task": task.name,
                "pid": task.pid,
                "tid": task.tid,
                "host": host,
                "evidence": match link.evidence {
                    Evidence::Name => "name",
                    Evidence::Waker => "waker",
                    Evidence::Owner => "owner",
                },
                "reasons": link.reasons,
                "blocked_on": Vec::from_iter(hops),
            })
        });
        links.collect()
    }

    fn step(&self, step: &Step) -> Value {
        let (capture, wait) = (self.diagnoses.capture, step.wait);
        let (pair, diagnosis) = (&capture.pairs[wait.pair], self.diagnoses.of_wait(wait));
        let holder = wait.wants.and_then(|lock| lock.holder);
        let chain = self.chains.of_wait(wait);
        json!({
            "cause": diagnosis.cause.id(),
            "offset_ns": step.offset_ns,
            "blocked_ns": step.blocked_ns,
            "waker": Waker::of(capture, pair).name(),
            "detail": diagnosis.detail_id(),
            "explanation": diagnosis.meaning(),
            "confirmed": diagnosis.confirmed,
            "function": waiting_function(capture, pair),
            "server": server_of(capture, pair),
            "began_earlier": wait.began_earlier,
            "backoff": pair.backoff,
            "rpc": rpc(pair, wait),
            "holder": holder.map(|task| &capture.tasks[task].name),
            "chain": self.chain(diagnosis.cause, &chain, MAX_LINKS_PER_WAIT),
        })
    }

    pub fn slow_open(&self, timeline: &Timeline) -> Value {
        let (capture, open) = (self.diagnoses.capture, timeline.open);
        let (task, mount) = (&capture.tasks[open.task], mount_of(capture, open.file));
        let mut object = json!({
            "pid": task.pid,
            "tid": task.tid,
            "task": task.name,
            "host": capture.host_of_task(open.task),
            "file": path_of(capture, open.file),
            "mount": mount.map(|mount| &mount.path),
            "server": mount.map(|mount| &mount.server),
            "nfs_version": mount.and_then(|mount| mount.version.as_ref()),
            "flags": open.flags,
            "result": open.result,
            "start_at_ns": open.start_at_ns,
            "began_earlier": open.began_earlier,
            "duration_ns": open.duration_ns,
            "unlisted_ns": timeline.unlisted_ns,
            "runqueue_ns": timeline.runqueue_ns,
            "on_cpu_ns": timeline.on_cpu_ns,
        });
        object["waits"] = timeline.steps.iter().map(|step| self.step(step)).collect();
        let (events, more) = timeline.events(capture, MAX_EVENTS_PER_OPEN);
        let events = events.iter().map(|(offset_ns, event)| {
            json!({
                "change": event.change,
                "offset_ns": offset_ns,
                "name": event.name,
                "detail": event.detail,
            })
        });
        object["events"] = events.collect();
        object["more_events"] = more.into();
        object
    }
}
