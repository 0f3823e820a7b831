//! The files that waits were about, with their mounts, in bounded memory.

use ahash::AHashMap;

use super::intern::Interner;
use crate::capture::Mount;
use crate::recording::{File, Id, MountTable, split_source};

/// Several times what the kernel side remembers having announced.
const MAX_RECENT: usize = 10_000;
const MAX_KEPT: usize = 5_000;
const MAX_KEPT_IF_SLOW: usize = 50_000;
const MAX_MOUNT_TABLES: usize = 16;

#[derive(Default)]
pub struct Files {
    kept: AHashMap<Id, File>,
    recent: AHashMap<Id, File>,
    older: AHashMap<Id, File>,
    mounts: Interner<Mount>,
    /// `None` for a device that no mount table showed.
    by_device: AHashMap<u32, Option<Mount>>,
}

impl Files {
    fn add_mounts(&mut self, table: &MountTable) {
        for (device, mount) in table.nfs() {
            self.mounts.insert(mount.clone());
            self.by_device.insert(device, Some(mount.clone()));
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
        if !self.by_device.contains_key(&file.device) {
            self.by_device.insert(file.device, None);
            self.read_mounts(&[file.pid]);
        }
        if self.recent.len() >= MAX_RECENT {
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.insert(id, file);
    }

    /// Keeps the file for the capture if there is room, of which a slow wait gets more.
    pub fn keep(&mut self, id: Id, is_slow: bool) -> bool {
        let room = if is_slow { MAX_KEPT_IF_SLOW } else { MAX_KEPT };
        if self.kept.len() < room
            && let Some(file) = self.recent.remove(&id).or_else(|| self.older.remove(&id))
        {
            self.kept.insert(id, file);
        }
        self.kept.contains_key(&id)
    }

    pub fn mounts(&self) -> &Interner<Mount> {
        &self.mounts
    }

    /// A kept file's path and mount.
    pub fn get(&self, id: Id) -> Option<(&str, Mount)> {
        let file = self.kept.get(&id)?;
        let (server, export) = split_source(&file.source);
        let listed = self.by_device.get(&file.device).cloned().flatten();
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
