/* Which NFS file a wait is about. */
#pragma once

#include "nfs.h"
#include "stack_scan.h"
#include "syscalls.h"
#include "threads.h"

#define MAX_PATHS_TRIED 4

enum place { PLACE_UNKNOWN, PLACE_ELSEWHERE, PLACE_NFS, PLACE_IN_ARGUMENTS };

static __always_inline bool is_on_nfs(u64 dentry)
{
	return dentry && BPF_CORE_READ((struct dentry *)dentry, d_sb, s_magic) == NFS_SUPER_MAGIC;
}

static __always_inline struct nameidata *walk_of(u64 task)
{
	return BPF_CORE_READ((struct task_struct *)task, nameidata);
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
	scratch->aim = aim_at((void *)walk + bpf_core_field_offset(walk->path));
	struct dentry *dentry = (void *)scratch->aim.dentry;
	struct mount *mount = mount_of(scratch->aim.mount);
	u64 hash_len = BPF_CORE_READ(walk, last.hash_len);

	/* A name's hash is salted with its parent, so this is not fooled by "a/a". */
	if (hash_len == BPF_CORE_READ(dentry, d_name.hash_len) || !walk_has_last_name(walk) ||
	    hash_len == BPF_CORE_READ(mount, mnt_mountpoint, d_name.hash_len) ||
	    (BPF_CORE_READ(dentry, d_inode, i_mode) & S_IFMT) != S_IFDIR)
		return;
	scratch->aim.pending_name = (u64)BPF_CORE_READ(walk, last.name);
	scratch->aim.pending_hash_len = hash_len;
}

/* The open file that the call names by its descriptor, or 0. */
static __always_inline u64 file_of_call(struct scratch *scratch)
{
	struct task_struct *task = (void *)scratch->subject.task;
	struct fdtable *table = BPF_CORE_READ(task, files, fdt);
	u32 fd = scratch->syscall.arguments[0];

	if (fd >= BPF_CORE_READ(table, max_fds))
		return 0;
	return read_word((u64)BPF_CORE_READ(table, fd) + (u64)fd * 8);
}

/* The first path that a name on the stack belongs to, or else just the first. */
static __always_inline void aim_at_changed_name(u32 slot, struct scratch *scratch)
{
	struct aim first = {};

	for (int i = 0; i < MAX_PATHS_TRIED && seek_path(slot); i++) {
		u64 next_path = scratch->scan_at;

		if (!i)
			first = scratch->aim;
		if (seek_name(slot, scratch))
			return;
		scratch->scan_at = next_path;
	}
	scratch->aim = first;
}

static __always_inline void aim_by_stack(u32 slot, struct scratch *scratch)
{
	struct aim *aim = &scratch->aim;

	*aim = (struct aim){};
	rewind_scan(scratch);
	if (scratch->syscall.traits & TRAIT_NAME)
		aim_at_changed_name(slot, scratch);
	else if (scratch->syscall.traits & TRAIT_PATH)
		seek_path(slot);
	else
		seek_file(slot);
	struct mount *mount = mount_of(aim->mount);

	if (!aim->dentry && scratch->awaited.inode)
		aim->dentry = (u64)alias_of((void *)scratch->awaited.inode);
	else if ((long)BPF_CORE_READ(mount, mnt_ns) == MNT_NS_INTERNAL) /* An overlay's layer. */
		aim->mount = 0;
}

/*
 * Aims the scratch at what its subject is working on, and returns where that is. It goes by the
 * path walk, else an entry probe's hint, else the call's descriptor, else the stack. `in_nfs` says
 * that the task is known to be in NFS's code.
 */
__noinline int find_file_of_call(u32 slot, u32 in_nfs)
{
	struct scratch *scratch = scratch_in(slot);

	if (!scratch)
		return PLACE_UNKNOWN;
	struct nameidata *walk = walk_of(scratch->subject.task);
	struct thread *thread = in_nfs && !walk ? find_thread(scratch->subject.tid) : NULL;
	u64 filesystem = scratch->awaited.filesystem, traits = scratch->syscall.traits;

	scratch->aim = (struct aim){};
	if (in_nfs && (traits & TRAIT_MOUNTS || (traits & TRAIT_UNMOUNTS && !walk)))
		return PLACE_IN_ARGUMENTS;
	if (filesystem && magic_of(filesystem) != NFS_SUPER_MAGIC) {
		if (!in_nfs)
			return PLACE_ELSEWHERE;
		filesystem = scratch->awaited.filesystem = scratch->awaited.inode = 0;
	}
	if (walk)
		aim_at_walk(scratch, walk);
	else if (thread && thread->hint_signature &&
		 thread->hint_signature == scratch->syscall.signature)
		scratch->aim = thread->hint;
	else if (traits & TRAIT_DESCRIPTOR || (in_nfs && traits & TRAIT_MAPS))
		scratch->aim = aim_at(path_of(file_of_call(scratch)));
	if (is_on_nfs(scratch->aim.dentry))
		return PLACE_NFS;
	bool is_throttled_fault =
		scratch->syscall.id == CALL_PAGE_FAULT && scratch->class & CLASS_THROTTLE;

	if (!in_nfs && !filesystem && !is_throttled_fault)
		return scratch->aim.dentry && !scratch->awaited.is_queued ? PLACE_ELSEWHERE :
									    PLACE_UNKNOWN;
	scratch->sought_magic = in_nfs || filesystem ? NFS_SUPER_MAGIC : 0;
	aim_by_stack(slot, scratch);
	if (!scratch->aim.dentry)
		return filesystem ? PLACE_NFS : PLACE_UNKNOWN;
	return is_on_nfs(scratch->aim.dentry) ? PLACE_NFS : PLACE_ELSEWHERE;
}

/* A mount that is being made, or has been detached, has its place only in the call's arguments. */
__noinline long mount_arguments_id(u32 slot)
{
	struct scratch *scratch = scratch_in(slot);

	if (!scratch)
		return 0;
	struct mount_arguments_event *event = &scratch->mount_arguments;
	struct task_struct *task = (void *)scratch->subject.task;
	const u64 *arguments = scratch->syscall.arguments;

	event->kind = EVENT_MOUNT_ARGUMENTS;
	event->id = mix(scratch->syscall.signature, bpf_ktime_get_ns());
	event->source_address = 0;
	event->target_address = arguments[0];
	if (scratch->syscall.traits & TRAIT_MOUNTS) {
		event->source_address = arguments[0];
		event->target_address = arguments[1];
	}
	event->switches = BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw);
	event->tid = visible_id((u64)task);
	event->is_read = slot != SLOT_CENSUS;
	event->source[0] = event->target[0] = 0;
	if (event->is_read) {
		bpf_probe_read_user_str(event->source, sizeof(event->source),
					(void *)event->source_address);
		bpf_probe_read_user_str(event->target, sizeof(event->target),
					(void *)event->target_address);
	}
	return emit(event, sizeof(*event)) ? event->id : 0;
}

/* An id for the file that the scratch is aimed at. The aim is spent. */
__noinline long file_id(u32 slot, u64 task)
{
	struct scratch *scratch = scratch_in(slot);

	if (!scratch || !scratch->aim.dentry)
		return 0;
	struct dentry *dentry = (void *)scratch->aim.dentry;
	u64 id = mix(mix(mix(0, scratch->aim.mount), scratch->aim.dentry),
		     scratch->aim.pending_hash_len);

	/* A dentry's memory is reused, and a dentry may be renamed. */
	id = mix(mix(id, BPF_CORE_READ(dentry, d_name.hash_len)),
		 BPF_CORE_READ(dentry, d_inode, i_ino));
	if (is_announced(id))
		return id;
	new_path_event(scratch, scratch->aim.mount ? EVENT_FILE : EVENT_PATH, id);
	return announce_path(slot, visible_process_id(task));
}

/* For what find_file_of_call() has found; 0 if that is not on NFS. */
static __always_inline u64 id_of_place(u32 slot, struct scratch *scratch, enum place place)
{
	if (place == PLACE_IN_ARGUMENTS)
		return mount_arguments_id(slot);
	return place == PLACE_NFS ? file_id(slot, scratch->subject.task) : 0;
}
