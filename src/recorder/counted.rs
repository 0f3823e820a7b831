//! From the names of `--count` to places for probes.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::host::helper::Worker;
use crate::probe::{Chosen, Counted, Entry};
use crate::symbolize::{Found, JOB, Question};

const PATIENCE: Duration = Duration::from_secs(15);

/// The programs that are traced.
#[derive(Clone, Copy)]
pub struct Programs<'a> {
    pub chosen: &'a Chosen,
    /// That of `Chosen::Command`.
    pub command: Option<&'a OsString>,
}

/// Where the shell would look for it.
fn places_of(program: &OsString) -> Vec<OsString> {
    if program.as_encoded_bytes().contains(&b'/') {
        return vec![program.clone()];
    }
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let places = std::env::split_paths(&search_path).map(|directory| directory.join(program));
    places.map(Into::into).collect()
}

fn entries(traced: Programs, function: &str, path: Option<&str>) -> Result<Vec<Entry>> {
    let places: Vec<(Option<OsString>, u32)> = match (path, traced.command) {
        (Some(path), _) => vec![(Some(path.into()), 0)],
        (_, Some(program)) => places_of(program)
            .into_iter()
            .map(|at| (Some(at), 0))
            .collect(),
        _ => BTreeSet::from_iter(traced.chosen.ids())
            .into_iter()
            .map(|&id| (None, id))
            .collect(),
    };
    // Threads may share a process, and its one probe must not be doubled.
    let is_one_each = path.is_none()
        && matches!(
            traced.chosen,
            Chosen::Processes {
                children: false,
                ..
            }
        );
    let (mut seen, mut entries) = (BTreeSet::new(), Vec::new());
    for (path, pid) in places {
        let question = Question::Entries {
            function: function.into(),
            path,
            pid,
        };
        let found: Vec<Found> = (Worker::default().ask(JOB, &question, &[], PATIENCE))
            .with_context(|| format!("cannot look for {function}; drop --count"))?;
        let pid = is_one_each.then_some(pid);
        let new = found
            .into_iter()
            .filter(|found| seen.insert((found.file, found.offset, pid)));
        entries.extend(new.map(|Found { path, offset, .. }| Entry {
            path: path.into(),
            offset,
            pid,
        }));
    }
    Ok(entries)
}

fn find_one(traced: Programs, name: &str) -> Result<Counted> {
    // A C++ or Rust name has colons of its own.
    let place = name
        .split_once(':')
        .filter(|(_, rest)| !rest.starts_with(':'));
    let (path, function) = place.map_or((None, name), |(path, function)| (Some(path), function));
    let entries = match path {
        Some("kernel") => Vec::new(),
        Some(path) => {
            let absolute = std::path::absolute(Path::new(path))?;
            let entries = entries(traced, function, Some(&absolute.to_string_lossy()))?;
            ensure!(
                !entries.is_empty(),
                "{path} is no ELF file with a function {function}; list its functions with `nm`"
            );
            entries
        }
        None => entries(traced, function, None)?,
    };
    let function = function.into();
    Ok(Counted { function, entries })
}

/// A name that no traced program has is taken for the kernel's.
pub fn find_counted(names: &[String], traced: Programs) -> Result<Vec<Counted>> {
    let names = BTreeSet::from_iter(names);
    let most = Counted::MOST;
    ensure!(
        names.len() <= most,
        "--count takes at most {most} functions; drop some"
    );
    names.iter().map(|name| find_one(traced, name)).collect()
}
