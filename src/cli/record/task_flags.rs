//! The flags that select tasks.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{ArgGroup, Args, value_parser};
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use crate::host::cgroups::{find_cgroup, find_container};
use crate::probe::{Chosen, CommPattern, Selection, Threads};

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("who").args(["pids", "tids", "user_threads_only", "kernel_threads_only"]))]
pub struct TaskArgs {
    /// These processes
    #[arg(short, long = "pid", value_name = "PID,…", help_heading = "Tasks")]
    #[arg(value_delimiter = ',', value_parser = value_parser!(u32).range(1..=i32::MAX.into()))]
    pub pids: Vec<u32>,
    /// With -p, also their descendants, present and future
    #[arg(long, requires = "pids", conflicts_with_all = ["tids", "user_threads_only", "kernel_threads_only"], help_heading = "Tasks")]
    pub children: bool,
    /// These threads
    #[arg(short, long = "tid", value_name = "TID,…", help_heading = "Tasks")]
    #[arg(value_delimiter = ',', value_parser = value_parser!(u32).range(1..=i32::MAX.into()))]
    pub tids: Vec<u32>,
    /// Tasks with one of these names; a final * matches any ending
    #[arg(
        long = "comm",
        value_name = "NAME,…",
        value_delimiter = ',',
        help_heading = "Tasks"
    )]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub comms: Vec<String>,
    /// Tasks in or below this cgroup
    #[arg(long, value_name = "PATH", help_heading = "Tasks")]
    pub cgroup: Option<PathBuf>,
    /// Tasks in the container whose id starts so
    #[arg(
        long,
        value_name = "ID",
        conflicts_with = "cgroup",
        help_heading = "Tasks"
    )]
    pub container: Option<String>,
    /// No kernel threads
    #[arg(short, long, help_heading = "Tasks")]
    pub user_threads_only: bool,
    /// Only kernel threads
    #[arg(short, long, help_heading = "Tasks")]
    pub kernel_threads_only: bool,
}

fn check_exists(id: u32) -> Result<()> {
    if Pid::from_raw(id as i32).is_none_or(|pid| test_kill_process(pid) == Err(Errno::SRCH)) {
        bail!("no such process: PID {id}; find it with `pgrep NAME`, or use --comm NAME");
    }
    Ok(())
}

impl TaskArgs {
    pub fn selection(&self, command: &[OsString]) -> Result<Selection> {
        let chosen = match self {
            _ if !self.pids.is_empty() => Chosen::Processes {
                pids: self.pids.clone(),
                children: self.children,
            },
            _ if !self.tids.is_empty() => Chosen::Threads(self.tids.clone()),
            _ if !command.is_empty() => Chosen::Command,
            _ => Chosen::Everyone,
        };
        chosen.ids().iter().try_for_each(|&id| check_exists(id))?;
        if self.comms.len() > CommPattern::MOST {
            bail!(
                "--comm takes at most {} names; end one with * to match several",
                CommPattern::MOST
            );
        }
        let cgroup = self.cgroup.as_deref().map(find_cgroup);
        Ok(Selection {
            chosen,
            threads: match (self.user_threads_only, self.kernel_threads_only) {
                (true, _) => Threads::User,
                (_, true) => Threads::Kernel,
                _ => Threads::All,
            },
            comms: self.comms.iter().cloned().map(CommPattern).collect(),
            cgroup: cgroup
                .or(self.container.as_deref().map(find_container))
                .transpose()?,
        })
    }

    /// The selection in words. A command's arguments stay out: they may hold secrets.
    pub fn describe(&self, command: &[OsString]) -> String {
        fn list(label: &str, items: &[impl ToString]) -> Option<String> {
            let items: Vec<_> = items.iter().map(ToString::to_string).collect();
            (!items.is_empty()).then(|| format!("{label} {}", items.join(",")))
        }
        let parts = [
            list("PID", &self.pids),
            self.children.then(|| "with children".into()),
            list("thread", &self.tids),
            command
                .first()
                .map(|program| format!("command {}", program.display())),
            self.user_threads_only.then(|| "user threads".into()),
            self.kernel_threads_only.then(|| "kernel threads".into()),
            list("tasks named", &self.comms),
            self.cgroup
                .as_ref()
                .map(|path| format!("cgroup {}", path.display())),
            self.container.as_ref().map(|id| format!("container {id}")),
        ];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        if parts.is_empty() {
            "all tasks".into()
        } else {
            parts.join(" ")
        }
    }
}
