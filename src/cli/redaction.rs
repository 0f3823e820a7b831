//! Finds the key that keeps placeholders from being guessed.

use std::ffi::OsString;
use std::sync::LazyLock;

use crate::capture::Redactor;
use crate::console::note;

const KEY_VARIABLE: &str = "OFFWAKE_NFS_REDACT_KEY";

/// Without a key, whoever gets a report could hash every address until one matches. The machine's
/// id is the same on every run and needs no setting up, but is no secret from its users or clones.
pub static REDACTOR: LazyLock<Redactor> = LazyLock::new(|| {
    let filled = |key: &Vec<u8>| !key.is_empty();
    let chosen = std::env::var_os(KEY_VARIABLE).map(OsString::into_encoded_bytes);
    let key =
        (chosen.filter(filled)).or_else(|| std::fs::read("/etc/machine-id").ok().filter(filled));
    if key.is_none() {
        note(format_args!(
            "This machine has no id, so a placeholder can confirm a guessed name. \
             Set {KEY_VARIABLE} to a secret."
        ));
    }
    Redactor::new(&key.unwrap_or_default())
});
