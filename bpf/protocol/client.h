/* Calls that this host makes: the client's, and on a server its callbacks. */
#pragma once

#include "../nfs.h"
#include "names.h"

#define MAX_PID_LEVELS 8

struct caller {
	u64 name[2];
	u32 pid;
	s32 status; /* as it came over the wire, before the client made an errno of it */
};

/* By rpc_task. An entry is overwritten when its memory is next used for a call. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 16384);
	__type(key, u64);
	__type(value, struct caller);
} callers SEC(".maps");

/* The process's id in the tracer's PID namespace, or 0 if it has none there. */
static __always_inline u32 visible_pid(struct task_struct *leader)
{
	struct pid *pid = BPF_CORE_READ(leader, thread_pid);
	u32 deepest = BPF_CORE_READ(pid, level);

	for (u32 level = 0; level < MAX_PID_LEVELS && level <= deepest; level++) {
		struct upid *number = number_at(pid, level);

		if (BPF_CORE_READ(number, ns, ns.inum) == config.pid_namespace)
			return BPF_CORE_READ(number, nr);
	}
	return 0;
}

/* Runs in the thread that submits the call, whoever completes it. */
SEC("raw_tp")
int on_call(u64 *ctx)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct task_struct *leader = BPF_CORE_READ(task, group_leader);
	struct caller caller = { .pid = visible_pid(leader) };
	u64 call = ctx[0];

	bpf_core_read_str(caller.name, sizeof(caller.name), &leader->comm);
	bpf_map_update_elem(&callers, &call, &caller, BPF_ANY);
	return 0;
}

static __always_inline int note_status(struct xdr_stream *reply, s32 status)
{
	u64 call = (u64)BPF_CORE_READ(reply, rqst, rq_task);
	struct caller *caller = bpf_map_lookup_elem(&callers, &call);
	struct caller unknown = { .pid = NO_OWNER, .status = status };

	if (!caller)
		bpf_map_update_elem(&callers, &call, &unknown, BPF_ANY);
	else if (!caller->status)
		caller->status = status;
	return 0;
}

SEC("raw_tp")
int on_error(u64 *ctx)
{
	return note_status((void *)ctx[0], ctx[1]);
}

SEC("raw_tp")
int on_v4_error(u64 *ctx)
{
	return note_status((void *)ctx[0], ctx[2]);
}

/* The inode that this file handle is a part of, or 0 if it is no such handle. */
__noinline long inode_around(u64 handle)
{
	struct inode *inode = (void *)handle - bpf_core_field_offset(struct nfs_inode, fh) +
			      bpf_core_field_offset(struct nfs_inode, vfs_inode);

	if (BPF_CORE_READ(inode, i_mapping, host) != inode ||
	    BPF_CORE_READ(inode, i_sb, s_magic) != NFS_SUPER_MAGIC)
		return 0;
	return (long)inode;
}

/* Nearly all arguments are a handle or start with one, in NFSv4 after the session's part. */
__noinline long inode_of_call(u32 op, u64 arguments, u64 data)
{
	u64 after_session = arguments + bpf_core_field_offset(struct nfs_removeargs, fh);

	if (op == op_of(FAMILY_V4_CLIENT, CLNT_DELEGRETURN) &&
	    bpf_core_field_exists(struct nfs4_delegreturndata, inode))
		return (long)BPF_CORE_READ((struct nfs4_delegreturndata *)data, inode);
	if ((op == op_of(FAMILY_V4_CLIENT, CLNT_CREATE) ||
	     op == op_of(FAMILY_V4_CLIENT, CLNT_SYMLINK)) &&
	    bpf_core_field_exists(struct nfs4_create_arg, dir_fh))
		return inode_around(
			(u64)BPF_CORE_READ((struct nfs4_create_arg *)arguments, dir_fh));
	if (op / FAMILY_SIZE == FAMILY_V4_CLIENT)
		return inode_around(read_word(after_session));
	return inode_around(arguments)			  ?:
		       inode_around(read_word(arguments)) ?:
							    inode_around(read_word(after_session));
}

static __always_inline void find_file(struct labels *labels, struct rpc_task *call)
{
	u64 data = (u64)BPF_CORE_READ(call, tk_calldata);
	struct dentry *dentry = NULL;
	struct inode *inode;

	if (!bpf_core_type_exists(struct nfs_inode) || labels->op / FAMILY_SIZE == FAMILY_NLM)
		return;
	if (labels->op >= op_of(FAMILY_V4_CLIENT, CLNT_OPEN) &&
	    labels->op <= op_of(FAMILY_V4_CLIENT, CLNT_OPEN_NOATTR) &&
	    bpf_core_field_exists(struct nfs4_opendata, dentry)) {
		dentry = BPF_CORE_READ((struct nfs4_opendata *)data, dentry);
		inode = BPF_CORE_READ(dentry, d_inode);
		labels->place = BPF_CORE_READ(dentry, d_sb, s_dev);
	} else {
		inode = (void *)inode_of_call(labels->op, (u64)BPF_CORE_READ(call, tk_msg.rpc_argp),
					      data);
		if (!inode)
			return;
		dentry = alias_of(inode);
		labels->place = BPF_CORE_READ(inode, i_sb, s_dev);
	}
	if (config.kept.file)
		labels->file = file_id(dentry, inode, labels->owner);
}

static __always_inline void read_outcome(struct operation *operation, struct rpc_task *call,
					 enum family family)
{
	u64 address = (u64)BPF_CORE_READ(call, tk_rqstp, rq_task);
	struct caller *caller = config.on_server ? NULL : bpf_map_lookup_elem(&callers, &address);

	if (caller) {
		operation->labels.who[0] = caller->name[0];
		operation->labels.who[1] = caller->name[1];
		operation->labels.owner = caller->pid;
		operation->status = caller->status;
		caller->status = 0; /* The call may be tried again. */
	}
	if (!operation->status && call->tk_status < 0)
		operation->status = call->tk_status;
	if (operation->status || (family != FAMILY_NLM && family != FAMILY_CALLBACK))
		operation->flags |= HAS_STATUS;
	else if (family == FAMILY_NLM)
		read_lock_status(operation, BPF_CORE_READ(call, tk_msg.rpc_resp));
}

/* Where the kernel adds to /proc/self/mountstats. */
SEC("tp_btf/rpc_stats_latency")
int on_call_end(u64 *ctx)
{
	struct rpc_task *call = (void *)ctx[0];

	if (!call || !closes_at_ns)
		return 0;
	struct rpc_rqst *request = call->tk_rqstp;
	const struct rpc_procinfo *procedure = call->tk_msg.rpc_proc;
	/* Not cl_prog, which for callbacks is whatever the client chose. */
	enum family family =
		family_of(call->tk_client->cl_program->number, call->tk_client->cl_vers);

	if (family == FAMILIES || is_callback(family, procedure->p_proc) != config.on_server)
		return 0;
	struct operation operation = {
		.labels.owner = NO_OWNER,
		.labels.op = family == FAMILY_V4 ? op_of(FAMILY_V4_CLIENT, procedure->p_statidx) :
						   op_of(family, procedure->p_proc),
		.end_ns = bpf_ktime_get_ns(),
		.queue_ns = ctx[1],
		.round_trip_ns = ctx[2],
		.latency_ns = ctx[3],
		.bytes = request->rq_xmit_bytes_sent + request->rq_reply_bytes_recvd,
		.xid = __builtin_bswap32(request->rq_xid),
		.flags = HAS_XID | HAS_LATENCY | (request->rq_reply_bytes_recvd ? HAS_REPLY : 0),
	};

	read_outcome(&operation, call, family);
	if (!read_peer(&operation.labels, &request->rq_xprt->addr) ||
	    !passes(&operation, rule_of(operation.labels.op)))
		return 0;
	if (config.on_server)
		operation.detail = text_id((u64)BPF_CORE_READ(procedure, p_name), MAX_TEXT_BYTES);
	else if (config.kept.file || config.kept.place)
		find_file(&operation.labels, call);
	deliver(&operation);
	return 0;
}
