//! Says why the kernel refused to load an object.

use std::sync::Mutex;

use anyhow::anyhow;
use libbpf_rs::{ErrorKind, PrintLevel};

use super::Lack;

/// libbpf's warnings, which would otherwise run to pages on standard error.
static LIBBPF_LOG: Mutex<String> = Mutex::new(String::new());

fn keep_libbpf_log(_: PrintLevel, message: String) {
    if std::env::var_os("OFFWAKE_DEBUG").is_some() {
        eprint!("{message}");
    }
    if let Ok(mut log) = LIBBPF_LOG.lock() {
        *log += &message;
    }
}

/// Call this before loading.
pub fn listen() {
    libbpf_rs::set_print(Some((PrintLevel::Warn, keep_libbpf_log)));
}

pub fn explain(error: &libbpf_rs::Error) -> anyhow::Error {
    let log = LIBBPF_LOG.lock().map(|log| log.clone()).unwrap_or_default();
    // Lockdown hides this helper, and shows nowhere else unless securityfs is mounted.
    let hidden = [
        "unknown func bpf_probe_read",
        "cannot use helper bpf_probe_read",
    ];
    if hidden.iter().any(|words| log.contains(words)) {
        Lack::Lockdown.into()
    } else if error.kind() == ErrorKind::PermissionDenied && !log.contains("PROG LOAD LOG") {
        Lack::Privileges.into()
    } else if matches!(error.kind(), ErrorKind::OutOfMemory) || log.contains("failed to create") {
        anyhow!("the kernel has no memory for the tables; lower the --*-storage-size flags")
    } else {
        anyhow!(
            "the kernel refused the probes ({error:#}); Linux 5.10 or later is needed, \
             and OFFWAKE_DEBUG=1 shows its reasons"
        )
    }
}
