//! `offwake-nfs check`: what this host supports, and the remedy for each lack.

use anyhow::{Result, bail};

use super::print;
use crate::capture::Dimension;
use crate::output::names::plain;
use crate::probe::protocol::{Query, with_monitor};
use crate::probe::{self, CLIENT_MODULES, Chosen, Gap, HostFacts, Lack, Request, Selection};
use crate::recording::{MountTable, OPEN_FUNCTION};

struct Finding {
    subject: &'static str,
    /// What the lack costs and how to mend it.
    lack: Option<String>,
}

fn finding(subject: &'static str, present: bool, otherwise: &str) -> Finding {
    Finding {
        subject,
        lack: (!present).then(|| otherwise.into()),
    }
}

/// Loads and attaches everything, selecting no task. Returns whether fentry worked, and the gaps.
fn try_probes(host: HostFacts) -> Result<(bool, Vec<Gap>)> {
    let selection = Selection {
        chosen: Chosen::Command,
        ..Selection::default()
    };
    let (sender, _records) = crossbeam_channel::unbounded();
    let request = Request {
        selection,
        ..Request::default()
    };
    probe::with_probes(host, &request, sender, |probes| {
        Ok((probes.has_fentry(), probes.gaps().to_vec()))
    })
}

/// The same for `top` and `events`, whose window stays shut.
fn try_monitor(subject: &'static str, on_server: bool) -> Finding {
    let query = Query {
        on_server,
        streams: true,
        operations: true,
        dimensions: Dimension::of_side(on_server).into(),
        ..Query::default()
    };
    let lack = with_monitor(&query, |monitor| Ok(monitor.notes.join(" ")))
        .unwrap_or_else(|error| format!("{error:#}"));
    finding(subject, lack.is_empty(), &lack)
}

fn optional_findings(host: &HostFacts) -> Vec<Finding> {
    let symbols = &host.symbols;
    vec![
        finding(
            "NFS client",
            symbols.has_nfs_client(),
            "not loaded; a mount loads it. --scope all and --inside work without it",
        ),
        finding(
            "NFSv4 client",
            symbols.has(OPEN_FUNCTION),
            "not loaded, so the default scope sees nothing; for NFSv3 use --scope nfs",
        ),
        finding(
            "module BTF",
            host.module_btf,
            "sunrpc is not loaded or has none, so `top` and `events` cost more; anything that is unknown without it is listed below",
        ),
        finding(
            "kprobes",
            host.kprobes,
            "opens are not timed, and tracing costs more; needs CONFIG_KPROBE_EVENTS and kernel.ftrace_enabled=1",
        ),
        finding(
            "preempt count",
            host.has_preempt_count(),
            "interrupts are told by their frames alone, which needs no remedy",
        ),
    ]
}

pub fn run() -> Result<()> {
    let host = HostFacts::gather(CLIENT_MODULES);
    let needs = [
        ("recent enough", Lack::TooOld),
        ("safe to trace", Lack::SleepingRing),
        ("privileges", Lack::Privileges),
        ("kernel BTF", Lack::Btf),
        ("no lockdown", Lack::Lockdown),
        ("kallsyms", Lack::Kallsyms),
    ];
    let mut findings =
        Vec::from(needs.map(|(subject, lack)| {
            finding(subject, !host.lacks.contains(&lack), &lack.to_string())
        }));
    let optional = optional_findings(&host);
    let sides = [
        ("top and events", false, host.symbols.has_nfs_client()),
        (
            "top and events with --nfsd",
            true,
            host.symbols.has("nfsd_dispatch"),
        ),
    ];
    let trial = host.lacks.is_empty().then(|| try_probes(host));
    if let Some(trial) = &trial {
        let lack = trial.as_ref().err().map(|error| format!("{error:#}"));
        findings.push(Finding {
            subject: "probes load",
            lack,
        });
    }
    findings.extend(optional);
    if let Some(Ok((fentry, gaps))) = &trial {
        let otherwise = "opens are timed by kprobes if there are any, which lose ends in a pile-up; \
                         use Linux 5.12 on x86-64, or 6.4 on arm64";
        findings.push(finding("fentry", *fentry, otherwise));
        findings.extend(
            gaps.iter()
                .map(|gap| finding(gap.subject, false, &gap.note)),
        );
        let loaded = sides.into_iter().filter(|side| side.2);
        findings.extend(loaded.map(|(subject, on_server, _)| try_monitor(subject, on_server)));
    }

    let (system, mounts) = (rustix::system::uname(), MountTable::of("self"));
    print(|out| {
        let (release, machine) = (
            system.release().to_string_lossy(),
            system.machine().to_string_lossy(),
        );
        writeln!(out, "Linux {} on {}\n", plain(&release), plain(&machine))?;
        for Finding { subject, lack } in &findings {
            match lack {
                None => writeln!(out, "  yes  {subject}")?,
                Some(lack) => writeln!(out, "  NO   {subject}: {}", plain(lack))?,
            }
        }
        writeln!(
            out,
            "\nNFS mounts:{}",
            if mounts.nfs().next().is_none() {
                " none"
            } else {
                ""
            }
        )?;
        for (_, mount) in mounts.nfs() {
            let version = mount.version.as_deref().unwrap_or("unknown");
            let advice = if version.starts_with('4') {
                ""
            } else {
                "  (needs --scope nfs)"
            };
            let line = format!(
                "{}  {}:{}  NFSv{version}{advice}",
                mount.path, mount.server, mount.export
            );
            writeln!(out, "  {}", plain(&line))?;
        }
        Ok(())
    })?;
    if !matches!(trial, Some(Ok(_))) {
        bail!("this host can't be traced until the first NO above is mended");
    }
    Ok(())
}
