/* A wait from start to end: whether it is in scope, what it is about, and where its time goes. */
#pragma once

#include "families/rpc.h"
#include "families/server/requests.h"
#include "locks.h"

/* A sleep in none of these states is of interest only if its thread is behind the gate. */
volatile u64 suspect_states;
/* While these differ, the ranges are out of date and can't tell what is NFS. */
u32 nfs_modules_loaded;
volatile u32 nfs_modules_known;

/* User space answers with a census, which takes snapshots of those who are still asleep. */
volatile u32 has_new_sleepers;

/* Without this, user space leaves the table alone: even an empty one takes time to read. */
volatile u32 has_new_pairs;

/* By a hash of the key: the kernel's own hashing of so long a key takes five times as long. */
TABLES_IN_TURN(pairs, u64, struct pair_sum);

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

/* NFS 4.0's callback thread serves requests too, on a client. */
static __always_inline bool is_serving(u32 class)
{
	return config.server_role && (class & (CLASS_SERVER | CLASS_IDLE)) == CLASS_SERVER;
}

static __always_inline enum role role_of(const struct sighting *seen, u32 class, bool on_nfs)
{
	if (seen->is_manager && config.manager_is_context)
		return ROLE_CONTEXT;
	if (seen->selected && passes_state_filter(seen->state)) {
		if (config.scope == SCOPE_ALL)
			return ROLE_IN_SCOPE;
		if (is_serving(class) && !on_nfs)
			return config.server_role;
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

/* Finds the lock, the RPC and perhaps the file of the subject's wait. Returns whether to seek that.
 */
__noinline int find_what_is_awaited(u32 slot)
{
	struct scratch *scratch = scratch_in(slot);

	if (!scratch || (scratch->class & CLASS_AUTOMOUNT && find_mount_point(slot)))
		return false;
	struct sighting *seen = &scratch->seen;

	if (scratch->syscall.traits & TRAIT_MOUNTS && !(seen->held_lock & 1))
		seen->held_lock = find_mount_point(slot);
	find_awaited(slot);
	seen->rpc = awaited_rpc(scratch);
	struct submission *submission =
		seen->rpc ? bpf_map_lookup_elem(&submissions, &seen->rpc) : NULL;

	if (submission && submission->tid == seen->tid &&
	    submission->call_site == scratch->syscall.site)
		seen->file = submission->file;
	return !seen->file;
}

/*
 * Whether to follow a wait that is on no known filesystem: its lock's holder may be on NFS, or it
 * may be stuck. A sleep that begins in a trace, and is for no lock, is taken for a local one.
 */
static __always_inline bool is_unplaced(u32 slot, struct scratch *scratch, struct sighting *seen)
{
	bool is_user = scratch->syscall.signature;

	if (!seen->selected || !passes_state_filter(seen->state) || config.scope > SCOPE_NFS)
		return false;
	return scratch->wait.wanted_lock || (config.lists_unplaced && is_user &&
					     (scratch->awaited.is_queued || slot == SLOT_CENSUS));
}

__noinline int judge_wait(u32 slot, u32 place, u64 kernel_stack)
{
	struct scratch *scratch = scratch_in(slot);

	if (!scratch)
		return 0;
	struct sighting *seen = &scratch->seen;
	struct wait *wait = &scratch->wait;
	u32 class = scratch->class;
	/* The wait for a page or a directory's lock has no NFS frame; only the file tells. */
	bool on_nfs = place >= PLACE_NFS || (class & CLASS_NFS && may_be_on_nfs(seen, class));

	wait->held_lock = seen->held_lock = seen->held_lock & 1 ? seen->held_lock : 0;
	seen->is_manager |= (class & CLASS_MANAGER) != 0;
	wait->key.role = role_of(seen, class, on_nfs);
	if (place != PLACE_ELSEWHERE && scratch->awaited.lock_kind &&
	    (seen->selected || wait->key.role))
		note_wanted_lock(slot);
	if (wait->key.role == ROLE_NONE && place == PLACE_UNKNOWN && !on_nfs &&
	    is_unplaced(slot, scratch, seen))
		wait->key.role = ROLE_UNPLACED;
	if (wait->key.role == ROLE_NONE)
		return 0;
	wait->key.blocked.kernel_stack = kernel_stack;
	wait->flags = (seen->is_manager ? WAIT_OF_MANAGER : 0) | (on_nfs ? WAIT_ON_NFS : 0) |
		      (is_serving(class) ? WAIT_OF_SERVER : 0);
	if (on_nfs || wait->wanted_lock || wait->key.role == ROLE_UNPLACED)
		wait->key.call = scratch->syscall.id;
	return 0;
}

/* Fills the scratch's wait for its subject, but for the user stack. Its system call has been read.
 */
static __always_inline void describe_wait(u32 slot, struct scratch *scratch, u64 kernel_stack)
{
	struct wait *wait = &scratch->wait;
	enum place place = PLACE_ELSEWHERE;

	if (may_be_on_nfs(&scratch->seen, scratch->class))
		place = find_what_is_awaited(slot) ?
				find_file_of_call(slot, scratch->class & CLASS_NFS) :
			scratch->seen.file ? PLACE_NFS :
					     PLACE_UNKNOWN;
	judge_wait(slot, place, kernel_stack);
	if (wait->key.role == ROLE_NONE)
		return;
	/* A mount point has a path, whatever is being mounted there. */
	wait->key.file =
		scratch->seen.file ?:
				     id_of_place(slot, scratch,
					 wait->key.lock_kind == LOCK_MOUNT_POINT ? PLACE_NFS : place);
	if (wait->held_lock)
		note_holder(wait->held_lock, wait->flags & WAIT_ON_NFS, wait->wanted_lock,
			    wait->key.file);
	identify_subject(scratch, &wait->key.blocked.task);
}

/* A wait on NFS, or behind a holder who may be, begins a call unless one is under way. */
static __always_inline void join_call(u32 slot, struct scratch *scratch, struct thread *thread)
{
	struct wait *wait = &thread->wait;
	struct call *call = &thread->call;
	bool is_own = wait->key.role != ROLE_NONE && wait->key.role != ROLE_CONTEXT;

	if (!is_own || !(wait->flags & WAIT_ON_NFS || wait->wanted_lock))
		return;
	begin_call(slot, wait->start_ns,
		   (wait->flags & WAIT_BEGAN_EARLIER ? CALL_BEGAN_EARLIER : 0) |
			   (scratch->class & CLASS_OPEN_CALL ? CALL_OPENS : 0));
	thread->call_user_stack = wait->key.blocked.user_stack ?: thread->call_user_stack;
	if (!(call->flags & CALL_ACTIVE) || !(wait->flags & WAIT_ON_NFS))
		return;
	call->flags |= CALL_ON_NFS;
	call->file = wait->key.file ?: call->file;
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
	stash_last_wait(thread, tid);
	*wait = scratch->wait;
	wait->woke_ns = wait->start_ns;
	if (phase == PHASE_RUNNABLE)
		wait->key.waker_kind = WAKER_PREEMPTED;
	else if (!rpc && asks_to_back_off(thread->last_rpc_status) && scratch->class & CLASS_NFS)
		wait->key.backoff_status = thread->last_rpc_status;
	join_call(slot, scratch, thread);
	if (wait->flags & WAIT_OF_SERVER)
		thread->task = scratch->subject.task;
	thread->is_kept |= wait->key.role != ROLE_NONE && wait->key.role != ROLE_UNPLACED;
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
static __always_inline void add_to_pair(struct pair_key *key, u64 blocked_ns, u64 runqueue_ns,
					u64 calls)
{
	u64 hash = 0;
	u32 only = 0;

#pragma unroll
	for (int i = 0; i < sizeof(*key) / 8; i++)
		hash = mix(hash, ((u64 *)key)[i]);
	void *pairs = bpf_map_lookup_elem(&active_pairs, &only);
	struct pair_sum *sum = pairs ? bpf_map_lookup_elem(pairs, &hash) : NULL;

	if (sum) {
		struct pair_total *total = &sum->total;

		total->blocked_ns += blocked_ns;
		total->runqueue_ns += runqueue_ns;
		total->waits++;
		total->calls += calls;
		if (total->longest_ns < blocked_ns)
			total->longest_ns = blocked_ns;
		return;
	}
	struct scratch *scratch = scratch_in(SLOT_SCHED);

	if (scratch) {
		scratch->sum.key = *key;
		scratch->sum.total =
			(struct pair_total){ blocked_ns, runqueue_ns, 1, blocked_ns, calls };
	}
	if (!pairs || !scratch || bpf_map_update_elem(pairs, &hash, &scratch->sum, BPF_NOEXIST)) {
		bool counts = key->role == ROLE_IN_SCOPE && key->waker_kind != WAKER_RUNNING;

		count_loss(LOSS_PAIR_TABLE_FULL, counts ? blocked_ns : 0);
	} else if (!has_new_pairs) {
		has_new_pairs = true;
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
 * A wait for a lock outside NFS is where the lock's holder is, and takes on its file. A slow one
 * for the automounter counts even without a holder, since that tries the server before it mounts.
 */
static __always_inline void inherit_place(struct thread *thread, u64 length_ns)
{
	struct wait *wait = &thread->wait;

	if (wait->flags & WAIT_ON_NFS || !wait->wanted_lock)
		return;
	u32 index = index_of_lock(wait->wanted_lock);
	u32 place = index < MAX_CONTENDED_LOCKS ? contended_at(index)->holder_place : PLACE_UNKNOWN;

	if (place == PLACE_NFS) {
		wait->key.file = contended_at(index)->holder_file;
	} else if (place == PLACE_ELSEWHERE || wait->key.lock_kind != LOCK_MOUNT_POINT ||
		   length_ns < config.slow_ns) {
		if (place == PLACE_ELSEWHERE && wait->key.role == ROLE_UNPLACED)
			wait->key.role = ROLE_NONE;
		wait->key.lock_kind = LOCK_NONE;
		wait->key.file = 0;
		return;
	}
	wait->flags |= WAIT_ON_NFS;
	thread->call.file = wait->key.file;
	thread->call.flags |= CALL_ON_NFS;
	if (wait->key.role == ROLE_UNPLACED)
		wait->key.role = config.scope == SCOPE_NFS ? ROLE_IN_SCOPE : ROLE_LEFT_OUT;
}

/*
 * Adds up a wait whose times are final, in its call too, and returns whether it passes the filters.
 * A lock's holder that is found as the window closes counts although its wait has no length.
 */
static __always_inline bool settle_wait(struct thread *thread, u64 blocked_ns, u64 runqueue_ns)
{
	struct wait *wait = &thread->wait;
	struct call *call = &thread->call;
	u64 length_ns = wait->key.waker_kind == WAKER_PREEMPTED ? runqueue_ns : blocked_ns;

	if (thread->awaits_rpc)
		settle_rpc(thread);
	inherit_place(thread, length_ns);
	if (call->flags & CALL_ACTIVE) {
		call->blocked_ns += blocked_ns;
		call->runqueue_ns += runqueue_ns;
		call->last_ran_ns = wait->ran_ns;
	}
	if (wait->key.role == ROLE_CONTEXT)
		return length_ns || window_state == WINDOW_CLOSED;
	if (wait->key.role == ROLE_UNPLACED)
		return config.lists_unplaced && length_ns >= config.slow_ns;
	if (wait->key.role == ROLE_NONE || !length_ns || length_ns < config.min_block_ns ||
	    length_ns > config.max_block_ns || wait->flags & WAIT_TOO_SHORT)
		return false;
	if (wait->flags & WAIT_ON_NFS &&
	    (call->flags & (CALL_ACTIVE | CALL_IS_COUNTED)) == CALL_ACTIVE) {
		call->flags |= CALL_IS_COUNTED;
		wait->flags |= WAIT_FIRST_OF_CALL;
	}
	return true;
}

/* The thread has a CPU again. */
__noinline int end_wait(u32 tid, u64 now_ns)
{
	struct thread *thread = find_thread(tid);

	if (!thread)
		return 0;
	struct wait *wait = &thread->wait;
	bool in_call = thread->call.flags & CALL_ACTIVE;
	bool preempted = wait->key.waker_kind == WAKER_PREEMPTED;

	if (thread->phase == PHASE_ASLEEP) /* Its wakeup was not seen. */
		wait->woke_ns = now_ns;
	thread->phase = PHASE_RUNNING;
	wait->ran_ns = now_ns;
	u64 blocked_ns = ns_in_window(wait->start_ns, wait->woke_ns);
	u64 runqueue_ns = ns_in_window(wait->woke_ns, now_ns);
	bool counts = settle_wait(thread, blocked_ns, runqueue_ns);

	stop_awaiting_rpc(thread);
	if (in_call)
		thread->return_flags = flags_until_return(thread->task);
	if (!counts)
		return 0;
	use_snapshot(thread, tid, blocked_ns >= config.slow_ns);
	add_to_pair(&wait->key, blocked_ns, runqueue_ns, (wait->flags & WAIT_FIRST_OF_CALL) != 0);
	if (preempted)
		return 0;
	if (holds_up_request(thread, tid, now_ns) || is_worth_reporting(wait, blocked_ns) ||
	    (in_call && now_ns - thread->call.start_ns >= config.slow_ns))
		report_wait(EVENT_WAIT, wait);
	else if (in_call)
		wait->flags |= WAIT_TO_STASH;
	return 0;
}
