//! The files that waits were about, with their mounts, in bounded memory.

use ahash::{AHashMap, AHashSet};

use super::generations::Generations;
use crate::capture::{Mount, Table};
use crate::host::mounts::{MountTable, split_source};
use crate::recording::{File, Id};

/// Several times what the kernel side remembers having announced.
const MAX_RECENT: usize = 10_000;
const MAX_KEPT: usize = 5_000;
const MAX_KEPT_IF_SLOW: usize = 50_000;
const MAX_MOUNT_TABLES: usize = 16;

#[derive(Default)]
pub struct Files {
    kept: AHashMap<Id, File>,
    recent: Generations<File>,
    mounts: Table<Mount>,
    by_device: AHashMap<u32, Mount>,
    /// The server of each device's latest file.
    servers: AHashMap<u32, String>,
}

impl Files {
    fn add_mounts(&mut self, table: &MountTable) {
        for (device, mount) in table.nfs() {
            self.mounts.insert(mount.clone());
            self.by_device.insert(device, mount.clone());
        }
    }

    /// Ours, and those of the chosen processes, which may be in containers.
    pub fn read_mounts(&mut self, pids: &[u32]) {
        self.add_mounts(&MountTable::of("self"));
        for pid in pids.iter().take(MAX_MOUNT_TABLES) {
            self.add_mounts(&MountTable::of(pid));
        }
    }

    pub fn add(&mut self, id: Id, file: File) {
        // After an unmount, another server may get the same device.
        let (server, _) = split_source(&file.source);
        if self.servers.insert(file.device, server.clone()) != Some(server) {
            self.read_mounts(&[file.pid]);
        }
        self.add_recent(id, file);
    }

    fn add_recent(&mut self, id: Id, file: File) {
        self.recent.age_at(MAX_RECENT);
        self.recent.insert(id, file);
    }

    /// Keeps the file for the capture if there is room, of which a slow wait gets more.
    pub fn keep(&mut self, id: Id, is_slow: bool) -> bool {
        let room = if is_slow { MAX_KEPT_IF_SLOW } else { MAX_KEPT };
        if self.kept.len() < room
            && let Some(file) = self.recent.remove(id)
        {
            self.kept.insert(id, file);
        }
        self.kept.contains_key(&id)
    }

    /// The others stay for a while, since the kernel side may not announce them again.
    pub fn keep_only(&mut self, wanted: &AHashSet<Id>) {
        let unwanted = self.kept.extract_if(|id, _| !wanted.contains(id));
        for (id, file) in Vec::from_iter(unwanted) {
            self.add_recent(id, file);
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = Id> {
        let files = self.kept.iter().chain(self.recent.iter());
        files.map(|file| *file.0)
    }

    /// Drops these files, and the list of mounts, which may have gone since. Files keep theirs.
    pub fn forget(&mut self, unused: &AHashSet<Id>) {
        self.recent.forget(unused);
        self.mounts.clear();
    }

    pub fn mounts(&self) -> &Table<Mount> {
        &self.mounts
    }

    /// A kept file's path and mount.
    pub fn get(&self, id: Id) -> Option<(&str, Mount)> {
        let file = self.kept.get(&id)?;
        let (server, export) = split_source(&file.source);
        let listed = self
            .by_device
            .get(&file.device)
            .filter(|listed| listed.server == server)
            .cloned();
        // Mounts of one export share a device, so the kernel's word on the path is the right one.
        let mount = match listed {
            Some(listed) if listed.path == file.mount_point => listed,
            other => Mount {
                path: file.mount_point.clone(),
                server,
                export,
                ..other.unwrap_or_default()
            },
        };
        Some((&file.path, mount))
    }
}
