/* User stacks by frame pointers, as offsets into binaries. */
#pragma once

#include "mappings.h"
#include "registers.h"
#include "stacks.h"

#define LOWEST_STACK 0x10000 /* the usual vm.mmap_min_addr */

/* Returns whether to go on: at an address that is not code, the frame pointers have led astray. */
__noinline int resolve_user_frame(u32 slot, u32 index)
{
	struct scratch *scratch = scratch_in(slot);

	if (!scratch || index >= scratch->frame_count)
		return false;
	u64 at = at_most(index, MAX_FRAMES - 1);
	struct user_frame *frame = &scratch->user_stack.frames[at];
	u64 address = scratch->frames[at];
	struct vm_area_struct *area = code_at(slot, scratch, address);

	scratch->user_stack.count = at + 1;
	frame->binary = frame->offset = 0;
	if (!area)
		return false;
	frame->binary = binary_id(slot, scratch->subject.task, (u64)area);
	if (frame->binary)
		frame->offset = address - BPF_CORE_READ(area, vm_start) + offset_of(area);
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

/* The id of the subject's `count` user addresses, which are in the scratch. Processes share it. */
__noinline long user_stack_id(u32 slot, u32 count)
{
	struct scratch *scratch = scratch_in(slot);

	if (!scratch || !count)
		return STACK_MISSED;
	scratch->frame_count = count;
	u64 addresses = mix(mix(count, scratch->subject.mm),
			    scratch->subject.exec_id << 32 | scratch->subject.pid);

	/* Without frame pointers, as most programs are built, a stack is this short. */
	if (count <= 2) {
		addresses = mix(mix(addresses, scratch->frames[0]), scratch->frames[count > 1]);
	} else {
		scratch->hash = (struct stack_hash){ .id = addresses };
		hash_words(slot, offsetof(struct scratch, frames), count);
		addresses = scratch->hash.id;
	}
	u64 id = recall(addresses);

	if (id)
		return id;
	id = resolve_user_stack(slot, scratch);
	return id == STACK_MISSED ? id : remember(addresses, id);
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

#if defined(__TARGET_ARCH_x86)
static __always_inline bool start_at_registers(bool typed, struct scratch *scratch,
					       struct task_struct *task)
{
	struct pt_regs *registers = registers_of(typed, task);

	scratch->frames[0] = READ_FIELD(typed, registers, ip);
	scratch->user_frame[0] = READ_FIELD(typed, registers, bp);
	return is_64_bit(typed, registers);
}
#endif

/*
 * The subject must be the running task. Frames are named by the instruction before their address,
 * so that of a sample is moved on by one.
 */
static __always_inline u64 follow_user_stack(void *ctx, struct scratch *scratch, bool is_sample)
{
#if defined(__TARGET_ARCH_x86)
	if (BY_TYPING(start_at_registers, scratch, running_task())) {
		scratch->frames[0] += is_sample;
		scratch->frame_count = 1;
		follow_frame_pointers();
		return user_stack_id(SLOT_SCHED, scratch->frame_count);
	}
#endif
	long bytes = bpf_get_stack(ctx, scratch->frames, MAX_FRAMES * 8, BPF_F_USER_STACK);

	scratch->frames[0] += is_sample;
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
