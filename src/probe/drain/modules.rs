//! Keeps the programs up to date with the modules that are loaded, and says what they can't see.

use anyhow::{Context, Result};

use super::Probes;
use crate::probe::features::{OPENS_BY_KPROBE, RPCS, STATE_MANAGER};
use crate::probe::host::{count_modules, read_kernel_symbols};
use crate::probe::kernel_types::{CLIENT_MODULES, KernelTypes, LockOwners};
use crate::probe::sys::types::census;
use crate::probe::sys::{load, store};
use crate::probe::{Gap, ranges};
use crate::recording::{OPEN_FUNCTION, Record};

const TASK_INTERRUPTIBLE: u64 = 0x1;
const UNINTERRUPTIBLE_OR_DEAD: u64 = 0x2 | 0x80;

impl Probes<'_> {
    pub(super) fn adopt_modules(&mut self, types: &KernelTypes) {
        let mut ranges = ranges::classes(&self.symbols, &self.request.scope).into_iter();
        for slot in &mut self.globals.ranges {
            store(slot, ranges.next().unwrap_or_default());
        }
        let generation = self.globals.ranges_generation + 1;
        store(&mut self.globals.ranges_generation, generation);
        let manager = ranges::function(&self.symbols, "nfs4_run_state_manager");
        store(&mut self.globals.state_manager_function, manager.start);
        if let Some(masks) = types.reason_masks {
            store(&mut self.globals.manager_reason_masks, masks);
        }
        if let Some(layout) = types.client_layout {
            store(&mut self.globals.client_layout, layout);
            store(&mut self.globals.knows_client_layout, 1);
        }
        let (changed, scope) = (&types.changed_tracepoints, &self.request.scope);
        (self.attachments).modules(&self.skel, &self.symbols, changed, scope);
        if let Some(layout) = types.rpc_layout
            && (self.request.snapshot || self.attachments.follows_rpcs())
        {
            store(&mut self.globals.rpc_layout, layout);
            store(&mut self.globals.knows_rpc_layout, 1);
        }
        let unmarked = if self.attachments.lacks_marks {
            TASK_INTERRUPTIBLE
        } else {
            0
        };
        store(
            &mut self.globals.suspect_states,
            UNINTERRUPTIBLE_OR_DEAD | unmarked,
        );
        self.gaps = self.find_gaps(types);
        self.send(Record::KernelSymbols(self.symbols.clone()));
    }

    pub(super) fn follow_modules(&mut self) -> Result<()> {
        let loaded = load(&self.globals.modules_loaded);
        let nfs_loaded = load(&self.globals.nfs_modules_loaded);
        if Some(loaded) == self.modules_known {
            return Ok(());
        }
        self.modules_known = Some(loaded);
        self.symbols = read_kernel_symbols()
            .context("cannot read /proc/kallsyms")?
            .into();
        self.adopt_modules(&KernelTypes::read(CLIENT_MODULES));
        store(&mut self.globals.nfs_modules_known, nfs_loaded);
        if load(&self.globals.nfs_modules_loaded) != nfs_loaded {
            store(&mut self.globals.suspect_states, u64::MAX);
        }
        self.take_census(census::CENSUS_RPCS)
    }

    /// Catches a module that arrived after the host was read, but before its loading was watched.
    pub(super) fn catch_up_with_modules(&mut self, modules_read: usize) -> Result<()> {
        if !self.request.snapshot && count_modules() != modules_read {
            self.modules_known = None;
        }
        self.follow_modules()
    }

    fn gaps_in_nfs(&self, types: &KernelTypes) -> Vec<Gap> {
        let (request, plan) = (&self.request, &self.plan);
        if !plan.nfs_details {
            let note = "Files and RPCs are unknown: NFS was loaded after the start. Trace again.";
            return vec![Gap::new("NFS client", note)];
        }
        let follows_manager = !request.snapshot && self.symbols.has(OPEN_FUNCTION);
        let wants_opens = !request.snapshot && request.scope.is_nfs();
        #[rustfmt::skip]
        let gaps = [
            (RPCS.subject, types.rpc_layout.is_none(),
             "RPCs are unknown: no BTF describes sunrpc's types. Use a kernel with \
              CONFIG_DEBUG_INFO_BTF_MODULES."),
            (STATE_MANAGER.subject, follows_manager && types.client_layout.is_none(),
             "Why the state manager ran is unknown, and so are delegations and leases: no BTF \
              describes the NFS client's types. Use a kernel with CONFIG_DEBUG_INFO_BTF_MODULES."),
            (STATE_MANAGER.subject, follows_manager && types.reason_masks.is_none(),
             "Why the state manager ran is unknown: neither BTF nor tracefs names its reasons. \
              Mount tracefs on /sys/kernel/tracing."),
            ("lock holders", types.lock_owners == LockOwners::Writers,
             "Under PREEMPT_RT a directory's lock does not name its readers, so a holder is known \
              only if it changes the directory."),
            ("lock holders", types.lock_owners == LockOwners::None,
             "Who holds a directory's lock is unknown: this kernel's locks do not say."),
            (OPENS_BY_KPROBE.subject, wants_opens && !plan.kprobes,
             "Opens were not timed, and a stat or close has no file: this kernel has no kprobes."),
            (OPENS_BY_KPROBE.subject, wants_opens && plan.kprobes && plan.open_call.is_none(),
             "Opens were not timed: this kernel's function for them has a name that is new to us."),
        ];
        let present = gaps.into_iter().filter(|gap| gap.1);
        present
            .map(|(subject, _, note)| Gap::new(subject, note))
            .collect()
    }

    /// One for each subject.
    fn find_gaps(&self, types: &KernelTypes) -> Vec<Gap> {
        let mut gaps = Vec::from_iter(self.attachments.gaps());
        // The kprobes only stand by while a trampoline serves.
        let is_spare =
            |gap: &&Gap| self.attachments.has_fentry && gap.subject == OPENS_BY_KPROBE.subject;
        gaps.extend(self.refusals.iter().filter(|gap| !is_spare(gap)).cloned());
        if self.symbols.has_nfs_client() {
            gaps.extend(self.gaps_in_nfs(types));
        }
        let mut subjects = ahash::AHashSet::new();
        gaps.retain(|gap| subjects.insert(gap.subject));
        gaps
    }
}
