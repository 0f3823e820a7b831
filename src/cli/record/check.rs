//! `offwake-nfs check`: what this host supports, and the remedy for each lack.

use anyhow::{Result, bail};

use crate::console::print;
use crate::host::mounts::MountTable;
use crate::output::names::plain;
use crate::probe::{Finding, findings};

pub fn run() -> Result<()> {
    let (findings, can_trace) = findings();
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
    if !can_trace {
        bail!("this host can't be traced until the first NO above is mended");
    }
    Ok(())
}
