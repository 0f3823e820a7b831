//! Slow opens.

use super::{Window, names, waits};
use crate::probe::Request;
use crate::probe::sys::types::{self, open_flag};
use crate::recording::Open;

fn has(call: &types::open_call, flag: open_flag) -> bool {
    call.flags & flag.0 != 0
}

pub fn open(call: &types::open_call, end_ns: u64, window: Window) -> Open {
    let adopted = has(call, open_flag::OPEN_BEGAN_EARLIER);
    Open {
        task: waits::task(&call.task),
        file: call.file,
        flags: (!adopted).then(|| names::open_flags(call.mode as i32)),
        result: has(call, open_flag::OPEN_RETURNED).then(|| names::status(call.result)),
        start_ns: call.start_ns.max(window.start_ns),
        duration_ns: window.overlap_ns(call.start_ns, end_ns),
        began_earlier: adopted || call.start_ns < window.start_ns,
        blocked_ns: call.blocked_ns,
        runqueue_ns: call.runqueue_ns,
    }
}

/// The slow open that the thread was in as the window closed.
pub fn unfinished_open(thread: &types::thread, window: Window, request: &Request) -> Option<Open> {
    let call = &thread.open;
    if !has(call, open_flag::OPEN_ACTIVE) || !has(call, open_flag::OPEN_ON_NFS) {
        return None;
    }
    let open = match waits::cut_off(thread, window) {
        Some(wait) => Open {
            blocked_ns: call.blocked_ns + wait.blocked_ns,
            runqueue_ns: call.runqueue_ns + wait.runqueue_ns,
            ..open(call, window.end_ns, window)
        },
        // It may have returned unseen, so only the time up to its last wait is certain.
        None => open(call, call.last_ran_ns, window),
    };
    (open.duration_ns >= request.slow_ns).then_some(open)
}
