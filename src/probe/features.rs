//! What a trace loses with each of its programs.

use super::refusal::Feature;

pub const NEEDED: [Feature; 4] = [
    Feature {
        subject: "waits",
        programs: &[
            "on_switch",
            "on_wakeup",
            "on_waking_by_frames",
            "take_census",
        ],
        without: "Nothing can be traced, but `now` and `explain` still work",
    },
    Feature {
        subject: "children",
        programs: &["on_fork"],
        without: "Tracing still works without --children or a command",
    },
    Feature {
        subject: "samples",
        programs: &["on_sample"],
        without: "Tracing still works without --on-cpu",
    },
    Feature {
        subject: "counts of calls",
        programs: &["on_counted_call_*"],
        without: "Tracing still works without --count",
    },
];

pub const MODULE_LOADS: Feature = Feature {
    subject: "modules that load later",
    programs: &["on_module_load"],
    without: "Waits in those go unseen; the rest is traced.",
};
pub const MARKS: Feature = Feature {
    subject: "interruptible waits",
    programs: &["on_mark"],
    without: "They are still traced, at a higher cost.",
};
pub const HINTS: Feature = Feature {
    subject: "the file of a stat or close",
    programs: &["on_flush", "on_release", "on_getattr"],
    without: "Those waits are still traced, without their file.",
};
pub const RPCS: Feature = Feature {
    subject: "RPCs",
    programs: &["on_rpc_*"],
    without: "RPCs are unknown; waits, stacks and wakers are still traced.",
};
pub const STATE_MANAGER: Feature = Feature {
    subject: "the state manager",
    programs: &["on_state_manager"],
    without: "Why it ran is unknown; the waits for it are still traced.",
};
pub const STATE_CHANGES: Feature = Feature {
    subject: "delegations and leases",
    programs: &["on_delegation_*", "on_lease_renewal"],
    without: "Timelines may lack them; all waits are still traced.",
};
pub const OPENS_BY_TRAMPOLINE: Feature = Feature {
    subject: "timing opens",
    programs: &["on_open_entry", "on_open_exit"],
    without: "Return probes still time them, but lose ends in a pile-up.",
};
pub const OPENS_BY_KPROBE: Feature = Feature {
    subject: "timing opens",
    programs: &["on_open_kprobe", "on_open_kretprobe"],
    without: "Opens were not timed; their waits are still traced.",
};

pub const OPTIONAL: [Feature; 9] = [
    Feature {
        subject: "preempt count",
        programs: &["on_waking"],
        without: "Interrupts are still told by their frames.",
    },
    MODULE_LOADS,
    MARKS,
    HINTS,
    RPCS,
    STATE_MANAGER,
    STATE_CHANGES,
    OPENS_BY_TRAMPOLINE,
    OPENS_BY_KPROBE,
];
