//! The modules' tracepoints, and what the programs take their arguments to be.

use libbpf_rs::{Link, ProgramMut};

use super::btf::Types;

/// The struct that each argument points to, up to the last that is read; `_` for anything else.
#[rustfmt::skip]
const ARGUMENTS: [(&str, &str); 29] = [
    ("rpc_task_begin", "rpc_task"),
    ("rpc_task_end", "rpc_task"),
    ("rpc_task_sleep", "rpc_task rpc_wait_queue"),
    ("rpc_task_wakeup", "rpc_task"),
    ("rpc_stats_latency", "rpc_task _ _ _"),
    ("svc_process", "svc_rqst"),
    ("svc_stats_latency", "svc_rqst"),
    ("svc_drop", ""),
    ("nfs_xdr_status", "xdr_stream _"),
    ("nfs4_xdr_status", "xdr_stream _ _"),
    ("nfs4_state_mgr", "nfs_client"),
    ("nfs4_state_mgr_failed", "nfs_client _ _"),
    ("nfs4_set_delegation", "inode"),
    ("nfs4_cb_recall", "nfs_client nfs_fh inode nfs4_stateid_struct _"),
    ("nfs4_delegreturn", "inode nfs4_stateid_struct _"),
    ("nfs4_sequence", "nfs_client _"),
    ("nfs4_renew_async", "nfs_client _"),
    ("nfsd_fh_verify", "svc_rqst svc_fh"),
    ("nfsd_compound_status", "_ _ _ _"),
    ("nfsd_read_io_done", "svc_rqst svc_fh _ _"),
    ("nfsd_write_io_done", "svc_rqst svc_fh _ _"),
    ("nfsd_drc_found", ""),
    ("nfsd_garbage_args_err", ""),
    ("nfsd_deleg_read", ""),
    ("nfsd_cb_recall", "nfs4_stid"),
    ("nfsd_clid_purged", "_"),
    ("nfsd_clid_admin_expired", "_"),
    ("nfsd_grace_start", ""),
    ("nfsd_grace_complete", ""),
];

fn typedef(tracepoint: &str) -> String {
    format!("btf_trace_{tracepoint}")
}

/// The names under which BTF describes them.
pub fn typedefs() -> Vec<String> {
    ARGUMENTS.iter().map(|known| typedef(known.0)).collect()
}

/// Those whose arguments are others in this kernel. Without BTF the kernel checks only their number.
#[derive(Clone, Default)]
pub struct Changed(Vec<&'static str>);

impl Changed {
    pub fn find(types: &Types) -> Self {
        let has_changed = |&(tracepoint, expected): &(&str, &str)| {
            let expected = expected
                .split_whitespace()
                .map(|name| name.trim_matches('_'));
            types.arguments(&typedef(tracepoint)).is_some_and(|actual| {
                // The first is the probe's own data.
                !actual
                    .iter()
                    .skip(1)
                    .take(expected.clone().count())
                    .eq(expected)
            })
        };
        Self(
            ARGUMENTS
                .into_iter()
                .filter(has_changed)
                .map(|known| known.0)
                .collect(),
        )
    }

    pub fn has(&self, tracepoint: &str) -> bool {
        self.0.contains(&tracepoint)
    }

    /// The error is a clause that names the tracepoint.
    pub fn attach(&self, program: &ProgramMut, tracepoint: &str) -> Result<Link, String> {
        if self.has(tracepoint) {
            return Err(format!(
                "this kernel's tracepoint {tracepoint} has other arguments"
            ));
        }
        let link = match program.prog_type() {
            libbpf_rs::ProgramType::RawTracepoint => program.attach_raw_tracepoint(tracepoint),
            _ => program.attach(),
        };
        link.map_err(|error| match error.kind() {
            libbpf_rs::ErrorKind::NotFound => {
                format!("the tracepoint {tracepoint} is missing, or its module not loaded")
            }
            _ => format!("{tracepoint} took no probe ({error})"),
        })
    }
}
