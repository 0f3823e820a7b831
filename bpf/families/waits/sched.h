/*
 * The scheduler's tracepoints. Every switch and wakeup on the host runs these, so each entry point
 * only tests the gate and the sleeper's state, and the work is in functions of its own.
 */
#pragma once

#include "core/stack_cache.h"
#include "wait.h"

/*
 * The thread is leaving a CPU that it was not seen to get: the kernel skipped that probe. If its
 * wakeup was seen, only its time on the run queue is unknown.
 */
static __always_inline void end_overdue_wait(struct thread *thread, u32 tid)
{
	if (thread->phase == PHASE_RUNNING || window_state != WINDOW_OPEN)
		return;
	count_loss(LOSS_PROBE_SKIPPED, 0);
	if (thread->phase == PHASE_RUNNABLE)
		end_wait(tid, thread->wait.woke_ns);
	thread->phase = PHASE_RUNNING;
}

static __always_inline void forget(struct task_struct *task)
{
	u32 tid = task->pid;
	struct thread *thread = find_thread(tid);

	unchoose_dead(task);
	if (!thread)
		return;
	end_overdue_wait(thread, tid);
	stop_awaiting_rpc(thread);
	end_call(tid);
	remove_thread(tid);
}

/*
 * A thread that turns out to have nothing to do with NFS may have got a record too. That is
 * removed at the thread's next sleep of no interest, when no waker can be writing to it, and its
 * gate stays open until then. While every sleep is suspect there is no such moment.
 */
static __always_inline void let_go_if_idle(struct thread *thread, u32 tid, u32 sleep_state)
{
	if (!is_idle(thread))
		return;
	if (thread->is_kept || suspect_states & TASK_INTERRUPTIBLE)
		close_gate(thread, tid);
	else if (sleep_state && !may_be_in_scope(sleep_state, thread))
		remove_thread(tid);
}

/* For a switch that begins no wait. A sleep of no interest ends the thread's mark. */
static __always_inline int pass_over(struct thread *thread, const struct sighting *seen)
{
	if (!thread)
		return 0;
	if (seen->state)
		thread->marked = false;
	thread->phase = PHASE_RUNNING;
	let_go_if_idle(thread, seen->tid, seen->state);
	return 0;
}

/* A left-out wait is only counted, unless it belongs on an open's timeline or in a chain. */
static __always_inline bool wants_both_sides(const struct wait *wait, struct thread *thread,
					     bool opens)
{
	if (wait->key.role == ROLE_LEFT_OUT)
		return opens || (thread && thread->is_manager);
	if (wait->key.role == ROLE_UNPLACED)
		return wait->wanted_lock;
	return wait->key.role != ROLE_NONE;
}

/* Any other call's timeline gets its wakers once that is slow. */
static __always_inline bool wants_waker(struct thread *thread)
{
	const struct call *call = &thread->call;

	return wants_both_sides(&thread->wait, thread,
				call->flags & CALL_ACTIVE &&
					(call->flags & CALL_OPENS ||
					 (thread->wait.key.role == ROLE_LEFT_OUT &&
					  bpf_ktime_get_ns() - call->start_ns >= config.slow_ns)));
}

static __noinline int switch_out(u64 *ctx)
{
	bool preempted = ctx[0];
	struct task_struct *task = (void *)ctx[1];
	/* The tracepoint's copy of the state stays set when a signal or a waker cancels a sleep. */
	struct sighting seen = { .tid = task->pid, .state = state_of(task) };

	if (!seen.tid || window_state == WINDOW_CLOSED)
		return 0;
	if (seen.state & TASK_DEAD && !preempted) {
		forget(task);
		return 0;
	}
	if (window_state != WINDOW_OPEN)
		return 0;
	struct thread *thread = gate_of(seen.tid) ? find_thread(seen.tid) : NULL;

	if (thread)
		end_overdue_wait(thread, seen.tid);
	if (preempted)
		seen.state = 0;
	else if (seen.state == TASK_WAKING) /* The waker came first, and saved the state. */
		seen.state = thread && thread->state_when_woken ? thread->state_when_woken :
								  TASK_INTERRUPTIBLE;
	seen.task = bpf_get_current_task();
	seen.selected =
		may_be_in_scope(seen.state, thread) && is_selected(seen.task, task->tgid, seen.tid);
	seen.is_manager = thread && thread->is_manager && seen.state;
	if (config.nfs_details && is_uninterruptible(seen.state))
		seen.held_lock = held_lock(seen.task);
	bool wanted = seen.selected || seen.is_manager || seen.held_lock;
	bool in_call = thread && thread->call.flags & CALL_ACTIVE;

	if (!wanted && !in_call)
		return pass_over(thread, &seen);
	struct scratch *scratch = scratch_in(SLOT_SCHED);

	if (!scratch)
		return 0;
	struct wait *wait = &scratch->wait;

	__builtin_memset(wait, 0, sizeof(*wait));
	wait->start_ns = bpf_ktime_get_ns();
	if (in_call) {
		read_running_syscall(SLOT_SCHED);
		end_call_if_left(seen.tid, scratch->syscall.signature);
	}
	if (wanted) {
		if (!in_call)
			make_subject(scratch, task);
		u64 stack = current_stack_id(ctx, scratch, SIDE_SLEEPER);

		scratch->stack_bottom = as_number(scratch, ctx);
		scratch->seen = seen;
		if (!in_call && may_be_on_nfs(&seen, scratch->class))
			read_running_syscall(SLOT_SCHED);
		describe_wait(SLOT_SCHED, scratch, stack);
		seen.rpc = scratch->seen.rpc;
		if (wants_both_sides(wait, thread, scratch->class & CLASS_OPEN_CALL))
			note_user_stack(ctx, scratch);
	}
	/* What is left of a call that waits for a socket or a pipe is none of NFS's business. */
	if (in_call && seen.state && !is_uninterruptible(seen.state) &&
	    !(wait->flags & WAIT_ON_NFS))
		end_call(seen.tid);
	if (wait->key.role == ROLE_NONE && !(thread && thread->call.flags & CALL_ACTIVE))
		return pass_over(thread, &seen);
	if (thread && seen.state && wait->key.role == ROLE_NONE)
		thread->marked = false;
	return begin_wait(SLOT_SCHED, seen.tid, seen.state ? PHASE_ASLEEP : PHASE_RUNNABLE,
			  seen.rpc);
}

__noinline int switch_in(u32 tid)
{
	struct thread *thread = tid && window_state == WINDOW_OPEN ? find_thread(tid) : NULL;

	if (!thread)
		return 0;
	if (thread->phase != PHASE_RUNNING)
		end_wait(tid, bpf_ktime_get_ns());
	thread->waker_kind = WAKER_UNKNOWN;
	thread->state_when_woken = 0;
	let_go_if_idle(thread, tid, 0);
	return 0;
}

static __always_inline bool may_be_of_interest(struct task_struct *task)
{
	u64 state = state_of(task);

	/* An idle worker's sleep is uninterruptible, and as common as any. */
	if (state & suspect_states &&
	    (!(state & TASK_NOLOAD) || suspect_states & TASK_INTERRUPTIBLE))
		return true;
	return gate_of(task->pid);
}

SEC("tp_btf/sched_switch")
int on_switch(u64 *ctx)
{
	if (may_be_of_interest((void *)ctx[1]))
		switch_out(ctx);
	u32 tid = ((struct task_struct *)ctx[2])->pid;

	if (gate_of(tid))
		switch_in(tid);
	return 0;
}

/* The thread to note a waker for, if its wait is of interest or about to be. */
static __always_inline struct thread *thread_being_woken(struct task_struct *task)
{
	/* Read first: once it is off its CPU, its switch-out has been seen. */
	bool on_cpu = BPF_CORE_READ_BITFIELD(task, on_cpu);
	u32 tid = task->pid, state = state_of(task);
	struct thread *thread = gate_of(tid) ? find_thread(tid) : NULL;

	if (thread && thread->phase == PHASE_ASLEEP)
		return wants_waker(thread) ? thread : NULL;
	struct scratch *scratch = on_cpu ? scratch_in(SLOT_SCHED) : NULL;

	if (!scratch || tid == (u32)bpf_get_current_pid_tgid() || !may_be_in_scope(state, thread) ||
	    !is_selected(as_number(scratch, task), task->tgid, tid))
		return NULL;
	thread = find_or_add_thread(tid);
	if (thread) {
		thread->state_when_woken = state;
		open_gate(thread, tid);
	}
	return thread;
}

/*
 * On a busy host, user space may not get to a slow wait's stack before the wait ends. A waker in
 * the same process can still copy it. NFS's waits are ended by the kernel's own threads.
 */
static __always_inline void snapshot_sibling(struct scratch *scratch, struct thread *thread,
					     struct task_struct *task)
{
	struct wait *wait = &thread->wait;
	u64 own_mm = scratch->subject.mm;

	if (config.scope < SCOPE_ALL || thread->phase != PHASE_ASLEEP || !wants_snapshot(wait) ||
	    bpf_ktime_get_ns() - wait->start_ns < config.slow_ns / 2)
		return;
	make_subject(scratch, task);
	if (scratch->subject.mm != own_mm || !prepare_snapshot(scratch, task))
		return;
	u64 id = snapshot_id(scratch->subject.tid, wait->start_ns);

	scratch->snapshot.fallback = wait->key.blocked.user_stack;
	if (take_snapshot(SLOT_SCHED, scratch, id, SNAPSHOT_OF_CALL)) {
		thread->snapshot = id;
		thread->snapshot_of_ns = wait->start_ns;
	}
}

/* Only sched_waking is sure to run in the waker. `interrupt` is what the preempt count says. */
static __always_inline int note_waker(u64 *ctx, u32 interrupt)
{
	struct thread *thread =
		window_state == WINDOW_OPEN ? thread_being_woken((void *)ctx[0]) : NULL;
	struct scratch *scratch = thread ? scratch_in(SLOT_SCHED) : NULL;

	if (!scratch)
		return 0;
	if (config.min_block_ns && thread->phase == PHASE_ASLEEP &&
	    thread->wait.key.role != ROLE_CONTEXT &&
	    bpf_ktime_get_ns() - thread->wait.start_ns < config.min_block_ns) {
		thread->wait.flags |= WAIT_TOO_SHORT;
		return 0;
	}
	struct side *waker = &thread->waker;

	make_running_subject(SLOT_SCHED, scratch);
	__builtin_memset(waker, 0, sizeof(*waker));
	waker->kernel_stack = current_stack_id(ctx, scratch, SIDE_WAKER);
	/* The frames also know PREEMPT_RT's softirqs; the count also knows when an unwind fails. */
	interrupt = scratch->class & (CLASS_HARDIRQ | CLASS_SOFTIRQ) ?: interrupt;
	if (interrupt) {
		thread->waker_kind = interrupt == CLASS_HARDIRQ ? WAKER_HARDIRQ : WAKER_SOFTIRQ;
	} else {
		identify_subject(scratch, &waker->task);
		waker->user_stack = current_user_stack_id(ctx, scratch, false);
		thread->waker_kind = WAKER_TASK;
		snapshot_sibling(scratch, thread, (void *)ctx[0]);
	}
	return 0;
}

#if defined(__TARGET_ARCH_x86)
extern const int __preempt_count __ksym __weak;
extern const struct pcpu_hot pcpu_hot __ksym __weak;

static __always_inline u32 preempt_count(void)
{
	if (&__preempt_count)
		return *(int *)bpf_this_cpu_ptr(&__preempt_count);
	if (&pcpu_hot)
		return ((struct pcpu_hot *)bpf_this_cpu_ptr(&pcpu_hot))->preempt_count;
	return 0;
}
#else
static __always_inline u32 preempt_count(void)
{
	return BPF_CORE_READ((struct task_struct *)bpf_get_current_task(),
			     thread_info.preempt_count);
}
#endif

static __noinline int note_waker_by_count(u64 *ctx)
{
	u32 count = preempt_count();
	u32 softirq = count & SOFTIRQ_OFFSET ? CLASS_SOFTIRQ : 0;

	return note_waker(ctx, count & HARDIRQ_MASK ? CLASS_HARDIRQ : softirq);
}

static __noinline int note_waker_by_frames(u64 *ctx)
{
	return note_waker(ctx, 0);
}

SEC("tp_btf/sched_waking")
int on_waking(u64 *ctx)
{
	if (may_be_of_interest((void *)ctx[0]))
		note_waker_by_count(ctx);
	return 0;
}

/* For kernels whose kallsyms lack variables: there a mere mention of one fails the load. */
SEC("tp_btf/sched_waking")
int on_waking_by_frames(u64 *ctx)
{
	if (may_be_of_interest((void *)ctx[0]))
		note_waker_by_frames(ctx);
	return 0;
}

/* Pairs the wait with its waker, or discards a waker that only cancelled a sleep. */
__noinline int make_runnable(u32 tid)
{
	struct thread *thread = window_state == WINDOW_OPEN ? find_thread(tid) : NULL;

	if (!thread)
		return 0;
	struct wait *wait = &thread->wait;

	if (thread->phase == PHASE_ASLEEP) {
		wait->woke_ns = bpf_ktime_get_ns();
		if (thread->waker_kind != WAKER_UNKNOWN) {
			wait->key.waker = thread->waker;
			wait->key.waker_kind = thread->waker_kind;
		}
		thread->phase = PHASE_RUNNABLE;
	}
	thread->waker_kind = WAKER_UNKNOWN;
	return 0;
}

SEC("tp_btf/sched_wakeup")
int on_wakeup(u64 *ctx)
{
	u32 tid = ((struct task_struct *)ctx[0])->pid;

	if (gate_of(tid))
		make_runnable(tid);
	return 0;
}
