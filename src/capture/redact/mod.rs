//! Replaces the paths, host names, addresses and task names in a capture by placeholders.
//!
//! No pattern here ends in `..`: a new field must stop the build until someone has decided whether
//! it names anything.

mod evidence;
mod placeholders;
mod scrub;
mod served;

use std::collections::BTreeMap;

use super::{
    Call, CallCount, Capture, Failure, File, Frame, Labels, ManagerRun, Meta, OperationRow,
    Operations, Origin, Pair, Rpc, RpcDetail, RpcSum, SlowRpc, Source, StateEvent, Task, Wait,
    host_list,
};
pub use placeholders::Redactor;
use scrub::Scrubber;

const NOTE: &str = "Paths, addresses and the names of hosts and tasks are placeholders.";
const MARKERS: [&str; 4] = [
    Frame::UNKNOWN,
    Frame::TRUNCATED,
    Frame::MISSED_KERNEL_STACK,
    Frame::MISSED_USER_STACK,
];

fn servers(capture: &Capture) -> impl Iterator<Item = &str> {
    let mounted = (capture.mounts.iter()).flat_map(|mount| [Some(&*mount.server), mount.address()]);
    let called = capture.pairs.iter().filter_map(|pair| pair.rpc.as_ref());
    mounted.flatten().chain(called.map(|rpc| &*rpc.server))
}

/// These hold only numbers and the kernel's own words, and are passed on as they are.
#[rustfmt::skip]
fn keep_whole(
    waits: &[Wait], calls: [&[Call]; 2], failures: &[Failure], profile: &[RpcSum], runs: &[ManagerRun],
) {
    for Wait {
        pair: _, start_at_ns: _, blocked_ns: _, runqueue_ns: _, began_earlier: _, rpc, wants: _,
        holds: _,
    } in waits {
        let (None | Some(Rpc {
            xid: _, stages_ns: _, queue: _, round_trip_ns: _, transmissions: _, status: _, age_ns: _,
        })) = rpc;
    }
    for Call {
        name: _, task: _, file: _, flags: _, result: _, ended_unanswered: _, start_at_ns: _,
        duration_ns: _, began_earlier: _, blocked_ns: _, runqueue_ns: _,
    } in calls.into_iter().flatten() {}
    for Failure { task: _, call: _, file: _, error: _, count: _ } in failures {}
    for RpcSum {
        task: _, call: _, op: _, directory: _, user: _, circumstances: _, rpcs: _, time_ns: _,
        quickest_ns: _,
    } in profile {}
    for ManagerRun { task: _, start_at_ns: _, reasons: _ } in runs {}
}

impl Redactor {
    pub fn redact(&self, original: &Capture) -> Capture {
        let mut capture = original.clone();
        self.sections(&mut capture, &self.known_names(original));
        capture.meta.host = host_list(capture.source_metas().map(|meta| &*meta.host));
        if !capture.meta.notes.iter().any(|note| note == NOTE) {
            capture.meta.notes.push(NOTE.into());
        }
        capture
    }

    #[rustfmt::skip]
    fn sections(&self, capture: &mut Capture, known: &Known) {
        self.frames(capture, &known.scrubber);
        let Capture {
            meta, frames: _, stacks: _, tasks, mounts, files, pairs, slices: _, waits, slow_opens,
            slow_calls, failures, profile, slow_rpcs, served, open_latency: _, manager_runs, calls,
            state_events, operations, evidence, losses: _, sources,
        } = capture;
        keep_whole(waits, [slow_opens, slow_calls], failures, profile, manager_runs);
        for Task { name, pid: _, tid: _ } in tasks {
            *name = known.tasks[name.as_str()].clone();
        }
        for File { path, mount: _ } in files {
            *path = self.path(path);
        }
        for mount in mounts {
            *mount = self.mount(mount);
        }
        for Pair {
            role: _, blocked: _, waker_kind: _, waker: _, file: _, rpc, backoff: _, call: _,
            lock: _, totals: _,
        } in pairs {
            if let Some(RpcDetail { op: _, server, stage: _ }) = rpc.as_deref_mut() {
                *server = self.host(server);
            }
        }
        for SlowRpc {
            source: _, task: _, file: _, op: _, server, xid: _, start_at_ns: _, sent_at_ns: _,
            round_trip_ns: _, end_at_ns: _, transmissions: _,
        } in slow_rpcs {
            *server = self.host(server);
        }
        served.iter_mut().for_each(|served| self.served(served));
        for CallCount { function, in_kernel, count: _ } in calls {
            if !*in_kernel {
                *function = known.scrubber.scrub(function, char::is_alphanumeric);
            }
        }
        for StateEvent { source: _, at_ns: _, change: _, server, name, detail: _ } in state_events {
            *server = self.host(server);
            *name = name.as_deref().map(|name| self.name(name));
        }
        for Operations { source: _, on_server: _, by: _, rows, shortfall: _ } in operations {
            for OperationRow { labels, measures: _ } in rows {
                self.labels(labels);
            }
        }
        evidence.iter_mut().for_each(|evidence| self.evidence(evidence));
        for Source { meta, first_task: _, first_pair: _, mounts: _, offset_ns: _ } in sources {
            self.meta(meta, &known.scrubber);
        }
        self.meta(meta, &known.scrubber);
    }

    #[cfg(feature = "record")]
    pub fn event(&self, event: &mut super::Event) {
        #[rustfmt::skip]
        let super::Event {
            unix_ns: _, labels, version: _, xid: _, index: _, status: _, latency_ns: _, queue_ns: _,
            round_trip_ns: _, bytes: _, change: _, detail: _,
        } = event;
        self.labels(labels);
    }

    fn known_names<'a>(&self, capture: &'a Capture) -> Known<'a> {
        let mut all = BTreeMap::new();
        let mut cut_managers = BTreeMap::new();
        for server in servers(capture) {
            all.entry(server).or_insert_with(|| {
                let [whole, cut] = Task::manager_names(server);
                cut_managers.entry(cut).or_insert_with(|| self.task(&whole));
                self.host(server)
            });
        }
        let task = |name: &str| {
            cut_managers
                .get(name)
                .map_or_else(|| self.task(name), Clone::clone)
        };
        let names = capture.tasks.iter().map(|task| &*task.name);
        let tasks = BTreeMap::from_iter(names.map(|name| (name, task(name))));

        let binaries = capture
            .frames
            .iter()
            .filter_map(|frame| frame.origin().module.as_deref());
        let binaries = binaries.filter_map(|path| Some(path.rsplit_once('/')?.1));
        all.extend(binaries.map(|name| (name, self.name(name))));
        all.extend(tasks.clone());
        all.extend((capture.source_metas()).map(|meta| (&*meta.host, self.host(&meta.host))));
        // The scrubber finds other paths by their shape.
        let files = capture.files.iter().map(|file| &*file.path);
        let mounts = (capture.mounts.iter()).flat_map(|mount| [&*mount.path, &*mount.export]);
        let spaced = files.chain(mounts).filter(|path| path.contains(' '));
        all.extend(spaced.map(|path| (path, self.path(path))));
        Known {
            tasks,
            scrubber: Scrubber::new(*self, all),
        }
    }

    fn labels(&self, labels: &mut Labels) {
        #[rustfmt::skip]
        let Labels {
            op: _, process, pid: _, mount, server, client, user: _, export, tag, sequence: _, file,
        } = labels;
        let replace = |label: &mut Option<String>, by: fn(&Self, &str) -> String| {
            if let Some(text) = label.as_mut().filter(|text| *text != Labels::OTHER) {
                *text = by(self, text);
            }
        };
        replace(process, Self::task);
        replace(server, Self::host);
        replace(client, Self::host);
        replace(tag, Self::name);
        for path in [mount, export, file] {
            if !path
                .as_ref()
                .is_some_and(|path| path.starts_with(Labels::NAMELESS))
            {
                replace(path, Self::path);
            }
        }
    }

    fn meta(&self, meta: &mut Meta, scrubber: &Scrubber) {
        #[rustfmt::skip]
        let Meta {
            tool_version: _, host, kernel: _, machine: _, start_unix_ns: _, start_monotonic_ns: _,
            clock_ahead_ns: _, window_ns: _, scope: _, selection, cut_command_short: _, stacks: _, min_block_ns: _,
            max_block_ns: _, state_mask: _, slow_ns: _, sample_ns: _, kernel_load: _, nfs_loaded: _,
            notes, folded: _,
        } = meta;
        *host = self.host(host);
        *selection = self.selection(selection);
        for note in notes.iter_mut().filter(|note| *note != NOTE) {
            *note = scrubber.scrub(note, char::is_alphanumeric);
        }
    }

    fn frames(&self, capture: &mut Capture, scrubber: &Scrubber) {
        let mut in_kernel = vec![false; capture.stacks.len()];
        let sides = (capture.pairs.iter()).flat_map(|pair| [pair.blocked, pair.waker]);
        (sides.filter_map(|side| side.kernel)).for_each(|stack| in_kernel[stack] = true);
        let mut is_kernel = vec![false; capture.frames.len()];
        let stacks = capture.stacks.iter().zip(in_kernel);
        for &frame in stacks.filter(|stack| stack.1).flat_map(|stack| stack.0) {
            is_kernel[frame] = true;
        }
        // Folded stacks may not show where the kernel begins.
        let kernel_is_sure = capture.source_metas().all(|meta| meta.folded.is_none());

        for (frame, is_kernel) in capture.frames.iter_mut().zip(is_kernel) {
            let (name, mut origin) = (frame.name.as_str(), frame.origin().clone());
            #[rustfmt::skip]
            let Origin {
                module, build_id, offset: _, address: _, file, line: _, inlined: _,
            } = &mut origin;
            let has_path = module.as_ref().is_some_and(|module| module.contains('/'));
            if has_path || !is_kernel {
                *module = module.as_deref().map(|path| self.path(path));
            }
            // A symbol server turns a build id back into a name.
            *build_id = None;
            *file = file.as_deref().map(|path| self.path(path));
            let name = match name
                .strip_prefix('[')
                .and_then(|name| name.strip_suffix(']'))
            {
                _ if MARKERS.iter().any(|marker| name.starts_with(marker)) => name.into(),
                Some(inside) => self.unnamed_frame(inside),
                None if has_path || !is_kernel => scrubber.scrub(name, char::is_alphanumeric),
                None if kernel_is_sure => name.into(),
                // A task called nfsd must not cost `nfsd_commit` its cause.
                None => scrubber.scrub(name, |c| c.is_alphanumeric() || c == '_'),
            };
            *frame = Frame::new(name, origin);
        }
    }

    /// `[binary+0x1f]`, or perf's `[binary]`.
    fn unnamed_frame(&self, inside: &str) -> String {
        match inside.rsplit_once("+0x") {
            Some((binary, offset)) if u64::from_str_radix(offset, 16).is_ok() => {
                format!("[{}+0x{offset}]", self.path(binary))
            }
            _ => format!("[{}]", self.path(inside)),
        }
    }
}

struct Known<'a> {
    /// Each task's placeholder, by its name.
    tasks: BTreeMap<&'a str, String>,
    scrubber: Scrubber,
}
