//! Configures and loads the protocol's programs.

use std::fs;
use std::mem::MaybeUninit;
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, bail};
use libbpf_rs::skel::{OpenSkel, SkelBuilder};
use libbpf_rs::{MapCore, MapFlags, OpenObject};
use rustix::thread::CapabilitySet;

use super::attach::{self, HANDLE_TRACEPOINT};
use super::ops::{self, Op};
use super::{Monitor, Query, features};
use crate::capture::Dimension;
use crate::probe::host::holds;
use crate::probe::kernel_types::ALL_MODULES;
use crate::probe::refusal::{Refused, prepare_to_load};
use crate::probe::sys::from_bytes;
use crate::probe::sys::protocol::types::{self, family, op_rule};
use crate::probe::sys::protocol::{OpenProtocolSkel, ProtocolSkel, ProtocolSkelBuilder};
use crate::probe::{HostFacts, Lack};

fn check_host(host: &HostFacts, query: &Query) -> Result<()> {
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
fn choose_programs(skel: &mut OpenProtocolSkel, query: &Query, host: &HostFacts, typed: bool) {
    let (server, client, streams) = (query.on_server, !query.on_server, query.streams);
    let programs = &mut skel.progs;
    // A typed program would fail the load on a kernel that lacks its tracepoint.
    let by_tracepoint = typed
        && !host.types.changed_tracepoints.has(HANDLE_TRACEPOINT)
        && (programs.on_handle)
            .set_attach_target(0, Some(HANDLE_TRACEPOINT.into()))
            .is_ok();
    let wants_files = query.wants_files();
    for (program, wanted) in [
        (&mut programs.on_request, typed && (server || streams)),
        (
            &mut programs.on_request_untyped,
            !typed && (server || streams),
        ),
        (&mut programs.on_call_end, typed && (client || streams)),
        (
            &mut programs.on_call_end_untyped,
            !typed && (client || streams),
        ),
        (&mut programs.on_reply, typed && server),
        (&mut programs.on_reply_untyped, !typed && server),
        (&mut programs.on_handle, server && by_tracepoint),
        (
            &mut programs.on_permission,
            server && !by_tracepoint && wants_files && host.kprobes,
        ),
        (&mut programs.on_drop, server),
        (&mut programs.on_not_run, server),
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
}

fn load<'obj>(
    storage: &'obj mut MaybeUninit<OpenObject>,
    host: &HostFacts,
    query: &Query,
    refused: &Refused,
) -> libbpf_rs::Result<ProtocolSkel<'obj>> {
    let mut skel =
        ProtocolSkelBuilder::default().open_opts(prepare_to_load(&host.types), storage)?;
    if let Some(rodata) = &mut skel.maps.rodata_data {
        configure(&mut rodata.config, query);
    }
    if let (Some(globals), Some(masks)) = (&mut skel.maps.bss_data, host.types.reason_masks) {
        globals.manager_reason_masks = masks;
    }
    skel.maps.even_sums.set_max_entries(query.capacity.max(1))?;
    skel.maps.odd_sums.set_max_entries(query.capacity.max(1))?;
    // Only CAP_SYS_ADMIN may look a module's BTF up in the kernel.
    let typed = host.module_btf && holds(CapabilitySet::SYS_ADMIN) && !refused.has("on_request");
    choose_programs(&mut skel, query, host, typed);
    refused.leave_out(skel.open_object_mut());
    let skel = skel.load()?;
    for (name, op) in ops::by_kernel_name() {
        let key = from_bytes::<types::op_name>(name.as_bytes());
        (skel.maps.named_ops).update(&key.text, &op.0.to_ne_bytes(), MapFlags::ANY)?;
    }
    Ok(skel)
}

fn idle_server_note(query: &Query) -> Option<String> {
    let threads = fs::read_to_string("/proc/fs/nfsd/threads").ok()?;
    (query.on_server && threads.trim() == "0")
        .then(|| "nfsd had no threads at the start; its operations count once it runs.".into())
}

/// Lends `body` the attached probes.
pub fn with_monitor<T>(query: &Query, body: impl FnOnce(&mut Monitor) -> Result<T>) -> Result<T> {
    let host = HostFacts::gather(ALL_MODULES);
    check_host(&host, query)?;
    let (needed, optional) = features::of_side(query.on_server);
    let mut refused = Refused::default();
    loop {
        let mut storage = MaybeUninit::uninit();
        match load(&mut storage, &host, query, &refused) {
            Ok(skel) => {
                let (_links, mut notes) = attach::all(&skel, &host, query)?;
                drop(host);
                notes.extend(refused.gaps().into_iter().map(|gap| gap.note));
                notes.extend(idle_server_note(query));
                return body(&mut Monitor::new(skel, query, notes)?);
            }
            Err(error) => refused.add(&error, &[needed], &optional)?,
        }
    }
}
