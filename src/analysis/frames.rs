//! Picks the telling frame out of a kernel stack.

use crate::capture::{Capture, Frame, Pair};

/// Ways of going to sleep, which say nothing of the reason.
const SLEEPING: &[&str] = &[
    "bit_wait*",
    "context_switch",
    "do_wait_for_common",
    "finish_task_switch",
    "freezable_schedule*",
    "io_schedule*",
    "msleep*",
    "mutex_lock*",
    "nfs_wait_bit_killable",
    "nfs_wait_bit_uninterruptible",
    "out_of_line_wait_on_*",
    "preempt_schedule*",
    "rt_mutex_*",
    "schedule*",
    "switch_to*",
    "wait_for_common*",
    "wait_for_completion*",
    "wait_on_bit*",
    "wait_woken",
];

/// What every RPC passes through, whatever it asks.
const CALLING: &[&str] = &[
    "nfs3_rpc_wrapper",
    "nfs4_call_sync*",
    "nfs4_do_call_sync",
    "rpc_call_sync",
    "rpc_execute",
    "rpc_run_task",
    "rpc_wait_bit_killable",
    "rpc_wait_for_completion_task",
];

/// A function's name without the compiler's `.isra.0`, `.cold` and the like.
pub fn base_name(name: &str) -> &str {
    // Big-endian PowerPC puts a dot before every function.
    let name = name.strip_prefix('.').unwrap_or(name);
    name.split('.').next().unwrap_or(name)
}

/// The base name without leading underscores, which come and go between kernel versions.
pub fn stem(name: &str) -> &str {
    base_name(name).trim_start_matches('_')
}

/// Whether a stem is listed. A pattern that ends in `*` matches any ending.
pub fn is_listed(stem: &str, patterns: &[&str]) -> bool {
    let first = stem.as_bytes().first();
    let mut candidates = (patterns.iter()).filter(|pattern| pattern.as_bytes().first() == first);
    candidates.any(|pattern| match pattern.strip_suffix('*') {
        Some(prefix) => stem.starts_with(prefix),
        None => stem == *pattern,
    })
}

pub fn only_sleeps(stem: &str) -> bool {
    is_listed(stem, SLEEPING)
}

/// The innermost function that is more than a way to sleep.
pub fn telling_function<'a>(inside_out: impl Iterator<Item = &'a str> + Clone) -> &'a str {
    let mut awake = inside_out.filter(|name| !only_sleeps(stem(name)));
    (awake.clone().find(|name| !is_listed(stem(name), CALLING)))
        .or_else(|| awake.next())
        .map_or(Frame::UNKNOWN, base_name)
}

/// The blocked task's kernel frames, innermost first.
pub fn inside_out<'a>(
    capture: &'a Capture,
    pair: &Pair,
) -> impl Iterator<Item = &'a Frame> + Clone + use<'a> {
    let ids = (pair.blocked.kernel).map_or(&[][..], |stack| &capture.stacks[stack]);
    ids.iter().rev().map(|&id| &capture.frames[id])
}

pub fn waiting_function<'a>(capture: &'a Capture, pair: &Pair) -> &'a str {
    telling_function(inside_out(capture, pair).map(|frame| frame.name.as_str()))
}

/// Where the task entered NFS; for a wait before that, such as for a lock, the waiting function.
pub fn nfs_entry<'a>(capture: &'a Capture, pair: &Pair) -> &'a str {
    let mut outside_in = capture.frame_names(pair.blocked.kernel);
    outside_in
        .find(|name| stem(name).starts_with("nfs"))
        .map_or_else(|| waiting_function(capture, pair), base_name)
}
