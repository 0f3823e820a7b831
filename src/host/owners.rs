//! The users whose files root may rely on.

use std::os::unix::fs::MetadataExt;

use rustix::process::{Resource, Rlimit, setrlimit};
use rustix::thread::{self, CapabilitySet, CapabilitySets, Gid, Uid};

const NOBODY: u32 = 65534;
const MAX_CPU_SECONDS: u64 = 300;

/// The user and the group that ran `sudo`, if this process is root's.
pub fn sudo_ids() -> [Option<u32>; 2] {
    let is_root = rustix::process::geteuid().is_root();
    ["SUDO_UID", "SUDO_GID"].map(|name| std::env::var(name).ok().filter(|_| is_root)?.parse().ok())
}

/// Root, and whoever started this program.
pub fn trusted() -> Vec<u32> {
    let own = rustix::process::geteuid().as_raw();
    [0, own].into_iter().chain(sudo_ids()[0]).collect()
}

/// The file's owner, unless that is a trusted user.
pub fn untrusted_owner(file: &std::fs::File) -> Option<u32> {
    let owner = file.metadata().map_or(NOBODY, |file| file.uid());
    (!trusted().contains(&owner)).then_some(owner)
}

/// For good, in a process with one thread. Root keeps the access to files that `owner` has, and
/// becomes nobody otherwise, so that `owner` can't stop it.
pub fn give_up_rights(owner: u32) -> std::io::Result<()> {
    // Without CAP_KILL its parent could no longer stop it from spinning.
    let (current, maximum) = (Some(MAX_CPU_SECONDS), Some(MAX_CPU_SECONDS));
    let _lower_already = setrlimit(Resource::Cpu, Rlimit { current, maximum });
    if rustix::process::geteuid().is_root() {
        let (nobody, no_group) = (Uid::from_raw(NOBODY), Gid::from_raw(NOBODY));
        thread::set_thread_groups(&[])?;
        thread::set_thread_res_gid(no_group, no_group, no_group)?;
        thread::set_thread_res_uid(nobody, Uid::from_raw(owner), nobody)?;
    }
    let none = CapabilitySet::empty();
    thread::set_capabilities(
        None,
        CapabilitySets {
            effective: none,
            permitted: none,
            inheritable: none,
        },
    )?;
    Ok(thread::set_no_new_privs(true)?)
}
