/* Ids for the files of operations, which come without a mount. */
#pragma once

#include "core/paths.h"
#include "delivery.h"

/* Of the dentry, or of the last name of a path walk that stands in it. */
__noinline int announce_file(u64 id, u64 dentry, u64 inode_address, u32 pid, u64 walk_address)
{
	struct inode *inode = (void *)inode_address;
	struct nameidata *walk = (void *)walk_address;
	u32 slot = claim_slot();
	struct scratch *scratch = scratch_in(slot);

	if (!scratch)
		return 0;
	struct path_event *event = new_path_event(scratch, EVENT_PATH, id);

	event->inode = inode ? BPF_CORE_READ(inode, i_ino) : 0;
	if (dentry) {
		scratch->aim.mount = 0;
		scratch->aim.dentry = dentry;
		scratch->aim.pending_name = walk ? (u64)BPF_CORE_READ(walk, last.name) : 0;
		scratch->aim.pending_hash_len = walk ? BPF_CORE_READ(walk, last.hash_len) : 0;
		announce_path(slot, pid);
	} else {
		event->device = BPF_CORE_READ(inode, i_sb, s_dev);
		event->end = PATH_DISCONNECTED;
		announce(id, event, offsetof(struct path_event, source));
	}
	leave(&scratch->users);
	return 0;
}

/* A name that does not exist has no inode, and a file whose name is not cached has no dentry. */
static __always_inline u64 op_file_id(struct dentry *dentry, struct inode *inode, u32 pid)
{
	if (!dentry && !inode)
		return FILE_NONE;
	/* Memory is reused, and a dentry may be renamed. */
	u64 name = dentry ? BPF_CORE_READ(dentry, d_name.hash_len) : 0;
	u64 id = mix(mix(mix(0, (u64)dentry), (u64)inode), name);

	if (!(u32)name) /* No name's hash tells these apart. */
		id = mix(id, BPF_CORE_READ(inode, i_ino));
	id |= FILE_FIRST_HASH;
	if (!is_announced(id))
		announce_file(id, (u64)dentry, (u64)inode, pid, 0);
	return id;
}

static __always_inline u64 dentry_id(struct dentry *dentry, u32 pid)
{
	return dentry ? op_file_id(dentry, BPF_CORE_READ(dentry, d_inode), pid) : FILE_NONE;
}

static __always_inline u64 id_of_walk(struct nameidata *walk)
{
	u64 directory = (u64)BPF_CORE_READ(walk, path.dentry);
	u64 id = mix(mix(0, directory), BPF_CORE_READ(walk, last.hash_len)) | FILE_FIRST_HASH;

	if (!is_announced(id))
		announce_file(id, directory, 0, 0, (u64)walk);
	return id;
}

/* Explains an operation's number, for user space to use as a text's id. */
__noinline int announce_op(u64 op, u64 name)
{
	struct text_event event = { .kind = EVENT_TEXT, .id = op };

	if (!is_announced(op) &&
	    bpf_probe_read_kernel_str(event.text, sizeof(event.text), (void *)name) > 0)
		announce(op, &event, sizeof(event));
	return 0;
}
