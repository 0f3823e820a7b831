//! Attaches the probes that watch tasks while they run.

use std::ffi::OsStr;

use anyhow::{Context, Result};
use libbpf_rs::skel::Skel;
use libbpf_rs::{Link, ProgramMut, UprobeOpts};

use super::attach::{kprobe, to_event};
use super::sys::{OffwakeSkel, open_cpu_clock};
use super::{Counted, Request};
use crate::recording::{KernelSymbols, is_entry};

/// The CPU clock even where there are hardware counters: each of its samples is the same time.
fn sample(skel: &OffwakeSkel, period_ns: u64) -> Result<Vec<Link>> {
    let mut links = Vec::new();
    for cpu in 0..libbpf_rs::num_possible_cpus()? as i32 {
        match open_cpu_clock(cpu, period_ns) {
            Err(offline) if offline.raw_os_error() == Some(libc::ENODEV) => {}
            event => links.push(to_event(&skel.progs.on_sample, event?)?),
        }
    }
    Ok(links)
}

/// Which function of --count this program counts, if it is one of those.
pub fn counter(program: &OsStr) -> Option<usize> {
    program
        .to_str()?
        .strip_prefix("on_counted_call_")?
        .parse()
        .ok()
}

fn count(program: &ProgramMut, symbols: &KernelSymbols, counted: &Counted) -> Result<Vec<Link>> {
    if counted.entries.is_empty() {
        let copies = symbols.named(&counted.function);
        let entries = copies.filter(|symbol| is_entry(symbol.name));
        return (entries.map(|symbol| kprobe(program, symbol.range.start))).collect();
    }
    let links = counted.entries.iter().map(|entry| {
        let options = UprobeOpts::default();
        let pid = entry.pid.map_or(-1, |pid| pid as i32);
        Ok(program.attach_uprobe_with_opts(pid, &entry.path, entry.offset as usize, options)?)
    });
    links.collect()
}

pub fn attach(
    skel: &mut OffwakeSkel,
    symbols: &KernelSymbols,
    request: &Request,
) -> Result<Vec<Link>> {
    let mut links = Vec::new();
    if let Some(period_ns) = request.sample_ns {
        let advice = "cannot sample the CPUs; allow perf_event_open, or drop --on-cpu";
        links = sample(skel, period_ns).context(advice)?;
    }
    for program in skel.object_mut().progs_mut() {
        let Some(counted) = counter(program.name()).and_then(|index| request.counted.get(index))
        else {
            continue;
        };
        let function = &counted.function;
        let advice = || format!("cannot put a probe on {function}; count its caller instead");
        links.extend(count(&program, symbols, counted).with_context(advice)?);
    }
    Ok(links)
}
