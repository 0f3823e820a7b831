//! Turns the probes' records into a capture, on a thread of its own.

mod build;
mod changes;
mod dictionary;
mod files;
mod intern;
mod kernel;
mod later;
mod reader;
mod rolling;
mod singles;
mod snapshots;
mod sums;
#[cfg(test)]
mod tests;
mod unwinder;
mod user;

use crossbeam_channel::Receiver;

pub use later::rename;
pub use reader::{Found, JOB, Question, serve};
pub use rolling::{History, Second};
pub use user::Reader;

use crate::capture::{Capture, Meta};
use crate::recording::{Ending, Record};
use build::Builder;
use dictionary::Dictionary;
use singles::Singles;
use sums::Sums;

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
        let Some(record) = names.learn(record) else {
            continue;
        };
        match record {
            Record::Start {
                monotonic_ns,
                unix_ns,
            } => {
                (meta.start_monotonic_ns, meta.start_unix_ns) = (monotonic_ns, unix_ns);
                names.files.read_mounts(pids);
            }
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
            _ => {}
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
        calls: ending.calls,
        ..builder.finish()
    }
}
