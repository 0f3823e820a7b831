/* Ids for paths and texts, each explained to user space once. */
#pragma once

#include "outlet.h"

#define MAX_PATH_STEPS 64

/* User space raises this before it forgets names, and each is then explained again. */
volatile u32 generation;

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 16384);
	__type(key, u64);
	__type(value, u32);
} announced SEC(".maps");

struct walk {
	u64 users;
	u64 dentry;
	struct path_event path;
};

/* Several on each CPU, since newer kernels preempt these programs. */
#define WALKS 4

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, WALKS);
	__type(key, u32);
	__type(value, struct walk);
} walks SEC(".maps");

static __always_inline struct walk *walk_at(u32 index)
{
	return bpf_map_lookup_elem(&walks, &index);
}

/* The index of a walk that nobody else uses, or WALKS. Exchanging atomically needs Linux 5.12. */
__noinline int claim_walk(void)
{
	for (u32 index = 0; index < WALKS; index++) {
		struct walk *walk = walk_at(index);

		if (!walk)
			break;
		__sync_fetch_and_add(&walk->users, 1);
		if (*(volatile u64 *)&walk->users == 1)
			return index;
		__sync_fetch_and_add(&walk->users, -1);
	}
	return WALKS;
}

static __always_inline bool is_announced(u64 id)
{
	u32 *announced_in = bpf_map_lookup_elem(&announced, &id);

	return announced_in && *announced_in == generation;
}

/* If the ring is full the id stays unexplained, which user space counts. */
static __always_inline void announce(u64 id, void *event, u64 size)
{
	u32 now = generation;

	if (emit(event, size))
		bpf_map_update_elem(&announced, &id, &now, BPF_ANY);
}

/* Moves one name towards the root. Returns whether there is more to do. */
__noinline int step_towards_root(u32 index)
{
	struct walk *walk = walk_at(index);

	if (!walk || walk->path.length >= MAX_PATH_BYTES)
		return false;
	struct path_event *path = &walk->path;
	struct dentry *dentry = (void *)walk->dentry, *parent = BPF_CORE_READ(dentry, d_parent);

	if (parent == dentry) {
		struct super_block *filesystem = BPF_CORE_READ(dentry, d_sb);

		/* NFS has a root for each directory that is mounted, which bears its source. */
		if (BPF_CORE_READ(filesystem, s_magic) == NFS_SUPER_MAGIC)
			bpf_probe_read_kernel_str(path->source, sizeof(path->source),
						  BPF_CORE_READ(dentry, d_fsdata));
		path->end = path->source[0] || dentry == BPF_CORE_READ(filesystem, s_root) ?
				    PATH_AT_ROOT :
				    PATH_DISCONNECTED;
		return false;
	}
	long copied = bpf_probe_read_kernel_str(&path->names[at_most(path->length, MAX_PATH_BYTES)],
						MAX_NAME_BYTES, BPF_CORE_READ(dentry, d_name.name));

	if (copied <= 0)
		return false;
	path->length += copied;
	walk->dentry = (u64)parent;
	return true;
}

/* Of the dentry, or of `name` within it. */
__noinline int announce_path(u64 id, u64 dentry_address, u64 inode_address, u32 pid, u64 name)
{
	struct dentry *dentry = (void *)dentry_address;
	struct inode *inode = (void *)inode_address;
	u32 index = claim_walk();
	struct walk *walk = walk_at(index);

	if (!walk)
		return 0;
	struct path_event *path = &walk->path;

	walk->dentry = dentry_address;
	path->kind = EVENT_PATH;
	path->id = id;
	path->inode = BPF_CORE_READ(inode, i_ino);
	path->device =
		dentry ? BPF_CORE_READ(dentry, d_sb, s_dev) : BPF_CORE_READ(inode, i_sb, s_dev);
	path->end = dentry ? PATH_CUT : PATH_DISCONNECTED;
	path->pid = pid;
	path->length = path->source[0] = 0;
	long copied =
		name ? bpf_probe_read_kernel_str(path->names, MAX_NAME_BYTES, (void *)name) : 0;

	if (copied > 0)
		path->length = copied;
	for (int step = 0; dentry && step < MAX_PATH_STEPS && step_towards_root(index); step++)
		;
	announce(id, path,
		 offsetof(struct path_event, names) + at_most(path->length, sizeof(path->names)));
	__sync_fetch_and_add(&walk->users, -1);
	return 0;
}

/* A name that does not exist has no inode, and a file whose name is not cached has no dentry. */
static __always_inline u64 file_id(struct dentry *dentry, struct inode *inode, u32 pid)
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
		announce_path(id, (u64)dentry, (u64)inode, pid, 0);
	return id;
}

static __always_inline u64 dentry_id(struct dentry *dentry, u32 pid)
{
	return dentry ? file_id(dentry, BPF_CORE_READ(dentry, d_inode), pid) : FILE_NONE;
}

static __always_inline u64 id_of_walk(struct nameidata *walk)
{
	u64 directory = (u64)BPF_CORE_READ(walk, path.dentry);
	u64 id = mix(mix(0, directory), BPF_CORE_READ(walk, last.hash_len)) | FILE_FIRST_HASH;

	if (!is_announced(id))
		announce_path(id, directory, 0, 0, (u64)BPF_CORE_READ(walk, last.name));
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

/* Of a text that ends at a NUL or after `length` bytes. */
__noinline long text_id(u64 text, u32 length)
{
	struct text_event event = { .kind = EVENT_TEXT, .id = EVENT_TEXT };

	bpf_probe_read_kernel_str(event.text, at_most((u64)length + 1, sizeof(event.text)),
				  (void *)text);
#pragma unroll
	for (int i = 0; i < sizeof(event.text) / 8; i++)
		event.id = mix(event.id, ((u64 *)event.text)[i]);
	if (!is_announced(event.id))
		announce(event.id, &event, sizeof(event));
	return event.id;
}
