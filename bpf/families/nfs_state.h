/* The NFSv4 client's state manager, delegations and leases, for the timelines of slow opens. */
#pragma once

#include "core/nfs.h"
#include "core/tasks.h"
#include "core/threads.h"

/* `value` is a status, or the state manager's reasons. */
__noinline int note_change(u32 change, u64 client_address, u64 inode_address, u64 value)
{
	struct nfs_client *client = (void *)client_address;
	struct inode *inode = (void *)inode_address;

	if (window_state != WINDOW_OPEN || !knows_client_layout)
		return 0;
	struct dentry *dentry = inode ? alias_of(inode) : NULL;
	struct change_event event = {
		.kind = EVENT_CHANGE,
		.at_ns = bpf_ktime_get_ns(),
		.change = change,
		.value = value,
	};

	client = client ?:
			  CLIENT_READ(nfs_server, BPF_CORE_READ(inode, i_sb, s_fs_info), nfs_client);
	event.server = text_id((u64)CLIENT_READ(nfs_client, client, cl_hostname));
	const void *name = BPF_CORE_READ(dentry, d_name.name);

	if (!name && change == CHANGE_DELEGATION_GRANTED) {
		struct nameidata *walk = walk_that_opens(inode);

		name = BPF_CORE_READ(walk, last.name);
	}
	bpf_probe_read_kernel_str(event.name, sizeof(event.name), name);
	emit(&event, sizeof(event));
	return 0;
}

SEC("raw_tp")
int on_delegation_granted(u64 *ctx)
{
	return note_change(CHANGE_DELEGATION_GRANTED, 0, ctx[0], 0);
}

SEC("raw_tp")
int on_delegation_recalled(u64 *ctx)
{
	return note_change(CHANGE_DELEGATION_RECALLED, ctx[0], ctx[2], ctx[4]);
}

SEC("raw_tp")
int on_delegation_returned(u64 *ctx)
{
	return note_change(CHANGE_DELEGATION_RETURNED, 0, ctx[0], ctx[2]);
}

SEC("raw_tp")
int on_lease_renewal(u64 *ctx)
{
	return note_change(CHANGE_LEASE_RENEWAL, ctx[0], 0, ctx[1]);
}

/* Runs in the state manager at each pass. It is followed from here on, selected or not. */
SEC("raw_tp")
int on_state_manager(u64 *ctx)
{
	struct manager_event event = { .kind = EVENT_MANAGER, .at_ns = bpf_ktime_get_ns() };
	u32 tid = bpf_get_current_pid_tgid();
	struct thread *thread = window_state == WINDOW_OPEN ? find_or_add_thread(tid) : NULL;
	struct scratch *scratch = scratch_in(SLOT_MANAGER);

	if (!thread || !scratch)
		return 0;
	thread->is_manager = true;
	open_gate(thread, tid);
	if (knows_client_layout)
		event.reasons = manager_reasons(CLIENT_READ(nfs_client, ctx[0], cl_state));
	identify(SLOT_MANAGER, scratch, bpf_get_current_task(), &event.task);
	emit(&event, sizeof(event));
	if (event.reasons & RECOVERY_REASONS)
		note_change(CHANGE_RECOVERY, ctx[0], 0, event.reasons);
	return 0;
}
