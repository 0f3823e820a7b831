/* Which NFS file a wait is about. */
#pragma once

#include "paths.h"
#include "threads.h"

static __always_inline bool is_on_nfs(u64 dentry)
{
	return dentry && BPF_CORE_READ((struct dentry *)dentry, d_sb, s_magic) == NFS_SUPER_MAGIC;
}

static __always_inline bool walk_has_last_name(struct nameidata *walk)
{
	if (bpf_core_field_exists(walk->last_type))
		return BPF_CORE_READ(walk, last_type) == LAST_NORM;
	return BPF_CORE_READ_BITFIELD_PROBED((struct nameidata___enum *)walk, last_type) ==
	       LAST_NORM;
}

/* A path walk stands in a directory, and has either entered its latest name or is looking it up. */
static __always_inline void aim_at_walk(struct scratch *scratch, struct nameidata *walk)
{
	aim_at(scratch, (void *)walk + bpf_core_field_offset(walk->path));
	struct dentry *dentry = (void *)scratch->dentry;
	struct mount *mount = mount_of(scratch->mount);
	u64 hash_len = BPF_CORE_READ(walk, last.hash_len);

	/* A name's hash is salted with its parent, so this is not fooled by "a/a". */
	if (!walk_has_last_name(walk) || hash_len == BPF_CORE_READ(dentry, d_name.hash_len) ||
	    hash_len == BPF_CORE_READ(mount, mnt_mountpoint, d_name.hash_len) ||
	    (BPF_CORE_READ(dentry, d_inode, i_mode) & S_IFMT) != S_IFDIR)
		return;
	scratch->pending_name = (u64)BPF_CORE_READ(walk, last.name);
	scratch->pending_hash_len = hash_len;
}

static __always_inline void aim_at_descriptor(struct scratch *scratch, struct task_struct *task,
					      u32 fd)
{
	struct fdtable *table = BPF_CORE_READ(task, files, fdt);

	if (fd < BPF_CORE_READ(table, max_fds))
		aim_at(scratch, path_of(read_word((u64)BPF_CORE_READ(table, fd) + (u64)fd * 8)));
}

/*
 * Aims the scratch at what the task is working on, and returns whether that is on NFS. It goes by
 * an entry probe's hint if the stack confirms it, else the path walk, else the call's descriptor.
 */
__noinline int find_nfs_file(u32 slot, u64 task_address, u32 tid, u64 syscall, u64 first_argument)
{
	struct task_struct *task = (void *)task_address;
	struct scratch *scratch = scratch_in(slot);

	if (!scratch)
		return false;
	struct thread *thread = scratch->class & CLASS_HINTED ? find_thread(tid) : NULL;
	struct nameidata *walk = BPF_CORE_READ(task, nameidata);

	scratch->dentry = scratch->pending_name = scratch->pending_hash_len = 0;
	if (thread && thread->hinted_dentry) {
		scratch->mount = thread->hinted_mount;
		scratch->dentry = thread->hinted_dentry;
	} else if (walk) {
		aim_at_walk(scratch, walk);
	} else if (syscall < 512 &&
		   config.fd_syscalls[at_most(syscall / 64, 7)] >> syscall % 64 & 1) {
		aim_at_descriptor(scratch, task, first_argument);
	}
	return is_on_nfs(scratch->dentry);
}

/* An id for the file that the scratch is aimed at. The aim is spent. */
__noinline long file_id(u32 slot, u64 task)
{
	struct scratch *scratch = scratch_in(slot);

	if (!scratch)
		return 0;
	struct dentry *dentry = (void *)scratch->dentry;
	u64 id = mix(mix(mix(0, scratch->mount), scratch->dentry), scratch->pending_hash_len);

	/* A dentry's memory is reused, and a dentry may be renamed. */
	id = mix(mix(id, BPF_CORE_READ(dentry, d_name.hash_len)),
		 BPF_CORE_READ(dentry, d_inode, i_ino));
	if (is_announced(id))
		return id;
	new_path_event(scratch, EVENT_FILE, id);
	return announce_path(slot, visible_process_id(task));
}
