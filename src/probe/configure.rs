//! Gives the programs their settings, and their tables their sizes.

use super::configure_operations;
use super::plan::Plan;
use super::ranges;
use super::request::{Chosen, Purpose, Threads, Unwind};
use super::sys::OpenOffwakeSkel;
use super::sys::types::{self, comm_pattern, scratch_slot};
use super::syscalls;
use crate::capture::Scope;
use crate::host::system;
use crate::recording::File;

/// Unless pages are larger.
const KERNEL_STACK_BYTES: u64 = 16 << 10;
const RPCS_IN_FLIGHT: u32 = 2048;
const SERVED_CONNECTIONS: u32 = 2048;
const MEMOS_OF_SLOW_STACKS: u32 = 256;
const MEMOS_OF_ALL_STACKS: u32 = 2048;

/// x86 has TIF_NEED_FPU_LOAD at bit 14, and since Linux 6.18 at 19. arm64's is TIF_NOTIFY_RESUME.
fn return_flags(plan: &Plan) -> u64 {
    match cfg!(target_arch = "x86_64") {
        true if plan.host.symbols.has("switch_fpu_return") => 1 << 14 | 1 << 19,
        true => 0,
        false => 1 << 2,
    }
}

fn settings(config: &mut types::config, plan: &Plan) {
    let (request, symbols) = (&plan.request, &plan.host.symbols);
    let selection = &request.selection;
    config.scope = match request.scope {
        Scope::Open => types::scope::SCOPE_OPEN.0,
        Scope::Nfs => types::scope::SCOPE_NFS.0,
        Scope::All => types::scope::SCOPE_ALL.0,
        Scope::Inside(_) => types::scope::SCOPE_INSIDE.0,
    };
    config.min_block_ns = request.min_block_ns.unwrap_or(0);
    config.max_block_ns = request.max_block_ns.unwrap_or(u64::MAX);
    config.slow_ns = request.slow_ns;
    config.filter_state = request.state_mask.is_some().into();
    config.state_mask = request.state_mask.unwrap_or(0);
    config.user_stacks = request.user_stacks.into();
    config.unwind = match request.unwind {
        Unwind::FramePointers => types::unwind::UNWIND_FRAME_POINTERS.0,
        Unwind::Slow => types::unwind::UNWIND_SLOW.0,
        Unwind::Full => types::unwind::UNWIND_FULL.0,
    } as u8;
    config.manager_is_context = matches!(request.purpose, Purpose::Watch).into();
    config.sample_ns = request.sample_ns.unwrap_or(0);
    // The names of operations are kept until they are forgotten together.
    config.answers_in_a_generation = match request.query() {
        Some(_) => u64::MAX,
        None => File::MOST_ANNOUNCED as u64,
    };
    config.nfs_details = plan.nfs_details.into();
    config.times_calls = plan.times_calls().into();
    config.reports_rpcs = (plan.times_calls() && matches!(request.purpose, Purpose::Trace)).into();
    config.lists_unplaced = (!matches!(request.purpose, Purpose::Watch)).into();
    config.server_role = match request.purpose {
        _ if !request.follows_server => types::role::ROLE_NONE.0,
        Purpose::Now => types::role::ROLE_CONTEXT.0,
        _ => types::role::ROLE_IN_SCOPE.0,
    } as u8;
    config.typed_helpers = plan.host.has_typed_helpers().into();
    config.pid_namespace = system::pid_namespace().unwrap_or(0);

    config.by_process =
        matches!(selection.chosen, Chosen::Processes { .. } | Chosen::Command).into();
    config.by_thread = matches!(selection.chosen, Chosen::Threads(_)).into();
    config.follow_children = selection.chosen.follows_children().into();
    config.user_threads_only = (selection.threads == Threads::User).into();
    config.kernel_threads_only = (selection.threads == Threads::Kernel).into();
    config.cgroup_id = selection.cgroup.map_or(0, |cgroup| cgroup.id);
    config.cgroup_v1 = selection.cgroup.is_some_and(|cgroup| cgroup.is_v1).into();
    for (slot, pattern) in config.comms.iter_mut().zip(&selection.comms) {
        let (text, mask) = pattern.text_and_mask();
        *slot = comm_pattern {
            text: bytemuck::cast(text),
            mask: bytemuck::cast(mask),
        };
        config.comm_count += 1;
    }

    config.page_size = rustix::param::page_size() as u64;
    config.kernel_stack_bytes = KERNEL_STACK_BYTES.max(config.page_size);
    syscalls::fill_traits(&mut config.call_traits);
    config.return_flags = return_flags(plan);
    config.wake_page_function = ranges::function(symbols, "wake_page_function").start;
    config.wake_bit_function = ranges::function(symbols, "wake_bit_function").start;
    config.tracer_frames = ["bpf_trace_run1", "bpf_trace_run3", "bpf_trace_run4"]
        .map(|name| ranges::function(symbols, name));
    config.syscall_entry = ranges::function(symbols, "do_syscall_64");
    for (slot, range) in config
        .interrupt_ranges
        .iter_mut()
        .zip(ranges::interrupts(symbols))
    {
        *slot = range;
    }
}

fn size_maps(skel: &mut OpenOffwakeSkel, plan: &Plan) -> libbpf_rs::Result<()> {
    let request = &plan.request;
    let (maps, chosen) = (&mut skel.maps, &request.selection.chosen);
    let requested = chosen.ids().len() as u32 + 1;
    let children = if chosen.follows_children() {
        plan.task_capacity
    } else {
        0
    };
    maps.scratches.set_max_entries(scratch_slot::SLOT_SPARE.0)?;
    maps.requested.set_max_entries(requested)?;
    maps.chosen.set_max_entries(requested + children)?;
    for map in [
        &mut maps.threads,
        &mut maps.thread_places,
        &mut maps.free_places,
    ] {
        map.set_max_entries(plan.task_capacity)?;
    }
    if !plan.traces() {
        maps.memos.set_max_entries(1)?;
    }
    maps.awaited_rpcs.set_max_entries(if plan.nfs_details {
        plan.task_capacity
    } else {
        1
    })?;
    maps.stack_memos.set_max_entries(match request.unwind {
        Unwind::FramePointers => 1,
        Unwind::Slow => MEMOS_OF_SLOW_STACKS,
        Unwind::Full => MEMOS_OF_ALL_STACKS,
    })?;
    match plan.times_calls() {
        true => maps.submissions.set_max_entries(RPCS_IN_FLIGHT)?,
        false => maps.stashed_waits.set_max_entries(1)?,
    }
    if plan.traces_server() {
        maps.connections.set_max_entries(SERVED_CONNECTIONS)?;
    }
    maps.stacks.set_max_entries(request.stack_capacity)?;
    maps.even_pairs.set_max_entries(request.pair_capacity)?;
    maps.odd_pairs.set_max_entries(request.pair_capacity)
}

pub fn configure(skel: &mut OpenOffwakeSkel, plan: &Plan) -> libbpf_rs::Result<()> {
    if let Some(rodata) = &mut skel.maps.rodata_data {
        settings(&mut rodata.config, plan);
    }
    if let (Scope::All, Some(data)) = (&plan.request.scope, &mut skel.maps.data_gate_data) {
        data.gate.fill(1);
    }
    size_maps(skel, plan)?;
    (plan.request.query()).map_or(Ok(()), |query| {
        configure_operations::before_loading(skel, query)
    })
}
