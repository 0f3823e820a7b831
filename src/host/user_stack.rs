//! Reads the user stack of a task that is asleep.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;

const MAX_BYTES: usize = 128 << 10;
const PATIENCE: Duration = Duration::from_secs(2);
const MAX_READERS: usize = 512;
const READER_STACK_BYTES: usize = 64 << 10;

static READERS: AtomicUsize = AtomicUsize::new(0);

/// Whether the thread has not run since it had been switched out this many times.
fn is_still_asleep(tid: u32, switches: u64) -> Option<bool> {
    let status = fs::read(format!("/proc/{tid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let field = |name: &str| status.rsplit_once(name)?.1.lines().next();
    let count = |name| field(name)?.parse::<u64>().ok();
    let now = count("\nvoluntary_ctxt_switches:\t")? + count("\nnonvoluntary_ctxt_switches:\t")?;
    Some(now == switches && !field("\nState:\t")?.starts_with('R'))
}

fn read(tid: u32, switches: u64, base: u64) -> Option<Vec<u8>> {
    let memory = File::open(format!("/proc/{tid}/mem")).ok()?;
    let mut bytes = vec![0; MAX_BYTES];
    let length = memory.read_at(&mut bytes, base).ok()?;
    bytes.truncate(length);
    bytes.shrink_to_fit();
    is_still_asleep(tid, switches)?.then_some(bytes)
}

pub struct StackRead {
    bytes: Receiver<Vec<u8>>,
    deadline: Instant,
}

impl StackRead {
    /// On a thread of its own, since the read needs a lock that a fault on a dead mount may hold.
    /// That wait yields to SIGKILL, so it does not keep this process from exiting.
    pub fn start(tid: u32, switches: u64, sp: u64) -> Self {
        let (sender, bytes) = crossbeam_channel::bounded(1);
        let reader = move || {
            let copy = read(tid, switches, sp);
            READERS.fetch_sub(1, Ordering::Relaxed);
            copy.map(|copy| sender.send(copy).is_ok())
        };
        let builder = thread::Builder::new().stack_size(READER_STACK_BYTES);
        if READERS.fetch_add(1, Ordering::Relaxed) >= MAX_READERS || builder.spawn(reader).is_err()
        {
            READERS.fetch_sub(1, Ordering::Relaxed);
        }
        let deadline = Instant::now() + PATIENCE;
        Self { bytes, deadline }
    }

    /// The memory from the stack pointer up, unless the task woke or the read hangs.
    pub fn finish(self) -> Option<Vec<u8>> {
        self.bytes.recv_deadline(self.deadline).ok()
    }
}
