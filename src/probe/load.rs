//! Configures the programs and loads them into the kernel.

use std::mem::MaybeUninit;

use anyhow::Result;
use crossbeam_channel::Sender;
use libbpf_rs::OpenObject;
use libbpf_rs::skel::{OpenSkel, SkelBuilder};

use super::plan::{Plan, plan};
use super::refusal::{Refused, prepare_to_load};
use super::running::counter;
use super::sys::types::{self, comm_pattern};
use super::sys::{OffwakeSkel, OffwakeSkelBuilder, OpenOffwakeSkel};
use super::{Chosen, HostFacts, Probes, Request, Threads, Unwind, features, ranges};
use crate::capture::Scope;
use crate::recording::{KernelSymbols, Record};

/// Unless pages are larger.
const KERNEL_STACK_BYTES: u64 = 16 << 10;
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

fn configure(config: &mut types::config, symbols: &KernelSymbols, request: &Request, plan: &Plan) {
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
    config.manager_is_context = request.manager_is_context.into();
    config.sample_ns = request.sample_ns.unwrap_or(0);
    config.nfs_details = plan.nfs_details.into();
    config.typed_helpers = plan.typed_helpers.into();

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

fn size_maps(skel: &mut OpenOffwakeSkel, request: &Request, plan: &Plan) -> libbpf_rs::Result<()> {
    let (maps, chosen) = (&mut skel.maps, &request.selection.chosen);
    let requested = chosen.ids().len() as u32 + 1;
    let children = if chosen.follows_children() {
        plan.task_capacity
    } else {
        0
    };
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
    maps.stacks.set_max_entries(request.stack_capacity)?;
    maps.even_pairs.set_max_entries(request.pair_capacity)?;
    maps.odd_pairs.set_max_entries(request.pair_capacity)
}

fn choose_programs(
    skel: &mut OpenOffwakeSkel,
    request: &Request,
    plan: &Plan,
) -> libbpf_rs::Result<()> {
    let programs = &mut skel.progs;
    let hints = plan.kprobes && plan.nfs_details;
    let changes = plan.nfs_details && plan.open_call.is_some();
    for (program, wanted) in [
        (&mut programs.on_switch, true),
        (&mut programs.on_wakeup, true),
        (&mut programs.on_module_load, true),
        (&mut programs.on_waking, plan.preempt_count),
        (&mut programs.on_waking_by_frames, !plan.preempt_count),
        (
            &mut programs.on_fork,
            request.selection.chosen.follows_children(),
        ),
        (&mut programs.on_sample, request.sample_ns.is_some()),
        (&mut programs.on_mark, plan.kprobes),
        (&mut programs.on_flush, hints),
        (&mut programs.on_release, hints),
        (&mut programs.on_getattr, hints),
        (&mut programs.on_state_manager, plan.nfs_details),
        (&mut programs.on_rpc_sleep, plan.nfs_details),
        (&mut programs.on_rpc_wakeup, plan.nfs_details),
        (&mut programs.on_rpc_end, plan.nfs_details),
        (&mut programs.on_delegation_granted, changes),
        (&mut programs.on_delegation_recalled, changes),
        (&mut programs.on_delegation_returned, changes),
        (&mut programs.on_lease_renewal, changes),
        (&mut programs.on_open_kprobe, plan.open_call.is_some()),
        (&mut programs.on_open_kretprobe, plan.open_call.is_some()),
    ] {
        program.set_autoload(wanted && !request.snapshot);
    }
    for program in [&mut programs.on_open_entry, &mut programs.on_open_exit] {
        // BTF may lack the function, and then the kprobes serve.
        let aimed = (plan.open_call)
            .filter(|_| plan.trampolines)
            .is_some_and(|call| program.set_attach_target(0, Some(call.into())).is_ok());
        program.set_autoload(aimed);
    }
    for mut program in skel.open_object_mut().progs_mut() {
        if let Some(index) = counter(program.name()) {
            program.set_autoload(index < request.counted.len());
        }
    }
    Ok(())
}

fn load<'obj>(
    storage: &'obj mut MaybeUninit<OpenObject>,
    host: &HostFacts,
    request: &Request,
    plan: &Plan,
    refused: &Refused,
) -> libbpf_rs::Result<OffwakeSkel<'obj>> {
    let mut skel =
        OffwakeSkelBuilder::default().open_opts(prepare_to_load(&host.types), storage)?;
    if let Some(rodata) = &mut skel.maps.rodata_data {
        configure(&mut rodata.config, &host.symbols, request, plan);
    }
    if let (Scope::All, Some(data)) = (&request.scope, &mut skel.maps.data_gate_data) {
        data.gate.fill(1);
    }
    size_maps(&mut skel, request, plan)?;
    choose_programs(&mut skel, request, plan)?;
    refused.leave_out(skel.open_object_mut());
    skel.load()
}

/// Lends `body` the attached probes, which send what they see to `records`.
pub fn with_probes<T>(
    host: HostFacts,
    request: &Request,
    records: Sender<Record>,
    body: impl FnOnce(&mut Probes) -> Result<T>,
) -> Result<T> {
    let mut plan = plan(&host, request)?;
    let mut refused = Refused::default();
    loop {
        let mut storage = MaybeUninit::uninit();
        match load(&mut storage, &host, request, &plan, &refused) {
            Ok(skel) => {
                return body(&mut Probes::attach(
                    skel,
                    host,
                    request,
                    plan,
                    records,
                    refused.gaps(),
                )?);
            }
            Err(error) => refused.add(&error, &features::NEEDED, &features::OPTIONAL)?,
        }
        plan.preempt_count &= !refused.has("on_waking");
    }
}
