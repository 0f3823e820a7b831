//! Picks the telling frame out of a kernel stack.

use crate::capture::{Capture, Frame, Pair};

/// Ways of going to sleep, which say nothing of the reason.
const PLUMBING: &[&str] = &[
    "__rpc_execute",
    "__schedule",
    "__wait_on_bit",
    "_nfs4_call_sync",
    "io_schedule",
    "nfs3_rpc_wrapper",
    "nfs4_call_sync",
    "nfs4_do_call_sync",
    "nfs_wait_bit_killable",
    "out_of_line_wait_on_bit",
    "preempt_schedule",
    "rpc_call_sync",
    "rpc_execute",
    "rpc_run_task",
    "rpc_wait_bit_killable",
    "schedule",
    "wait_woken",
];

/// A function's name without the compiler's `.isra.0`, `.cold` and the like.
pub fn base_name(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

/// The innermost function that is more than a way to sleep.
pub fn waiting_function<'a>(capture: &'a Capture, pair: &Pair) -> &'a str {
    let mut inside_out = capture.frame_names(pair.blocked.kernel).rev();
    inside_out
        .find(|name| !PLUMBING.iter().any(|prefix| name.starts_with(prefix)))
        .map_or(Frame::UNKNOWN, base_name)
}

/// Where the task entered NFS; for a wait before that, such as for a lock, the waiting function.
pub fn nfs_entry<'a>(capture: &'a Capture, pair: &Pair) -> &'a str {
    let mut outside_in = capture.frame_names(pair.blocked.kernel);
    outside_in
        .find(|name| name.trim_start_matches('_').starts_with("nfs"))
        .map_or_else(|| waiting_function(capture, pair), base_name)
}
