//! Names for the files, mounts and texts of operations, in bounded memory.

use std::time::{Duration, Instant};

use ahash::AHashMap;

use super::generations::Generations;
use crate::capture::{Event, Labels};
use crate::host::mounts::MountTable;
use crate::recording::{Id, Operation, OperationKey, PathEnd, Record, UnmountedPath};

/// Mounts come and go, and their devices' numbers are reused.
const MOUNT_TABLE_LIFETIME: Duration = Duration::from_secs(1);
const MAX_MOUNT_TABLES: usize = 32;
const MINOR_BITS: u32 = 20;

#[derive(Default)]
pub struct OperationNames {
    names: Generations<String>,
    /// By process; 0 is our own.
    mount_tables: AHashMap<u32, MountTable>,
    mounts_read_at: Option<Instant>,
    mount_points: AHashMap<u32, String>,
}

fn device_name(device: u32) -> String {
    let (major, minor) = (device >> MINOR_BITS, device % (1 << MINOR_BITS));
    format!("device {major}:{minor}")
}

impl OperationNames {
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

    fn mount_point(&mut self, device: u32, pid: u32) -> String {
        let listed = self.search_mounts(pid, |table| {
            let (_, mount) = table.nfs().find(|mount| mount.0 == device)?;
            Some(mount.path.clone())
        });
        // One that has just been unmounted keeps the name that it had.
        self.mount_points.extend(listed.map(|path| (device, path)));
        (self.mount_points.get(&device).cloned())
            .unwrap_or_else(|| format!("[{}]", device_name(device)))
    }

    fn locate(&mut self, file: UnmountedPath) -> String {
        let device = device_name(file.device);
        match file.end {
            PathEnd::Root => {
                let within = [&file.source, &file.path]
                    .map(|part| part.trim_end_matches('/'))
                    .concat();
                match self.search_mounts(file.pid, |table| table.locate(file.device, &within)) {
                    Some(path) => path,
                    None if file.source.is_empty() => format!("[{device}]{within}"),
                    None => within,
                }
            }
            PathEnd::TooLong => file.path,
            PathEnd::Disconnected => {
                format!("{} {device}, inode {}]", Labels::NAMELESS, file.inode)
            }
        }
    }

    /// Takes a record that explains an id, and hands any other back.
    pub fn learn(&mut self, record: Record) -> Option<Record> {
        match record {
            Record::Text(id, text) => self.names.insert(id, text),
            Record::Path(id, file) => {
                let path = self.locate(file);
                self.names.insert(id, path);
            }
            // The latest names stay until next time, since sums that use them may be on their way.
            Record::NamesForgotten => self.names.age_at(0),
            other => return Some(other),
        }
        None
    }

    /// A name that was lost on its way out of the kernel is "other" too.
    fn name(&self, id: Id) -> Option<String> {
        (id != 0).then(|| {
            self.names
                .get(id)
                .map_or(Labels::OTHER.into(), Clone::clone)
        })
    }

    pub fn labels(&mut self, key: OperationKey) -> Labels {
        Labels {
            op: self.names.get(key.op).cloned().or(key.labels.op),
            file: self.name(key.file),
            export: self.name(key.export),
            tag: self.name(key.tag),
            mount: key.mount.map(|(device, pid)| self.mount_point(device, pid)),
            ..key.labels
        }
    }

    pub fn event(
        &mut self,
        Operation {
            key,
            mut event,
            detail,
        }: Operation,
    ) -> Event {
        if let Some(ending) = self.name(detail) {
            event.detail.get_or_insert_default().push_str(&ending);
        }
        Event {
            labels: self.labels(key),
            ..event
        }
    }
}
