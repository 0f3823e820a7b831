//! NFS mounts, and the files on them.

use serde::{Deserialize, Serialize};

use super::MountId;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Mount {
    /// The mount point, as the traced task sees it.
    pub path: String,
    /// The server's name as it was mounted, and the directory that it exports.
    pub server: String,
    pub export: String,
    /// `3`, `4.1` and so on.
    pub version: Option<String>,
    pub options: String,
}

impl Mount {
    /// The server's address.
    pub fn address(&self) -> Option<&str> {
        (self.options.split(',')).find_map(|option| option.strip_prefix("addr="))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct File {
    /// Includes the mount point. One that was too long starts with `…`.
    pub path: String,
    pub mount: Option<MountId>,
}
