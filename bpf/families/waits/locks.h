/* Who holds the lock of an NFS file or directory that a traced task wants. */
#pragma once

#include "core/tasks.h"

/* Inodes whose lock a traced task is queued for. An entry goes once its lock has no waiters. */
#define MAX_CONTENDED_LOCKS 8
static u64 contended_locks[MAX_CONTENDED_LOCKS];
/* Rises with each new entry. Its holder is asleep already, so user space answers with a census. */
u32 locks_noted;

/* Under PREEMPT_RT a writer holds a mutex, for which all others queue. Readers leave no trace. */
static __always_inline bool locks_are_realtime(void)
{
	return bpf_core_field_exists(struct rw_semaphore, rwbase.rtmutex.owner);
}

static __always_inline u64 realtime_owner(struct inode *inode)
{
	return (u64)BPF_CORE_READ(inode, i_rwsem.rwbase.rtmutex.owner);
}

static __always_inline bool locks_name_owners(void)
{
	return bpf_core_field_exists(struct rw_semaphore, owner.counter);
}

static __always_inline bool has_waiters(struct inode *inode)
{
	if (locks_are_realtime())
		return realtime_owner(inode) & RT_MUTEX_HAS_WAITERS;
	return locks_name_owners() &&
	       BPF_CORE_READ(inode, i_rwsem.count.counter) & RWSEM_FLAG_WAITERS;
}

/* A lock names its last reader even after that has left, so a reader must still be walking here. */
static __always_inline u64 holder_of(struct inode *inode)
{
	if (locks_are_realtime())
		return realtime_owner(inode) & ~RT_MUTEX_HAS_WAITERS;
	if (!locks_name_owners())
		return 0;
	u64 owner = BPF_CORE_READ(inode, i_rwsem.owner.counter);
	struct task_struct *task = (void *)(owner & ~RWSEM_OWNER_FLAGS);

	if (owner & RWSEM_READER_OWNED &&
	    BPF_CORE_READ(task, nameidata, path.dentry, d_inode) != inode)
		return 0;
	return (u64)task;
}

/* Not the address itself, which would give away the kernel's layout. */
static __always_inline u64 lock_id(struct inode *inode)
{
	return (u32)mix(mix(0, (u64)inode), BPF_CORE_READ(inode, i_ino)) | 1;
}

static __always_inline void note_contended(u64 inode)
{
	for (int i = 0; i < MAX_CONTENDED_LOCKS; i++)
		if (contended_locks[i] == inode)
			return;
	for (int i = 0; i < MAX_CONTENDED_LOCKS; i++) {
		if (!contended_locks[i]) {
			contended_locks[i] = inode;
			locks_noted++;
			return;
		}
	}
}

/* Notes in the scratch's wait that its task is queued for the inode's lock, if it may be. */
__noinline int note_wanted_lock(u32 slot, u64 task, u64 inode_address)
{
	struct inode *inode = (void *)inode_address;
	struct scratch *scratch = scratch_in(slot);

	if (!scratch || !has_waiters(inode))
		return 0;
	u64 holder = holder_of(inode);

	if (holder == task)
		return 0;
	scratch->wait.wanted_lock = lock_id(inode);
	if (holder) {
		identify(slot, scratch, holder, &scratch->wait.holder);
		make_subject_by_address(slot, task);
	}
	note_contended(inode_address);
	return 0;
}

__noinline long lock_if_held(u64 task, u32 index)
{
	u64 *entry = &contended_locks[at_most(index, MAX_CONTENDED_LOCKS - 1)];
	struct inode *inode = (void *)*entry;

	if (has_waiters(inode))
		return holder_of(inode) == task ? lock_id(inode) : 0;
	*entry = 0;
	return 0;
}

/* The id of a lock that the task holds and a traced task wants, or 0. */
__noinline long held_lock(u64 task)
{
	u64 id = 0;

	for (int i = 0; !id && i < MAX_CONTENDED_LOCKS; i++)
		if (contended_locks[i])
			id = lock_if_held(task, i);
	return id;
}
