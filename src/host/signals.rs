//! The signals that end a recording.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

static CAUGHT: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// From now on they no longer end the process, so the report is always whole.
pub fn catch() -> io::Result<()> {
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, CAUGHT.clone())?;
    }
    Ok(())
}

pub fn caught() -> bool {
    CAUGHT.load(Ordering::Relaxed)
}
