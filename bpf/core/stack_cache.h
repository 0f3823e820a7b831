/*
 * Recognizes the running task's kernel stack without unwinding it.
 *
 * An ORC unwind costs about 5,000 instructions. But each return address fixes the size of its
 * frame, and so the place of the next. If every word that held a frame's address last time, counted
 * from the tracepoint's arguments, holds it again, the unwinder would find the same frames.
 * do_syscall_64's frame has a random size, but a single caller, so the check ends there. A frame
 * that aligns itself, as do_filp_open's does, has two sizes, and its stacks get two memos.
 * arm64 unwinds by frame pointers, which is cheap already.
 */
#pragma once

#include "stacks.h"

enum stack_side { SIDE_SLEEPER, SIDE_WAKER, SIDES };

#define KERNEL_TEXT_START 0xffffffff80000000ULL
#define CACHE_WORDS 512
#define BLOCK_WORDS 16
#define CACHE_PLACES 32
#define CACHE_WAYS 8
/* Learning costs as much as an unwind, so a load with no repeats must seldom try. */
#define MISSES_PER_MEMO 8

struct memo {
	u64 id;
	u32 class;
	u32 generation;
	u32 places;
	u16 place[CACHE_PLACES]; /* outermost first, since stacks differ most there */
	u64 address[CACHE_PLACES];
	u32 frames[CACHE_PLACES]; /* a bit for each frame with that address */
};

struct memos {
	struct memo ways[CACHE_WAYS];
	struct memo draft;
	u64 words[CACHE_WORDS];
	u64 frames_found;
	u32 latest; /* the way that matched last */
	u32 words_copied;
	u32 misses;
};

MAP(stack_cache, PERCPU_ARRAY, SIDES, u32, struct memos);

/* How many words lie between `bottom` and the top of the subject's stack; 0 on any other stack. */
static __always_inline u64 words_above(struct scratch *scratch, u64 bottom)
{
	u64 bytes = scratch->subject.stack + config.kernel_stack_bytes - bottom;

	return bytes > config.kernel_stack_bytes ? 0 : bytes / 8;
}

__noinline int memo_matches(u32 side, u32 way, u64 bottom)
{
	struct memos *memos = bpf_map_lookup_elem(&stack_cache, &side);

	if (!memos)
		return false;
	struct memo *memo = &memos->ways[at_most(way, CACHE_WAYS - 1)];

	/* One word rules out most memos, and one copy is cheaper than a read for each place. */
	if (read_word(bottom + memo->place[0] * 8) != memo->address[0] ||
	    bpf_probe_read_kernel(memos->words, at_most(memo->place[0], CACHE_WORDS) * 8,
				  (void *)bottom))
		return false;
	for (u32 i = 1; i < CACHE_PLACES && i < memo->places; i++)
		if (memos->words[memo->place[i] % CACHE_WORDS] != memo->address[i])
			return false;
	return true;
}

/* The stack's id, with its class in the scratch; 0 if it is not recognized. */
__noinline long cached_stack_id(u32 side, u64 bottom)
{
	struct memos *memos = bpf_map_lookup_elem(&stack_cache, &side);
	struct scratch *scratch = scratch_in(SLOT_SCHED);

	if (!memos || !scratch)
		return 0;
	for (u32 tried = 0; tried < CACHE_WAYS; tried++) {
		u32 way = (memos->latest + tried) % CACHE_WAYS;
		struct memo *memo = &memos->ways[way];

		if (memo->id && memo->generation == ranges_generation &&
		    memo->place[0] < words_above(scratch, bottom) &&
		    memo_matches(side, way, bottom)) {
			memos->latest = way;
			scratch->class = memo->class;
			return memo->id;
		}
	}
	return 0;
}

/*
 * Notes the word if it equals one of the first `frames` frames. A stale copy of an address is
 * noted too: it can't be told from the real one until it causes a miss.
 */
__noinline int learn_word(u32 side, u32 way, u32 place, u32 frames)
{
	struct memos *memos = bpf_map_lookup_elem(&stack_cache, &side);
	struct scratch *scratch = scratch_in(SLOT_SCHED);

	if (!memos || !scratch || place >= memos->words_copied)
		return 0;
	struct memo *memo = &memos->ways[at_most(way, CACHE_WAYS - 1)];
	u64 word = memos->words[at_most(place, CACHE_WORDS - 1)];
	u64 found = 0;

	for (u32 i = 0; i < CACHE_PLACES && i < frames; i++)
		found |= is_zero(scratch->kernel_stack.frames[i] ^ word) << i;
	if (!found)
		return 0;
	u64 next = memo->places++ % CACHE_PLACES;

	memos->frames_found |= found;
	memo->place[next] = place;
	memo->address[next] = word;
	memo->frames[next] = found;
	return 0;
}

__noinline int way_to_replace(u32 side)
{
	struct memos *memos = bpf_map_lookup_elem(&stack_cache, &side);

	if (!memos)
		return 0;
	for (u32 way = 0; way < CACHE_WAYS; way++)
		if (!memos->ways[way].id)
			return way;
	return memos->misses / MISSES_PER_MEMO % CACHE_WAYS;
}

/*
 * The stack is the memo's own, yet was missed. If each frame is still in one of its places, the
 * others held stale copies and are dropped. If not, this is another layout of the same stack.
 */
__noinline int drop_stale_places(u32 side, u32 way, u64 bottom, u32 all_frames)
{
	struct memos *memos = bpf_map_lookup_elem(&stack_cache, &side);
	u32 found = 0;

	if (!memos)
		return false;
	struct memo *memo = &memos->ways[at_most(way, CACHE_WAYS - 1)], *kept = &memos->draft;

	kept->places = 0;
	for (u32 i = 0; i < CACHE_PLACES && i < memo->places; i++) {
		u64 matches = is_zero(read_word(bottom + memo->place[i] * 8) ^ memo->address[i]);
		u64 next = *(volatile u32 *)&kept->places % CACHE_PLACES;

		kept->place[next] = memo->place[i];
		kept->address[next] = memo->address[i];
		kept->frames[next] = memo->frames[i];
		kept->places += matches;
		found |= memo->frames[i] & -matches;
	}
	if (found != all_frames)
		return false;
	kept->id = memo->id;
	kept->class = memo->class;
	kept->generation = memo->generation;
	return !bpf_probe_read_kernel(memo, sizeof(*memo), kept);
}

/* A function for each block keeps the verifier's work small. */
__noinline int learn_block(u32 side, u32 way, u32 first, u32 frames)
{
	struct memos *memos = bpf_map_lookup_elem(&stack_cache, &side);
	u64 base = at_most(first, CACHE_WORDS - BLOCK_WORDS);

	for (int i = BLOCK_WORDS - 1; memos && i >= 0; i--)
		if (memos->words[base + i] >= KERNEL_TEXT_START)
			learn_word(side, way, base + i, frames);
	return 0;
}

/* Remembers where the frames of the stack just unwound lie. */
__noinline int learn_stack(u32 side, u64 bottom, u64 id)
{
	struct memos *memos = bpf_map_lookup_elem(&stack_cache, &side);
	struct scratch *scratch = scratch_in(SLOT_SCHED);

	if (!memos || !scratch)
		return 0;
	u64 frames = scratch->kernel_stack.count;
	u64 words = at_most(words_above(scratch, bottom), CACHE_WORDS);

	if (frames < 2 || frames > CACHE_PLACES || !words)
		return 0;
	if (contains(&config.syscall_entry,
		     scratch->kernel_stack.frames[at_most(frames - 2, CACHE_PLACES)]))
		frames--;
	u32 all_frames = (1ULL << frames) - 1;

	for (u32 way = 0; way < CACHE_WAYS; way++)
		if (memos->ways[way].id == id && memos->ways[way].place[0] < words &&
		    drop_stale_places(side, way, bottom, all_frames))
			return 0;
	if (++memos->misses % MISSES_PER_MEMO ||
	    bpf_probe_read_kernel(memos->words, words * 8, (void *)bottom))
		return 0;
	u64 way = at_most(way_to_replace(side), CACHE_WAYS - 1);
	struct memo *memo = &memos->ways[way];

	memos->words_copied = words;
	memo->id = memo->places = memos->frames_found = 0;
	for (int first = CACHE_WORDS - BLOCK_WORDS; first >= 0; first -= BLOCK_WORDS)
		learn_block(side, way, first, frames);
	/* A frame is not found if the stack is too deep, or a return probe has replaced it. */
	if (memos->frames_found != all_frames || memo->places > CACHE_PLACES)
		return 0;
	memo->id = id;
	memo->class = scratch->class;
	memo->generation = ranges_generation;
	return 0;
}

/* The id of the kernel stack of the subject, which is running, with its class in the scratch. */
static __always_inline u64 current_stack_id(void *ctx, struct scratch *scratch,
					    enum stack_side side)
{
	bool has_cache = config.syscall_entry.size;
	u64 bottom = as_number(scratch, ctx);
	u64 id = has_cache ? cached_stack_id(side, bottom) : 0;

	if (id)
		return id;
	long bytes = bpf_get_stack(ctx, scratch->frames, MAX_FRAMES * 8, 0);
	int skipped = drop_tracer_frames(SLOT_SCHED, frames_in(bytes));

	if (side == SIDE_WAKER)
		drop_interrupted_frames();
	id = kernel_stack_id(SLOT_SCHED);
	if (has_cache && skipped && id >= STACK_FIRST_HASH)
		learn_stack(side, bottom, id);
	return id;
}
