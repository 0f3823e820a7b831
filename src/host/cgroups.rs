//! Finds the cgroups of `--cgroup` and `--container`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::mounts::MountTable;

/// A cgroup, with those below it.
#[derive(Clone, Copy, Debug)]
pub struct Cgroup {
    pub id: u64,
    /// In version 1's `pids` hierarchy.
    pub is_v1: bool,
}

/// Container ids are this many hexadecimal digits, under Docker, containerd, CRI-O and Podman.
const CONTAINER_ID_DIGITS: usize = 64;

/// The roots of the cgroup hierarchies that the probes can test, and whether each is version 1.
fn hierarchies() -> Vec<(PathBuf, bool)> {
    let mounts = MountTable::of("self");
    let unified = mounts
        .of_type("cgroup2")
        .map(|(path, _)| (path.into(), false));
    let pids = (mounts.of_type("cgroup"))
        .filter(|(_, options)| options.split(',').any(|option| option == "pids"))
        .map(|(path, _)| (path.into(), true));
    unified.chain(pids).collect()
}

/// Takes a directory, or a path within the hierarchy as /proc/PID/cgroup gives it.
pub fn find_cgroup(path: &Path) -> Result<Cgroup> {
    let found = hierarchies().into_iter().find_map(|(root, is_v1)| {
        let within = path
            .strip_prefix(&root)
            .or(path.strip_prefix("/"))
            .unwrap_or(path);
        let directory = fs::metadata(root.join(within))
            .ok()
            .filter(fs::Metadata::is_dir)?;
        Some(Cgroup {
            id: directory.ino(),
            is_v1,
        })
    });
    found.with_context(|| {
        format!(
            "no cgroup {}; give a path from /proc/PID/cgroup (under version 1, that of `pids`)",
            path.display()
        )
    })
}

fn containers_under(directory: &Path, prefix: &str, found: &mut Vec<PathBuf>) {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())) {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_wanted = |word: &str| word.len() == CONTAINER_ID_DIGITS && word.starts_with(prefix);
        // conmon, which watches a container, has a cgroup with the same id.
        if name.split(['-', '.', ':']).any(is_wanted) && !name.contains("conmon") {
            found.push(entry.path());
        } else {
            containers_under(&entry.path(), prefix, found);
        }
    }
}

pub fn find_container(id: &str) -> Result<Cgroup> {
    // Kubernetes prints containerd://ID.
    let prefix = id.rsplit('/').next().unwrap_or(id).to_lowercase();
    for (root, _) in hierarchies().into_iter().filter(|_| !prefix.is_empty()) {
        let mut found = Vec::new();
        containers_under(&root, &prefix, &mut found);
        match &found[..] {
            [] => {}
            [only] => return find_cgroup(only),
            many => bail!(
                "{} containers have ids that start with {id}; give more digits",
                many.len()
            ),
        }
    }
    bail!(
        "no running container has the id {id}; give an id from `docker ps` or `crictl ps`, not a name"
    )
}
