/*
 * What every family shares: settings, the window, working memory, losses and the ring.
 *
 * Functions without `static` are verified once and alone, which keeps loading fast. Before
 * Linux 5.12 they can take only numbers, so they pass kernel addresses as u64 and find their
 * working memory by its slot.
 */
#pragma once

#include "shared.h"
#include "words.h"

const volatile struct config config;

volatile u32 window_state;
/* Stays at its maximum until every sleeper is known, so that earlier time counts for nothing. */
volatile u64 window_start_ns = -1ULL;
volatile u64 window_end_ns;

struct loss_total losses[LOSS_IDS];

/*
 * Working memory on each CPU. The scheduler's programs run with interrupts off, and share a slot.
 * Any other may be preempted, and needs its own: the kernel never runs it twice at once on a CPU.
 */
enum slot { SLOT_SCHED, SLOT_CENSUS, SLOT_OPEN, SLOT_MANAGER, SLOTS };

#define STACK_SCAN_WORDS 96

/* The task being described. Reading these through a typed pointer is ten times cheaper. */
struct subject {
	u64 task;
	u64 stack;
	u64 mm;
	u64 exec_id;
	u64 comm[2];
	u32 pid;
	u32 tid;
	u32 flags;
};

struct stack_hash {
	u64 id;
	u64 check;
};

struct scratch {
	struct stack_hash hash;
	struct subject subject;
	u64 number;
	u64 user_frame[2]; /* the next frame pointer, and the return address */
	u64 frames[MAX_FRAMES + 1];
	u32 class; /* of the latest kernel stack */
	u32 frame_count;
	u32 path_length;
	u64 mount; /* where a path, or the walk along one, has got to */
	u64 dentry;
	u64 pending_name; /* a last component that has no dentry yet */
	u64 pending_hash_len;
	u64 range_first, range_last; /* the mapping, or the gap, that was last sought */
	u64 next_address;
	struct snapshot_event snapshot;
	struct wait wait;
	struct user_stack_event user_stack;
	union {
		struct kernel_stack_event kernel_stack;
		struct path_event path;
		u64 words[STACK_SCAN_WORDS];
	};
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, SLOTS);
	__type(key, u32);
	__type(value, struct scratch);
} scratches SEC(".maps");

#define RING_BYTES (2 << 20)

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, RING_BYTES);
} events SEC(".maps");

/* Texts and paths that user space has been told. One that is evicted is told again. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 4096);
	__type(key, u64);
	__type(value, u8);
} announced SEC(".maps");

static __always_inline struct scratch *scratch_in(u32 slot)
{
	return bpf_map_lookup_elem(&scratches, &slot);
}

/* Makes the verifier forget that this is a pointer. */
static __always_inline u64 as_number(struct scratch *scratch, const void *pointer)
{
	*(volatile u64 *)&scratch->number = (u64)pointer;
	return *(volatile u64 *)&scratch->number;
}

static __always_inline u64 ns_in_window(u64 from_ns, u64 to_ns)
{
	u64 start_ns = window_start_ns;

	if (from_ns < start_ns)
		from_ns = start_ns;
	return to_ns > from_ns ? to_ns - from_ns : 0;
}

static __always_inline void count_loss(enum loss_id id, u64 blocked_ns)
{
	__sync_fetch_and_add(&losses[id].count, 1);
	/* clang turns the addition of a constant 0 into an atomic OR, which needs Linux 5.12. */
	if (blocked_ns)
		__sync_fetch_and_add(&losses[id].blocked_ns, blocked_ns);
}

/*
 * Most events can wait for user space's next look. Woken by each, it would compete for the CPU with
 * every task that comes out of a stall. But a binary must be opened before its process is gone.
 */
__noinline int wakeup_for(u64 kind)
{
	bool is_urgent = kind == EVENT_USER_STACK ||
			 (kind == EVENT_SNAPSHOT && config.unwind == UNWIND_FULL) ||
			 bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) > RING_BYTES / 8;

	return is_urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}

static __always_inline bool emit(void *event, u64 size)
{
	if (!bpf_ringbuf_output(&events, event, size, wakeup_for(*(u64 *)event)))
		return true;
	count_loss(LOSS_EVENTS_DROPPED, 0);
	return false;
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

static __always_inline bool is_announced(u64 id)
{
	return bpf_map_lookup_elem(&announced, &id);
}

/* Returns the id, or 0 if user space could not be told what it stands for. */
static __always_inline u64 announce(u64 id, void *event, u64 size)
{
	u8 yes = 1;

	if (!emit(event, size))
		return 0;
	bpf_map_update_elem(&announced, &id, &yes, BPF_ANY);
	return id;
}

/* An id for a kernel string and its ending: a worker's workqueue, "manager", or none. */
__noinline long joined_text_id(u64 text, u64 workqueue, u32 is_manager)
{
	struct text_event event = { .kind = EVENT_TEXT };
	u64 id = EVENT_TEXT + 1;

	if (!text || bpf_probe_read_kernel_str(event.text, sizeof(event.text), (void *)text) < 0)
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
	return joined_text_id(text, 0, false);
}
