//! The users whose files root may rely on.

/// The user and the group that ran `sudo`, if this process is root's.
pub fn sudo_ids() -> [Option<u32>; 2] {
    let is_root = rustix::process::geteuid().is_root();
    ["SUDO_UID", "SUDO_GID"].map(|name| std::env::var(name).ok().filter(|_| is_root)?.parse().ok())
}

/// Root, and whoever started this program.
#[cfg(feature = "record")]
pub fn trusted() -> Vec<u32> {
    let own = rustix::process::geteuid().as_raw();
    [0, own].into_iter().chain(sudo_ids()[0]).collect()
}
