//! The JSON for calls, their round trips, their failures and predicted savings.

use serde_json::{Map, Value, json};

use crate::analysis::filter::{mount_of, path_of};
use crate::analysis::profile::{self, Rpcs};
use crate::analysis::savings::Saving;
use crate::capture::Capture;
use crate::output::text;

fn with_rpcs(mut object: Value, rpcs: &Rpcs) -> Value {
    let ops = rpcs
        .ops()
        .into_iter()
        .map(|(op, count)| (op.into(), count.into()));
    let reasons = rpcs
        .reasons()
        .into_iter()
        .map(|(it, count)| (it.id().into(), count.into()));
    object["rpcs"] = rpcs.count.into();
    object["rpc_ns"] = rpcs.time_ns.into();
    object["ops"] = Map::from_iter(ops).into();
    object["reasons"] = Map::from_iter(reasons).into();
    object
}

pub fn calls(capture: &Capture) -> Vec<Value> {
    let calls = profile::calls(capture).into_iter().map(|it| {
        let object = json!({"call": it.call, "count": it.totals.calls, "blocked_ns": it.totals.blocked_ns, "rpcs": null});
        match capture.profile.is_empty() {
            true => object,
            false => with_rpcs(object, &it.rpcs),
        }
    });
    calls.collect()
}

pub fn round_trips(capture: &Capture) -> Option<Value> {
    let directories = profile::by_directory(capture).into_iter();
    let directories = directories.map(|(path, rpcs)| with_rpcs(json!({"directory": path}), &rpcs));
    let lines = profile::by_line(capture).into_iter();
    let lines = lines
        .map(|(at, rpcs)| with_rpcs(json!({"function": at.function, "line": at.source}), &rpcs));
    let mut object = with_rpcs(json!({}), &profile::all(capture));
    object["background_ops"] = with_rpcs(json!({}), &profile::background(capture))["ops"].take();
    object["directories"] = directories.collect();
    object["lines"] = lines.collect();
    (!capture.profile.is_empty()).then_some(object)
}

pub fn savings(capture: &Capture, savings: &[Saving]) -> Vec<Value> {
    let savings = savings.iter().map(|saving| {
        json!({
            "id": <&str>::from(saving.change),
            "change": text::savings::change(capture, saving),
            "option": saving.option,
            "saves_ns": saving.saves_ns,
            "with_busy_cpus_ns": saving.with_busy_cpus_ns,
            "risk": text::savings::risk(saving.change),
            "mount": capture.mounts[saving.mount].path,
            "rpcs": saving.rpcs,
        })
    });
    savings.collect()
}

pub fn errors(capture: &Capture) -> impl Iterator<Item = Value> {
    text::failures::list(capture).into_iter().map(|failure| {
        let (task, mount) = (
            &capture.tasks[failure.task],
            mount_of(capture, failure.file),
        );
        json!({
            "error": failure.error,
            "reason": text::failures::reason(capture, failure),
            "call": failure.call,
            "file": path_of(capture, failure.file),
            "mount": mount.map(|mount| &mount.path),
            "server": mount.map(|mount| &mount.server),
            "count": failure.count,
            "pid": task.pid,
            "tid": task.tid,
            "task": task.name,
            "host": capture.host_of_task(failure.task),
        })
    })
}
