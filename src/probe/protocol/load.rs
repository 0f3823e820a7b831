//! Configures, loads and attaches the protocol's programs.

use std::fs;
use std::mem::MaybeUninit;
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use libbpf_rs::skel::{OpenSkel, SkelBuilder};
use libbpf_rs::{Link, ProgramMut};
use rustix::thread::CapabilitySet;

use super::ops::Op;
use super::{Monitor, Query};
use crate::capture::Dimension;
use crate::probe::host::holds;
use crate::probe::refusal::{self, explain};
use crate::probe::sys::protocol::types::{self, family, op_rule};
use crate::probe::sys::protocol::{OpenProtocolSkel, ProtocolSkel, ProtocolSkelBuilder};
use crate::probe::{HostFacts, Lack};

const HANDLE_TRACEPOINT: &str = "nfsd_fh_verify";

/// A program, its tracepoints, and what is unknown without them.
type Hook<'a> = (&'a ProgramMut<'a>, &'static [&'static str], &'static str);

fn check_host(query: &Query) -> Result<()> {
    let host = HostFacts::gather();
    if let Some(&lack) = host.lacks.iter().find(|&&lack| lack != Lack::Kallsyms) {
        bail!(lack);
    }
    // Hidden addresses leave the names readable only through sysfs.
    let has = |function, module| {
        host.symbols.has(function) || Path::new("/sys/module").join(module).exists()
    };
    let (has_client, has_server) = (has("nfs_fhget", "nfs"), has("nfsd_dispatch", "nfsd"));
    match (query.on_server, has_client, has_server) {
        (true, _, false) => bail!("nfsd is not loaded here; start the server, or drop --nfsd"),
        (false, false, true) => {
            bail!("the NFS client is not loaded here; for the server use --nfsd")
        }
        (false, false, _) => bail!("the NFS client is not loaded here; mount something first"),
        _ => {}
    }
    ensure!(
        holds(CapabilitySet::SYS_ADMIN),
        "typed probes in a module need CAP_SYS_ADMIN; run it with sudo"
    );
    ensure!(
        host.rpc_btf,
        "the sunrpc module has no BTF, so operations can't be read; \
         use a kernel with CONFIG_DEBUG_INFO_BTF_MODULES, or trace waits with --scope nfs"
    );
    Ok(())
}

fn words(address: IpAddr) -> [u64; 2] {
    bytemuck::cast(match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().octets(),
        IpAddr::V6(address) => address.octets(),
    })
}

fn label_mask(query: &Query) -> types::labels {
    let mask = |of: [Dimension; 2]| match of.iter().any(|&dimension| query.keeps(dimension)) {
        true => u64::MAX,
        false => 0,
    };
    types::labels {
        peer: [mask([Dimension::Server, Dimension::Client]); 2],
        file: mask([Dimension::File; 2]),
        place: mask([Dimension::Mount, Dimension::Export]),
        who: [mask([Dimension::Process, Dimension::Sequence]); 2],
        tag: mask([Dimension::Tag; 2]),
        owner: mask([Dimension::Process, Dimension::User]) as u32,
        op: u16::MAX,
        ..Default::default()
    }
}

fn configure(config: &mut types::config, query: &Query) {
    config.kept = label_mask(query);
    for (slot, peer) in config.peers.iter_mut().zip(&query.peers) {
        let (first, last) = (words(peer.network()), words(peer.broadcast()));
        (slot.address, slot.mask) = (first, [!(first[0] ^ last[0]), !(first[1] ^ last[1])]);
        config.peer_count += 1;
    }
    for (op, rule) in (0..).map(Op).zip(&mut config.op_rules) {
        let is_named = |wanted: &String| op.known_name() == Some(wanted);
        if query.ops.is_empty() || query.ops.iter().any(is_named) {
            *rule |= op_rule::OP_WANTED.0 as u8;
        }
        if op.change().is_some() || op.family() == family::FAMILY_NOTICE {
            *rule |= op_rule::OP_CHANGES_STATE.0 as u8;
        }
    }
    config.min_latency_ns = query.min_latency_ns;
    config.pid_namespace = fs::metadata("/proc/self/ns/pid").map_or(0, |ns| ns.ino() as u32);
    config.room_for_files = query.capacity / 4 * 3;
    config.on_server = query.on_server.into();
    config.streams = query.streams.into();
    config.errors_only = query.errors_only.into();
    config.changes_only = query.changes_only.into();
    config.operations = query.operations.into();
    config.compounds = query.compounds.into();
}

/// The other side's programs stay out: they name types of modules that may not be loaded.
fn choose_programs(skel: &mut OpenProtocolSkel, query: &Query) {
    let (server, client, streams) = (query.on_server, !query.on_server, query.streams);
    let programs = &mut skel.progs;
    for (program, wanted) in [
        (&mut programs.on_request, server || streams),
        (&mut programs.on_call_end, client || streams),
        (&mut programs.on_reply, server),
        (&mut programs.on_drop, server),
        (&mut programs.on_not_run, server),
        (&mut programs.on_handle, server),
        (&mut programs.on_data, server),
        (&mut programs.on_compound_step, server),
        (&mut programs.on_delegation_given, server && streams),
        (&mut programs.on_recall_sent, server && streams),
        (&mut programs.on_client_expired, server && streams),
        (&mut programs.on_grace_began, server && streams),
        (&mut programs.on_grace_ended, server && streams),
        (&mut programs.on_call, client),
        (&mut programs.on_error, client),
        (&mut programs.on_v4_error, client),
        (&mut programs.on_delegation_taken, client && streams),
        (&mut programs.on_recall_received, client && streams),
        (&mut programs.on_manager_run, client && streams),
        (&mut programs.on_manager_failure, client && streams),
    ] {
        program.set_autoload(wanted);
    }
    // This one is typed, for speed, and so would fail the load on a kernel that lacks it.
    if programs
        .on_handle
        .set_attach_target(0, Some(HANDLE_TRACEPOINT.into()))
        .is_err()
    {
        programs.on_handle.set_autoload(false);
    }
}

#[rustfmt::skip]
fn hooks<'a>(skel: &'a ProtocolSkel<'a>) -> [Hook<'a>; 17] {
    let programs = &skel.progs;
    [
        (&programs.on_drop, &["svc_drop"], "dropped calls"),
        (&programs.on_not_run, &["nfsd_drc_found", "nfsd_garbage_args_err"], "calls that did not run"),
        (&programs.on_data, &["nfsd_read_io_done"], "bytes read"),
        (&programs.on_data, &["nfsd_write_io_done"], "bytes written"),
        (&programs.on_compound_step, &["nfsd_compound_status"], "NFSv4 operations"),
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

/// Returns the links, and a note if any tracepoint is lacking.
fn attach(skel: &ProtocolSkel) -> Result<(Vec<Link>, Option<String>)> {
    let (mut links, mut lacking, mut unknown) = (Vec::new(), Vec::new(), Vec::new());
    for (program, tracepoints, subject) in hooks(skel) {
        for &tracepoint in tracepoints.iter().filter(|_| program.autoload()) {
            match program.attach_raw_tracepoint(tracepoint) {
                Ok(link) => links.push(link),
                Err(_) => {
                    lacking.push(tracepoint);
                    unknown.push(subject);
                }
            }
        }
    }
    let programs = &skel.progs;
    if programs.on_reply.autoload() && !programs.on_handle.autoload() {
        lacking.push(HANDLE_TRACEPOINT);
        unknown.push("the files of NFSv3 operations");
    }
    // A kernel without this one grants no write delegations, so it is not missed.
    if programs.on_delegation_given.autoload() {
        links.extend((programs.on_delegation_given).attach_raw_tracepoint("nfsd_deleg_write"));
    }
    for (program, tracepoint) in [
        (&programs.on_reply, "svc_stats_latency"),
        (&programs.on_handle, HANDLE_TRACEPOINT),
        (&programs.on_request, "svc_process"),
        (&programs.on_call_end, "rpc_stats_latency"),
    ] {
        if program.autoload() {
            let link = program.attach();
            links.push(link.with_context(|| format!("cannot attach to {tracepoint}"))?);
        }
    }
    unknown.dedup();
    let note = (!lacking.is_empty()).then(|| {
        format!(
            "Not seen: {}. This kernel lacks the tracepoints {}, or their module was not loaded.",
            unknown.join(", "),
            lacking.join(", "),
        )
    });
    Ok((links, note))
}

fn idle_server_note(query: &Query) -> Option<String> {
    let threads = fs::read_to_string("/proc/fs/nfsd/threads").ok()?;
    (query.on_server && threads.trim() == "0")
        .then(|| "nfsd had no threads at the start; its operations count once it runs.".into())
}

/// Lends `body` the attached probes.
pub fn with_monitor<T>(query: &Query, body: impl FnOnce(&mut Monitor) -> Result<T>) -> Result<T> {
    check_host(query)?;
    refusal::listen();
    let mut storage = MaybeUninit::uninit();
    let load = |storage| {
        let mut skel = ProtocolSkelBuilder::default().open(storage)?;
        if let Some(rodata) = &mut skel.maps.rodata_data {
            configure(&mut rodata.config, query);
        }
        skel.maps.even_sums.set_max_entries(query.capacity.max(1))?;
        skel.maps.odd_sums.set_max_entries(query.capacity.max(1))?;
        choose_programs(&mut skel, query);
        skel.load()
    };
    let skel = load(&mut storage).map_err(|error| explain(&error))?;
    let (_links, lacking) = attach(&skel)?;
    let notes = lacking.into_iter().chain(idle_server_note(query));
    body(&mut Monitor::new(skel, query, notes.collect())?)
}
