//! Attaches the programs. Nothing is pinned, so all of it goes with the process.

use std::os::fd::{AsFd, AsRawFd, IntoRawFd, OwnedFd};

use ahash::AHashSet;
use anyhow::{Context, Result};
use libbpf_rs::{Link, Object, PerfEventOpts, ProgramMut};

use super::host::KPROBE_EVENT_TYPE;
use super::plan::Plan;
use super::sys::{OffwakeSkel, open_kprobe};
use crate::capture::Scope;
use crate::recording::{KernelSymbols, OPEN_FUNCTION, Symbol};

/// NFS functions that may sleep interruptibly: in a back-off, or for a file lock.
const MARKED_FUNCTIONS: [&str; 4] = [
    OPEN_FUNCTION,
    "nfs4_handle_exception",
    "nfs_lock",
    "nfs_flock",
];
pub const HINTED_FUNCTIONS: [&str; 4] = [
    "nfs_file_flush",
    "nfs4_file_flush",
    "nfs_file_release",
    "nfs_getattr",
];

/// `cookie` is for the program to tell its probes apart; any but 0 needs Linux 5.15.
pub fn to_event(program: &ProgramMut, event: OwnedFd, cookie: u64) -> Result<Link> {
    let options = PerfEventOpts {
        cookie,
        ..PerfEventOpts::default()
    };
    let link = program.attach_perf_event_with_opts(event.as_raw_fd(), options)?;
    let _owned_by_link = event.into_raw_fd();
    Ok(link)
}

pub fn kprobe(program: &ProgramMut, address: u64, cookie: u64) -> Result<Link> {
    let event_type = std::fs::read_to_string(KPROBE_EVENT_TYPE)?.trim().parse()?;
    to_event(program, open_kprobe(event_type, address)?, cookie)
}

#[derive(Default)]
pub struct Attachments {
    links: Vec<Link>,
    /// Functions and tracepoints, so that a module's arrival attaches only what is new.
    places: AHashSet<String>,
    /// Whether a mark is missing, so that every interruptible sleep must be unwound.
    pub lacks_marks: bool,
    pub times_opens: bool,
    pub has_fentry: bool,
}

impl Attachments {
    pub fn scheduler(skel: &OffwakeSkel, plan: &Plan) -> Result<Self> {
        let programs = &skel.progs;
        let mut attachments = Self {
            lacks_marks: !plan.kprobes,
            ..Self::default()
        };
        for program in [
            &programs.on_switch,
            &programs.on_waking,
            &programs.on_waking_by_frames,
            &programs.on_wakeup,
            &programs.on_fork,
        ] {
            if program.autoload() {
                let link = program
                    .attach()
                    .context("cannot attach to the scheduler's tracepoints")?;
                attachments.links.push(link);
            }
        }
        // A kernel without modules has no such tracepoint, and no need of it.
        if programs.on_module_load.autoload() {
            attachments.links.extend(programs.on_module_load.attach());
        }
        Ok(attachments)
    }

    pub fn opens(&mut self, skel: &OffwakeSkel, open_call: &str) {
        let programs = &skel.progs;
        // The exit goes first, so that no entry is seen whose exit would not be.
        let by_trampoline = || {
            programs.on_open_exit.autoload().then_some(())?;
            Some([
                programs.on_open_exit.attach().ok()?,
                programs.on_open_entry.attach().ok()?,
            ])
        };
        let by_kprobe = || {
            let exit = programs
                .on_open_kretprobe
                .attach_kprobe(true, open_call)
                .ok()?;
            Some([
                exit,
                programs
                    .on_open_kprobe
                    .attach_kprobe(false, open_call)
                    .ok()?,
            ])
        };
        let links = by_trampoline();
        self.has_fentry = links.is_some();
        let links = links.or_else(by_kprobe);
        self.times_opens = links.is_some();
        self.links.extend(links.into_iter().flatten());
    }

    /// Returns whether the probe is in place.
    fn once(&mut self, place: String, attach: impl FnOnce() -> Option<Link>) -> bool {
        if !self.places.contains(&place) {
            let Some(link) = attach() else { return false };
            self.links.push(link);
            self.places.insert(place);
        }
        true
    }

    fn kprobe(&mut self, program: &ProgramMut, symbol: &Symbol) -> bool {
        let address = symbol.range.start;
        let attach = || kprobe(program, address, 0).ok();
        program.autoload() && self.once(format!("{} {address}", symbol.name), attach)
    }

    /// Attaches to what is loaded of the NFS client, or to the function of `--inside`.
    pub fn modules(&mut self, skel: &OffwakeSkel, symbols: &KernelSymbols, scope: &Scope) {
        let programs = &skel.progs;
        let marked = match scope {
            Scope::Open | Scope::Nfs => &MARKED_FUNCTIONS[..],
            Scope::Inside(function) => &[function.as_str()],
            Scope::All => &[],
        };
        let parts = marked.iter().flat_map(|function| symbols.named(function));
        for symbol in parts.filter(|symbol| !symbol.name.contains(".cold")) {
            self.lacks_marks |= !self.kprobe(&programs.on_mark, &symbol);
        }
        if !symbols.has_nfs_client() {
            return;
        }
        let hints = [
            &programs.on_flush,
            &programs.on_flush,
            &programs.on_release,
            &programs.on_getattr,
        ];
        for (program, function) in hints.into_iter().zip(HINTED_FUNCTIONS) {
            if let Some(symbol) = symbols
                .named(function)
                .find(|symbol| symbol.name == function)
            {
                self.kprobe(program, &symbol);
            }
        }
        for (program, tracepoint) in [
            (&programs.on_rpc_end, "rpc_task_end"),
            (&programs.on_rpc_wakeup, "rpc_task_wakeup"),
            (&programs.on_rpc_sleep, "rpc_task_sleep"),
            (&programs.on_state_manager, "nfs4_state_mgr"),
            (&programs.on_delegation_granted, "nfs4_set_delegation"),
            (&programs.on_delegation_recalled, "nfs4_cb_recall"),
            (&programs.on_delegation_returned, "nfs4_delegreturn"),
            (&programs.on_lease_renewal, "nfs4_sequence"),
            (&programs.on_lease_renewal, "nfs4_renew_async"),
        ] {
            if program.autoload() {
                self.once(tracepoint.into(), || {
                    program.attach_raw_tracepoint(tracepoint).ok()
                });
            }
        }
    }
}

/// How often the kernel skipped a program because it was already running on that CPU.
pub fn recursion_misses(object: &Object) -> u64 {
    let loaded = object.progs().filter(|program| program.autoload());
    let misses = loaded.filter_map(|program| {
        let fd = program.as_fd().as_raw_fd();
        let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{fd}")).ok()?;
        let count = info
            .lines()
            .find_map(|line| line.strip_prefix("recursion_misses:"))?;
        count.trim().parse::<u64>().ok()
    });
    misses.sum()
}
