//! Changes of the state that client and server share.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::SourceId;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Change {
    DelegationGranted,
    DelegationRecalled,
    DelegationReturned,
    Callback,
    Lock,
    LockDenied,
    Unlock,
    LeaseRenewed,
    /// Setting up, testing or ending a client's id, session or state.
    Session,
    Recovery,
    #[default]
    Error,
}

impl Change {
    pub fn id(self) -> &'static str {
        self.into()
    }
}

/// One that happened during a slow open.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StateEvent {
    pub source: SourceId,
    pub at_ns: u64,
    pub change: Change,
    /// As it was mounted.
    pub server: String,
    /// The last part of the file's path.
    pub name: Option<String>,
    /// The state manager's reasons, or an error's name.
    pub detail: Option<String>,
}
