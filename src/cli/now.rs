//! `offwake-nfs now`: who is blocked on NFS this instant.

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::print;
use super::redaction::REDACTOR;
use super::trace::session;
use crate::analysis::cause::{Cause, classify};
use crate::capture::{Capture, Meta, Pair, Scope, Side, Wait, WakerKind};
use crate::output::{self, units};
use crate::probe::Request;
use crate::probe::procfs::{self, Sleeper};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum FormatName {
    Summary,
    Json,
}

#[derive(Debug, Args)]
pub struct NowArgs {
    /// What standard output carries
    #[arg(long, default_value = "summary")]
    format: FormatName,
    /// Replace paths, addresses and the names of hosts and tasks by placeholders
    #[arg(long)]
    redact: bool,
}

fn add(capture: &mut Capture, sleeper: Sleeper) {
    let first_frame = capture.frames.len();
    capture.frames.extend(sleeper.frames.into_iter().rev());
    let blocked = Side {
        task: Some(capture.tasks.len()),
        kernel: Some(capture.stacks.len()),
        user: None,
    };
    capture
        .stacks
        .push((first_frame..capture.frames.len()).collect());
    capture.tasks.push(sleeper.task);
    capture.waits.push(Wait {
        pair: capture.pairs.len(),
        began_earlier: true,
        ..Wait::default()
    });
    capture.pairs.push(Pair {
        blocked,
        waker_kind: WakerKind::StillBlocked,
        ..Pair::default()
    });
}

fn from_proc(meta: Meta, reason: &anyhow::Error) -> Capture {
    let start_unix_ns = jiff::Timestamp::now().as_nanosecond() as i64;
    let mut capture = Capture {
        meta: Meta {
            start_unix_ns,
            ..meta
        },
        ..Capture::default()
    };
    let (mut unreadable, mut unconfirmed) = (0, Vec::new());
    for sleeper in procfs::sleepers() {
        let diagnosis = classify(sleeper.frames.iter(), false);
        match diagnosis.cause {
            _ if sleeper.frames.is_empty() => unreadable += u64::from(sleeper.is_uninterruptible),
            Cause::NotNfs | Cause::NfsdCallback | Cause::NfsdStorage => {}
            Cause::Unknown if !sleeper.is_uninterruptible => {}
            _ if diagnosis.confirmed => add(&mut capture, sleeper),
            _ if sleeper.is_uninterruptible => unconfirmed.push(sleeper),
            _ => {}
        }
    }
    // A wait for a lock is worth showing only if someone might hold it while blocked on NFS.
    if !capture.pairs.is_empty() {
        unconfirmed
            .into_iter()
            .for_each(|sleeper| add(&mut capture, sleeper));
    }
    let notes = &mut capture.meta.notes;
    notes.push(format!(
        "Read from /proc, which shows no files, RPCs or holders, because {reason:#}."
    ));
    if unreadable > 0 {
        let tasks = units::count(unreadable, "blocked task");
        notes.push(format!(
            "The stack of {tasks} could not be read, so this list may be short; use sudo."
        ));
    }
    capture
}

pub fn run(args: &NowArgs) -> Result<()> {
    let request = Request {
        scope: Scope::Nfs,
        snapshot: true,
        user_stacks: false,
        ..Request::default()
    };
    let meta = session::meta(&request, "all tasks".into());
    let traced = session::record(&request, meta.clone(), None, |_| Ok(()));
    let capture = match traced.and_then(|seen| session::ensure_whole(&seen).map(|()| seen)) {
        Ok(mut capture) => {
            capture
                .meta
                .notes
                .extend(capture.losses.iter().map(output::notes::loss));
            capture
        }
        Err(reason) => from_proc(meta, &reason),
    };
    let capture = match args.redact {
        true => REDACTOR.redact(&capture),
        false => capture,
    };
    print(|out| output::now::write(&capture, args.format == FormatName::Json, out))
}
