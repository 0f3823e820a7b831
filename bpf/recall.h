/*
 * Recognizes the running task's kernel stack without unwinding it.
 *
 * An ORC unwind costs about 5,000 instructions. But each return address fixes the size of its
 * frame, and so the place of the next. If every word that held a frame's address last time, counted
 * from the tracepoint's arguments, holds it again, the unwinder would find the same frames. The
 * one frame of varying size, do_syscall_64's, has a single caller, so the check ends there.
 * arm64 unwinds by frame pointers, which is cheap already.
 */
#pragma once

#include "stacks.h"

enum stack_side { SIDE_SLEEPER, SIDE_WAKER, SIDES };

#define KERNEL_TEXT_START 0xffffffff80000000ULL
#define TASK_STACK_BYTES 16384
#define RECALL_WORDS 384
#define BLOCK_WORDS 16
#define RECALL_PLACES 48
#define RECALL_WAYS 8
/* Learning costs as much as an unwind, so a load with no repeats must seldom try. */
#define MISSES_PER_LESSON 8

struct memo {
	u64 id;
	u32 class;
	u32 generation;
	u32 places;
	u32 span;
	u16 place[RECALL_PLACES]; /* outermost first, since stacks differ most there */
	u64 address[RECALL_PLACES];
};

struct memos {
	struct memo ways[RECALL_WAYS];
	u64 words[RECALL_WORDS];
	u64 frames_found;
	u32 longest_span;
	u32 words_copied;
	u32 misses;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, SIDES);
	__type(key, u32);
	__type(value, struct memos);
} recall SEC(".maps");

/* Copies up to `wanted` words from the bottom of the task's stack, and returns how many. */
static __always_inline u32 copy_stack(struct memos *memos, u64 bottom, u32 wanted)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	u64 used = (u64)BPF_CORE_READ(task, stack) + TASK_STACK_BYTES - bottom;

	if (used > TASK_STACK_BYTES) /* On an interrupt's stack. */
		return 0;
	u64 words = at_most(wanted < used / 8 ? wanted : used / 8, RECALL_WORDS);

	return bpf_probe_read_kernel(memos->words, words * 8, (void *)bottom) ? 0 : words;
}

__noinline int memo_matches(u32 side, u32 way)
{
	struct memos *memos = bpf_map_lookup_elem(&recall, &side);

	if (!memos)
		return false;
	struct memo *memo = &memos->ways[at_most(way, RECALL_WAYS - 1)];

	for (u32 i = 0; i < RECALL_PLACES && i < memo->places; i++)
		if (memos->words[at_most(memo->place[i], RECALL_WORDS - 1)] != memo->address[i])
			return false;
	return true;
}

/* The stack's id, with its class in the scratch; 0 if it is not recognized. */
__noinline long recall_stack(u32 side, u64 bottom)
{
	struct memos *memos = bpf_map_lookup_elem(&recall, &side);
	struct scratch *scratch = scratch_in(SLOT_SCHED);

	if (!memos || !scratch)
		return 0;
	u32 words = copy_stack(memos, bottom, memos->longest_span);

	for (u32 way = 0; way < RECALL_WAYS; way++) {
		struct memo *memo = &memos->ways[way];

		if (memo->id && memo->span <= words && memo->generation == ranges_generation &&
		    memo_matches(side, way)) {
			scratch->class = memo->class;
			return memo->id;
		}
	}
	return 0;
}

/*
 * Notes the word if it equals one of the first `frames` frames. A stale copy of an address is
 * noted too: it can't be told from the real one, and at worst it causes a miss.
 */
__noinline int learn_word(u32 side, u32 way, u32 place, u32 frames)
{
	struct memos *memos = bpf_map_lookup_elem(&recall, &side);
	struct scratch *scratch = scratch_in(SLOT_SCHED);

	if (!memos || !scratch || place >= memos->words_copied)
		return 0;
	struct memo *memo = &memos->ways[at_most(way, RECALL_WAYS - 1)];
	u64 word = memos->words[at_most(place, RECALL_WORDS - 1)];
	u64 found = 0;

	for (u32 i = 0; i < RECALL_PLACES && i < frames; i++) {
		u64 difference = scratch->kernel_stack.frames[i] ^ word;
		u64 is_zero = (difference - 1) & ~difference;

		barrier_var(is_zero);
		found |= is_zero >> 63 << i;
	}
	if (!found)
		return 0;
	u64 next = at_most(memo->places++, RECALL_PLACES - 1);

	memos->frames_found |= found;
	memo->place[next] = place;
	memo->address[next] = word;
	if (memo->span <= place)
		memo->span = place + 1;
	return 0;
}

__noinline int way_to_replace(u32 side, u64 id)
{
	struct memos *memos = bpf_map_lookup_elem(&recall, &side);

	if (!memos)
		return 0;
	for (u32 way = 0; way < RECALL_WAYS; way++)
		if (memos->ways[way].id == id || !memos->ways[way].id)
			return way;
	return memos->misses / MISSES_PER_LESSON % RECALL_WAYS;
}

/* A function for each block keeps the verifier's work small. */
__noinline int learn_block(u32 side, u32 way, u32 first, u32 frames)
{
	struct memos *memos = bpf_map_lookup_elem(&recall, &side);
	u64 base = at_most(first, RECALL_WORDS - BLOCK_WORDS);

	for (int i = BLOCK_WORDS - 1; memos && i >= 0; i--)
		if (memos->words[base + i] >= KERNEL_TEXT_START)
			learn_word(side, way, base + i, frames);
	return 0;
}

/* Remembers where the frames of the stack just unwound lie. */
__noinline int learn_stack(u32 side, u64 bottom, u64 id)
{
	struct memos *memos = bpf_map_lookup_elem(&recall, &side);
	struct scratch *scratch = scratch_in(SLOT_SCHED);

	if (!memos || !scratch || ++memos->misses % MISSES_PER_LESSON)
		return 0;
	u64 frames = scratch->kernel_stack.count;

	memos->words_copied = copy_stack(memos, bottom, RECALL_WORDS);
	if (frames < 2 || frames > RECALL_PLACES || !memos->words_copied)
		return 0;
	if (contains(&config.syscall_entry,
		     scratch->kernel_stack.frames[at_most(frames - 2, RECALL_PLACES)]))
		frames--;

	u64 way = at_most(way_to_replace(side, id), RECALL_WAYS - 1);
	struct memo *memo = &memos->ways[way];

	memo->id = memo->places = memo->span = memos->frames_found = 0;
	for (int first = RECALL_WORDS - BLOCK_WORDS; first >= 0; first -= BLOCK_WORDS)
		learn_block(side, way, first, frames);
	/* A frame is not found if the stack is too deep, or a return probe has replaced it. */
	if (memos->frames_found != (1ULL << frames) - 1 || memo->places > RECALL_PLACES)
		return 0;
	memo->id = id;
	memo->class = scratch->class;
	memo->generation = ranges_generation;
	if (memos->longest_span < memo->span)
		memos->longest_span = memo->span;
	return 0;
}

/* The id of the running task's kernel stack, with its class in the scratch. */
static __always_inline u64 current_stack_id(void *ctx, struct scratch *scratch, enum stack_side side)
{
	bool can_recall = config.syscall_entry.size;
	u64 bottom = as_number(scratch, ctx);
	u64 id = can_recall ? recall_stack(side, bottom) : 0;

	if (id)
		return id;
	long bytes = bpf_get_stack(ctx, scratch->frames, MAX_FRAMES * 8, 0);
	int skipped = drop_tracer_frames(SLOT_SCHED, frames_in(bytes));

	id = kernel_stack_id(SLOT_SCHED, side == SIDE_WAKER ? drop_interrupted_frames(SLOT_SCHED) : 0);
	if (can_recall && skipped && id >= STACK_FIRST_HASH)
		learn_stack(side, bottom, id);
	return id;
}
