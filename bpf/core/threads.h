/* The record of each followed thread, and the gate that spares all others a lookup. */
#pragma once

#include "state.h"

/*
 * Not task storage, which needs Linux 5.13 and fails when contended. A thread's record is sought
 * many times in each wait, so it lies in an array, and the hash map is asked only if a guess fails.
 */
MAP(threads, ARRAY, 1, u32, struct thread);
MAP(thread_places, HASH, 1, u32, u32);

#define GUESSES 8192
static u32 guessed_places[GUESSES];

/* User space fills this at the start. */
struct {
	__uint(type, BPF_MAP_TYPE_QUEUE);
	__uint(max_entries, 1);
	__type(value, u32);
} free_places SEC(".maps");

/*
 * Counts the threads of interest by the low bits of their id. A collision costs one lookup.
 * Under --scope all, user space opens every slot.
 */
#define GATE_SLOTS 65536
u32 gate[GATE_SLOTS] SEC(".data.gate");

static const struct thread new_thread;

static __always_inline u32 gate_of(u32 tid)
{
	return gate[tid % GATE_SLOTS];
}

static __always_inline struct thread *guess_thread(u32 tid)
{
	u32 place = guessed_places[tid % GUESSES];
	struct thread *thread = bpf_map_lookup_elem(&threads, &place);

	return thread && thread->owner == ~tid ? thread : NULL;
}

/* Returns -1 if the thread has no record. */
__noinline int look_up_place(u32 tid)
{
	u32 *place = bpf_map_lookup_elem(&thread_places, &tid);

	return place ? guessed_places[tid % GUESSES] = *place : -1;
}

static __noinline struct thread *find_thread(u32 tid)
{
	struct thread *thread = guess_thread(tid);

	if (thread)
		return thread;
	u32 place = look_up_place(tid);

	return bpf_map_lookup_elem(&threads, &place);
}

static __always_inline void free_place(struct thread *thread, u32 place)
{
	thread->owner = 0;
	bpf_map_push_elem(&free_places, &place, 0);
}

__noinline int add_thread(u32 tid)
{
	u32 place = 0;
	struct thread *thread = (int)bpf_map_pop_elem(&free_places, &place) ?
					NULL :
					bpf_map_lookup_elem(&threads, &place);

	if (thread) {
		bpf_map_update_elem(&threads, &place, &new_thread, BPF_ANY);
		thread->owner = ~tid;
		/* Its waker may have been quicker. */
		if ((int)bpf_map_update_elem(&thread_places, &tid, &place, BPF_NOEXIST))
			free_place(thread, place);
	}
	if (look_up_place(tid) < 0)
		count_loss(LOSS_TASK_TABLE_FULL, 0);
	return 0;
}

static __always_inline struct thread *find_or_add_thread(u32 tid)
{
	struct thread *thread = find_thread(tid);

	if (thread)
		return thread;
	add_thread(tid);
	return find_thread(tid);
}

/* Two CPUs may both count one thread, which only leaves its slot open. */
static __always_inline void open_gate(struct thread *thread, u32 tid)
{
	if (thread->gated || config.scope == SCOPE_ALL)
		return;
	__sync_fetch_and_add(&gate[tid % GATE_SLOTS], 1);
	thread->gated = true;
}

/* Only on the thread's own CPU, so that it is never uncounted twice. */
static __always_inline void close_gate(struct thread *thread, u32 tid)
{
	if (!thread->gated)
		return;
	thread->gated = false;
	__sync_fetch_and_add(&gate[tid % GATE_SLOTS], -1);
}

/* Also only on its own CPU. */
__noinline int remove_thread(u32 tid)
{
	u32 place = look_up_place(tid);
	struct thread *thread = bpf_map_lookup_elem(&threads, &place);

	if (!thread)
		return 0;
	close_gate(thread, tid);
	if (!(int)bpf_map_delete_elem(&thread_places, &tid))
		free_place(thread, place);
	return 0;
}

static __always_inline bool is_idle(struct thread *thread)
{
	return thread->phase == PHASE_RUNNING && !thread->marked && !thread->is_manager &&
	       !(thread->call.flags & CALL_ACTIVE);
}
