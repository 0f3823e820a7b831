//! The files that waits were about, with their mounts, in bounded memory.

use std::path::Path;

use ahash::{AHashMap, AHashSet};

use super::generations::Generations;
use crate::capture::{Mount, Table};
use crate::host::mounts::{MountTable, split_source};
use crate::recording::{File, Id, PathEnd, UnmountedPath};

const MAX_RECENT: usize = File::MOST_ANNOUNCED * 5 / 4;
const MAX_KEPT: usize = 5_000;
const MAX_KEPT_IF_SLOW: usize = 50_000;
const MAX_MOUNT_TABLES: usize = 16;

#[derive(Default)]
pub struct Files {
    kept: AHashMap<Id, File>,
    last_wanted: usize,
    recent: Generations<File>,
    mounts: Table<Mount>,
    by_device: AHashMap<u32, Mount>,
    /// The source of each device's latest file.
    sources: AHashMap<u32, String>,
    hasher: ahash::RandomState,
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
        if self.sources.get(&file.device) != Some(&file.source) {
            let (server, _) = split_source(&file.source);
            let before = self.sources.insert(file.device, file.source.clone());
            let is_listed =
                (self.by_device.get(&file.device)).is_some_and(|it| it.server == server);
            if !is_listed && before.is_none_or(|before| split_source(&before).0 != server) {
                self.read_mounts(&[file.pid]);
            }
        }
        self.add_recent(id, file);
    }

    /// A path that is known only within its filesystem goes under a mount of that, if one is listed.
    pub fn add_unmounted(&mut self, id: Id, within: UnmountedPath) {
        let UnmountedPath {
            path,
            end,
            source,
            device,
            pid,
            ..
        } = within;
        let at_server = format!("{}{path}", split_source(&source).1.trim_end_matches('/'));
        let listed = self
            .by_device
            .get(&device)
            .filter(|_| matches!(end, PathEnd::Root));
        let mounted = listed.and_then(|mount| {
            let rest = Path::new(&at_server).strip_prefix(&mount.export).ok()?;
            Some((
                format!("{}/{}", mount.path, rest.display()),
                mount.path.clone(),
            ))
        });
        let (path, mount_point) = mounted.unwrap_or((format!("{source}{path}"), source.clone()));
        self.add(
            id,
            File {
                path,
                mount_point,
                source,
                device,
                pid,
            },
        );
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

    /// For a file that there is no room for: one that stands for all such files of its mount.
    pub fn keep_stand_in(&mut self, id: Id) -> Id {
        let Some(file) = self.recent.get(id) else {
            return 0;
        };
        let path = format!("{}/…", file.mount_point.trim_end_matches('/'));
        let stand_in = File {
            path,
            pid: 0,
            ..file.clone()
        };
        let id = self.hasher.hash_one(&stand_in);
        self.kept.entry(id).or_insert(stand_in);
        id
    }

    /// Kept or not.
    pub fn peek(&self, id: Id) -> Option<&File> {
        self.kept.get(&id).or_else(|| self.recent.get(id))
    }

    /// Whether `keep_only` is worth its time, which is in proportion to all that are kept.
    pub fn have_piled_up(&self) -> bool {
        self.kept.len() > (2 * self.last_wanted).clamp(MAX_KEPT / 2, MAX_KEPT_IF_SLOW / 2)
    }

    /// The others stay for a while, since the kernel side may not announce them again.
    pub fn keep_only(&mut self, wanted: &AHashSet<Id>) {
        let unwanted = self.kept.extract_if(|id, _| !wanted.contains(id));
        for (id, file) in Vec::from_iter(unwanted) {
            self.add_recent(id, file);
        }
        self.last_wanted = self.kept.len();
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

    pub fn kept(&self, id: Id) -> Option<&File> {
        self.kept.get(&id)
    }

    pub fn mount_of(&self, file: &File) -> Option<Mount> {
        let (server, export) = split_source(&file.source);
        if file.device == 0 && export.is_empty() {
            return self
                .mounts
                .iter()
                .rfind(|mount| mount.path == file.path)
                .cloned();
        }
        let listed = self
            .by_device
            .get(&file.device)
            .filter(|listed| listed.server == server)
            .cloned();
        // Mounts of one export share a device, so the kernel's word on the path is the right one.
        Some(match listed {
            Some(listed) if listed.path == file.mount_point => listed,
            other => Mount {
                path: file.mount_point.clone(),
                server,
                export,
                ..other.unwrap_or_default()
            },
        })
    }
}
