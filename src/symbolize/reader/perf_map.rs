//! The names that a JIT writes to /tmp/perf-PID.map.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::elf::function;
use super::messages::Place;
use super::plain_file::open_plain_file_with;
use crate::host::owners;

const MAX_BYTES: u64 = 256 << 20;

#[derive(Default)]
pub struct PerfMap {
    file: Option<File>,
    bytes_read: u64,
    /// By start: the end, and the name.
    functions: BTreeMap<u64, (u64, String)>,
}

/// Anyone can write to /tmp, so the file must be a trusted user's or the process's own.
/// The user of a process that has exited is unknown.
fn open(pid: u32) -> Option<File> {
    let status = fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let last = |name: &str| {
        status
            .rsplit_once(name)?
            .1
            .lines()
            .next()?
            .rsplit('\t')
            .next()
    };
    let inside = last("\nNSpid:").map(|own| format!("/proc/{pid}/root/tmp/perf-{own}.map"));
    let user = last("\nUid:").and_then(|user| user.parse::<u32>().ok());
    let paths = inside.into_iter().chain([format!("/tmp/perf-{pid}.map")]);
    let owners = [owners::trusted(), Vec::from_iter(user)].concat();
    (paths.map(PathBuf::from)).find_map(|path| open_if_owned(&path, &owners))
}

fn open_if_owned(path: &Path, owners: &[u32]) -> Option<File> {
    let file = open_plain_file_with(path, libc::O_NOFOLLOW)?;
    owners
        .contains(&file.metadata().ok()?.uid())
        .then_some(file)
}

impl PerfMap {
    /// `START SIZE name`, in hexadecimal. Code that is freed may be replaced by later lines.
    fn add(&mut self, line: &str) -> Option<()> {
        let mut fields = line.trim_end().splitn(3, ' ');
        let mut number = || u64::from_str_radix(fields.next()?.trim_start_matches("0x"), 16).ok();
        let start = number()?;
        let end = start.checked_add(number()?)?;
        let name = fields.next()?.into();
        while let Some((&replaced, _)) = self.functions.range(start..end).next() {
            self.functions.remove(&replaced);
        }
        self.functions.insert(start, (end, name));
        Some(())
    }

    /// Reads the whole lines that have been added.
    pub fn update(&mut self, pid: u32) -> Option<()> {
        let mut file = self.file.take().or_else(|| open(pid))?;
        file.seek(SeekFrom::Start(self.bytes_read)).ok()?;
        let mut lines = BufReader::new((&file).take(MAX_BYTES - self.bytes_read));
        let mut line = Vec::new();
        while lines.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
            self.bytes_read += line.len() as u64;
            self.add(&String::from_utf8_lossy(&line));
            line.clear();
        }
        self.file = Some(file);
        Some(())
    }

    fn name(&self, address: u64) -> Option<&str> {
        let (_, (end, name)) = self.functions.range(..=address).next_back()?;
        (address < *end).then_some(name)
    }

    pub fn is_python(&self, address: u64) -> bool {
        self.name(address)
            .is_some_and(|name| name.starts_with("py::"))
    }

    pub fn place(&self, address: u64) -> Place {
        Place {
            address: None,
            functions: Vec::from_iter(self.name(address).map(|name| function(name, None))),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_link_or_a_strangers_file_is_not_read() {
        let directory = tempfile::tempdir().unwrap();
        let [map, link] = ["map", "link"].map(|name| directory.path().join(name));
        std::fs::write(&map, "").unwrap();
        std::os::unix::fs::symlink(&map, &link).unwrap();
        let own = rustix::process::geteuid().as_raw();
        let opened = [(&map, own), (&map, own + 1), (&link, own)]
            .map(|(path, owner)| super::open_if_owned(path, &[owner]).is_some());
        assert_eq!(opened, [true, false, false]);
    }

    #[test]
    fn later_lines_replace_earlier_ones_and_bad_lines_cost_nothing() {
        let mut map = super::PerfMap::default();
        let lines = "100 10 old|110 10 JS:*a b.js:3|junk|ffffffffffffffff 2 x|0xf0 0x18 new|120 1";
        lines.split('|').for_each(|line| _ = map.add(line));
        let names = [0x100, 0x108, 0x11f, 0x120].map(|address| map.name(address));
        assert_eq!(names, [Some("new"), None, Some("JS:*a b.js:3"), None]);
    }
}
