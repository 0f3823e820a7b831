//! Small facts about the running kernel and this process.

use std::fs;
use std::os::unix::fs::MetadataExt;

use rustix::thread::CapabilitySet;

use crate::capture::Meta;

/// The kernel's PROC_PID_INIT_INO.
const INITIAL_PID_NAMESPACE: u64 = 0xefff_fffc;

pub fn meta() -> Meta {
    let system = rustix::system::uname();
    Meta {
        tool_version: env!("CARGO_PKG_VERSION").into(),
        host: system.nodename().to_string_lossy().into(),
        kernel: system.release().to_string_lossy().into(),
        machine: system.machine().to_string_lossy().into(),
        ..Meta::default()
    }
}

/// The inode number of this process's, unless that is the initial one.
pub fn pid_namespace() -> Option<u32> {
    let number = fs::metadata("/proc/self/ns/pid").ok()?.ino();
    (number != INITIAL_PID_NAMESPACE).then_some(number as u32)
}

pub fn nfsd_is_idle() -> bool {
    fs::read_to_string("/proc/fs/nfsd/threads").is_ok_and(|threads| threads.trim() == "0")
}

pub fn holds(capabilities: CapabilitySet) -> bool {
    rustix::thread::capabilities(None).is_ok_and(|sets| sets.effective.contains(capabilities))
}

pub fn is_locked_down() -> bool {
    let modes = fs::read_to_string("/sys/kernel/security/lockdown");
    modes.is_ok_and(|modes| modes.contains("[confidentiality]"))
}

/// A kprobe on a function's entry then attaches, but never fires.
pub fn is_ftrace_off() -> bool {
    fs::read_to_string("/proc/sys/kernel/ftrace_enabled").is_ok_and(|value| value.trim() == "0")
}

pub fn is_realtime() -> bool {
    let system = rustix::system::uname();
    let version = system.version().to_string_lossy();
    version.contains("PREEMPT_RT") || version.contains("PREEMPT RT")
}

pub fn count_modules() -> usize {
    fs::read_to_string("/proc/modules").map_or(0, |modules| modules.lines().count())
}

pub fn thread_count() -> Option<u32> {
    let load = fs::read_to_string("/proc/loadavg").ok()?;
    load.split_once('/')?.1.split(' ').next()?.parse().ok()
}

/// The clock of `bpf_ktime_get_ns`, which ignores time namespaces.
pub struct KernelClock {
    offset_ns: i64,
}

impl KernelClock {
    pub fn new() -> Self {
        let offset_ns = || {
            let offsets = fs::read_to_string("/proc/self/timens_offsets").ok()?;
            let mut fields = offsets.strip_prefix("monotonic")?.split_whitespace();
            let mut number = || fields.next()?.parse::<i64>().ok();
            Some(number()? * 1_000_000_000 + number()?)
        };
        Self {
            offset_ns: offset_ns().unwrap_or(0),
        }
    }

    pub fn now_ns(&self) -> u64 {
        let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
        (now.tv_sec * 1_000_000_000 + now.tv_nsec - self.offset_ns) as u64
    }
}
