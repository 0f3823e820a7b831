//! What `top` and `events` lose with each of their programs.

use crate::probe::refusal::Feature;

const CALLS_MADE: &[&str] = &["on_call_end_untyped"];
const CALLS_RECEIVED: &[&str] = &["on_request_untyped", "on_reply_untyped"];

const EXTRAS: [Feature; 7] = [
    Feature {
        subject: "reading calls cheaply",
        programs: &["on_request", "on_reply", "on_call_end", "on_handle"],
        without: "They are still seen, at a higher cost.",
    },
    Feature {
        subject: "the server's files",
        programs: &["on_permission"],
        without: "Operations are still seen, some without their file.",
    },
    Feature {
        subject: "NFSv4's operations",
        programs: &["on_compound_step"],
        without: "Those of NFSv3 are still seen.",
    },
    Feature {
        subject: "the outcome of calls",
        programs: &["on_drop", "on_not_run", "on_data"],
        without: "Operations are still seen, without bytes, and those that did not run may look as if they had.",
    },
    Feature {
        subject: "processes",
        programs: &["on_call"],
        without: "Operations are still seen, without their process.",
    },
    Feature {
        subject: "NFS's own errors",
        programs: &["on_error", "on_v4_error"],
        without: "Failures are still seen, by their errno.",
    },
    Feature {
        subject: "delegations and recovery",
        programs: &[
            "on_delegation_*",
            "on_recall_*",
            "on_manager_*",
            "on_grace_*",
            "on_client_expired",
        ],
        without: "Operations are still seen.",
    },
];

/// The feature that a side can't do without, and all the others.
pub fn of_side(on_server: bool) -> (Feature, Vec<Feature>) {
    let (own, callbacks) = match on_server {
        true => (CALLS_RECEIVED, CALLS_MADE),
        false => (CALLS_MADE, CALLS_RECEIVED),
    };
    let needed = Feature {
        subject: "NFS's operations",
        programs: own,
        without: "A trace of waits still works, with --scope nfs or --nfsd",
    };
    let callbacks = Feature {
        subject: "callbacks",
        programs: callbacks,
        without: "All other operations are still seen.",
    };
    (needed, [&[callbacks], &EXTRAS[..]].concat())
}
