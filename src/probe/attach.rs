//! Attaches the programs. Nothing is pinned, so all of it goes with the process.

use std::io;
use std::os::fd::{AsFd, AsRawFd, IntoRawFd, OwnedFd};

use anyhow::{Context, Result};
use indexmap::IndexMap;
use libbpf_rs::{Link, Object, ProgramMut, ProgramType};

use super::Gap;
use super::features::{self, HINTS, MARKS, RPCS, STATE_CHANGES, STATE_MANAGER};
use super::host::KPROBE_EVENT_TYPE;
use super::plan::Plan;
use super::refusal::Feature;
use super::sys::{OffwakeSkel, open_kprobe};
use super::tracepoints::Changed;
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

const RPC_TRACEPOINTS: [&str; 3] = ["rpc_task_end", "rpc_task_wakeup", "rpc_task_sleep"];

pub fn to_event(program: &ProgramMut, event: OwnedFd) -> Result<Link> {
    let link = program.attach_perf_event(event.as_raw_fd())?;
    let _owned_by_link = event.into_raw_fd();
    Ok(link)
}

pub fn kprobe(program: &ProgramMut, address: u64) -> Result<Link> {
    let event_type = std::fs::read_to_string(KPROBE_EVENT_TYPE)?.trim().parse()?;
    to_event(program, open_kprobe(event_type, address)?)
}

/// As `kprobe`, with an error that is a clause.
pub fn to_function(program: &ProgramMut, symbol: &Symbol) -> Result<Link, String> {
    kprobe(program, symbol.range.start).map_err(|error| {
        let is_denied = error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::PermissionDenied);
        let advice = if is_denied {
            "; on Debian it needs CAP_SYS_ADMIN"
        } else {
            ""
        };
        format!("{} took no kprobe ({error}{advice})", symbol.name)
    })
}

fn unattached(feature: &Feature, reason: &str) -> Gap {
    let Feature {
        subject, without, ..
    } = feature;
    Gap::new(
        subject,
        format!("The probe for {subject} did not attach: {reason}. {without}"),
    )
}

#[derive(Default)]
pub struct Attachments {
    links: Vec<Link>,
    /// By function or tracepoint, so that a module's arrival attaches only what is not in place.
    outcomes: IndexMap<String, Result<(), Gap>>,
    /// Whether a mark is missing, so that every interruptible sleep must be unwound.
    pub lacks_marks: bool,
    pub has_fentry: bool,
}

impl Attachments {
    pub fn scheduler(skel: &OffwakeSkel, plan: &Plan, symbols: &KernelSymbols) -> Result<Self> {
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
        if programs.on_module_load.autoload() && symbols.has("find_module") {
            let attach = || Changed::default().attach(&programs.on_module_load, "module_load");
            attachments.once("module_load", &features::MODULE_LOADS, attach);
        }
        Ok(attachments)
    }

    pub fn opens(&mut self, skel: &OffwakeSkel, open_call: &str) {
        let programs = &skel.progs;
        // The exit goes first, so that no entry is seen whose exit would not be.
        let by_trampoline = || {
            Ok([
                programs.on_open_exit.attach()?,
                programs.on_open_entry.attach()?,
            ])
        };
        let by_kprobe = || {
            let exit = programs.on_open_kretprobe.attach_kprobe(true, open_call)?;
            Ok([
                exit,
                programs.on_open_kprobe.attach_kprobe(false, open_call)?,
            ])
        };
        let ways: [(_, _, &dyn Fn() -> libbpf_rs::Result<[Link; 2]>); 2] = [
            (
                &programs.on_open_exit,
                features::OPENS_BY_TRAMPOLINE,
                &by_trampoline,
            ),
            (
                &programs.on_open_kprobe,
                features::OPENS_BY_KPROBE,
                &by_kprobe,
            ),
        ];
        for (program, feature, attach) in ways.into_iter().filter(|way| way.0.autoload()) {
            match attach() {
                Ok(links) => {
                    self.links.extend(links);
                    self.has_fentry = program.prog_type() == ProgramType::Tracing;
                    return;
                }
                Err(error) => {
                    let gap = unattached(&feature, &format!("{open_call} took no probe ({error})"));
                    self.outcomes.insert(open_call.into(), Err(gap));
                }
            }
        }
    }

    fn is_in_place(&self, place: &str) -> bool {
        self.outcomes.get(place).is_some_and(Result::is_ok)
    }

    /// Returns whether the probe is in place.
    fn once(
        &mut self,
        place: &str,
        feature: &Feature,
        attach: impl FnOnce() -> Result<Link, String>,
    ) -> bool {
        if !self.is_in_place(place) {
            let outcome = attach().map(|link| self.links.push(link));
            self.outcomes.insert(
                place.into(),
                outcome.map_err(|reason| unattached(feature, &reason)),
            );
        }
        self.is_in_place(place)
    }

    fn kprobe(&mut self, program: &ProgramMut, feature: &Feature, symbol: &Symbol) -> bool {
        let place = format!("{} {} {}", feature.subject, symbol.name, symbol.range.start);
        program.autoload() && self.once(&place, feature, || to_function(program, symbol))
    }

    /// Attaches to what is loaded of the NFS client, or to the function of `--inside`.
    pub fn modules(
        &mut self,
        skel: &OffwakeSkel,
        symbols: &KernelSymbols,
        changed: &Changed,
        scope: &Scope,
    ) {
        let programs = &skel.progs;
        let marked = match scope {
            Scope::Open | Scope::Nfs => &MARKED_FUNCTIONS[..],
            Scope::Inside(function) => &[function.as_str()],
            Scope::All => &[],
        };
        let parts = marked.iter().flat_map(|function| symbols.named(function));
        for symbol in parts.filter(|symbol| !symbol.name.contains(".cold")) {
            self.lacks_marks |= !self.kprobe(&programs.on_mark, &MARKS, &symbol);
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
                self.kprobe(program, &HINTS, &symbol);
            }
        }
        let mut hooks = vec![
            (&programs.on_rpc_end, RPCS, RPC_TRACEPOINTS[0]),
            (&programs.on_rpc_wakeup, RPCS, RPC_TRACEPOINTS[1]),
            (&programs.on_rpc_sleep, RPCS, RPC_TRACEPOINTS[2]),
        ];
        if symbols.has(OPEN_FUNCTION) {
            hooks.extend([
                (&programs.on_state_manager, STATE_MANAGER, "nfs4_state_mgr"),
                (
                    &programs.on_delegation_granted,
                    STATE_CHANGES,
                    "nfs4_set_delegation",
                ),
                (
                    &programs.on_delegation_recalled,
                    STATE_CHANGES,
                    "nfs4_cb_recall",
                ),
                (
                    &programs.on_delegation_returned,
                    STATE_CHANGES,
                    "nfs4_delegreturn",
                ),
                (&programs.on_lease_renewal, STATE_CHANGES, "nfs4_sequence"),
                (
                    &programs.on_lease_renewal,
                    STATE_CHANGES,
                    "nfs4_renew_async",
                ),
            ]);
        }
        for (program, feature, tracepoint) in hooks.into_iter().filter(|hook| hook.0.autoload()) {
            self.once(tracepoint, &feature, || changed.attach(program, tracepoint));
        }
    }

    /// With any of the three missing, an RPC's time would be booked to the wrong stage.
    pub fn follows_rpcs(&self) -> bool {
        RPC_TRACEPOINTS
            .iter()
            .all(|tracepoint| self.is_in_place(tracepoint))
    }

    pub fn gaps(&self) -> impl Iterator<Item = Gap> {
        self.outcomes
            .values()
            .filter_map(|outcome| outcome.clone().err())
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
