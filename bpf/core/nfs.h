/* What several families read of the NFS client's state. */
#pragma once

#include "numbers.h"

/* The kernel renumbers its state bits, so user space says which of them each of ours stands for. */
#define MANAGER_REASONS 13
u64 manager_reason_masks[MANAGER_REASONS];

__noinline int manager_reasons(u64 state)
{
	u64 reasons = 0;

	for (int i = 0; i < MANAGER_REASONS; i++)
		reasons |= (is_zero(state & manager_reason_masks[i]) ^ 1) << i;
	return reasons;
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
