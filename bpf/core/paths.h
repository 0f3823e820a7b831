/* Spells out the path of a dentry. bpf_d_path is not allowed in these programs. */
#pragma once

#include "tasks.h"

#define MAX_PATH_STEPS 64

static __always_inline struct mount *mount_of(u64 vfsmount)
{
	return (void *)vfsmount - bpf_core_field_offset(struct mount, mnt);
}

static __always_inline bool append_name(struct scratch *scratch, const void *name, u32 length)
{
	if (scratch->path_length >= MAX_PATH_BYTES)
		return false;
	u64 size = at_most(length + 1, MAX_NAME_BYTES);
	long copied = bpf_probe_read_kernel_str(
		&scratch->path.names[at_most(scratch->path_length, MAX_PATH_BYTES)], size, name);

	if (copied <= 0)
		return false;
	scratch->path_length += copied;
	return true;
}

/* Moves one name, or one mount, towards the root. Returns whether there is more to do. */
__noinline int step_towards_root(u32 slot, u64 first_mount)
{
	struct scratch *scratch = scratch_in(slot);

	if (!scratch)
		return false;
	struct mount *mount = mount_of(scratch->aim.mount);
	struct dentry *dentry = (void *)scratch->aim.dentry;

	if (first_mount && dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
		struct mount *parent = BPF_CORE_READ(mount, mnt_parent);

		scratch->aim.dentry = (u64)BPF_CORE_READ(mount, mnt_mountpoint);
		scratch->aim.mount = (u64)parent + bpf_core_field_offset(struct mount, mnt);
		scratch->path.end = parent == mount ? PATH_AT_ROOT : PATH_CUT;
		return parent != mount;
	}
	scratch->aim.dentry = (u64)BPF_CORE_READ(dentry, d_parent);
	if (!append_name(scratch, BPF_CORE_READ(dentry, d_name.name), MAX_NAME_BYTES))
		return false;
	scratch->path.names_in_mount += scratch->aim.mount == first_mount;
	scratch->path.end = scratch->aim.dentry == (u64)dentry ? PATH_DISCONNECTED : PATH_CUT;
	return scratch->aim.dentry != (u64)dentry;
}

/* Clears what a path event holds before its strings. */
static __always_inline struct path_event *new_path_event(struct scratch *scratch, u64 kind, u64 id)
{
	__builtin_memset(&scratch->path, 0, offsetof(struct path_event, source));
	scratch->path.kind = kind;
	scratch->path.id = id;
	return &scratch->path;
}

/* A walk without a mount has ended at a dentry without a parent, which may be a root. */
static __always_inline void note_root(struct path_event *event, struct dentry *top)
{
	/* NFS has a root for each directory that is mounted, which bears its source. */
	if (event->fs_magic == NFS_SUPER_MAGIC)
		bpf_probe_read_kernel_str(event->source, sizeof(event->source),
					  BPF_CORE_READ(top, d_fsdata));
	if (event->source[0] || top == BPF_CORE_READ(top, d_sb, s_root))
		event->end = PATH_AT_ROOT;
}

/*
 * Completes the path event for the scratch's dentry and pending name, and sends it. Without a
 * mount, the path ends at the root of its filesystem. `pid` is a process that may see the mount.
 */
__noinline long announce_path(u32 slot, u32 pid)
{
	struct scratch *scratch = scratch_in(slot);

	if (!scratch)
		return 0;
	struct path_event *event = &scratch->path;
	struct dentry *dentry = (void *)scratch->aim.dentry;
	u64 first_mount = scratch->aim.mount;
	struct mount *mount = mount_of(first_mount);

	event->pid = pid;
	event->device = BPF_CORE_READ(dentry, d_sb, s_dev);
	event->fs_magic = BPF_CORE_READ(dentry, d_sb, s_magic);
	event->source[0] = 0;
	if (first_mount)
		bpf_probe_read_kernel_str(event->source, sizeof(event->source),
					  BPF_CORE_READ(mount, mnt_devname));
	scratch->path_length = 0;
	if (scratch->aim.pending_name)
		event->names_in_mount = append_name(scratch, (void *)scratch->aim.pending_name,
						    scratch->aim.pending_hash_len >> 32);
	for (int step = 0; step < MAX_PATH_STEPS && step_towards_root(slot, first_mount); step++)
		;
	if (!first_mount && event->end == PATH_DISCONNECTED)
		note_root(event, (void *)scratch->aim.dentry);
	return announce(event->id, event,
			offsetof(struct path_event, names) +
				at_most(scratch->path_length, sizeof(event->names)));
}

static __always_inline struct aim aim_at(const struct path *path)
{
	struct path copy;

	bpf_probe_read_kernel(&copy, sizeof(copy), path);
	return (struct aim){ (u64)copy.mnt, (u64)copy.dentry };
}

static __always_inline const struct path *path_of(u64 file)
{
	return (void *)file + bpf_core_field_offset(struct file, f_path);
}
