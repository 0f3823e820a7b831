//! Which part of the kernel a frame belongs to, as far as causes care.

use crate::capture::symbol::is_listed;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subsystem {
    /// The NFS client, or the RPC layer below it.
    Client,
    Server,
    /// Another filesystem, or a disk.
    OtherStorage,
}

#[rustfmt::skip]
const CLIENT: &[&str] = &[
    "nfs*", "pnfs_*", "ff_layout_*", "filelayout_*", "nlmclnt_*", "rpc_*", "rpcauth_*", "rpcb_*",
    "xprt_*", "gss_cred_*", "gss_create_upcall", "update_open_stateid",
];
const SERVER: &[&str] = &["nfsd*", "svc_process*", "nlmsvc_*", "nfs4_laundromat"];

/// First words of functions, and modules, beside those that end in "fs".
#[rustfmt::skip]
const OTHER_STORAGE: &[&str] = &[
    "bch2", "blk", "blkdev", "cachefiles", "ceph", "ext2", "ext3", "ext4", "fat", "fuse", "gfs2",
    "iomap", "jbd", "jbd2", "lustre", "ntfs3", "ocfs2", "overlay", "ovl", "proc", "shmem", "smb2",
    "xlog", "zil", "zpl",
];
const DISK_WAITS: &[&str] = &[
    "do_swap_page",
    "lock_buffer",
    "submit_bio*",
    "wait_on_buffer",
];
/// These end in "fs" too, but serve every filesystem.
const SHARED: &[&str] = &["fs", "fstatfs", "netfs", "statfs", "syncfs", "vfs"];

fn names_other_storage(word: &str) -> bool {
    OTHER_STORAGE.contains(&word) || (word.ends_with("fs") && !SHARED.contains(&word))
}

pub fn of(stem: &str, module: Option<&str>) -> Option<Subsystem> {
    let module = module.unwrap_or_default();
    let first_word = stem.split('_').next().unwrap_or_default();
    if module == "nfsd" || is_listed(stem, SERVER) {
        Some(Subsystem::Server)
    } else if module.starts_with("nfs") || is_listed(stem, CLIENT) {
        Some(Subsystem::Client)
    } else if names_other_storage(first_word)
        || names_other_storage(module)
        || is_listed(stem, DISK_WAITS)
    {
        Some(Subsystem::OtherStorage)
    } else {
        None
    }
}
