//! Names for the kernel's and the protocol's numbers.

use nix::errno::Errno;

/// In the order of `note_reasons()` in bpf/rpc.h.
const MANAGER_REASONS: [&str; 13] = [
    "check-lease",
    "lease-expired",
    "reclaim-reboot",
    "reclaim-nograce",
    "delegreturn",
    "session-reset",
    "lease-confirm",
    "server-scope-mismatch",
    "purge-state",
    "bind-conn-to-session",
    "moved",
    "lease-moved",
    "delegation-expired",
];

pub fn manager_reasons(bits: u64) -> Vec<String> {
    let set = (0..)
        .zip(MANAGER_REASONS)
        .filter(|(bit, _)| bits >> bit & 1 == 1);
    set.map(|(_, reason)| reason.into()).collect()
}

/// The statuses that the client does not turn into an ordinary errno.
pub fn nfs_error(status: i32) -> Option<&'static str> {
    Some(match status.checked_neg()? {
        512 => "ERESTARTSYS",
        521 => "EBADHANDLE",
        524 => "ENOTSUPP",
        528 => "NFS3ERR_JUKEBOX",
        10006 => "NFS4ERR_SERVERFAULT",
        10008 => "NFS4ERR_DELAY",
        10010 => "NFS4ERR_DENIED",
        10011 => "NFS4ERR_EXPIRED",
        10013 => "NFS4ERR_GRACE",
        10014 => "NFS4ERR_FHEXPIRED",
        10015 => "NFS4ERR_SHARE_DENIED",
        10016 => "NFS4ERR_WRONGSEC",
        10017 => "NFS4ERR_CLID_INUSE",
        10018 => "NFS4ERR_RESOURCE",
        10019 => "NFS4ERR_MOVED",
        10022 => "NFS4ERR_STALE_CLIENTID",
        10023 => "NFS4ERR_STALE_STATEID",
        10024 => "NFS4ERR_OLD_STATEID",
        10025 => "NFS4ERR_BAD_STATEID",
        10026 => "NFS4ERR_BAD_SEQID",
        10031 => "NFS4ERR_LEASE_MOVED",
        10033 => "NFS4ERR_NO_GRACE",
        10034 => "NFS4ERR_RECLAIM_BAD",
        10038 => "NFS4ERR_OPENMODE",
        10039 => "NFS4ERR_BADOWNER",
        10046 => "NFS4ERR_FILE_OPEN",
        10047 => "NFS4ERR_ADMIN_REVOKED",
        10048 => "NFS4ERR_CB_PATH_DOWN",
        10052 => "NFS4ERR_BADSESSION",
        10053 => "NFS4ERR_BADSLOT",
        10054 => "NFS4ERR_COMPLETE_ALREADY",
        10055 => "NFS4ERR_CONN_NOT_BOUND_TO_SESSION",
        10058 => "NFS4ERR_LAYOUTTRYLATER",
        10063 => "NFS4ERR_SEQ_MISORDERED",
        10068 => "NFS4ERR_RETRY_UNCACHED_REP",
        10078 => "NFS4ERR_DEADSESSION",
        10087 => "NFS4ERR_DELEG_REVOKED",
        _ => return None,
    })
}

/// A call's result: `OK`, or the name of its negated error.
pub fn status(status: i32) -> String {
    match (nfs_error(status), Errno::from_raw(status.wrapping_neg())) {
        _ if status >= 0 => "OK".into(),
        (Some(name), _) => name.into(),
        (None, Errno::UnknownErrno) => format!("error {}", status.unsigned_abs()),
        (None, errno) => format!("{errno:?}"),
    }
}

pub fn open_flags(flags: i32) -> String {
    let access = match flags & libc::O_ACCMODE {
        libc::O_RDONLY => "O_RDONLY",
        libc::O_WRONLY => "O_WRONLY",
        _ => "O_RDWR",
    };
    let known = [
        (libc::O_CREAT, "O_CREAT"),
        (libc::O_EXCL, "O_EXCL"),
        (libc::O_TRUNC, "O_TRUNC"),
        (libc::O_APPEND, "O_APPEND"),
        (libc::O_NONBLOCK, "O_NONBLOCK"),
        (libc::O_SYNC, "O_SYNC"),
        (libc::O_DSYNC, "O_DSYNC"),
        (libc::O_DIRECT, "O_DIRECT"),
        (libc::O_TMPFILE, "O_TMPFILE"),
        (libc::O_DIRECTORY, "O_DIRECTORY"),
        (libc::O_NOFOLLOW, "O_NOFOLLOW"),
        (libc::O_NOATIME, "O_NOATIME"),
        (libc::O_PATH, "O_PATH"),
    ];
    let (mut names, mut left) = (vec![access], flags);
    for (bits, name) in known {
        if left & bits == bits {
            names.push(name);
            left &= !bits;
        }
    }
    names.join("|")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_get_their_names() {
        let statuses = [3, 0, -2, -10013, -10999, i32::MIN].map(status);
        assert_eq!(
            statuses,
            [
                "OK",
                "OK",
                "ENOENT",
                "NFS4ERR_GRACE",
                "error 10999",
                "error 2147483648"
            ]
        );
        assert_eq!(
            open_flags(libc::O_WRONLY | libc::O_CREAT | libc::O_SYNC),
            "O_WRONLY|O_CREAT|O_SYNC"
        );
        assert_eq!(
            manager_reasons(0b100010),
            ["lease-expired", "session-reset"]
        );
    }
}
