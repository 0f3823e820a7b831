/* What both objects read of the NFS client's state. */
#pragma once

#include "kernel.h"

#define REASON(bit, name)                                                                          \
	(bpf_core_enum_value_exists(enum nfs4_client_state, name) ?                                \
		 (state >> bpf_core_enum_value(enum nfs4_client_state, name) & 1) << bit :         \
		 0)

/* The kernel renumbers these bits; ours are fixed. */
static __always_inline u64 note_reasons(u64 state)
{
	return REASON(0, NFS4CLNT_CHECK_LEASE) | REASON(1, NFS4CLNT_LEASE_EXPIRED) |
	       REASON(2, NFS4CLNT_RECLAIM_REBOOT) | REASON(3, NFS4CLNT_RECLAIM_NOGRACE) |
	       REASON(4, NFS4CLNT_DELEGRETURN) | REASON(5, NFS4CLNT_SESSION_RESET) |
	       REASON(6, NFS4CLNT_LEASE_CONFIRM) | REASON(7, NFS4CLNT_SERVER_SCOPE_MISMATCH) |
	       REASON(8, NFS4CLNT_PURGE_STATE) | REASON(9, NFS4CLNT_BIND_CONN_TO_SESSION) |
	       REASON(10, NFS4CLNT_MOVED) | REASON(11, NFS4CLNT_LEASE_MOVED) |
	       REASON(12, NFS4CLNT_DELEGATION_EXPIRED);
}

/* The other reasons only concern delegations. */
#define RECOVERY_REASONS (~(1ULL << 4 | 1ULL << 12))

/* One of the inode's names, or NULL if none is cached. */
static __always_inline struct dentry *alias_of(struct inode *inode)
{
	void *alias = BPF_CORE_READ(inode, i_dentry.first);

	if (!alias)
		return NULL;
	if (bpf_core_field_exists(struct dentry, d_u.d_alias))
		return alias - bpf_core_field_offset(struct dentry, d_u.d_alias);
	return alias - bpf_core_field_offset(struct dentry___bare_alias, d_alias);
}

/* An open gets its delegation before the inode gets its name, which is then in the path walk. */
static __always_inline struct nameidata *walk_that_opens(struct inode *inode)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct nameidata *walk = BPF_CORE_READ(task, nameidata);

	return BPF_CORE_READ(walk, path.dentry, d_sb) == BPF_CORE_READ(inode, i_sb) ? walk : NULL;
}

static __always_inline struct nfs_client *client_of(struct inode *inode)
{
	struct nfs_server *server = BPF_CORE_READ(inode, i_sb, s_fs_info);

	return BPF_CORE_READ(server, nfs_client);
}
