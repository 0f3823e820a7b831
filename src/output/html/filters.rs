//! The causes and files by which a reader can narrow the graph.

use std::borrow::Cow;

use crate::analysis::breakdown;
use crate::analysis::cause::Cause;
use crate::analysis::filter::path_of;
use crate::analysis::timeline::Timeline;
use crate::capture::Capture;
use crate::output::names::plain;
use crate::output::text::verdict::Verdict;

pub const MAX_FILES: usize = 10;

pub struct Filters<'a> {
    /// Longest first.
    pub causes: Vec<Cause>,
    /// The slowest files, then those of the slowest opens.
    files: Vec<&'a str>,
}

impl<'a> Filters<'a> {
    pub fn new(capture: &'a Capture, verdict: &Verdict, opens: &[Timeline]) -> Self {
        let opened = opens.iter().map(|line| path_of(capture, line.open.file));
        let opened = Vec::from_iter(opened.flatten());
        let files = breakdown::by_file(capture).into_iter().enumerate();
        let files = files.filter(|(rank, (path, ..))| *rank < MAX_FILES || opened.contains(path));
        Self {
            causes: verdict.causes.iter().map(|cause| cause.key).collect(),
            files: files.map(|(_, (path, ..))| path).collect(),
        }
    }

    /// A cause's number on the page, which also picks its colour.
    pub fn cause(&self, cause: Cause) -> Option<usize> {
        self.causes.iter().position(|&listed| listed == cause)
    }

    pub fn file(&self, path: Option<&str>) -> Option<usize> {
        self.files.iter().position(|&listed| Some(listed) == path)
    }

    pub fn file_names(&self) -> Vec<Cow<'a, str>> {
        self.files.iter().map(|path| plain(path)).collect()
    }
}
