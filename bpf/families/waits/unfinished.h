/* Lists the waits and slow opens that have not ended, as if they ended now. */
#pragma once

#include "wait.h"

/* User space sets this to the time that it reports up to. */
volatile u64 listed_at_ns;

/* Ends the copy's wait, and returns whether that passes the filters. */
static __always_inline bool cut_wait_short(struct thread *copy)
{
	struct wait *wait = &copy->wait;

	wait->ran_ns = listed_at_ns;
	if (copy->phase == PHASE_ASLEEP)
		wait->key.waker_kind = WAKER_STILL_BLOCKED;
	if (copy->phase == PHASE_ASLEEP || wait->woke_ns > wait->ran_ns)
		wait->woke_ns = wait->ran_ns;
	if (copy->snapshot_of_ns == wait->start_ns)
		wait->key.blocked.user_stack = copy->snapshot;
	return settle_wait(copy, ns_in_window(wait->start_ns, wait->woke_ns),
			   ns_in_window(wait->woke_ns, wait->ran_ns));
}

/* Writes to the iterator's file and not to the ring, which has no room for every thread at once. */
SEC("iter/bpf_map_elem")
int list_unfinished(struct bpf_iter__bpf_map_elem *ctx)
{
	const u32 *tid = ctx->key;
	struct thread *thread = tid && gate_of(*tid) ? find_thread(*tid) : NULL;
	struct scratch *scratch = scratch_in(SLOT_CENSUS);

	if (!thread || !scratch)
		return 0;
	struct thread *copy = &scratch->thread;
	struct open_call *open = &copy->open;

	bpf_probe_read_kernel(copy, sizeof(*copy), thread);
	/* The thread may have run meanwhile, and the copy then mixes two waits. */
	if (copy->wait.start_ns != thread->wait.start_ns || copy->phase != thread->phase)
		return 0;
	if (copy->phase != PHASE_RUNNING && cut_wait_short(copy)) {
		scratch->wait_event.kind = EVENT_UNFINISHED_WAIT;
		bpf_probe_read_kernel(&scratch->wait_event.wait, sizeof(copy->wait), &copy->wait);
		bpf_seq_write(ctx->meta->seq, &scratch->wait_event, sizeof(scratch->wait_event));
	}
	/* A running thread may have left its open unseen, so that is certain only up to
	 * last_ran_ns. */
	if (!(open->flags & OPEN_ACTIVE) || !(open->flags & OPEN_ON_NFS) ||
	    ns_in_window(open->start_ns, open->last_ran_ns) < config.slow_ns)
		return 0;
	if (window_state == WINDOW_CLOSED)
		report_stashed_waits(thread, *tid);
	scratch->open_event =
		(struct open_event){ EVENT_UNFINISHED_OPEN, open->last_ran_ns, *open };
	bpf_seq_write(ctx->meta->seq, &scratch->open_event, sizeof(scratch->open_event));
	return 0;
}
