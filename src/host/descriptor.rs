//! Names an open file, for calls that take only a path.

use std::fs::File;
use std::os::fd::AsRawFd;

/// Leads to the file, in this process alone, whatever has become of its name.
pub fn path_through(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}
