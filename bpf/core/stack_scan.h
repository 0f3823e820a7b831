/*
 * Searches a task's kernel stack for what it waits for, and for the file that it works on. That
 * needs no probe, so it serves waits from before the trace too, and costs local files nothing.
 * A stack also holds leftovers of earlier calls, so each find must prove itself.
 */
#pragma once

#include "kernel_locks.h"
#include "paths.h"

#define WAIT_ENTRY_BYTES 768
#define MAX_SCAN_BLOCKS 40
#define KERNEL_ADDRESS (1ULL << 63)
#define CACHE_LINE_BYTES 64 /* Mounts and open files are aligned to at least this. */
#define MAX_NAME_WORDS 32

enum quarry { SEEK_WAIT_ENTRY, SEEK_LOCK, SEEK_PATH, SEEK_NAME, SEEK_CHILD, SEEK_FILE };

static __always_inline u64 magic_of(u64 filesystem)
{
	return BPF_CORE_READ((struct super_block *)filesystem, s_magic);
}

static __always_inline struct inode *inode_of(u64 dentry)
{
	return BPF_CORE_READ((struct dentry *)dentry, d_inode);
}

static __always_inline bool is_linked(u64 link)
{
	return read_word(read_word(link) + 8) == link;
}

static __always_inline void await_inode(struct awaited *awaited, struct inode *inode)
{
	if (inode && BPF_CORE_READ(inode, i_mapping, host) == inode) {
		awaited->inode = (u64)inode;
		awaited->filesystem = (u64)BPF_CORE_READ(inode, i_sb);
	}
}

static __always_inline struct inode *inode_of_page(u64 page)
{
	if (bpf_core_field_exists(struct folio, mapping))
		return BPF_CORE_READ((struct folio *)page, mapping, host);
	return BPF_CORE_READ((struct page *)page, mapping, host);
}

/* `at` names the task. In a wait queue's entry a function follows; a lock's has its link before. */
static __always_inline bool is_wait_entry(struct awaited *awaited, u64 at, u64 next)
{
	u64 entry = at - bpf_core_field_offset(struct wait_queue_entry, private);
	u64 link = entry + bpf_core_field_offset(struct wait_queue_entry, entry);

	if (next != config.wake_bit_function && next != config.wake_page_function)
		return awaited->is_queued = is_linked(at - 16);
	u64 neighbour = read_word(link);

	if (neighbour == link || read_word(neighbour + 8) != link)
		return false;
	if (next == config.wake_bit_function)
		awaited->bit_word = read_word(
			entry - bpf_core_field_offset(struct wait_bit_queue_entry, wq_entry));
	else if (bpf_core_field_exists(struct wait_page_queue, wait))
		await_inode(awaited,
			    inode_of_page(read_word(
				    entry - bpf_core_field_offset(struct wait_page_queue, wait))));
	return true;
}

/* Whether this is a contended lock of an inode, of renames or of an address space. */
static __always_inline bool is_known_lock(struct awaited *awaited, u64 lock)
{
	struct super_block *filesystem =
		(void *)lock - bpf_core_field_offset(struct super_block, s_vfs_rename_mutex);

	awaited->lock = lock;
	if (has_waiters(lock, LOCK_RENAME) &&
	    BPF_CORE_READ(filesystem, s_root, d_sb) == filesystem) {
		awaited->filesystem = (u64)filesystem;
		return awaited->lock_kind = LOCK_RENAME;
	}
	if (!has_waiters(lock, LOCK_INODE))
		return false;
	await_inode(awaited, inode_of_lock(lock));
	if (awaited->inode)
		return awaited->lock_kind = LOCK_INODE;
	struct task_struct *holder = (void *)holder_of(lock, LOCK_MEMORY);

	if (bpf_core_field_exists(struct mm_struct, mmap_lock) &&
	    (u64)BPF_CORE_READ(holder, mm) + bpf_core_field_offset(struct mm_struct, mmap_lock) ==
		    lock)
		awaited->lock_kind = LOCK_MEMORY;
	return awaited->lock_kind;
}

/* A path holds a reference to its dentry. */
static __always_inline bool is_sought_path(struct scratch *scratch, u64 mount, u64 address)
{
	struct dentry *dentry = (void *)address;
	u64 filesystem = (u64)BPF_CORE_READ((struct vfsmount *)mount, mnt_sb);

	if (magic_of(filesystem) != scratch->sought_magic ||
	    (u64)BPF_CORE_READ(dentry, d_sb) != filesystem ||
	    BPF_CORE_READ(dentry, d_lockref.count) <= 0 ||
	    (scratch->awaited.filesystem && filesystem != scratch->awaited.filesystem))
		return false;
	scratch->aim = (struct aim){ mount, address };
	return true;
}

static __always_inline u64 rotated(u64 word, const u32 bits)
{
	return word << bits | word >> (64 - bits);
}

/* A name's hash starts from its directory's dentry, and so proves that it belongs there. */
static __always_inline bool is_name_in_aim(struct scratch *scratch, u64 hash_len, u64 name)
{
	const u64 golden_ratio = 0x61c8864680b583ebULL;
	u64 left = hash_len >> 32, at = name, low = 0, high = scratch->aim.dentry;

	for (int i = 0; i < MAX_NAME_WORDS && left >= 8; i++, left -= 8, at += 8) {
		low ^= read_word(at);
		high ^= low;
		low = rotated(low, 12) + high;
		high = rotated(high, 45) * 9;
	}
	low ^= read_word(at) & ((1ULL << left % 8 * 8) - 1);
	if ((high ^ low * golden_ratio) * golden_ratio >> 32 != (u32)hash_len)
		return false;
	scratch->aim.pending_name = name;
	scratch->aim.pending_hash_len = hash_len;
	return true;
}

static __always_inline bool is_child_of_aim(struct scratch *scratch, struct dentry *dentry)
{
	if ((u64)BPF_CORE_READ(dentry, d_parent) != scratch->aim.dentry ||
	    (u64)dentry == scratch->aim.dentry || BPF_CORE_READ(dentry, d_lockref.count) <= 0)
		return false;
	scratch->aim.dentry = (u64)dentry;
	return true;
}

/* With no magic to seek, the innermost file counts, on whatever filesystem. */
static __always_inline bool is_sought_file(struct scratch *scratch, u64 file)
{
	struct inode *inode = BPF_CORE_READ((struct file *)file, f_inode);

	if ((s64)inode >= 0 || (scratch->awaited.inode && (u64)inode != scratch->awaited.inode))
		return false;
	struct aim aim = aim_at(path_of(file));
	struct vfsmount *mount = (void *)aim.mount;
	u64 filesystem = (u64)BPF_CORE_READ(inode, i_sb);

	if (inode_of(aim.dentry) != inode || (u64)BPF_CORE_READ(mount, mnt_sb) != filesystem ||
	    (scratch->sought_magic && magic_of(filesystem) != scratch->sought_magic))
		return false;
	scratch->aim = aim;
	return true;
}

__noinline int is_quarry(u32 slot, u32 quarry, u64 at, u64 word, u64 next)
{
	struct scratch *scratch = scratch_in(slot);

	if (!scratch)
		return false;
	if (quarry == SEEK_WAIT_ENTRY)
		return (next == config.wake_bit_function || !(scratch->class & CLASS_RPC_WAIT)) &&
		       is_wait_entry(&scratch->awaited, at, next);
	if (quarry == SEEK_LOCK)
		return is_known_lock(&scratch->awaited, word);
	if (quarry == SEEK_FILE)
		return is_sought_file(scratch, word);
	if (quarry == SEEK_CHILD)
		return is_child_of_aim(scratch, (void *)word);
	if ((s64)next >= 0)
		return false;
	return quarry == SEEK_PATH ? is_sought_path(scratch, word, next) :
				     is_name_in_aim(scratch, word, next);
}

/* Only words that have these bits are worth a look. */
__noinline int seek_in_block(u32 slot, u32 quarry, u64 mask, u64 bits)
{
	struct scratch *scratch = scratch_in(slot);

	if (!scratch)
		return false;
	u64 *words = scratch->words, start = scratch->scan_at;

	bpf_probe_read_kernel(words, sizeof(scratch->words), (void *)start);
	scratch->scan_at += SCAN_BLOCK_WORDS * 8;
	for (u64 i = 0; i < SCAN_BLOCK_WORDS; i++) {
		if ((words[i] & mask) == bits && words[i] >> 32 &&
		    is_quarry(slot, quarry, start + i * 8, words[i], words[i + 1])) {
			scratch->scan_at = start + i * 8 + 8;
			return true;
		}
	}
	return false;
}

/* From `scan_at` outward, which is left just past the find. */
__noinline int seek(u32 slot, u32 quarry, u64 mask, u64 bits)
{
	struct scratch *scratch = scratch_in(slot);

	for (int i = 0; scratch && i < MAX_SCAN_BLOCKS && scratch->scan_at < scratch->scan_end; i++)
		if (seek_in_block(slot, quarry, mask, bits))
			return true;
	return false;
}

static __always_inline void rewind_scan(struct scratch *scratch)
{
	scratch->scan_at = scratch->stack_bottom;
	scratch->scan_end = scratch->subject.stack + config.kernel_stack_bytes -
			    bpf_core_type_size(struct pt_regs);
}

static __always_inline bool seek_path(u32 slot)
{
	return seek(slot, SEEK_PATH, KERNEL_ADDRESS | (CACHE_LINE_BYTES - 1),
		    KERNEL_ADDRESS | bpf_core_field_offset(struct mount, mnt) % CACHE_LINE_BYTES);
}

/* A call keeps the name until it has looked that up, and the dentry from then on. */
static __always_inline bool seek_name(u32 slot, struct scratch *scratch)
{
	u64 misalignment =
		bpf_core_type_size(struct dentry) % CACHE_LINE_BYTES ? 7 : CACHE_LINE_BYTES - 1;

	scratch->scan_at = scratch->stack_bottom;
	if (seek(slot, SEEK_NAME, -((u64)MAX_NAME_BYTES << 32), 0))
		return true;
	scratch->scan_at = scratch->stack_bottom;
	return seek(slot, SEEK_CHILD, KERNEL_ADDRESS | misalignment, KERNEL_ADDRESS);
}

static __always_inline bool seek_file(u32 slot)
{
	return seek(slot, SEEK_FILE, KERNEL_ADDRESS | (CACHE_LINE_BYTES - 1), KERNEL_ADDRESS);
}

/* Every wait for an RPC has the same inner frames, and so its entry at this height. */
static u64 rpc_entry_height;

static __always_inline bool finds_rpc_entry_at_once(u32 slot, struct scratch *scratch)
{
	u64 at = scratch->stack_bottom + rpc_entry_height, *words = scratch->words;

	bpf_probe_read_kernel(words, 16, (void *)at);
	return words[0] == scratch->subject.task &&
	       is_quarry(slot, SEEK_WAIT_ENTRY, at, words[0], words[1]);
}

/* Fills the scratch's `awaited` for its subject, which is asleep or about to be. */
__noinline int find_awaited(u32 slot)
{
	struct scratch *scratch = scratch_in(slot);

	if (!scratch)
		return 0;
	struct task_struct *task = (void *)scratch->subject.task;
	struct awaited *awaited = &scratch->awaited;

	*awaited = (struct awaited){};
	if (locks_are_realtime()) {
		u64 mutex = (u64)BPF_CORE_READ(task, pi_blocked_on, lock);
		u64 semaphore = mutex - bpf_core_field_offset(struct rw_semaphore, rwbase.rtmutex);

		awaited->is_queued = mutex != 0;
		if (mutex)
			return is_quarry(slot, SEEK_LOCK, 0, mutex, 0) ||
			       is_quarry(slot, SEEK_LOCK, 0, semaphore, 0);
	}
	bool is_rpc = slot == SLOT_SCHED && scratch->class & CLASS_RPC_WAIT;

	if (is_rpc && finds_rpc_entry_at_once(slot, scratch))
		return 0;
	scratch->scan_at = scratch->stack_bottom;
	scratch->scan_end = scratch->stack_bottom + WAIT_ENTRY_BYTES;
	if (!seek(slot, SEEK_WAIT_ENTRY, -1ULL, (u64)task))
		return 0;
	if (is_rpc)
		rpc_entry_height = scratch->scan_at - 8 - scratch->stack_bottom;
	if (!awaited->is_queued)
		return 0;
	/* The lock is needed again after the sleep, so the scheduler has saved it further in. */
	scratch->scan_end = scratch->scan_at;
	scratch->scan_at = scratch->stack_bottom;
	return seek(slot, SEEK_LOCK, KERNEL_ADDRESS | 7, KERNEL_ADDRESS);
}
