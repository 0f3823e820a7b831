//! The only unsafe code: the skeleton, casts of its types, its shared memory, perf events.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use bytemuck::{Pod, Zeroable};
use libbpf_rs::MapCore;
use libbpf_rs::libbpf_sys::{
    BPF_STATS_RUN_TIME, PERF_COUNT_SW_CPU_CLOCK, PERF_FLAG_FD_CLOEXEC, PERF_TYPE_SOFTWARE,
    bpf_enable_stats, bpf_map_lookup_and_delete_batch, bpf_prog_get_info_by_fd, bpf_prog_info,
    perf_event_attr,
};

#[allow(clippy::all)]
mod skeleton {
    include!(concat!(env!("OUT_DIR"), "/offwake.skel.rs"));
}

pub use skeleton::{OffwakeSkel, OffwakeSkelBuilder, OpenOffwakeSkel, types};

macro_rules! plain_data {
    ($($name:ident),*) => {$(
        // SAFETY: shared.h builds these from integers alone, and leaves no padding in them.
        unsafe impl Zeroable for types::$name {}
        unsafe impl Pod for types::$name {}
    )*};
}

plain_data! {
    change_event, connection_error_event, kernel_stack_event, labels, manager_event, mapping_event,
    op_name, call_event, rpc_event, request_event, mount_arguments_event, operation, pair_key, pair_total, path_event, rpc_status_event,
    snapshot_event, stack_memo, stack_memo_key, start_event, sum, text_event, tick_event,
    user_stack_event, wait_event
}

/// Reads a value whose unused end may have been cut off.
pub fn from_bytes<T: Pod>(bytes: &[u8]) -> T {
    let mut value = T::zeroed();
    let length = bytes.len().min(size_of::<T>());
    bytemuck::bytes_of_mut(&mut value)[..length].copy_from_slice(&bytes[..length]);
    value
}

/// Reads a global that the programs write.
pub fn load<T: Copy>(global: &T) -> T {
    // SAFETY: a reference is valid and aligned, and any bits are valid for the globals' types.
    unsafe { std::ptr::read_volatile(global) }
}

/// Writes a global that the programs read, after all earlier writes.
pub fn store<T: Copy>(global: &mut T, value: T) {
    std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
    // SAFETY: a mutable reference is valid and aligned.
    unsafe { std::ptr::write_volatile(global, value) }
}

pub fn raise(generation: &mut u32) {
    let next = load(generation).wrapping_add(1);
    store(generation, next);
}

/// Empties a hash map, and passes on each key and value. libbpf-rs 0.27 takes a short batch for
/// the last, but the kernel ends one early whenever the next bucket would not fit.
pub fn drain(map: &impl MapCore, mut each: impl FnMut(&[u8], &[u8])) -> io::Result<()> {
    const BATCH: usize = 128;
    let (key_size, value_size) = (map.key_size() as usize, map.value_size() as usize);
    let (mut keys, mut values) = (vec![0; BATCH * key_size], vec![0; BATCH * value_size]);
    let mut bucket = 0u32;
    loop {
        let (mut first_bucket, mut count) = (bucket, BATCH as u32);
        // SAFETY: the kernel writes at most `count` keys and values, and one bucket's number.
        let outcome = unsafe {
            bpf_map_lookup_and_delete_batch(
                map.as_fd().as_raw_fd(),
                (&raw mut first_bucket).cast(),
                (&raw mut bucket).cast(),
                keys.as_mut_ptr().cast(),
                values.as_mut_ptr().cast(),
                &mut count,
                std::ptr::null(),
            )
        };
        if outcome != 0 && outcome != -libc::ENOENT {
            return Err(io::Error::from_raw_os_error(-outcome));
        }
        let entries = keys.chunks(key_size).zip(values.chunks(value_size));
        (entries.take(count as usize)).for_each(|(key, value)| each(key, value));
        if outcome != 0 {
            return Ok(());
        }
    }
}

/// What an older kernel does not count is 0, as are recursion misses before Linux 5.12.
pub fn program_info(program: BorrowedFd) -> bpf_prog_info {
    let (mut info, mut size) = (bpf_prog_info::default(), size_of::<bpf_prog_info>() as u32);
    // SAFETY: the kernel writes at most `size` bytes, and the zeroed value holds no pointer.
    unsafe { bpf_prog_get_info_by_fd(program.as_raw_fd(), &mut info, &mut size) };
    info
}

/// While this lives, the kernel times every BPF program on the host.
pub struct ProgramTimer {
    _switch: OwnedFd,
}

impl ProgramTimer {
    /// `None` without CAP_SYS_ADMIN.
    pub fn start() -> Option<Self> {
        // SAFETY: the call takes no pointer.
        let fd = unsafe { bpf_enable_stats(BPF_STATS_RUN_TIME) };
        // SAFETY: the descriptor is new, so nothing else owns it.
        let _switch = (fd >= 0).then(|| unsafe { OwnedFd::from_raw_fd(fd) })?;
        Some(Self { _switch })
    }
}

/// Once glibc has freed a large block, it takes blocks of that size from a heap that seldom
/// shrinks. The kernel's types and symbols would then cost their megabytes for good.
pub fn return_large_blocks() {
    // SAFETY: the call takes no pointer, and locks the allocator.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10)
    };
}

/// A kprobe's perf event. libbpf would go by name, which several functions may share.
pub fn open_kprobe(event_type: u32, address: u64) -> io::Result<OwnedFd> {
    let mut attributes = perf_event_attr {
        type_: event_type,
        ..Default::default()
    };
    attributes.__bindgen_anon_4.kprobe_addr = address;
    open_event(attributes, 0)
}

/// Fires after each `period_ns` on this CPU, unless that is idle.
pub fn open_cpu_clock(cpu: i32, period_ns: u64) -> io::Result<OwnedFd> {
    let mut attributes = perf_event_attr {
        type_: PERF_TYPE_SOFTWARE,
        config: PERF_COUNT_SW_CPU_CLOCK.into(),
        ..Default::default()
    };
    attributes.__bindgen_anon_1.sample_period = period_ns;
    attributes.set_exclude_idle(1);
    open_event(attributes, cpu)
}

fn open_event(mut attributes: perf_event_attr, cpu: i32) -> io::Result<OwnedFd> {
    attributes.size = size_of::<perf_event_attr>() as u32;
    let (any_task, no_group) = (-1, -1);
    let flags = libc::c_ulong::from(PERF_FLAG_FD_CLOEXEC);
    // SAFETY: the attributes outlive the call, and hold no pointer.
    let fd = unsafe {
        libc::syscall(
            libc::SYS_perf_event_open,
            &raw const attributes,
            any_task,
            cpu,
            no_group,
            flags,
        )
    };
    if fd < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd as i32) })
}
