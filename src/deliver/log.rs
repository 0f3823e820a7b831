//! The stream of `--log`. Its reader may stop reading, which must not hold up the trace.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::capture::{Loss, LossKind};
use crate::console::print;
use crate::host::signals;
use crate::output::{View, jsonl, units};
use crate::recorder::{OpenListener, POLL_INTERVAL};

const MAX_QUEUED_LINES: usize = 1024;
const PATIENCE_AFTER_SIGNAL: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Counts {
    unwritten: AtomicU64,
    dropped: AtomicU64,
}

pub struct Log {
    counts: Arc<Counts>,
    writer: JoinHandle<()>,
}

impl Log {
    /// The log ends when the listener is dropped.
    pub fn start(view: View) -> Result<(Self, OpenListener)> {
        let (queue, lines) = crossbeam_channel::bounded::<Vec<u8>>(MAX_QUEUED_LINES);
        let counts = Arc::new(Counts::default());
        let (for_writer, for_listener) = (counts.clone(), counts.clone());
        let write = move || {
            for line in lines {
                // A failure shows again when the report is printed.
                drop(print(|out| out.write_all(&line)));
                for_writer.unwritten.fetch_sub(1, Ordering::Relaxed);
            }
        };
        let writer = (thread::Builder::new().spawn(write)).context("cannot start a thread")?;
        let listener: OpenListener = Box::new(move |capture| {
            let mut line = Vec::new();
            // Nothing else sends, so a queue that has room now still has it below.
            if queue.is_full() || jsonl::write_slow_opens(&view.narrow(capture), &mut line).is_err()
            {
                for_listener.dropped.fetch_add(1, Ordering::Relaxed);
            } else {
                for_listener.unwritten.fetch_add(1, Ordering::Relaxed);
                let _ = queue.send(line);
            }
        });
        Ok((Self { counts, writer }, listener))
    }

    pub fn loss(&self) -> Option<Loss> {
        let dropped = self.counts.dropped.load(Ordering::Relaxed);
        (dropped > 0).then_some(Loss::counted(LossKind::LogLinesDropped, dropped))
    }

    /// Waits for the reader to take the rest. If this fails, a write to standard output would hang.
    pub fn finish(self) -> Result<()> {
        let mut unsignalled_at = Instant::now();
        while !self.writer.is_finished() {
            if !signals::caught() {
                unsignalled_at = Instant::now();
            }
            ensure!(
                unsignalled_at.elapsed() < PATIENCE_AFTER_SIGNAL,
                "the reader of standard output left {} of the log unread; send --log to a file",
                units::count(self.counts.unwritten.load(Ordering::Relaxed), "line"),
            );
            thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }
}
