/*
 * What every family shares: settings, the window, working memory and counters.
 *
 * Functions without `static` are verified once and alone, which keeps loading fast. Before
 * Linux 5.12 they can take only numbers, so they pass kernel addresses as u64 and find their
 * working memory by its slot.
 */
#pragma once

#include "numbers.h"
#include "shared.h"

/* User space gives a map of one entry its real size, if the command needs it. */
#define MAP(name, kind, entries, key_type, value_type)                                             \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_##kind);                                                 \
		__uint(max_entries, entries);                                                      \
		__type(key, key_type);                                                             \
		__type(value, value_type);                                                         \
	} name SEC(".maps")

/* User space swaps the two. The kernel holds that call until no program uses the old one. */
#define TABLES_IN_TURN(name, key_type, value_type)                                                 \
	struct name##_table {                                                                      \
		__uint(type, BPF_MAP_TYPE_HASH);                                                   \
		__uint(max_entries, 1);                                                            \
		__uint(key_size, sizeof(key_type));                                                \
		__uint(value_size, sizeof(value_type));                                            \
	} even_##name SEC(".maps"), odd_##name SEC(".maps");                                       \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);                                          \
		__uint(max_entries, 1);                                                            \
		__type(key, u32);                                                                  \
		__array(values, struct name##_table);                                              \
	} active_##name SEC(".maps") = { .values = { &even_##name } }

const volatile struct config config;

volatile u32 window_state;
/* Stays at its maximum until every sleeper is known, so that earlier time counts for nothing. */
volatile u64 window_start_ns = -1ULL;
/* 0 until the window opens. It may be set in advance, since a slow reader can hold user space up.
 */
volatile u64 window_end_ns;

struct counters counters;

/*
 * Working memory on each CPU. The scheduler's programs run with interrupts off, and share a slot.
 * Any other may be preempted, and needs its own: the kernel never runs it twice at once on a CPU.
 * The many programs of operations claim one of the spare slots when they need it.
 */
enum scratch_slot {
	SLOT_SCHED,
	SLOT_CENSUS,
	SLOT_RPC,
	SLOT_OPEN,
	SLOT_V4_OPEN,
	SLOT_FAILURE,
	SLOT_MANAGER,
	SLOT_LEASE,
	SLOT_SPARE,
	SLOTS = SLOT_SPARE + 4
};

#define SCAN_BLOCK_WORDS 16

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

/* The system call or page fault that a task is in. */
struct syscall {
	u64 site;      /* a hash of where in the program it was made */
	u64 signature; /* of that and its arguments; 0 in a kernel thread */
	u64 arguments[3];
	u64 user_address;
	u32 id;
	u32 traits;
};

/* What a sleeper's stack shows that it waits for. */
struct awaited {
	u64 bit_word;
	u64 lock;
	u64 inode;
	u64 filesystem;
	u32 lock_kind;
	u32 is_queued; /* for some lock */
};

/* What is known of a task as it goes to sleep, or is found asleep. */
struct sighting {
	u64 task;
	u64 held_lock;
	u64 rpc;
	u64 file; /* where its RPC has told that already */
	u32 tid;
	u32 state; /* 0 if it is runnable */
	bool selected;
	bool is_manager;
};

struct stack_hash {
	u64 id;
	u64 check;
};

struct scratch {
	u32 users; /* of a spare slot */
	struct stack_hash hash;
	struct subject subject;
	u64 number;
	u64 user_frame[2]; /* the next frame pointer, and the return address */
	u64 frames[MAX_FRAMES + 1];
	u32 class; /* of the latest kernel stack */
	u32 frame_count;
	u32 path_length;
	struct aim aim; /* where a path, or the walk along one, has got to */
	struct syscall syscall;
	struct awaited awaited;
	struct sighting seen;
	u64 stack_bottom, scan_at, scan_end; /* addresses in the subject's kernel stack */
	u64 sought_magic;
	u64 range_first, range_last; /* the mapping, or the gap, that was last sought */
	u64 next_address;
	struct submission submission;
	struct snapshot_event snapshot;
	struct wait wait;
	struct user_stack_event user_stack;
	union {
		struct kernel_stack_event kernel_stack;
		struct path_event path;
		struct mount_arguments_event mount_arguments;
		u64 words[SCAN_BLOCK_WORDS + 1];
		struct thread thread;
		struct pair_sum sum;
	};
};

MAP(scratches, PERCPU_ARRAY, SLOTS, u32, struct scratch);

static __always_inline struct scratch *scratch_in(u32 slot)
{
	return bpf_map_lookup_elem(&scratches, &slot);
}

/*
 * Counts the caller among something's users until it calls leave(), and returns whether it is the
 * only one. An atomic exchange would need Linux 5.12.
 */
static __always_inline bool enter_alone(u32 *users)
{
	__sync_fetch_and_add(users, 1);
	return *(volatile u32 *)users == 1;
}

static __always_inline void leave(u32 *users)
{
	__sync_fetch_and_add(users, -1);
}

/* A spare slot that nobody else uses, or SLOTS. */
__noinline int claim_slot(void)
{
	for (u32 slot = SLOT_SPARE; slot < SLOTS; slot++) {
		struct scratch *scratch = scratch_in(slot);

		if (!scratch)
			break;
		if (enter_alone(&scratch->users))
			return slot;
		leave(&scratch->users);
	}
	return SLOTS;
}

/*
 * A field of a kernel object. Reading it through a pointer that the verifier has typed is ten times
 * cheaper, but needs BTF or helpers that some kernels lack.
 */
#define READ_FIELD(typed, pointer, field)                                                          \
	((typed) ? (pointer)->field : BPF_CORE_READ(pointer, field))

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
	__sync_fetch_and_add(&counters.losses[id].count, 1);
	/* clang turns the addition of a constant 0 into an atomic OR, which needs Linux 5.12. */
	if (blocked_ns)
		__sync_fetch_and_add(&counters.losses[id].blocked_ns, blocked_ns);
}
