//! Paths of NFS files and of mapped binaries.

use std::ffi::OsString;
use std::mem::offset_of;
use std::os::unix::ffi::OsStringExt;

use crate::capture::Export;
use crate::host::text::text;
use crate::probe::sys::types::{code_source, path_end, path_event};
use crate::recording::{Binary, CodeSource, File, PathEnd, UnmountedPath};

const NFS_MAGIC: u32 = 0x6969;
/// NFS, FUSE, CIFS, SMB2, Ceph and AFS: filesystems whose reads may never return.
const REMOTE_MAGICS: [u32; 6] = [
    NFS_MAGIC, 0x65735546, 0xff534d42, 0xfe534d42, 0x00c36400, 0x6b414653,
];

/// Reads an event whose unused end has been cut off. Only what could be taken for more is cleared.
pub fn read<'a>(bytes: &[u8], event: &'a mut path_event) -> &'a path_event {
    let room = bytemuck::bytes_of_mut(event);
    let length = bytes.len().min(room.len());
    let cleared = (length.max(offset_of!(path_event, names)) + 1).min(room.len());
    room[..length].copy_from_slice(&bytes[..length]);
    room[length..cleared].fill(0);
    event
}

/// Joins the event's names, without the innermost `skip`.
fn join(event: &path_event, skip: usize) -> Vec<u8> {
    let names = event.names.as_slice();
    // The list ends at an empty name.
    let last_end =
        memchr::memchr_iter(0, names).find(|&end| end == 0 || names.get(end + 1) == Some(&0));
    let names = &names[..last_end.unwrap_or(names.len())];
    let kept = (0..skip).fold(names, |names, _| {
        memchr::memchr(0, names).map_or(&[], |end| &names[end + 1..])
    });
    let mut path = Vec::with_capacity(kept.len() + "…/".len());
    if path_end(event.end.into()) != path_end::PATH_AT_ROOT {
        path.extend("…".as_bytes());
    }
    for name in (kept.rsplit(|&byte| byte == 0)).filter(|name| !matches!(*name, [] | b"/")) {
        path.push(b'/');
        path.extend(name);
    }
    if path.is_empty() { b"/".into() } else { path }
}

pub fn file(event: &path_event) -> File {
    // The only other kind is a mount point of autofs.
    if event.fs_magic != NFS_MAGIC {
        return File::of_mount_point(text(&join(event, 0)), String::new());
    }
    File {
        path: text(&join(event, 0)),
        mount_point: text(&join(event, event.names_in_mount as usize)),
        source: text(&event.source),
        device: event.device,
        pid: event.pid,
    }
}

pub fn export(event: &path_event) -> Export {
    Export {
        path: text(&join(event, 0)),
        device: text(&event.source),
    }
}

pub fn unmounted(event: &path_event) -> UnmountedPath {
    UnmountedPath {
        path: text(&join(event, 0)),
        end: match path_end(event.end.into()) {
            path_end::PATH_AT_ROOT => PathEnd::Root,
            path_end::PATH_CUT => PathEnd::TooLong,
            _ => PathEnd::Disconnected,
        },
        source: text(&event.source),
        device: event.device,
        inode: event.inode,
        pid: event.pid,
    }
}

pub fn binary(event: &path_event) -> Binary {
    let (source, path) = match code_source(event.code_source.into()) {
        code_source::CODE_GENERATED => (CodeSource::Generated, "anon".into()),
        code_source::CODE_IN_VDSO => (CodeSource::Vdso, "vdso".into()),
        _ => (CodeSource::File, OsString::from_vec(join(event, 0))),
    };
    Binary {
        id: event.id,
        source,
        path,
        pid: event.pid,
        parent_pid: event.parent_pid,
        mapping: (event.mapping_start, event.mapping_end),
        inode: (event.inode != 0).then_some(event.inode),
        size: event.size,
        device: event.device,
        is_remote: REMOTE_MAGICS.contains(&event.fs_magic),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::probe::sys::from_bytes;

    #[test]
    fn nothing_of_a_longer_path_stays_in_a_shorter_one() {
        let mut reused: path_event = from_bytes(&[]);
        for (names, in_mount, path, mount_point) in [
            (
                &b"page\0www\0nfs\0mnt\0"[..],
                2,
                "/mnt/nfs/www/page",
                "/mnt/nfs",
            ),
            (b"a\0b\0", 2, "/b/a", "/"),
            (b"/\0", 0, "/", "/"),
            (b"", 0, "/", "/"),
        ] {
            let mut event: path_event = from_bytes(&[]);
            (event.fs_magic, event.names_in_mount) = (NFS_MAGIC, in_mount);
            event.end = path_end::PATH_AT_ROOT.0 as u16;
            let head = &bytemuck::bytes_of(&event)[..offset_of!(path_event, names)];
            let file = file(read(&[head, names].concat(), &mut reused));
            assert_eq!((&*file.path, &*file.mount_point), (path, mount_point));
        }
    }
}
