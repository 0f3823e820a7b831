/*
 * Whole user stacks. The registers and the stack's memory go to user space, which unwinds them.
 * A snapshot's id takes the place of a stack's.
 */
#pragma once

#include "user_stacks.h"

#define PAGE_BYTES 4096
#define RANGES_PER_BLOCK 64
#define RANGE_BLOCKS 32

/* User space tops this up, and so bounds the cost. */
s64 snapshots_left;

/* User space fills this, so that a repeated stack needs no snapshot. */
volatile u32 has_stack_memos;
MAP(stack_memos, LRU_HASH, 1, struct stack_memo_key, struct stack_memo);

static __always_inline bool fill_snapshot(bool typed, struct scratch *scratch,
					  struct task_struct *task)
{
	struct pt_regs *saved = registers_of(typed, task);
	struct snapshot_event *snapshot = &scratch->snapshot;
	struct subject *subject = &scratch->subject;
	struct mm_struct *mm = READ_FIELD(typed, task, mm);

	read_user_registers(typed, saved, &snapshot->registers);
	snapshot->kind = EVENT_SNAPSHOT;
	snapshot->space = mix(mix(mix(subject->mm, subject->exec_id), subject->pid),
			      READ_FIELD(typed, mm, exec_vm));
	return is_64_bit(typed, saved);
}

/* The task must be the subject. Returns whether it is one whose stack can be unwound. */
static __always_inline bool prepare_snapshot(struct scratch *scratch, struct task_struct *task)
{
	return has_user_stack(scratch) && BY_TYPING(fill_snapshot, scratch, task);
}

/* Snapshots are large, and must not crowd out the events that can't be done without. */
static __always_inline bool may_take_snapshot(void)
{
	if (snapshots_left <= 0 || bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) > RING_BYTES / 2)
		return false;
	__sync_fetch_and_add(&snapshots_left, -1);
	return true;
}

static __always_inline u64 snapshot_id(u32 tid, u64 at_ns)
{
	return mix(mix(EVENT_SNAPSHOT, tid), at_ns) | STACK_FIRST_HASH;
}

/* Moves past one mapping or gap. Returns whether there are more. */
__noinline int announce_range(u32 slot, u32 downward)
{
	struct scratch *scratch = scratch_in(slot);

	if (!scratch)
		return false;
	u64 address = scratch->next_address;
	struct vm_area_struct *area = code_at(slot, scratch, address);

	scratch->next_address = downward ? scratch->range_first - 1 : scratch->range_last + 1;
	u64 binary = area ? binary_id(slot, scratch->subject.task, (u64)area) : 0;
	struct mapping_event *event = binary ? reserve(EVENT_MAPPING, sizeof(*event)) : NULL;

	if (event) {
		event->space = scratch->snapshot.space;
		event->start = BPF_CORE_READ(area, vm_start);
		event->end = BPF_CORE_READ(area, vm_end);
		event->offset = offset_of(area);
		event->binary = binary;
		submit(event);
	}
	return downward ? scratch->next_address < address : scratch->next_address > address;
}

__noinline int announce_ranges(u32 slot, u32 downward)
{
	for (int i = 0; i < RANGES_PER_BLOCK; i++)
		if (!announce_range(slot, downward))
			return false;
	return true;
}

/* Returns whether there were more than it could take. */
__noinline int announce_from(u32 slot, u64 address, u32 downward)
{
	struct scratch *scratch = scratch_in(slot);

	if (!scratch)
		return false;
	scratch->next_address = address;
	for (int block = 0; block < RANGE_BLOCKS; block++)
		if (!announce_ranges(slot, downward))
			return false;
	return true;
}

/* Tells user space the subject's executable mappings, once. */
static __always_inline void announce_space(u32 slot, struct scratch *scratch)
{
	u64 space = scratch->snapshot.space;

	if (is_announced(space))
		return;
	/* If there are too many, the middle is left out: code lies at both ends. */
	if (announce_from(slot, 1, false))
		announce_from(slot, -1ULL, true);
	remember(space, space);
}

static __always_inline bool send_pages(struct snapshot_event *snapshot, const u32 pages)
{
	struct snapshot_event *event =
		bpf_ringbuf_reserve(&events, sizeof(*event) + pages * PAGE_BYTES, 0);

	if (!event)
		return false;
	*event = *snapshot;
	/* One by one: a page that is not in memory fails the read, and is left as zeros. */
#pragma unroll
	for (u32 page = 0; page < pages; page++)
		bpf_probe_read_user((void *)(event + 1) + page * PAGE_BYTES, PAGE_BYTES,
				    (void *)snapshot->base + page * PAGE_BYTES);
	submit(event);
	return true;
}

/* The subject must be the running task. */
__noinline int send_stack(u32 slot)
{
	struct scratch *scratch = scratch_in(slot);

	if (!scratch)
		return false;
	struct snapshot_event *snapshot = &scratch->snapshot;

	snapshot->base = snapshot->registers.sp & -PAGE_BYTES;
	search_mappings(slot, scratch->subject.mm, snapshot->base);
	if (scratch->range_last - snapshot->base < 4 * PAGE_BYTES)
		return send_pages(snapshot, 4);
	return send_pages(snapshot, 16);
}

static __always_inline bool take_snapshot(u32 slot, struct scratch *scratch, u64 id, u32 form)
{
	if (!may_take_snapshot())
		return false;
	scratch->snapshot.id = id;
	scratch->snapshot.form = form;
	announce_space(slot, scratch);
	return send_stack(slot);
}

/* The stack's id if every return address of this memo is in its place; 1 if there is no memo. */
__noinline long try_stack_memo(u64 way)
{
	struct scratch *scratch = scratch_in(SLOT_SCHED);

	if (config.unwind == UNWIND_FRAME_POINTERS || !scratch)
		return 1;
	struct user_registers *registers = &scratch->snapshot.registers;
	struct stack_memo_key key = { scratch->snapshot.space, registers->ip, registers->sp,
				      registers->lr, way };
	struct stack_memo *memo = bpf_map_lookup_elem(&stack_memos, &key);

	if (!memo)
		return 1;
	for (u64 i = 0; i < MEMO_SLOTS && i < memo->count; i++) {
		bpf_probe_read_user(&scratch->number, 8, (void *)memo->addresses[i]);
		if (scratch->number != memo->values[i])
			return 0;
	}
	return memo->id;
}

/* Of the snapshot that has been prepared; 0 if it is of no known stack. */
static __always_inline u64 cached_user_stack_id(void)
{
	u64 id = 0;

	for (u64 way = 0; !id && way < MEMO_WAYS; way++)
		id = try_stack_memo(way);
	return id >= STACK_FIRST_HASH ? id : 0;
}

/* The subject must be the running task. */
static __always_inline u64 current_user_stack_id(void *ctx, struct scratch *scratch, bool is_sample)
{
	if (!has_user_stack(scratch))
		return STACK_NONE;
	if (config.unwind == UNWIND_FULL && prepare_snapshot(scratch, running_task())) {
		u64 id = is_sample ? 0 : cached_user_stack_id();

		if (id)
			return id;
		id = snapshot_id(scratch->subject.tid, bpf_ktime_get_ns());
		if (take_snapshot(SLOT_SCHED, scratch, id,
				  is_sample ? SNAPSHOT_OF_SAMPLE : SNAPSHOT_OF_CALL))
			return id;
		count_loss(LOSS_UNWIND_MISSED, 0);
	}
	return follow_user_stack(ctx, scratch, is_sample);
}

/* Gives the running task's new wait its user stack. It is whole if a slow wait had the same. */
static __always_inline void note_user_stack(void *ctx, struct scratch *scratch)
{
	struct wait *wait = &scratch->wait;
	u64 id = 0;

	if (config.unwind == UNWIND_SLOW && has_stack_memos &&
	    prepare_snapshot(scratch, running_task()))
		id = cached_user_stack_id();
	if (id)
		wait->flags |= WAIT_STACK_FROM_CACHE;
	wait->key.blocked.user_stack = id ?: current_user_stack_id(ctx, scratch, false);
}

/* Whether the wait's user stack is one by frame pointers, which a snapshot would better. */
static __always_inline bool wants_snapshot(struct wait *wait)
{
	bool may_be_in_scope =
		wait->key.role == ROLE_IN_SCOPE ||
		(wait->key.role == ROLE_UNPLACED && wait->wanted_lock && config.scope == SCOPE_NFS);

	return config.unwind != UNWIND_FRAME_POINTERS && may_be_in_scope &&
	       wait->key.blocked.user_stack != STACK_NONE &&
	       !(wait->flags & WAIT_STACK_FROM_CACHE) &&
	       (config.unwind == UNWIND_SLOW || wait->flags & WAIT_BEGAN_EARLIER);
}

/* Gives a wait that has just ended its snapshot, or promises it one from the end of its open. */
static __always_inline void use_snapshot(struct thread *thread, u32 tid, bool is_slow)
{
	struct wait *wait = &thread->wait;
	struct call *open = &thread->call;
	bool wants_copy_at_return =
		is_slow && wants_snapshot(wait) &&
		(open->flags & (CALL_ACTIVE | CALL_OPENS)) == (CALL_ACTIVE | CALL_OPENS);

	if (thread->snapshot_of_ns == wait->start_ns) {
		wait->key.blocked.user_stack = thread->snapshot;
		/* It may have woken before its memory was read. */
		if (wants_copy_at_return && !open->snapshot)
			open->snapshot = thread->snapshot;
		return;
	}
	if (!wants_copy_at_return)
		return;
	if (!open->snapshot) {
		struct snapshot_event *event = reserve(EVENT_SNAPSHOT, sizeof(*event));

		if (!event)
			return;
		event->id = open->snapshot = snapshot_id(tid, open->start_ns);
		event->fallback = wait->key.blocked.user_stack;
		event->form = SNAPSHOT_PROMISED;
		submit(event);
	}
	wait->key.blocked.user_stack = open->snapshot;
}
