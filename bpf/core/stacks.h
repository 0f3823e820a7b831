/* Kernel stacks: taking one, classifying it, and giving it an id. */
#pragma once

#include "events.h"

/* User space rewrites the ranges when a module loads, and then raises the generation. */
struct range ranges[MAX_RANGES];
volatile u32 ranges_generation;

/*
 * The frames themselves go to user space once, through the ring. A second, independent hash
 * catches two stacks that share an id.
 */
struct known_stack {
	u64 check;
	u64 class;
};

MAP(stacks, HASH, 1, u64, struct known_stack);

static __always_inline void hash_word(struct stack_hash *hash, u64 word)
{
	hash->id = mix(hash->id, word);
	hash->check = (hash->check + word) * 0x100000001b3ULL;
}

#define HASH_BLOCK_WORDS 16

/*
 * The verifier follows every turn of a loop, and that is much of the time to start. So a long
 * loop here either works in blocks or has nothing in its body but a call.
 */
__noinline int hash_block(u32 slot, u64 offset, u64 count)
{
	struct scratch *scratch = scratch_in(slot);

	if (!scratch)
		return 0;
	u64 *words = (void *)scratch + at_most(offset, sizeof(*scratch) - HASH_BLOCK_WORDS * 8);
	struct stack_hash hash = scratch->hash;

	for (u64 i = 0; i < HASH_BLOCK_WORDS && i < count; i++)
		hash_word(&hash, words[i]);
	scratch->hash = hash;
	return 0;
}

/* Adds `count` words from this offset in the scratch to its hash. */
__noinline int hash_words(u32 slot, u64 offset, u64 count)
{
	for (u64 done = 0; done < 2 * MAX_FRAMES && done < count; done += HASH_BLOCK_WORDS)
		hash_block(slot, offset + done * 8, count - done);
	return 0;
}

/* Files a stack that is not yet known, and returns the id to use for it. */
static __always_inline u64 store_stack(struct stack_hash *hash, u32 class, void *event, u64 size)
{
	struct known_stack known = { .check = hash->check, .class = class };
	/* Not a long: before Linux 6.4 the result comes without its sign extended. */
	int error = bpf_map_update_elem(&stacks, &hash->id, &known, BPF_NOEXIST);

	if (error && error != -EEXIST)
		return error == -E2BIG ? STACK_TABLE_FULL : STACK_MISSED;
	if (emit(event, size))
		return hash->id;
	bpf_map_delete_elem(&stacks, &hash->id);
	return STACK_MISSED;
}

static __always_inline bool contains(const volatile struct range *range, u64 address)
{
	return address - range->start < range->size;
}

static __always_inline int class_of(u64 address)
{
	u64 class = 0;

	/* Without a branch, which the verifier would follow both ways for each range. */
	for (int i = 0; i < MAX_RANGES; i++) {
		u64 offset = address - ranges[i].start;
		s64 inside = (offset - ranges[i].size) & ~offset;

		barrier_var(inside);
		class |= ranges[i].class & (inside >> 63);
	}
	return class;
}

static __always_inline int interrupt_class_of(u64 address)
{
	for (int i = 0; i < MAX_INTERRUPT_RANGES && config.interrupt_ranges[i].size; i++)
		if (contains(&config.interrupt_ranges[i], address))
			return config.interrupt_ranges[i].class;
	return 0;
}

/* Moves the frames outside the tracer's own into the event. Returns how many it skipped. */
__noinline int drop_tracer_frames(u32 slot, u32 count)
{
	const u32 most_tracer_frames = 8;
	struct scratch *scratch = scratch_in(slot);
	u32 skip = 0;

	if (!scratch)
		return 0;
	for (u32 i = 0; !skip && i < most_tracer_frames && i < count; i++)
		if (contains(&config.tracer_frames[0], scratch->frames[i]) ||
		    contains(&config.tracer_frames[1], scratch->frames[i]) ||
		    contains(&config.tracer_frames[2], scratch->frames[i]))
			skip = i + 1;
	scratch->class = 0;
	scratch->kernel_stack.truncated = count >= MAX_FRAMES;
	scratch->kernel_stack.count = count - skip;
	bpf_probe_read_kernel(scratch->kernel_stack.frames, at_most(count - skip, MAX_FRAMES) * 8,
			      &scratch->frames[skip]);
	return skip;
}

/* Returns whether to go on. The class of an interrupt that enters here is left in the scratch. */
__noinline int seek_interrupt_entry(u32 index)
{
	struct scratch *scratch = scratch_in(SLOT_SCHED);

	if (!scratch || index >= scratch->kernel_stack.count)
		return false;
	struct kernel_stack_event *stack = &scratch->kernel_stack;
	int class = interrupt_class_of(stack->frames[at_most(index, MAX_FRAMES)]);

	if (class && class != CLASS_IRQ_RETURN) {
		scratch->class = class;
		stack->count = index + 1;
		stack->truncated = false;
	}
	return !class;
}

/* Beyond an interrupt's entry lie the frames of a bystander. */
__noinline int drop_interrupted_frames(void)
{
	for (u32 i = 0; i < MAX_FRAMES && seek_interrupt_entry(i); i++)
		;
	return 0;
}

__noinline int classify_frame(u32 slot, u32 index)
{
	struct scratch *scratch = scratch_in(slot);

	if (!scratch || index >= scratch->kernel_stack.count)
		return false;
	/* A return address may lie just past a function whose last act is a call. */
	scratch->class |= class_of(scratch->kernel_stack.frames[at_most(index, MAX_FRAMES)] - 1);
	return true;
}

__noinline int classify_kernel_stack(u32 slot)
{
	for (u32 i = 0; i < MAX_FRAMES && classify_frame(slot, i); i++)
		;
	return 0;
}

/* The id of the stack in the event. Its class is added to the scratch's, even if it is lost. */
__noinline long kernel_stack_id(u32 slot)
{
	struct scratch *scratch = scratch_in(slot);

	if (!scratch || !scratch->kernel_stack.count)
		return STACK_MISSED;
	struct kernel_stack_event *stack = &scratch->kernel_stack;

	scratch->hash = (struct stack_hash){ .id = ranges_generation * 1024 + scratch->class };
	hash_words(slot, offsetof(struct scratch, kernel_stack.frames), stack->count);
	struct stack_hash hash = { scratch->hash.id | STACK_FIRST_HASH, scratch->hash.check };
	struct known_stack *known = bpf_map_lookup_elem(&stacks, &hash.id);

	if (known && known->check == hash.check) {
		scratch->class = known->class;
		return hash.id;
	}
	classify_kernel_stack(slot);
	if (known)
		return STACK_MISSED;
	stack->kind = EVENT_KERNEL_STACK;
	stack->id = hash.id;
	return store_stack(&hash, scratch->class, stack,
			   offsetof(struct kernel_stack_event, frames) +
				   at_most(stack->count, MAX_FRAMES) * 8);
}

static __always_inline u32 frames_in(long bytes)
{
	return bytes > 0 ? (u64)bytes / 8 : 0;
}

/* Of a task that is asleep. The kernel leaves out scheduler and lock functions. */
static __always_inline u64 sleeper_stack_id(struct scratch *scratch, struct task_struct *task)
{
	long bytes = bpf_get_task_stack(task, scratch->frames, MAX_FRAMES * 8, 0);

	drop_tracer_frames(SLOT_CENSUS, frames_in(bytes));
	return kernel_stack_id(SLOT_CENSUS);
}
