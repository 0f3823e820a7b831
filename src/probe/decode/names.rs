//! Names for the kernel's and the protocol's numbers.

use nix::errno::Errno;

use super::statuses;

/// The kernel's NFS4CLNT_* bits, in the order that the programs report them.
pub const MANAGER_REASONS: [&str; 13] = [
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

/// The errors that ask the client to try again later.
pub fn backoff(status: i32) -> Option<&'static str> {
    match status {
        -528 => Some("NFS3ERR_JUKEBOX"),
        -10008 => Some("NFS4ERR_DELAY"),
        -10013 => Some("NFS4ERR_GRACE"),
        _ => None,
    }
}

/// The statuses that the client does not turn into an ordinary errno.
fn nfs_error(status: i32) -> Option<String> {
    match status.checked_neg()? {
        512 => Some("ERESTARTSYS".into()),
        521 => Some("EBADHANDLE".into()),
        524 => Some("ENOTSUPP".into()),
        error @ 10_000.. => statuses::v4(error as u32),
        _ => backoff(status).map(Into::into),
    }
}

/// A call's result: `OK`, or the name of its negated error.
pub fn status(status: i32) -> String {
    match (nfs_error(status), Errno::from_raw(status.wrapping_neg())) {
        _ if status >= 0 => "OK".into(),
        (Some(name), _) => name,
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
