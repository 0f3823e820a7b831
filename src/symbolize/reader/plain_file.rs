//! Opens a file that another user may have chosen.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::host::descriptor::path_through;

pub fn open_plain_file(path: &Path) -> Option<File> {
    open_plain_file_with(path, 0)
}

/// Opening a FIFO may hang, and opening a device may act. So the path is looked up once, without
/// opening what it leads to, and the file that was checked is the one that is opened.
pub fn open_plain_file_with(path: &Path, lookup_flags: i32) -> Option<File> {
    let open =
        |path: &Path, flags| (File::options().read(true).custom_flags(flags).open(path)).ok();
    let found = open(path, libc::O_PATH | lookup_flags)?;
    found.metadata().ok().filter(fs::Metadata::is_file)?;
    open(Path::new(&path_through(&found)), libc::O_NONBLOCK)
}
