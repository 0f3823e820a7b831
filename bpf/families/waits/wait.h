/* A wait from start to end: whether it is in scope, what it is about, and where its time goes. */
#pragma once

#include "families/rpc.h"
#include "locks.h"

/* A sleep in none of these states is of interest only if its thread is behind the gate. */
volatile u64 suspect_states;
/* While these differ, the ranges are out of date and can't tell what is NFS. */
u32 nfs_modules_loaded;
volatile u32 nfs_modules_known;

/* User space answers with a census, which takes snapshots of those who are still asleep. */
volatile u32 has_new_sleepers;

TABLES_IN_TURN(pairs, struct pair_key, struct pair_total);

/* What is known of a task as it goes to sleep, or is found asleep. */
struct sighting {
	u64 task;
	u64 stack_bottom;
	u64 held_lock;
	u64 rpc;
	struct syscall call;
	u32 tid;
	u32 state; /* 0 if it is runnable */
	bool selected;
	bool is_manager;
};

static __always_inline bool passes_state_filter(u32 state)
{
	if (!config.filter_state)
		return true;
	return config.state_mask ? state & config.state_mask : !state;
}

static __always_inline bool may_be_in_scope(u32 state, struct thread *thread)
{
	if (config.scope == SCOPE_ALL)
		return passes_state_filter(state);
	return state && (is_uninterruptible(state) || suspect_states & TASK_INTERRUPTIBLE ||
			 (thread && thread->marked));
}

static __always_inline enum role role_of(const struct sighting *seen, u32 class, bool on_nfs)
{
	if (seen->is_manager && config.manager_is_context)
		return ROLE_CONTEXT;
	if (seen->selected && passes_state_filter(seen->state)) {
		if (config.scope == SCOPE_ALL)
			return ROLE_IN_SCOPE;
		if (nfs_modules_loaded != nfs_modules_known)
			return ROLE_UNSURE;
		if (config.scope == SCOPE_NFS ? on_nfs : class & CLASS_SCOPE)
			return ROLE_IN_SCOPE;
		if (config.scope == SCOPE_OPEN && on_nfs)
			return ROLE_LEFT_OUT;
	}
	return seen->is_manager || seen->held_lock ? ROLE_CONTEXT : ROLE_NONE;
}

static __always_inline bool may_be_on_nfs(const struct sighting *seen, u32 class)
{
	if (!config.nfs_details || !seen->state)
		return false;
	return is_uninterruptible(seen->state) || (class & (CLASS_NFS | CLASS_IDLE)) == CLASS_NFS;
}

/* Fills the scratch's wait for its subject, but for the user stack. */
static __always_inline void describe_wait(u32 slot, struct scratch *scratch, struct sighting *seen,
					  struct task_struct *task, u64 kernel_stack)
{
	struct wait *wait = &scratch->wait;
	u32 class = scratch->class;
	bool on_nfs = false, has_file = false;

	if (may_be_on_nfs(seen, class)) {
		read_syscall(task, &seen->call);
		has_file = find_nfs_file(slot, seen->task, seen->tid, seen->call.number,
					 seen->call.first_argument);
		/* The wait for a directory's lock has no NFS frame; only the file tells. */
		on_nfs = has_file || class & CLASS_NFS;
	}
	seen->is_manager |= (class & CLASS_MANAGER) != 0;
	wait->key.role = role_of(seen, class, on_nfs);
	if (wait->key.role == ROLE_NONE)
		return;
	wait->key.blocked.kernel_stack = kernel_stack;
	wait->held_lock = seen->held_lock;
	wait->flags = seen->is_manager ? WAIT_OF_MANAGER : 0;
	if (has_file) {
		struct dentry *dentry = (void *)scratch->dentry;
		u64 inode = (u64)BPF_CORE_READ(dentry, d_inode);

		wait->key.file = file_id(slot, seen->task);
		if (!(class & CLASS_RPC_WAIT))
			note_wanted_lock(slot, seen->task, inode);
	}
	if (class & CLASS_RPC_WAIT)
		seen->rpc = find_awaited_rpc(slot, seen->task, seen->stack_bottom);
	identify_subject(scratch, &wait->key.blocked.task);
}

/* Makes the scratch's wait the thread's own. */
__noinline int begin_wait(u32 slot, u32 tid, u32 phase, u64 rpc)
{
	struct scratch *scratch = scratch_in(slot);
	struct thread *thread = find_or_add_thread(tid);

	if (!scratch || !thread)
		return 0;
	struct wait *wait = &thread->wait;

	stop_awaiting_rpc(thread);
	*wait = scratch->wait;
	wait->woke_ns = wait->start_ns;
	if (phase == PHASE_RUNNABLE)
		wait->key.waker_kind = WAKER_PREEMPTED;
	else if (!rpc && asks_to_back_off(thread->last_rpc_status) && scratch->class & CLASS_NFS)
		wait->key.backoff_status = thread->last_rpc_status;
	if (thread->open.flags & OPEN_ACTIVE && wait->key.file) {
		thread->open.flags |= OPEN_ON_NFS;
		thread->open.file = wait->key.file;
		thread->open.task = wait->key.blocked.task;
	}
	thread->is_kept |= wait->key.role != ROLE_NONE;
	thread->is_manager |= (wait->flags & WAIT_OF_MANAGER) != 0;
	if (phase == PHASE_ASLEEP && !has_new_sleepers && wants_snapshot(wait))
		has_new_sleepers = true;
	thread->phase = phase;
	open_gate(thread, tid);
	if (rpc)
		await_rpc(tid, rpc);
	return 0;
}

/* A key holds its sleeper's id, and one thread's waits never overlap, so no atomics are needed. */
static __always_inline void add_to_pair(struct pair_key *key, u64 blocked_ns, u64 runqueue_ns)
{
	struct pair_total first = { blocked_ns, runqueue_ns, 1, blocked_ns };
	u32 only = 0;
	void *pairs = bpf_map_lookup_elem(&active_pairs, &only);
	struct pair_total *total = pairs ? bpf_map_lookup_elem(pairs, key) : NULL;

	if (total) {
		total->blocked_ns += blocked_ns;
		total->runqueue_ns += runqueue_ns;
		total->waits++;
		if (total->longest_ns < blocked_ns)
			total->longest_ns = blocked_ns;
	} else if (!pairs || bpf_map_update_elem(pairs, key, &first, BPF_NOEXIST)) {
		bool counts = key->role == ROLE_IN_SCOPE && key->waker_kind != WAKER_RUNNING;

		count_loss(LOSS_PAIR_TABLE_FULL, counts ? blocked_ns : 0);
	}
}

/*
 * Slow waits are reported singly, and so are the waits that explain them. So is one that is owed a
 * whole user stack however short it is, since only user space learns whether it got that.
 */
static __always_inline bool is_worth_reporting(struct wait *wait, u64 blocked_ns)
{
	return blocked_ns >= config.slow_ns || wait->flags & WAIT_OF_MANAGER ||
	       (wait->held_lock && blocked_ns >= config.slow_ns / 100) ||
	       (config.unwind == UNWIND_FULL && wait->flags & WAIT_BEGAN_EARLIER);
}

/*
 * Adds up a wait whose times are final, in its open too, and returns whether it passes the filters.
 * A lock's holder that is found as the window closes counts although its wait has no length.
 */
static __always_inline bool settle_wait(struct thread *thread, u64 blocked_ns, u64 runqueue_ns)
{
	struct wait *wait = &thread->wait;
	u64 length_ns = wait->key.waker_kind == WAKER_PREEMPTED ? runqueue_ns : blocked_ns;

	if (thread->awaits_rpc)
		settle_rpc(thread);
	if (thread->open.flags & OPEN_ACTIVE) {
		thread->open.blocked_ns += blocked_ns;
		thread->open.runqueue_ns += runqueue_ns;
		thread->open.last_ran_ns = wait->ran_ns;
	}
	if (wait->key.role == ROLE_CONTEXT)
		return length_ns || window_state == WINDOW_CLOSED;
	return wait->key.role != ROLE_NONE && length_ns && length_ns >= config.min_block_ns &&
	       length_ns <= config.max_block_ns && !(wait->flags & WAIT_TOO_SHORT);
}

/* The thread has a CPU again. */
__noinline int end_wait(u32 tid, u64 now_ns)
{
	struct thread *thread = find_thread(tid);

	if (!thread)
		return 0;
	struct wait *wait = &thread->wait;
	bool in_open = thread->open.flags & OPEN_ACTIVE;
	bool preempted = wait->key.waker_kind == WAKER_PREEMPTED;

	if (thread->phase == PHASE_ASLEEP) /* Its wakeup was not seen. */
		wait->woke_ns = now_ns;
	thread->phase = PHASE_RUNNING;
	wait->ran_ns = now_ns;
	u64 blocked_ns = ns_in_window(wait->start_ns, wait->woke_ns);
	u64 runqueue_ns = ns_in_window(wait->woke_ns, now_ns);
	bool counts = settle_wait(thread, blocked_ns, runqueue_ns);

	stop_awaiting_rpc(thread);
	if (!counts)
		return 0;
	use_snapshot(thread, tid, blocked_ns >= config.slow_ns);
	add_to_pair(&wait->key, blocked_ns, runqueue_ns);
	if (preempted)
		return 0;
	if (is_worth_reporting(wait, blocked_ns) ||
	    (in_open && now_ns - thread->open.start_ns >= config.slow_ns))
		report_wait(EVENT_WAIT, wait);
	else if (in_open)
		stash_wait(thread, tid);
	return 0;
}
