//! What this kernel's types say: layouts, numbers that move between kernels, and what it lacks.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::Write;

use ahash::{AHashMap, AHashSet};
use rustix::fs::{MemfdFlags, memfd_create};

use super::btf::{self, Types};
use super::decode::names::MANAGER_REASONS;
use super::sys::types::{client_layout, rpc_layout};
use crate::host::descriptor::path_through;

/// Beside the types that the programs name.
pub struct WantedTypes {
    /// Those that are not loaded are passed over.
    pub modules: &'static [&'static str],
    pub tracepoints: Vec<&'static str>,
}

const DECLARATIONS: [&str; 2] = [
    include_str!("../../bpf/core/kernel.h"),
    include_str!("../../bpf/core/kernel_nfs.h"),
];
/// The types that are asked about here, though no program names them.
const UNDECLARED: [&str; 2] = ["bpf_ringbuf", "nfs4_client_state"];
const TRACEFS: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];

pub type ReasonMasks = [u64; MANAGER_REASONS.len()];

/// Who holds a directory's lock, as far as the lock tells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LockOwners {
    #[default]
    All,
    /// Under PREEMPT_RT.
    Writers,
    None,
}

/// By default, as for BTF that can't be read here: nothing is known, and nothing held against it.
#[derive(Default)]
pub struct KernelTypes {
    /// For libbpf, which otherwise reads the kernel's whole.
    slim: Option<(File, CString)>,
    pub rpc_layout: Option<rpc_layout>,
    pub client_layout: Option<client_layout>,
    pub reason_masks: Option<ReasonMasks>,
    /// For each tracepoint that BTF describes, the struct that each argument points to.
    arguments: AHashMap<&'static str, Vec<String>>,
    pub lock_owners: LockOwners,
    pub lacks_ring_or_iterator: bool,
    /// Whether the ring buffer's lock spins even under PREEMPT_RT.
    pub ring_lock_is_raw: bool,
    pub has_server_types: bool,
}

/// The structs and enums that the programs name, without the `___suffix` of their variants.
fn declared_names() -> impl Iterator<Item = &'static str> {
    DECLARATIONS
        .into_iter()
        .flat_map(str::lines)
        .filter_map(|line| {
            let declared = (line.strip_prefix("struct ")).or(line.strip_prefix("enum "))?;
            declared.split_once(" {")?.0.split("___").next()
        })
}

/// Fills a layout of bpf/core/shared.h, whose members are named after the kernel's types and fields.
macro_rules! layout {
    ($types:ident, $layout:ident: $($structure:ident { $($field:ident),* }),*) => {{
        let mut layout = $layout::default();
        $($(layout.$structure.$field = $types.offset(stringify!($structure), stringify!($field))?;)*)*
        Some(layout)
    }};
}

fn read_rpc_layout(types: &Types) -> Option<rpc_layout> {
    layout!(types, rpc_layout:
        rpc_task { tk_status, tk_runstate, tk_waitqueue, tk_msg, tk_client, tk_xprt, tk_rqstp, tk_start, tk_pid },
        rpc_rqst { rq_xid, rq_ntrans, rq_reply_bytes_recvd, rq_rtt, rq_xtime, rq_xmit_bytes_sent },
        rpc_xprt { state, servername, address_strings },
        rpc_clnt { cl_xprt },
        rpc_message { rpc_proc, rpc_argp },
        rpc_procinfo { p_name },
        rpc_wait_queue { name }
    )
}

fn read_client_layout(types: &Types) -> Option<client_layout> {
    layout!(types, client_layout: nfs_client { cl_state, cl_hostname, cl_rpcclient }, nfs_server { nfs_client })
}

/// From a tracepoint's format, where a bit reads `{ (1UL << (2)), "NAME" }` or `{ 2, "NAME" }`.
fn bits_in_format(format: &str) -> Vec<(String, u32)> {
    let bits = format.split('{').filter_map(|entry| {
        let (value, rest) = entry.split_once(", \"")?;
        let bit = value.trim_end_matches(')').rsplit(['(', ' ']).next()?;
        Some((rest.split_once('"')?.0.into(), bit.parse().ok()?))
    });
    bits.collect()
}

fn reason_masks(bits: &[(String, u32)]) -> Option<ReasonMasks> {
    let masks = MANAGER_REASONS.map(|reason| {
        let wanted = reason.to_uppercase().replace('-', "_");
        let bit = bits
            .iter()
            .find(|bit| bit.0.trim_start_matches("NFS4CLNT_") == wanted);
        bit.and_then(|bit| 1u64.checked_shl(bit.1)).unwrap_or(0)
    });
    masks.iter().any(|&mask| mask != 0).then_some(masks)
}

/// The enum is only in the module's BTF, but tracefs names the bits without any.
fn read_reason_masks(types: &Types) -> Option<ReasonMasks> {
    let from_tracefs = |root| {
        let format = fs::read_to_string(format!("{root}/events/nfs4/nfs4_state_mgr/format"));
        Some(bits_in_format(&format.ok()?))
    };
    let bits = types.enum_values("nfs4_client_state");
    reason_masks(&bits.or_else(|| TRACEFS.into_iter().find_map(from_tracefs))?)
}

fn slim_file(types: &Types) -> Option<(File, CString)> {
    let mut file = File::from(memfd_create("btf", MemfdFlags::CLOEXEC).ok()?);
    file.write_all(&btf::slim(types)?).ok()?;
    let path = CString::new(path_through(&file)).ok()?;
    Some((file, path))
}

impl KernelTypes {
    pub fn read(
        WantedTypes {
            modules,
            tracepoints,
        }: &WantedTypes,
    ) -> Self {
        let typedefs = Vec::from_iter(tracepoints.iter().map(|name| format!("btf_trace_{name}")));
        let mut wanted: AHashSet<&[u8]> = declared_names()
            .chain(UNDECLARED)
            .map(str::as_bytes)
            .collect();
        wanted.extend(typedefs.iter().map(String::as_bytes));
        let Some(types) = Types::read(modules, &wanted) else {
            return Self::default();
        };
        let has_field = |structure, field| types.offset(structure, field).is_some();
        let ring_lock = types.field_struct("bpf_ringbuf", "spinlock");
        Self {
            slim: slim_file(&types),
            rpc_layout: read_rpc_layout(&types),
            client_layout: read_client_layout(&types),
            reason_masks: read_reason_masks(&types),
            arguments: (tracepoints.iter().zip(&typedefs))
                .filter_map(|(&name, typedef)| Some((name, types.arguments(typedef)?)))
                .collect(),
            lock_owners: match (
                has_field("rw_semaphore", "owner"),
                has_field("rw_semaphore", "rwbase"),
            ) {
                (true, _) => LockOwners::All,
                (_, true) => LockOwners::Writers,
                _ => LockOwners::None,
            },
            lacks_ring_or_iterator: !types.has("bpf_ringbuf") || !types.has("bpf_iter__task"),
            ring_lock_is_raw: ring_lock.is_some_and(|lock| lock != "spinlock"),
            has_server_types: types.has("svc_fh"),
        }
    }

    /// `expected` is as in `Hook::Tracepoint`. Without BTF the kernel checks only their number.
    pub fn has_other_arguments(&self, tracepoint: &str, expected: &str) -> bool {
        let expected = Vec::from_iter(
            expected
                .split_whitespace()
                .map(|name| name.trim_matches('_')),
        );
        // The first is the probe's own data.
        (self.arguments.get(tracepoint))
            .is_some_and(|actual| !actual.iter().skip(1).take(expected.len()).eq(expected))
    }

    /// Where libbpf finds the types that the programs name, for as long as this value lives.
    pub fn slim_path(&self) -> *const std::ffi::c_char {
        (self.slim.as_ref()).map_or(std::ptr::null(), |slim| slim.1.as_ptr())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variants_go_by_the_kernels_name() {
        let names = AHashSet::from_iter(declared_names());
        assert!(
            ["task_struct", "maple_type", "svc_fh"]
                .iter()
                .all(|name| names.contains(name))
        );
        assert!(!names.iter().any(|name| name.ends_with("5_14")));
    }

    #[test]
    fn state_bits_are_read_from_each_spelling_of_the_format_or_not_at_all() {
        let masks =
            |format| reason_masks(&bits_in_format(format)).map(|masks| [masks[0], masks[1]]);
        let shifted =
            r#"{ ((((1UL))) << (1)), "CHECK_LEASE" }, { ((((1UL))) << (12)), "LEASE_EXPIRED" })"#;
        assert_eq!(masks(shifted), Some([1 << 1, 1 << 12]));
        assert_eq!(
            masks(r#"{ 3, "NFS4CLNT_LEASE_EXPIRED" }"#),
            Some([0, 1 << 3])
        );
        assert_eq!(masks(r#"{ NFS4CLNT_CHECK_LEASE, "CHECK_LEASE" }"#), None);
    }
}
