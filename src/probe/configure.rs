//! Gives the programs their settings, and their tables their sizes.

use super::configure_operations;
use super::plan::Plan;
use super::ranges;
use super::request::{Chosen, Purpose, Threads, Unwind};
use super::sys::OpenOffwakeSkel;
use super::sys::types::{self, comm_pattern, scratch_slot};
use crate::capture::Scope;
use crate::host::system;

/// Unless pages are larger.
const KERNEL_STACK_BYTES: u64 = 16 << 10;
const FEW_STASHED_WAITS: u32 = 256;
const MEMOS_OF_SLOW_STACKS: u32 = 256;
const MEMOS_OF_ALL_STACKS: u32 = 2048;

/// System calls that work on the file named by their first argument.
const FD_SYSCALLS: &[libc::c_long] = &[
    libc::SYS_copy_file_range,
    libc::SYS_fallocate,
    libc::SYS_fchmod,
    libc::SYS_fchown,
    libc::SYS_fcntl,
    libc::SYS_fdatasync,
    libc::SYS_fgetxattr,
    libc::SYS_flistxattr,
    libc::SYS_flock,
    libc::SYS_fsetxattr,
    libc::SYS_fstat,
    libc::SYS_fstatfs,
    libc::SYS_fsync,
    libc::SYS_ftruncate,
    libc::SYS_getdents64,
    libc::SYS_lseek,
    libc::SYS_pread64,
    libc::SYS_preadv,
    libc::SYS_preadv2,
    libc::SYS_pwrite64,
    libc::SYS_pwritev,
    libc::SYS_pwritev2,
    libc::SYS_read,
    libc::SYS_readv,
    libc::SYS_syncfs,
    libc::SYS_write,
    libc::SYS_writev,
];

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
    config.nfs_details = plan.nfs_details.into();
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
    for &number in FD_SYSCALLS {
        config.fd_syscalls[number as usize / 64] |= 1 << (number % 64);
    }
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
    maps.threads.set_max_entries(plan.task_capacity)?;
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
    if plan.open_call.is_none() {
        // Only the opens that began before the trace are followed then.
        maps.stashed_waits.set_max_entries(FEW_STASHED_WAITS)?;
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
