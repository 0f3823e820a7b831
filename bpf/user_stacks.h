/*
 * User stacks, as offsets into binaries.
 *
 * The mappings are read here, without a lock, because /proc/PID/maps can hang on a sick host and
 * is gone once the process exits or execs.
 */
#pragma once

#include "paths.h"
#include "stacks.h"

#define LOWEST_STACK 0x10000 /* the usual vm.mmap_min_addr */
#define MAX_MAPLE_HEIGHT 6
#define MAX_RB_HEIGHT 34

/* From one process's addresses to the stack's id, which all processes share. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 4096);
	__type(key, struct stack_hash);
	__type(value, u64);
} resolved_user_stacks SEC(".maps");

static __always_inline enum maple_type maple_type_of(u64 entry)
{
	return entry >> 3 & 0xf;
}

__noinline long maple_child(u64 entry, u64 address)
{
	bool is_arange = maple_type_of(entry) == maple_arange_64;
	u64 node = entry & ~0xffULL;
	u64 pivots = node + bpf_core_field_offset(struct maple_range_64, pivot);
	u64 slot = 0;

	for (; slot < (is_arange ? 9 : 15); slot++) {
		u64 pivot = read_word(pivots + slot * 8);

		/* An unused pivot is 0, and then stands for the node's upper limit. */
		if (pivot >= address || (slot && !pivot))
			break;
	}
	return read_word(node + slot * 8 +
			 (is_arange ? bpf_core_field_offset(struct maple_arange_64, slot) :
				      bpf_core_field_offset(struct maple_range_64, slot)));
}

/* A candidate only: the tree may be changing. */
__noinline long search_mappings(u64 mm_address, u64 address)
{
	struct mm_struct *mm = (void *)mm_address;

	if (bpf_core_field_exists(mm->mm_mt)) {
		u64 entry = (u64)BPF_CORE_READ(mm, mm_mt.ma_root);

		for (int height = 0; entry && height < MAX_MAPLE_HEIGHT; height++) {
			u64 child = maple_child(entry, address);

			if (maple_type_of(entry) == maple_leaf_64)
				return child;
			entry = child;
		}
		return 0;
	}
	struct rb_node *node = BPF_CORE_READ(mm, mm_rb.rb_node);

	for (int height = 0; node && height < MAX_RB_HEIGHT; height++) {
		struct vm_area_struct *area =
			(void *)node - bpf_core_field_offset(struct vm_area_struct, vm_rb);

		if (address < BPF_CORE_READ(area, vm_start))
			node = BPF_CORE_READ(node, rb_left);
		else if (address >= BPF_CORE_READ(area, vm_end))
			node = BPF_CORE_READ(node, rb_right);
		else
			return (long)area;
	}
	return 0;
}

/* Since Linux 6.7 a file mapped from overlayfs has the layer's path, and the user's beside it. */
static __always_inline const struct path *user_path_of(struct file *file)
{
	struct mount *mount = mount_of((u64)BPF_CORE_READ(file, f_path.mnt));
	struct backing_file *backing = (void *)file;

	if (bpf_core_field_exists(backing->user_path) &&
	    (long)BPF_CORE_READ(mount, mnt_ns) == MNT_NS_INTERNAL &&
	    BPF_CORE_READ(backing, user_path.dentry, d_sb, s_magic) == OVERLAYFS_SUPER_MAGIC)
		return (void *)file + bpf_core_field_offset(backing->user_path);
	return path_of((u64)file);
}

static __always_inline u64 binary_id(u32 slot, u64 task_address, u64 area_address)
{
	struct task_struct *task = (void *)task_address;
	struct vm_area_struct *area = (void *)area_address;
	struct scratch *scratch = scratch_in(slot);
	struct file *file = BPF_CORE_READ(area, vm_file);
	struct inode *inode = BPF_CORE_READ(file, f_inode);

	if (!scratch || !inode)
		return 0;
	u64 number = BPF_CORE_READ(inode, i_ino), size = BPF_CORE_READ(inode, i_size);
	u64 id =
		mix(mix(mix(mix(0, (u64)inode), number), size), BPF_CORE_READ(inode, i_generation));

	if (is_announced(id))
		return id;
	aim_at(scratch, user_path_of(file));
	struct path_event *event = new_path_event(scratch, EVENT_BINARY, id);
	struct dentry *dentry = (void *)scratch->dentry;

	event->inode = BPF_CORE_READ(dentry, d_inode) == inode ? number : 0;
	event->size = size;
	event->mapping_start = BPF_CORE_READ(area, vm_start);
	event->mapping_end = BPF_CORE_READ(area, vm_end);
	event->parent_pid = visible_process_id((u64)BPF_CORE_READ(task, real_parent));
	return announce_path(slot, task_address);
}

/* Returns whether to go on: at an address that is not code, the frame pointers have led astray. */
__noinline int resolve_user_frame(u32 slot, u32 index)
{
	struct scratch *scratch = scratch_in(slot);

	if (!scratch || index >= scratch->frame_count)
		return false;
	u64 at = at_most(index, MAX_FRAMES - 1);
	struct user_frame *frame = &scratch->user_stack.frames[at];
	struct mm_struct *mm = (void *)scratch->subject.mm;
	u64 address = scratch->frames[at];
	struct vm_area_struct *area = (void *)search_mappings((u64)mm, address);
	u64 start = BPF_CORE_READ(area, vm_start);

	scratch->user_stack.count = at + 1;
	frame->binary = frame->offset = 0;
	if (BPF_CORE_READ(area, vm_mm) != mm || address < start ||
	    address >= BPF_CORE_READ(area, vm_end) ||
	    !(read_word((u64)area + bpf_core_field_offset(area->vm_flags)) & VM_EXEC))
		return false;
	frame->binary = binary_id(slot, scratch->subject.task, (u64)area);
	if (frame->binary)
		frame->offset = address - start + BPF_CORE_READ(area, vm_pgoff) * config.page_size;
	return true;
}

__noinline int resolve_user_frames(u32 slot)
{
	for (u32 i = 0; i < MAX_FRAMES && resolve_user_frame(slot, i); i++)
		;
	return 0;
}

static __always_inline u64 resolve_user_stack(u32 slot, struct scratch *scratch)
{
	struct user_stack_event *stack = &scratch->user_stack;

	resolve_user_frames(slot);
	scratch->hash = (struct stack_hash){ .id = -1ULL };
	hash_words(slot, offsetof(struct scratch, user_stack.frames), 2 * stack->count);
	struct stack_hash hash = { scratch->hash.id | STACK_FIRST_HASH, scratch->hash.check };
	struct known_stack *known = bpf_map_lookup_elem(&stacks, &hash.id);

	if (known)
		return known->check == hash.check ? hash.id : STACK_MISSED;
	stack->kind = EVENT_USER_STACK;
	stack->id = hash.id;
	stack->truncated = stack->count >= MAX_FRAMES;
	return store_stack(&hash, 0, stack,
			   offsetof(struct user_stack_event, frames) +
				   at_most(stack->count, MAX_FRAMES) * sizeof(struct user_frame));
}

/* The id of the subject's `count` user addresses, which are in the scratch. */
__noinline long user_stack_id(u32 slot, u32 count)
{
	struct scratch *scratch = scratch_in(slot);

	if (!scratch || !count)
		return STACK_MISSED;
	scratch->frame_count = count;
	scratch->hash = (struct stack_hash){ .id = scratch->subject.mm };
	hash_word(&scratch->hash, scratch->subject.exec_id << 32 | scratch->subject.pid);
	hash_words(slot, offsetof(struct scratch, frames), count);
	struct stack_hash addresses = scratch->hash;
	u64 *resolved = bpf_map_lookup_elem(&resolved_user_stacks, &addresses);

	if (resolved)
		return *resolved;
	u64 id = resolve_user_stack(slot, scratch);

	if (id != STACK_MISSED)
		bpf_map_update_elem(&resolved_user_stacks, &addresses, &id, BPF_ANY);
	return id;
}

/*
 * As the kernel's own walk, for a third of the cost: that ends by faulting on a register that is
 * no frame pointer. Such a stack ends here in a 0, to show that its outer frames are unknown.
 */
__noinline int follow_frame_pointer(void)
{
	struct scratch *scratch = scratch_in(SLOT_SCHED);

	if (!scratch || !scratch->user_frame[0])
		return false;
	u64 next = scratch->user_frame[0];
	bool is_frame = next >= LOWEST_STACK && next % 8 == 0 &&
			!bpf_probe_read_user(scratch->user_frame, sizeof(scratch->user_frame),
					     (void *)next);

	scratch->frames[at_most(scratch->frame_count++, MAX_FRAMES)] =
		is_frame ? scratch->user_frame[1] : 0;
	return is_frame;
}

__noinline int follow_frame_pointers(void)
{
	for (u32 i = 1; i < MAX_FRAMES && follow_frame_pointer(); i++)
		;
	return 0;
}

static __always_inline bool has_user_stack(struct scratch *scratch)
{
	return config.user_stacks && scratch->subject.mm && !(scratch->subject.flags & PF_KTHREAD);
}

/* The subject must be the running task. */
static __always_inline u64 current_user_stack_id(void *ctx, struct scratch *scratch)
{
	if (!has_user_stack(scratch))
		return STACK_NONE;
#if defined(__TARGET_ARCH_x86)
	if (has_task_registers()) {
		struct pt_regs *registers = (void *)bpf_task_pt_regs(bpf_get_current_task_btf());

		if (is_64_bit(registers)) {
			scratch->frames[0] = registers->ip;
			scratch->user_frame[0] = registers->bp;
			scratch->frame_count = 1;
			follow_frame_pointers();
			return user_stack_id(SLOT_SCHED, scratch->frame_count);
		}
	}
#endif
	long bytes = bpf_get_stack(ctx, scratch->frames, MAX_FRAMES * 8, BPF_F_USER_STACK);

	return user_stack_id(SLOT_SCHED, frames_in(bytes));
}

/* Of another task, whose memory can't be read safely: where it is, called from the unknown. */
static __always_inline u64 sleeper_user_stack_id(struct scratch *scratch, u64 address)
{
	if (!has_user_stack(scratch) || !address)
		return STACK_NONE;
	scratch->frames[0] = address;
	scratch->frames[1] = 0;
	return user_stack_id(SLOT_CENSUS, 2);
}
