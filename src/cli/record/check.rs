//! `offwake-nfs check`: what this host supports, and the remedy for each lack.

use anyhow::{Result, ensure};

use crate::console::print;
use crate::host::{mounts::MountTable, system};
use crate::output::names::plain;
use crate::probe::{Finding, findings};

pub fn run() -> Result<()> {
    let (findings, can_trace) = findings();
    let (meta, mounts) = (system::meta(), MountTable::of("self"));
    print(|out| {
        writeln!(out, "Linux {} on {}\n", plain(&meta.kernel), meta.machine)?;
        for Finding { subject, lack } in &findings {
            match lack {
                None => writeln!(out, "  yes  {subject}")?,
                Some(lack) => writeln!(out, "  NO   {subject}: {}", plain(lack))?,
            }
        }
        let none = mounts.nfs().next().map_or(" none", |_| "");
        writeln!(out, "\nNFS mounts:{none}")?;
        for (_, mount) in mounts.nfs() {
            let version = mount.version.as_deref().unwrap_or("unknown");
            let (path, server, export) = (&mount.path, &mount.server, &mount.export);
            let mut line = format!("{path}  {server}:{export}  NFSv{version}");
            line.extend((!version.starts_with('4')).then_some("  (needs --scope nfs)"));
            writeln!(out, "  {}", plain(&line))?;
        }
        Ok(())
    })?;
    ensure!(
        can_trace,
        "this host can't be traced until the first NO above is mended"
    );
    Ok(())
}
