//! What the programs' ids for files and texts stand for, in bounded memory.

use std::time::{Duration, Instant};

use ahash::AHashMap;

use crate::capture::Labels;
use crate::probe::sys::protocol::types::{path_end, path_event};
use crate::recording::{Id, MountTable, text};

const MAX_RECENT: usize = 20_000;
/// Mounts come and go, and their devices' numbers are reused.
const MOUNT_TABLE_LIFETIME: Duration = Duration::from_secs(1);
const MAX_MOUNT_TABLES: usize = 32;
const MINOR_BITS: u32 = 20;

#[derive(Default)]
pub struct Names {
    recent: AHashMap<Id, String>,
    older: AHashMap<Id, String>,
    /// By process; 0 is our own.
    mount_tables: AHashMap<u32, MountTable>,
    mounts_read_at: Option<Instant>,
    mount_points: AHashMap<u32, String>,
}

fn device_name(device: u32) -> String {
    let (major, minor) = (device >> MINOR_BITS, device % (1 << MINOR_BITS));
    format!("device {major}:{minor}")
}

impl Names {
    pub fn get(&self, id: Id) -> Option<&String> {
        self.recent.get(&id).or_else(|| self.older.get(&id))
    }

    pub fn add_text(&mut self, id: Id, text: String) {
        self.recent.insert(id, text);
    }

    /// Returns whether names are about to be forgotten, and so must be announced again.
    pub fn age(&mut self) -> bool {
        let is_full = self.recent.len() > MAX_RECENT;
        if is_full {
            self.older = std::mem::take(&mut self.recent);
        }
        is_full
    }

    /// Asks our own mount table, then the process's, then init's.
    fn search_mounts<T>(&mut self, pid: u32, find: impl Fn(&MountTable) -> Option<T>) -> Option<T> {
        if self
            .mounts_read_at
            .is_none_or(|at| at.elapsed() > MOUNT_TABLE_LIFETIME)
        {
            self.mount_tables.clear();
            self.mounts_read_at = Some(Instant::now());
        }
        [0, pid, 1].into_iter().find_map(|pid| {
            if self.mount_tables.len() < MAX_MOUNT_TABLES {
                self.mount_tables.entry(pid).or_insert_with(|| match pid {
                    0 => MountTable::of("self"),
                    pid => MountTable::of(pid),
                });
            }
            find(self.mount_tables.get(&pid)?)
        })
    }

    pub fn mount_point(&mut self, device: u32, pid: u32) -> String {
        let listed = self.search_mounts(pid, |table| {
            let (_, mount) = table.nfs().find(|mount| mount.0 == device)?;
            Some(mount.path.clone())
        });
        // One that has just been unmounted keeps the name that it had.
        self.mount_points.extend(listed.map(|path| (device, path)));
        (self.mount_points.get(&device).cloned())
            .unwrap_or_else(|| format!("[{}]", device_name(device)))
    }

    fn path(&mut self, event: &path_event) -> String {
        let names = event.names.get(..event.length as usize).unwrap_or_default();
        let names = names
            .rsplit(|&byte| byte == 0)
            .filter(|name| !name.is_empty());
        let within = String::from_iter(names.map(|name| format!("/{}", text(name))));
        let device = device_name(event.device);
        match path_end(event.end) {
            path_end::PATH_AT_ROOT => {
                let source = text(&event.source);
                let within = format!("{}{within}", source.trim_end_matches('/'));
                let find = |table: &MountTable| table.locate(event.device, &within);
                match self.search_mounts(event.pid, find) {
                    Some(path) => path,
                    None if source.is_empty() => format!("[{device}]{within}"),
                    None => within,
                }
            }
            path_end::PATH_CUT => format!("…{within}"),
            _ => format!("{} {device}, inode {}]", Labels::NAMELESS, event.inode),
        }
    }

    pub fn add_path(&mut self, event: &path_event) {
        let path = self.path(event);
        self.recent.insert(event.id, path);
    }
}
