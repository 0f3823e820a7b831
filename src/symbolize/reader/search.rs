//! Finds where a function starts, for `--count`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::debug_files::with_debug_file;
use super::elf::Elf;
use super::messages::Found;
use super::plain_file::open_plain_file;
use crate::capture::Frame;
use crate::host::owners;
use crate::recording::is_entry;

/// For each executable mapping, two ways to reach its file. The first survives its deletion.
fn mapped_files(pid: u32) -> Vec<Vec<PathBuf>> {
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    let files = maps.lines().filter_map(|line| {
        let (range, rest) = line
            .split_once(' ')
            .filter(|parts| parts.1.starts_with("r-xp"))?;
        let (start, end) = range.split_once('-')?;
        let (start, path) = (start.trim_start_matches('0'), &rest[rest.find('/')?..]);
        Some(vec![
            format!(
                "/proc/{pid}/map_files/{start}-{}",
                end.trim_start_matches('0')
            )
            .into(),
            format!("/proc/{pid}/root{path}").into(),
        ])
    });
    files.collect()
}

fn entries_in(elf: &Elf, function: &str) -> Vec<u64> {
    let last_part = (function.split('(').next())
        .and_then(|name| name.rsplit("::").next()?.split('<').next())
        .unwrap_or(function);
    elf.entries(|symbol, address| {
        let demangles_to_it = || {
            let outermost = elf.place(address, 0).functions.into_iter().next();
            outermost.is_some_and(|found| Frame::is_name_of(&found.name, function))
        };
        let is_mangled = symbol.starts_with("_Z") || symbol.starts_with("_R");
        is_entry(symbol)
            && (symbol.split(['.', '@']).next() == Some(function)
                || is_mangled && symbol.contains(last_part) && demangles_to_it())
    })
}

/// If a file is another user's, this process loses its rights, and serves no further question.
pub fn entries(function: &str, path: Option<OsString>, pid: u32) -> Vec<Found> {
    let files = path.map_or_else(|| mapped_files(pid), |path| vec![vec![path.into()]]);
    let open = |ways: Vec<PathBuf>| {
        ways.into_iter()
            .find_map(|path| Some((open_plain_file(&path)?, path)))
    };
    let files = Vec::from_iter(files.into_iter().filter_map(open));
    let stranger = files
        .iter()
        .find_map(|file| owners::untrusted_owner(&file.0));
    if stranger.is_some_and(|owner| owners::give_up_rights(owner).is_err()) {
        return Vec::new();
    }
    let mut seen = BTreeSet::new();
    let found = files.into_iter().filter_map(|(file, path)| {
        let identity = file.metadata().map(|file| (file.dev(), file.ino())).ok()?;
        let elf = with_debug_file(seen.insert(identity).then(|| Elf::new(file))??, pid);
        Some(
            entries_in(&elf, function)
                .into_iter()
                .map(move |offset| Found {
                    path: path.clone().into(),
                    file: identity,
                    offset,
                }),
        )
    });
    found.flatten().collect()
}
