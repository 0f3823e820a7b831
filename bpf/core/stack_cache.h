/*
 * Recognizes the running task's kernel stack without unwinding it.
 *
 * An ORC unwind costs about 5,000 instructions. But each return address fixes the size of its
 * frame, and so the place of the next. If every word that held a frame's address last time, counted
 * from the tracepoint's arguments, holds it again, the unwinder would find the same frames.
 *
 * A memo lists those words for one stack, innermost first. Where another stack differs from it,
 * the word found there leads to the next memo to try, which lists only the rest. So the memos make
 * a tree, and a lookup reads each frame about once however many stacks are known. A frame that
 * aligns itself, as do_filp_open's does, has several sizes, and each is a branch.
 *
 * arm64 unwinds by frame pointers, which is cheap already.
 */
#pragma once

#include "registers.h"
#include "stacks.h"

enum stack_side { SIDE_SLEEPER, SIDE_WAKER };

#define KERNEL_TEXT_START 0xffffffff80000000ULL
#define MEMO_BITS 9
#define MAX_MEMOS_TRIED 12
#define MAX_PLACES 40
#define CACHE_WORDS 512
#define BLOCK_WORDS 16
/* Words are copied in runs. To start a new one costs as much as to copy this many. */
#define MAX_GAP_WORDS 11
#define MAX_RUN_WORDS 32
/* Learning costs as much as an unwind, so a load with no repeats must seldom try. */
#define MISSES_PER_RISK 8

struct frame_place {
	u32 address; /* its lower half */
	u16 word;
	u8 word_in_run;
	u8 run_words; /* of the run that starts here, if one does */
};

struct memo {
	u64 key;
	u64 digest; /* of the rest; 0 while that is being written */
	u64 id;
	u32 class;
	u32 generation;
	u64 doubtful_frames; /* a bit for each that has more than one place */
	u64 count;
	struct frame_place places[MAX_PLACES];
	u8 frame_of[MAX_PLACES];
};

/* All CPUs share the memos. A key may be in either of a pair. */
struct memo_pair {
	struct memo ways[2];
};

MAP(memos, ARRAY, 1 << MEMO_BITS, u32, struct memo_pair);
static u32 memo_writers;

/* Where a CPU's lookup has got to, and the memo that it is making. */
struct search {
	u64 bottom;
	u64 key;
	u64 first_word;	       /* The words before it have been recognized. */
	u64 last_key, last_id; /* of the memo that did not match */
	u64 words[CACHE_WORDS];
	u64 words_copied;
	u64 differing_place; /* Kept here, so that the verifier follows what comes next only once.
			      */
	struct memo draft;
	u64 frames_found;
	u32 run_start; /* in the draft's places */
	u32 misses_to_skip;
	u32 class;
	u32 evictions;
};

MAP(searches, PERCPU_ARRAY, 1, u32, struct search);

static __always_inline struct search *own_search(void)
{
	u32 only = 0;

	return bpf_map_lookup_elem(&searches, &only);
}

static __always_inline struct memo_pair *pair_for(u64 key)
{
	u32 index = index_of(key, MEMO_BITS);

	return bpf_map_lookup_elem(&memos, &index);
}

static __always_inline struct memo *memo_for(u64 key)
{
	struct memo_pair *pair = pair_for(key);

	if (!pair)
		return NULL;
	struct memo *memo = &pair->ways[is_zero(pair->ways[1].key ^ key) & 1];

	return memo->key == key ? memo : NULL;
}

#define NO_MEMO 0
#define TRY_NEXT_MEMO 1

/* The stack's id, NO_MEMO or TRY_NEXT_MEMO. */
__noinline long try_memo(void)
{
	struct search *search = own_search();
	struct memo *memo = search ? memo_for(search->key) : NULL;

	if (!memo)
		return NO_MEMO;
	u64 digest = *(volatile u64 *)&memo->digest, i = 0;

	for (; i < MAX_PLACES && i < memo->count; i++) {
		struct frame_place *place = &memo->places[i];

		if (place->run_words)
			bpf_probe_read_kernel(search->words, place->run_words * 8,
					      (void *)search->bottom + place->word * 8);
		if ((u32)search->words[place->word_in_run] != place->address) {
			search->differing_place = i;
			goto differs;
		}
	}
	search->class = memo->class;
	search->last_id = memo->id;
	asm volatile("" ::: "memory");
	return digest && memo->digest == digest && memo->key == search->key ? search->last_id :
									      NO_MEMO;
differs:
	i = at_most(*(volatile u64 *)&search->differing_place, MAX_PLACES - 1);
	u64 word = search->words[memo->places[i].word_in_run];

	/* Only a return address is sure to be the same next time. */
	if (word < KERNEL_TEXT_START || memo->doubtful_frames >> (memo->frame_of[i] & 63) & 1)
		word = 0;
	u64 first_word = i ? memo->places[i - 1].word + 1 : search->first_word;

	search->last_id = memo->id;
	asm volatile("" ::: "memory");
	if (!digest || memo->digest != digest || memo->key != search->key)
		return NO_MEMO;
	search->first_word = first_word;
	search->last_key = search->key;
	search->key = mix(digest + i, word);
	return TRY_NEXT_MEMO;
}

/* The stack's id, with its class in the search; 0 if it is not recognized. */
static __always_inline u64 cached_stack_id(struct search *search, u64 root, u64 bottom)
{
	search->key = mix(root, (u64)ranges_generation << 32);
	search->bottom = bottom;
	search->first_word = search->last_key = 0;
	for (int tried = 0; tried < MAX_MEMOS_TRIED; tried++) {
		u64 id = try_memo();

		if (id != TRY_NEXT_MEMO)
			return id;
	}
	search->key = 0; /* A memo for it would never be reached. */
	return 0;
}

/* Adds a place to the draft, beyond those that it has. */
__noinline int add_place(u32 word, u32 address, u32 frame)
{
	struct search *search = own_search();

	if (!search)
		return 0;
	struct memo *draft = &search->draft;
	u64 bit = 1ULL << (frame & 63), next = at_most(draft->count++, MAX_PLACES - 1);
	struct frame_place *start = &draft->places[at_most(search->run_start, MAX_PLACES - 1)];
	struct frame_place *place = &draft->places[next];
	u32 word_in_run = word - start->word;

	draft->doubtful_frames |= search->frames_found & bit;
	search->frames_found |= bit;
	draft->frame_of[next] = frame;
	draft->digest = mix(draft->digest, (u64)word << 32 | address);
	*place = (struct frame_place){ .address = address, .word = word, .run_words = 1 };
	if (next && word_in_run < MAX_RUN_WORDS && word_in_run < start->run_words + MAX_GAP_WORDS) {
		place->run_words = 0;
		place->word_in_run = word_in_run;
		start->run_words = word_in_run + 1;
	} else {
		search->run_start = next;
	}
	return 0;
}

static __always_inline void start_draft(struct search *search, u64 key, u64 id, u32 class)
{
	struct memo *draft = &search->draft;

	draft->key = key;
	draft->digest = mix(key, id);
	draft->id = id;
	draft->class = class;
	draft->generation = ranges_generation;
	draft->doubtful_frames = draft->count = search->frames_found = 0;
}

/* x86 keeps stores in order, so a reader that sees the same digest twice has read one memo. */
static __always_inline void publish_draft(struct search *search, struct memo *memo)
{
	u64 digest = search->draft.digest;

	if (enter_alone(&memo_writers)) {
		*(volatile u64 *)&memo->digest = search->draft.digest = 0;
		bpf_probe_read_kernel(memo, sizeof(*memo), &search->draft);
		*(volatile u64 *)&memo->digest = digest;
	}
	leave(&memo_writers);
}

/* Returns the bit of the place's frame, or 0 if there is no such place. */
__noinline long keep_place_if_true(u32 index)
{
	struct search *search = own_search();
	struct memo *memo = search ? memo_for(search->last_key) : NULL;

	if (!memo || index >= memo->count)
		return 0;
	u64 at = at_most(index, MAX_PLACES - 1);
	struct frame_place *place = &memo->places[at];

	if ((u32)read_word(search->bottom + place->word * 8) == place->address)
		add_place(place->word, place->address, memo->frame_of[at]);
	return 1ULL << (memo->frame_of[at] & 63);
}

/*
 * The stack is the last memo's own, yet was missed. If each frame is still in one of its places,
 * the others held stale copies and are dropped. If not, this is another layout of the same stack.
 */
__noinline int drop_stale_places(void)
{
	struct search *search = own_search();
	struct memo *memo = search ? memo_for(search->last_key) : NULL;

	if (!memo || !memo->doubtful_frames)
		return false;
	u64 digest = *(volatile u64 *)&memo->digest, frames = 0;

	start_draft(search, search->last_key, search->last_id, memo->class);
	for (u32 i = 0; i < MAX_PLACES; i++)
		frames |= keep_place_if_true(i);
	if (frames != search->frames_found || !digest || memo->digest != digest ||
	    memo->key != search->last_key || memo->id != search->last_id)
		return false;
	publish_draft(search, memo);
	return true;
}

/*
 * Notes the word if it equals one of the first `frames` frames. A stale copy of an address is
 * noted too: it can't be told from the real one until it causes a miss.
 */
__noinline int learn_word(u32 at, u32 frames)
{
	struct search *search = own_search();
	struct scratch *scratch = scratch_in(SLOT_SCHED);

	if (!search || !scratch || at >= search->words_copied)
		return 0;
	u64 word = search->words[at_most(at, CACHE_WORDS - 1)], equal = 0;

	for (u32 i = 0; i < MAX_PLACES && i < frames; i++)
		equal |= is_zero(scratch->kernel_stack.frames[i] ^ word) << i;
	if (!equal)
		return 0;
	/* A function that recurs has one address in several frames. */
	u64 unfound = equal & ~search->frames_found ?: equal, bit = unfound & -unfound;

	if (at >= search->first_word)
		add_place(at, word, log2_of(bit));
	else
		search->frames_found |= bit;
	return 0;
}

/* A function for each block keeps the verifier's work small. */
__noinline int learn_block(u32 first, u32 frames)
{
	struct search *search = own_search();
	u64 base = at_most(first, CACHE_WORDS - BLOCK_WORDS);

	if (!search || base >= search->words_copied)
		return false;
	for (int i = 0; i < BLOCK_WORDS; i++)
		if (search->words[base + i] >= KERNEL_TEXT_START)
			learn_word(base + i, frames);
	return true;
}

/* To the top of the subject's stack. An interrupt's has its top at the end of a page. */
static __always_inline u64 words_above(struct scratch *scratch, u64 bottom)
{
	u64 bytes = scratch->subject.stack + config.kernel_stack_bytes - bottom;

	return (bytes > config.kernel_stack_bytes ? -bottom & (config.page_size - 1) : bytes) / 8;
}

/*
 * The outermost frame of a system call or an interrupt has no fixed place. But the function that
 * it has called has no other caller, so the check can end there.
 */
static __always_inline u64 frames_to_check(struct scratch *scratch)
{
	u64 frames = scratch->kernel_stack.count;
	u64 last_but_one = scratch->kernel_stack.frames[at_most(frames - 2, MAX_FRAMES)];

	return frames -
	       (scratch->class & CLASS_HARDIRQ || contains(&config.syscall_entry, last_but_one));
}

/* Remembers where the frames of the stack just unwound lie. */
__noinline int learn_stack(u64 id)
{
	struct search *search = own_search();
	struct scratch *scratch = scratch_in(SLOT_SCHED);
	struct memo_pair *pair = search && search->key ? pair_for(search->key) : NULL;

	if (!pair || !scratch || scratch->kernel_stack.count < 2 ||
	    (search->last_key && search->last_id == id && drop_stale_places()))
		return 0;
	u64 frames = frames_to_check(scratch);
	u64 words = at_most(words_above(scratch, search->bottom), CACHE_WORDS);

	if (frames > MAX_PLACES || (search->misses_to_skip && search->misses_to_skip--))
		return 0;
	u32 way = pair->ways[0].generation == ranges_generation;

	if (way && pair->ways[1].generation == ranges_generation) {
		if (++search->evictions % MISSES_PER_RISK)
			return 0;
		way = search->evictions / MISSES_PER_RISK;
	}
	search->words_copied = words;
	bpf_probe_read_kernel(search->words, words * 8, (void *)search->bottom);
	start_draft(search, search->key, id, scratch->class);
	for (u32 first = 0; first < CACHE_WORDS && learn_block(first, frames); first += BLOCK_WORDS)
		;
	/* A frame is not found if the stack is too deep, or a return probe has replaced it. */
	if (search->frames_found == (1ULL << frames) - 1 && search->draft.count - 1 < MAX_PLACES)
		publish_draft(search, &pair->ways[way & 1]);
	else
		search->misses_to_skip = MISSES_PER_RISK;
	return 0;
}

static __always_inline u16 syscall_number(bool typed, struct task_struct *task)
{
#if defined(__TARGET_ARCH_x86)
	struct pt_regs *registers = registers_of(typed, task);

	return READ_FIELD(typed, registers, orig_ax);
#else
	return 0;
#endif
}

/* Stacks that are sure to differ start from different memos, which keeps the tree low. */
static __always_inline u64 first_key(struct scratch *scratch, enum stack_side side, u64 bottom)
{
	if (bottom - scratch->subject.stack >= config.kernel_stack_bytes ||
	    scratch->subject.flags & PF_KTHREAD)
		return side;
	return BY_TYPING(syscall_number, running_task()) * 4 + 2 + side;
}

/* The id of the kernel stack of the subject, which is running, with its class in the scratch. */
static __always_inline u64 current_stack_id(void *ctx, struct scratch *scratch,
					    enum stack_side side)
{
	struct search *search = config.syscall_entry.size ? own_search() : NULL;
	u64 bottom = as_number(scratch, ctx);
	u64 id = search ? cached_stack_id(search, first_key(scratch, side, bottom), bottom) : 0;

	if (search && id) {
		scratch->class = search->class;
		return id;
	}
	long bytes = bpf_get_stack(ctx, scratch->frames, MAX_FRAMES * 8, 0);
	int skipped = drop_tracer_frames(SLOT_SCHED, frames_in(bytes));

	if (side == SIDE_WAKER)
		drop_interrupted_frames();
	id = kernel_stack_id(SLOT_SCHED);
	if (search && skipped && id >= STACK_FIRST_HASH)
		learn_stack(id);
	return id;
}
