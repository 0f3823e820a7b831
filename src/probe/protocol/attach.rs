//! Attaches the protocol's programs, and says what goes unseen on this kernel.

use anyhow::{Result, anyhow};
use indexmap::IndexSet;
use libbpf_rs::{Link, ProgramMut};

use super::Query;
use crate::probe::HostFacts;
use crate::probe::attach::to_function;
use crate::probe::sys::protocol::ProtocolSkel;
use crate::recording::OPEN_FUNCTION;

pub const HANDLE_TRACEPOINT: &str = "nfsd_fh_verify";
const PERMISSION_FUNCTION: &str = "nfsd_permission";

/// A program, its tracepoints, and what is unknown without them.
type Hook<'a> = (&'a ProgramMut<'a>, &'static [&'static str], &'static str);

#[rustfmt::skip]
fn hooks<'a>(skel: &'a ProtocolSkel<'a>) -> [Hook<'a>; 18] {
    let programs = &skel.progs;
    [
        (&programs.on_drop, &["svc_drop"], "dropped calls"),
        (&programs.on_not_run, &["nfsd_drc_found", "nfsd_garbage_args_err"], "calls that did not run"),
        (&programs.on_data, &["nfsd_read_io_done"], "bytes read"),
        (&programs.on_data, &["nfsd_write_io_done"], "bytes written"),
        (&programs.on_compound_step, &["nfsd_compound_status"], "NFSv4 operations"),
        (&programs.on_handle, &[HANDLE_TRACEPOINT], "the files of NFSv3 operations"),
        (&programs.on_delegation_given, &["nfsd_deleg_read"], "delegations"),
        (&programs.on_recall_sent, &["nfsd_cb_recall"], "recalls"),
        (&programs.on_client_expired, &["nfsd_clid_purged", "nfsd_clid_admin_expired"], "expired clients"),
        (&programs.on_grace_began, &["nfsd_grace_start"], "grace periods"),
        (&programs.on_grace_ended, &["nfsd_grace_complete"], "grace periods"),
        (&programs.on_call, &["rpc_task_begin"], "processes"),
        (&programs.on_error, &["nfs_xdr_status"], "NFSv3's own names for errors"),
        (&programs.on_v4_error, &["nfs4_xdr_status"], "NFSv4's own names for errors"),
        (&programs.on_delegation_taken, &["nfs4_set_delegation"], "delegations"),
        (&programs.on_recall_received, &["nfs4_cb_recall"], "recalls"),
        (&programs.on_manager_run, &["nfs4_state_mgr"], "recovery"),
        (&programs.on_manager_failure, &["nfs4_state_mgr_failed"], "recovery"),
    ]
}

/// The probe that finds the server's files where `on_handle` can't.
fn to_permission_check(program: &ProgramMut, host: &HostFacts) -> Result<Link, String> {
    let mut symbols = host.symbols.named(PERMISSION_FUNCTION);
    match symbols.find(|symbol| symbol.name == PERMISSION_FUNCTION) {
        Some(symbol) if program.autoload() && !host.symbols.are_hidden() => {
            to_function(program, &symbol)
        }
        _ => Err(format!(
            "{PERMISSION_FUNCTION} can't be probed without kprobes and /proc/kallsyms"
        )),
    }
}

/// What the kernel's types leave unknown.
fn notes_on_types(host: &HostFacts, query: &Query) -> Option<String> {
    let lacks_reasons = || host.types.reason_masks.is_none() && host.symbols.has(OPEN_FUNCTION);
    let note = match (query.streams, query.on_server) {
        (true, true) if !host.types.has_server_types => {
            "Recalls and expired clients have no client or file: nfsd has no BTF."
        }
        (true, false) if lacks_reasons() => {
            "Not seen: recovery, whose reasons neither BTF nor tracefs names. \
             Mount tracefs on /sys/kernel/tracing."
        }
        _ => return None,
    };
    Some(note.into())
}

/// Returns the links, and notes on what goes unseen.
pub fn all(
    skel: &ProtocolSkel,
    host: &HostFacts,
    query: &Query,
) -> Result<(Vec<Link>, Vec<String>)> {
    let (programs, changed) = (&skel.progs, &host.types.changed_tracepoints);
    let mut outcomes = Vec::new();
    for (program, tracepoints, subject) in hooks(skel).into_iter().filter(|hook| hook.0.autoload())
    {
        outcomes.extend(
            tracepoints
                .iter()
                .map(|name| (changed.attach(program, name), subject)),
        );
    }
    if query.on_server && query.wants_files() && !programs.on_handle.autoload() {
        let subject = match host.types.has_server_types {
            true => "the files of NFSv3 operations",
            false => "files and exports",
        };
        outcomes.push((to_permission_check(&programs.on_permission, host), subject));
    }
    let (mut links, mut reasons, mut unseen) = (Vec::new(), Vec::new(), IndexSet::new());
    for (outcome, subject) in outcomes {
        match outcome {
            Ok(link) => links.push(link),
            Err(reason) => {
                reasons.push(reason);
                unseen.insert(subject);
            }
        }
    }
    // A kernel without this one grants no write delegations, so it is not missed.
    if programs.on_delegation_given.autoload() {
        links.extend(changed.attach(&programs.on_delegation_given, "nfsd_deleg_write"));
    }
    // Last, and ends before starts, so that no call is seen in part.
    for (twins, tracepoint) in [
        (
            [&programs.on_reply, &programs.on_reply_untyped],
            "svc_stats_latency",
        ),
        (
            [&programs.on_request, &programs.on_request_untyped],
            "svc_process",
        ),
        (
            [&programs.on_call_end, &programs.on_call_end_untyped],
            "rpc_stats_latency",
        ),
    ] {
        for program in twins.into_iter().filter(|program| program.autoload()) {
            links.push(changed.attach(program, tracepoint).map_err(|reason| {
                anyhow!("operations can't be seen: {reason}. A trace of waits still works")
            })?);
        }
    }
    let note = (!unseen.is_empty()).then(|| {
        format!(
            "Not seen: {}, since {}.",
            Vec::from_iter(unseen).join(", "),
            reasons.join("; ")
        )
    });
    Ok((
        links,
        note.into_iter()
            .chain(notes_on_types(host, query))
            .collect(),
    ))
}
