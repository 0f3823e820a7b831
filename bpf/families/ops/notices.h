/* Changes of state that are no operation of their own. */
#pragma once

#include "core/nfs.h"
#include "names.h"

__noinline int notify(u32 notice, u64 socket_address, u64 inode_address, s32 status, u64 detail)
{
	struct inode *inode = (void *)inode_address;
	struct operation operation = {
		.labels.owner = NO_OWNER,
		.labels.op = op_of(FAMILY_NOTICE, notice),
		.end_ns = bpf_ktime_get_ns(),
		.detail = detail,
		.status = status,
		.flags = status ? HAS_STATUS : 0,
	};

	if (!read_peer(&operation.labels, (void *)socket_address) ||
	    !passes(&operation, rule_of(operation.labels.op)))
		return 0;
	struct dentry *dentry = inode ? alias_of(inode) : NULL;
	struct nameidata *walk =
		!dentry && notice == NOTICE_DELEGATION_GRANTED ? walk_that_opens(inode) : NULL;

	operation.labels.file = walk ? id_of_walk(walk) : op_file_id(dentry, inode, 0);
	deliver(&operation);
	return 0;
}

static __always_inline u64 server_of(struct nfs_client *client)
{
	return (u64)client + bpf_core_field_offset(client->cl_addr);
}

SEC("raw_tp")
int on_delegation_taken(u64 *ctx)
{
	struct nfs_server *server = BPF_CORE_READ((struct inode *)ctx[0], i_sb, s_fs_info);

	return notify(NOTICE_DELEGATION_GRANTED, server_of(BPF_CORE_READ(server, nfs_client)),
		      ctx[0], 0, 0);
}

SEC("raw_tp")
int on_recall_received(u64 *ctx)
{
	return notify(NOTICE_DELEGATION_RECALLED, server_of((void *)ctx[0]), ctx[2], ctx[4], 0);
}

SEC("raw_tp")
int on_manager_run(u64 *ctx)
{
	struct nfs_client *client = (void *)ctx[0];
	u64 reasons = manager_reasons(BPF_CORE_READ(client, cl_state));

	if (reasons & RECOVERY_REASONS)
		notify(NOTICE_MANAGER_RAN, server_of(client), 0, 0, reasons);
	return 0;
}

SEC("raw_tp")
int on_manager_failure(u64 *ctx)
{
	return notify(NOTICE_MANAGER_FAILED, server_of((void *)ctx[0]), 0, ctx[2], text_id(ctx[1]));
}

SEC("raw_tp")
int on_recall_sent(u64 *ctx)
{
	struct nfs4_stid *delegation = (void *)ctx[0];

	if (!bpf_core_field_exists(struct nfs4_file, fi_inode))
		return notify(NOTICE_DELEGATION_RECALLED, 0, 0, 0, 0);
	u64 client = (u64)BPF_CORE_READ(delegation, sc_client);

	return notify(NOTICE_DELEGATION_RECALLED,
		      client + bpf_core_field_offset(struct nfs4_client, cl_addr),
		      (u64)BPF_CORE_READ(delegation, sc_file, fi_inode), 0, 0);
}

/* These tracepoints get the client's id, which lies inside its record. */
SEC("raw_tp")
int on_client_expired(u64 *ctx)
{
	if (!bpf_core_field_exists(struct nfs4_client, cl_clientid))
		return notify(NOTICE_CLIENT_EXPIRED, 0, 0, 0, 0);
	u64 client = ctx[0] - bpf_core_field_offset(struct nfs4_client, cl_clientid);

	return notify(NOTICE_CLIENT_EXPIRED,
		      client + bpf_core_field_offset(struct nfs4_client, cl_addr), 0, 0, 0);
}

SEC("raw_tp")
int on_grace_began(u64 *ctx)
{
	return notify(NOTICE_GRACE_BEGAN, 0, 0, 0, 0);
}

SEC("raw_tp")
int on_grace_ended(u64 *ctx)
{
	return notify(NOTICE_GRACE_ENDED, 0, 0, 0, 0);
}
