//! The counters of NFS mounts, from mountstats, which asks no server anything.

use std::collections::BTreeMap;

use crate::capture::{CallSums, MountState};
use crate::host::mounts::{MountTable, unescape};
use crate::host::text::text;

#[derive(Default)]
pub struct MountStats {
    pub device: u32,
    pub state: MountState,
    /// Of each connection; 0 where the kernel does not note it, as on NFSv3.
    pub local_ports: Vec<u16>,
    pub connects: u64,
    pub unanswered: u64,
}

fn numbers<const N: usize>(fields: &str) -> [u64; N] {
    let mut fields = fields.split(' ');
    [(); N].map(|()| fields.next().and_then(|n| n.parse().ok()).unwrap_or(0))
}

fn add_line(stats: &mut MountStats, line: &str) {
    if let Some(fields) = line.strip_prefix("\txprt:\ttcp ") {
        let [port, _, connects, _, _, sent, received] = numbers(fields);
        stats.local_ports.push(port as u16);
        stats.connects += connects;
        stats.unanswered += sent.saturating_sub(received);
    } else if line.starts_with("\tnfsv4:") {
        stats.state.uses_pnfs = line.contains("pnfs=LAYOUT");
    } else if let Some((op, fields)) = line.split_once(':')
        && let Some(fields) = fields.strip_prefix(' ')
        && !fields.starts_with("0 ")
    {
        #[rustfmt::skip]
        let [count, _, timeouts, bytes_sent, bytes_received, _, reply_ms, _, errors] = numbers(fields);
        #[rustfmt::skip]
        let sums = CallSums { count, errors, timeouts, bytes_sent, bytes_received, reply_ms };
        let calls = &mut stats.state.calls;
        calls.extend((count > 0).then(|| (op.trim().into(), sums)));
    }
}

/// Of mounts on one path, only the uppermost.
fn parse(mountstats: &str, table: &MountTable) -> Vec<MountStats> {
    let listed = BTreeMap::from_iter(table.nfs().map(|entry| (&*entry.1.path, entry)));
    let (mut found, mut current) = (BTreeMap::new(), None);
    for line in mountstats.lines() {
        let heading = line.strip_prefix("device ");
        if let Some((_, rest)) = heading.and_then(|heading| heading.split_once(" mounted on ")) {
            let path = rest
                .split_once(" with fstype nfs")
                .filter(|rest| rest.1.contains("statvers"));
            let path = path.map(|(path, _)| text(&unescape(path.as_bytes())));
            current = path
                .and_then(|path| listed.get(&*path))
                .map(|&(device, mount)| {
                    let stats: &mut MountStats = found.entry(&mount.path).or_default();
                    *stats = MountStats::default();
                    (stats.device, stats.state.mount) = (device, mount.clone());
                    stats
                });
        } else if let Some(stats) = &mut current {
            add_line(stats, line);
        }
    }
    found.into_values().collect()
}

/// What a process sees: a number or `self`. Empty if it has exited.
pub fn of(process: &str) -> Vec<MountStats> {
    let mountstats = std::fs::read(format!("/proc/{process}/mountstats")).unwrap_or_default();
    parse(&text(&mountstats), &MountTable::of(process))
}
