/* The ring that carries events to user space, and ids for names that are sent only once. */
#pragma once

#include "recall.h"

/* At least; user space may ask for more. */
#define RING_BYTES (2 << 20)
#define BACKLOG_BYTES (RING_BYTES / 8)
#define CROWDED_BYTES (RING_BYTES / 4 * 3)

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, RING_BYTES);
} events SEC(".maps");

/*
 * Most events can wait for user space's next look. Woken by each, it would compete for the CPU with
 * every task that comes out of a stall. But a binary must be opened before its process is gone.
 */
__noinline int wakeup_for(u64 kind)
{
	bool is_urgent = kind == EVENT_USER_STACK ||
			 (kind == EVENT_SNAPSHOT && config.unwind == UNWIND_FULL) ||
			 bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) > BACKLOG_BYTES;

	return is_urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}

static __always_inline bool emit(void *event, u64 size)
{
	if (!bpf_ringbuf_output(&events, event, size, wakeup_for(*(u64 *)event)))
		return true;
	count_loss(LOSS_EVENTS_DROPPED, 0);
	return false;
}

/* Events that come by the thousand must not crowd out those that can't be done without. */
static __always_inline bool has_spare_room(void)
{
	return bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) < CROWDED_BYTES;
}

/* For such an event. The caller counts the loss. */
static __always_inline bool emit_if_room(void *event, u64 size)
{
	u64 used = bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA);
	u64 wakeup = used > BACKLOG_BYTES ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;

	return used < CROWDED_BYTES && !bpf_ringbuf_output(&events, event, size, wakeup);
}

/* Room for an event that the caller fills and submits. */
static __always_inline void *reserve(enum event_kind kind, const u64 size)
{
	u64 *event = bpf_ringbuf_reserve(&events, size, 0);

	if (event)
		*event = kind;
	else
		count_loss(LOSS_EVENTS_DROPPED, 0);
	return event;
}

static __always_inline void submit(void *event)
{
	bpf_ringbuf_submit(event, wakeup_for(*(u64 *)event));
}

/* One that has been forgotten is sent again. */
static __always_inline bool is_announced(u64 id)
{
	return recall(id);
}

/* Returns the id, or 0 if user space could not be told what it stands for. */
static __always_inline u64 announce(u64 id, void *event, u64 size)
{
	return emit(event, size) ? remember(id, id) : 0;
}

/*
 * An id for a kernel string, which ends at a NUL or after `length` bytes, and for what follows it:
 * a worker's workqueue, "manager", or nothing.
 */
__noinline long joined_text_id(u64 text, u32 length, u64 workqueue, u32 is_manager)
{
	struct text_event event = { .kind = EVENT_TEXT };
	u64 id = EVENT_TEXT + 1;

	if (!text || bpf_probe_read_kernel_str(event.text, at_most(length + 1ULL, MAX_TEXT_BYTES),
					       (void *)text) < 0)
		return 0;
	if (is_manager)
		__builtin_memcpy(event.workqueue, "manager", sizeof("manager"));
	else if (workqueue)
		bpf_probe_read_kernel_str(event.workqueue, sizeof(event.workqueue),
					  (void *)workqueue);
#pragma unroll
	for (int i = 0; i < (sizeof(event.text) + sizeof(event.workqueue)) / 8; i++)
		id = mix(id, ((u64 *)event.text)[i]);
	event.id = id;
	return is_announced(id) ? id : announce(id, &event, sizeof(event));
}

static __always_inline u64 text_id(u64 text)
{
	return text ? joined_text_id(text, MAX_TEXT_BYTES, 0, false) : 0;
}
