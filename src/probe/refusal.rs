//! Says why the kernel refused a program.

use std::sync::Mutex;

use anyhow::{Result, anyhow, bail};
use libbpf_rs::libbpf_sys::bpf_object_open_opts;
use libbpf_rs::{ErrorKind, PrintLevel};

use super::facts::Lack;
use super::family::Family;
use super::gaps::Gap;
use super::kernel_types::KernelTypes;

const VERIFIER_LOG: &str = "PROG LOAD LOG";
/// The verifier's BPF_LOG_STATS.
const LOG_STATISTICS: u32 = 4;

/// libbpf's warnings, which would otherwise run to pages on standard error.
static LIBBPF_LOG: Mutex<String> = Mutex::new(String::new());

fn keep_libbpf_log(level: PrintLevel, message: String) {
    if level != PrintLevel::Warn && !message.contains(VERIFIER_LOG) {
        return;
    }
    if std::env::var_os("OFFWAKE_DEBUG").is_some() {
        eprint!("{message}");
    }
    if let (PrintLevel::Warn, Ok(mut log)) = (level, LIBBPF_LOG.lock()) {
        *log += &message;
    }
}

fn take_log() -> String {
    (LIBBPF_LOG.lock()).map_or_else(|_| String::new(), |mut log| std::mem::take(&mut log))
}

/// Starts listening to libbpf, and returns the options to open an object with.
pub fn prepare_to_load(types: &KernelTypes) -> bpf_object_open_opts {
    let wants_counts = std::env::var_os("OFFWAKE_DEBUG").is_some_and(|value| value == "verifier");
    let level = if wants_counts {
        PrintLevel::Debug
    } else {
        PrintLevel::Warn
    };
    libbpf_rs::set_print(Some((level, keep_libbpf_log)));
    take_log();
    bpf_object_open_opts {
        sz: size_of::<bpf_object_open_opts>() as _,
        btf_custom_path: types.slim_path(),
        kernel_log_level: if wants_counts { LOG_STATISTICS } else { 0 },
        ..Default::default()
    }
}

/// The program that libbpf could not load.
fn refused_program(log: &str) -> Option<&str> {
    let line = log
        .lines()
        .find(|line| line.contains("prog '") && line.contains("failed"))?;
    line.split('\'').nth(1)
}

/// The verifier's last words.
fn verifiers_reason(log: &str) -> Option<String> {
    let (_, log) = log.split_once(VERIFIER_LOG)?;
    let lines = log
        .lines()
        .skip(1)
        .take_while(|line| !line.contains(VERIFIER_LOG));
    let is_statistics = |line: &str| {
        ["processed ", "verification time", "stack depth"]
            .iter()
            .any(|start| line.starts_with(start))
    };
    let last = lines
        .filter(|line| !line.is_empty() && !is_statistics(line))
        .last()?;
    // libbpf's own words: `failed to resolve CO-RE relocation <byte_off> [7] struct a.b (0:0 @ …`.
    let field = last
        .split_once("CO-RE relocation")
        .and_then(|(_, rest)| rest.split_once("] "));
    Some(match field {
        Some((_, field)) => format!("its BTF has no {}", field.split(" (").next()?),
        None => last.trim_end_matches('.').into(),
    })
}

/// The failures that are the host's, and no one program's.
fn fault_of_host(error: &libbpf_rs::Error, log: &str) -> Option<anyhow::Error> {
    // Lockdown hides this helper, and shows nowhere else unless securityfs is mounted.
    let hidden = [
        "unknown func bpf_probe_read",
        "cannot use helper bpf_probe_read",
    ];
    let is_denied = error.kind() == ErrorKind::PermissionDenied && !log.contains(VERIFIER_LOG);
    Some(if hidden.iter().any(|words| log.contains(words)) {
        Lack::Lockdown.into()
    } else if is_denied && log.contains("RLIMIT_MEMLOCK") {
        anyhow!(
            "before Linux 5.11 the tables count as locked memory, and its limit can't be raised; \
             run `ulimit -l unlimited` first, or trace with CAP_SYS_RESOURCE"
        )
    } else if is_denied {
        Lack::Privileges.into()
    } else if error.kind() == ErrorKind::OutOfMemory || log.contains("failed to create") {
        anyhow!("the kernel has no memory for the tables; lower the --*-storage-size flags")
    } else {
        return None;
    })
}

/// Which of the families failed to load, and what that costs. Fails if there is no going on.
pub fn explain(
    error: &libbpf_rs::Error,
    families: &[&'static Family],
) -> Result<(&'static Family, Gap)> {
    let log = take_log();
    if let Some(fault) = fault_of_host(error, &log) {
        return Err(fault);
    }
    let reason = verifiers_reason(&log).unwrap_or_else(|| error.to_string());
    let program = refused_program(&log).unwrap_or_default();
    let Some(family) = families.iter().find(|family| family.has(program)) else {
        bail!(
            "the kernel refused the probes: {reason}. `now` and `explain` still work, \
             and OFFWAKE_DEBUG=1 shows the whole refusal"
        );
    };
    let failure = format!("kernel refused the probe for {}: {reason}", family.subject);
    Ok((family, Gap::without(family, &failure)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log(last_lines: &str) -> String {
        format!(
            "libbpf: prog 'on_flush': BPF program load failed: -EINVAL\n\
             libbpf: prog 'on_flush': -- BEGIN PROG LOAD LOG --\n0: (b7) r0 = 0\n{last_lines}\n\
             processed 2 insns (limit 1000000)\n-- END PROG LOAD LOG --\n\
             libbpf: failed to load object 'offwake_bpf'\n"
        )
    }

    #[test]
    fn the_program_and_the_reason_are_read_from_the_log() {
        let plain = log("BPF_STX uses reserved fields");
        assert_eq!(refused_program(&plain), Some("on_flush"));
        assert_eq!(
            verifiers_reason(&plain).unwrap(),
            "BPF_STX uses reserved fields"
        );
        let missing = log("1: <invalid CO-RE relocation>\n\
             failed to resolve CO-RE relocation <byte_off> [7] struct file.f_path (0:0 @ offset 0)");
        assert_eq!(
            verifiers_reason(&missing).unwrap(),
            "its BTF has no struct file.f_path"
        );
    }
}
