//! The settings and tables of the programs that follow operations.

use std::net::IpAddr;

use libbpf_rs::{MapCore, MapFlags};

use super::decode::ops::{self, Op};
use super::request::Query;
use super::sys::types::{self, family, op_rule, scratch_slot};
use super::sys::{OffwakeSkel, OpenOffwakeSkel, from_bytes};
use crate::capture::Dimension;

const RING_BYTES: u32 = 4 << 20;
const CALLS_IN_FLIGHT: u32 = 16384;
const SERVER_THREADS: u32 = 8192;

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

fn settings(config: &mut types::op_config, query: &Query) {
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
    config.room_for_files = query.capacity / 4 * 3;
    config.on_server = query.on_server.into();
    config.streams = query.streams.into();
    config.errors_only = query.errors_only.into();
    config.changes_only = query.changes_only.into();
    config.operations = query.operations.into();
    config.compounds = query.compounds.into();
}

pub fn before_loading(skel: &mut OpenOffwakeSkel, query: &Query) -> libbpf_rs::Result<()> {
    let maps = &mut skel.maps;
    if let Some(rodata) = &mut maps.rodata_data {
        settings(&mut rodata.op_config, query);
    }
    maps.scratches.set_max_entries(scratch_slot::SLOTS.0)?;
    maps.events.set_max_entries(RING_BYTES)?;
    maps.callers.set_max_entries(CALLS_IN_FLIGHT)?;
    maps.requests.set_max_entries(SERVER_THREADS)?;
    maps.named_ops
        .set_max_entries(ops::by_kernel_name().count() as u32)?;
    maps.even_sums.set_max_entries(query.capacity.max(1))?;
    maps.odd_sums.set_max_entries(query.capacity.max(1))
}

pub fn after_loading(skel: &OffwakeSkel) -> libbpf_rs::Result<()> {
    ops::by_kernel_name().try_for_each(|(name, op)| {
        let key = from_bytes::<types::op_name>(name.as_bytes());
        (skel.maps.named_ops).update(&key.text, &op.0.to_ne_bytes(), MapFlags::ANY)
    })
}
