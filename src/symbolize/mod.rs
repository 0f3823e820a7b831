//! Turns the probes' records into a capture, on a thread of its own.

mod build;
mod changes;
mod elf;
mod files;
mod intern;
mod kernel;
mod singles;
mod sums;
#[cfg(test)]
mod tests;
mod user;

use std::sync::Arc;

use ahash::AHashMap;
use crossbeam_channel::Receiver;

pub use elf::{JOB, serve};

use crate::capture::{Capture, Meta};
use crate::recording::{Ending, Id, KernelSymbols, Record, Stack, UserFrame};
use build::Builder;
use files::Files;
use singles::Singles;
use sums::Sums;
use user::UserSymbols;

/// What the ids in pairs stand for.
#[derive(Default)]
struct Dictionary {
    kernel: Arc<KernelSymbols>,
    texts: AHashMap<Id, String>,
    kernel_stacks: AHashMap<Id, Stack<u64>>,
    user_stacks: AHashMap<Id, Stack<UserFrame>>,
    user: UserSymbols,
    files: Files,
}

/// Called for each slow open as it ends, with a capture of just that open and its context.
pub type OpenListener = Box<dyn FnMut(&Capture) + Send>;

/// Reads records until their sender is gone. `meta` holds what the request alone decides.
pub fn collect(
    records: &Receiver<Record>,
    mut meta: Meta,
    pids: &[u32],
    mut listener: Option<OpenListener>,
) -> Capture {
    let mut names = Dictionary::default();
    let (mut sums, mut singles) = (Sums::default(), Singles::default());
    let mut ending = Ending::default();
    for record in records {
        match record {
            Record::Start {
                monotonic_ns,
                unix_ns,
            } => {
                (meta.start_monotonic_ns, meta.start_unix_ns) = (monotonic_ns, unix_ns);
                names.files.read_mounts(pids);
            }
            Record::KernelSymbols(symbols) => names.kernel = symbols,
            Record::Text(id, text) => drop(names.texts.insert(id, text)),
            Record::KernelStack(id, stack) => drop(names.kernel_stacks.insert(id, stack)),
            Record::UserStack(id, stack) => {
                // At once, while the process and its files may still be there.
                names.user.look_up(&stack.frames);
                names.user_stacks.insert(id, stack);
            }
            Record::File(id, file) => names.files.add(id, file),
            Record::Binary(id, binary) => names.user.add_binary(id, binary),
            Record::Wait(wait) => {
                names.files.keep(wait.pair.file, true);
                singles.add_wait(*wait);
            }
            Record::Open(open) => {
                names.files.keep(open.file, true);
                if let Some(listener) = &mut listener {
                    listener(&singles.capture_of(&open, Builder::new(&names, meta.clone())));
                }
                singles.add_open(open);
            }
            Record::RpcStatus {
                tid,
                wait_start_ns,
                status,
            } => {
                singles.set_rpc_status(tid, wait_start_ns, status);
            }
            Record::ManagerRun(run) => singles.add_manager_run(run),
            Record::Change(event) => singles.add_change(event),
            Record::Sums {
                end_ns,
                sums: drained,
            } => {
                sums.add(end_ns, drained, meta.slow_ns, &mut names.files);
            }
            Record::End(end) => {
                names.files.read_mounts(pids);
                ending = end;
            }
        }
    }
    meta.window_ns = ending.monotonic_ns.saturating_sub(meta.start_monotonic_ns);
    meta.nfs_loaded = names.kernel.has_nfs_client();
    meta.notes.extend(ending.notes);

    let mut builder = Builder::new(&names, meta);
    ending
        .losses
        .into_iter()
        .for_each(|loss| builder.add_loss(loss));
    builder.add_loss(names.user.loss());
    sums.build(&mut builder);
    singles.build(&mut builder);
    Capture {
        open_latency: ending.open_latency,
        ..builder.finish()
    }
}
