//! From the flags that select tasks to what the probes test.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use super::TaskArgs;
use crate::probe::{Cgroup, Chosen, CommPattern, Selection, Threads};
use crate::recording::MountTable;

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
fn find_cgroup(path: &Path) -> Result<Cgroup> {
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

fn find_container(id: &str) -> Result<Cgroup> {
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

fn check_exists(id: u32) -> Result<()> {
    if Pid::from_raw(id as i32).is_none_or(|pid| test_kill_process(pid) == Err(Errno::SRCH)) {
        bail!("no such process: PID {id}; find it with `pgrep NAME`, or use --comm NAME");
    }
    Ok(())
}

pub fn selection(args: &TaskArgs, command: &[OsString]) -> Result<Selection> {
    let chosen = match args {
        _ if !args.pids.is_empty() => Chosen::Processes {
            pids: args.pids.clone(),
            children: args.children,
        },
        _ if !args.tids.is_empty() => Chosen::Threads(args.tids.clone()),
        _ if !command.is_empty() => Chosen::Command,
        _ => Chosen::Everyone,
    };
    chosen.ids().iter().try_for_each(|&id| check_exists(id))?;
    if args.comms.len() > CommPattern::MOST {
        bail!(
            "--comm takes at most {} names; end one with * to match several",
            CommPattern::MOST
        );
    }
    let cgroup = args.cgroup.as_deref().map(find_cgroup);
    Ok(Selection {
        chosen,
        threads: match (args.user_threads_only, args.kernel_threads_only) {
            (true, _) => Threads::User,
            (_, true) => Threads::Kernel,
            _ => Threads::All,
        },
        comms: args.comms.iter().cloned().map(CommPattern).collect(),
        cgroup: cgroup
            .or(args.container.as_deref().map(find_container))
            .transpose()?,
    })
}

pub fn narrow_to_nfsd(selection: &mut Selection) -> Result<()> {
    // The kernel makes this file whether nfsd is a module or built in.
    if !Path::new("/proc/fs/nfs/exports").exists() {
        bail!("nfsd is not loaded here; start the server, or drop --nfsd");
    }
    selection.threads = Threads::Kernel;
    selection.comms = vec![CommPattern("nfsd".into())];
    Ok(())
}

/// The selection in words. A command's arguments stay out: they may hold secrets.
pub fn describe(args: &TaskArgs, command: &[OsString]) -> String {
    fn list(label: &str, items: &[impl ToString]) -> Option<String> {
        let items: Vec<_> = items.iter().map(ToString::to_string).collect();
        (!items.is_empty()).then(|| format!("{label} {}", items.join(",")))
    }
    let parts = [
        list("PID", &args.pids),
        args.children.then(|| "with children".into()),
        list("thread", &args.tids),
        command
            .first()
            .map(|program| format!("command {}", program.display())),
        args.user_threads_only.then(|| "user threads".into()),
        args.kernel_threads_only.then(|| "kernel threads".into()),
        list("tasks named", &args.comms),
        args.cgroup
            .as_ref()
            .map(|path| format!("cgroup {}", path.display())),
        args.container.as_ref().map(|id| format!("container {id}")),
    ];
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    if parts.is_empty() {
        "all tasks".into()
    } else {
        parts.join(" ")
    }
}
