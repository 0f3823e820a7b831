/*
 * Times each system call or page fault that waits on NFS, and reports the slow and the failed ones.
 *
 * Any probe on a call's entry or return would also be passed by local files. So a call begins with
 * the first that NFS sees of it, and is found to have ended when its thread is next seen elsewhere.
 */
#pragma once

#include "core/files.h"
#include "core/selection.h"
#include "core/stack_copies.h"

#define MAX_STASHED_WAITS 16

/* The waits of calls that are not slow yet. Most never will be, and are simply overwritten. */
MAP(stashed_waits, LRU_HASH, 2048, struct stash_key, struct wait);

static __always_inline void report_wait(enum event_kind kind, struct wait *wait)
{
	struct wait_event *event = reserve(kind, sizeof(*event));

	if (!event)
		return;
	bpf_probe_read_kernel(&event->wait, sizeof(*wait), wait);
	submit(event);
	wait->flags |= WAIT_REPORTED;
}

static __always_inline void report_call(enum event_kind kind, struct call *call)
{
	struct call_event *event = reserve(kind, sizeof(*event));

	if (!event)
		return;
	event->call = *call;
	submit(event);
}

/*
 * A wait that has ended stays in its thread's record until the next begins, so a call with only one
 * stashes nothing. Past the limit a wait still counts in its call's total, unlisted.
 */
static __always_inline void stash_last_wait(struct thread *thread, u32 tid)
{
	struct stash_key key = { .tid = tid, .index = thread->call.stashed };

	if (!(thread->wait.flags & WAIT_TO_STASH) || key.index >= MAX_STASHED_WAITS)
		return;
	thread->wait.flags &= ~WAIT_TO_STASH;
	thread->call.stashed++;
	struct wait *stashed = bpf_map_lookup_elem(&stashed_waits, &key);

	if (stashed)
		*stashed = thread->wait;
	else
		bpf_map_update_elem(&stashed_waits, &key, &thread->wait, BPF_ANY);
}

__noinline int report_stashed_wait(u32 tid, u32 index, u64 call_start_ns)
{
	struct stash_key key = { .tid = tid, .index = index };
	struct wait *wait = bpf_map_lookup_elem(&stashed_waits, &key);

	if (wait && wait->start_ns >= call_start_ns)
		report_wait(EVENT_WAIT, wait);
	return 0;
}

static __always_inline void report_stashed_waits(struct thread *thread, u32 tid)
{
	for (u32 index = 0; index < MAX_STASHED_WAITS && index < thread->call.stashed; index++)
		report_stashed_wait(tid, index, thread->call.start_ns);
	thread->call.stashed = 0;
	if (thread->wait.flags & WAIT_TO_STASH)
		report_wait(EVENT_WAIT, &thread->wait);
}

/* Other errors, such as ENOENT, are ordinary answers. */
__noinline int is_failure(s32 status)
{
	return status == -EIO || status == -ETIMEDOUT || status == -ESTALE || status == -EACCES ||
	       status == -EPERM || status == -ENOSPC || status == -EDQUOT || status == -EROFS ||
	       status == -EREMOTEIO || status == -EKEYEXPIRED;
}

/*
 * A call's result is NFS's last answer in it. A good one in a path walk says nothing of how the
 * call ends, and only a new walk, as after ESTALE, undoes a failure.
 */
static __always_inline void note_result(struct call *call, s32 status, bool in_walk)
{
	if (status >= 0 && !in_walk && is_failure(call->result))
		return;
	call->result = status < 0 ? status : 0;
	if (status < 0 || !in_walk || call->flags & CALL_HAS_OPENED)
		call->flags |= CALL_HAS_RESULT;
	else
		call->flags &= ~CALL_HAS_RESULT;
}

/* It ends when it was last seen running, which leaves out only its final moments on a CPU. */
__noinline int end_call(u32 tid)
{
	struct thread *thread = find_thread(tid);

	if (!thread || !(thread->call.flags & CALL_ACTIVE))
		return 0;
	struct call *call = &thread->call;
	u64 duration_ns = ns_in_window(call->start_ns, call->last_ran_ns);
	bool counts = call->flags & CALL_ON_NFS && call->last_ran_ns >= window_start_ns;

	call->flags &= ~CALL_ACTIVE;
	if (counts && duration_ns >= config.slow_ns) {
		call->flags |= CALL_IS_SLOW;
		report_stashed_waits(thread, tid);
	}
	thread->wait.flags &= ~WAIT_TO_STASH;
	if (!counts)
		return 0;
	if ((call->flags & (CALL_OPENS | CALL_BEGAN_EARLIER)) == CALL_OPENS &&
	    call->start_ns >= window_start_ns) {
		__sync_fetch_and_add(
			&counters.open_latency.log2_us[at_most(log2_of(duration_ns / 1000), 31)],
			1);
		__sync_fetch_and_add(&counters.open_latency.total_ns, duration_ns);
	}
	if (is_failure(call->result))
		call->flags |= CALL_HAS_FAILED;
	if (call->flags & (CALL_IS_SLOW | CALL_HAS_FAILED))
		report_call(EVENT_CALL, call);
	return 0;
}

static __always_inline bool has_returned(struct thread *thread)
{
	return thread->return_flags && !(thread_flags_of(thread->task) & thread->return_flags);
}

__noinline int end_call_if_left(u32 tid, u64 signature)
{
	struct thread *thread = find_thread(tid);

	if (thread && (signature != thread->call_signature || has_returned(thread)))
		end_call(tid);
	return 0;
}

/* For the scratch's subject and its system call, unless that is under way. */
__noinline int begin_call(u32 slot, u64 now_ns, u32 flags)
{
	struct scratch *scratch = scratch_in(slot);
	struct thread *thread = scratch ? find_thread(scratch->subject.tid) : NULL;

	if (!thread || !scratch->syscall.signature || !config.times_calls)
		return 0;
	struct syscall *syscall = &scratch->syscall;
	struct call *call = &thread->call;

	if (!(call->flags & CALL_ACTIVE)) {
		*call = (struct call){
			.start_ns = now_ns,
			.arguments = { syscall->arguments[1], syscall->arguments[2] },
			.id = syscall->id,
			.flags = CALL_ACTIVE | (flags & CALL_BEGAN_EARLIER) |
				 (syscall->traits & TRAIT_OPENS ? CALL_OPENS : 0),
		};
		if (syscall->traits & TRAIT_OPEN_HOW && slot != SLOT_CENSUS)
			bpf_probe_read_user(&call->arguments[1], 4, (void *)syscall->arguments[2]);
		identify_user_subject(scratch, &call->task);
		if (thread->call_site != syscall->site)
			thread->call_user_stack = STACK_NONE;
		thread->task = scratch->subject.task;
		thread->call_signature = syscall->signature;
		thread->call_site = syscall->site;
		thread->return_flags = 0;
		open_gate(thread, scratch->subject.tid);
	}
	call->flags |= flags & ~CALL_BEGAN_EARLIER;
	call->last_ran_ns = now_ns;
	return 0;
}

static __always_inline struct thread *current_thread_if_selected(void)
{
	u64 ids = bpf_get_current_pid_tgid();

	if (window_state != WINDOW_OPEN || !is_selected(bpf_get_current_task(), ids >> 32, ids))
		return NULL;
	struct thread *thread = find_or_add_thread(ids);

	if (thread)
		thread->is_kept = true;
	return thread;
}

/* For a probe in NFS's code. Returns whether the running thread is in a call that is timed. */
static __always_inline bool enter_call(u32 slot, struct scratch *scratch, struct thread *thread,
				       bool has_opened)
{
	read_running_syscall(slot);
	u32 tid = scratch->subject.tid;

	if (thread->call.flags & CALL_ACTIVE)
		end_call_if_left(tid, scratch->syscall.signature);
	/* Calls that never sleep show no return, but each opens only one file. */
	if (has_opened && thread->call.flags & CALL_HAS_OPENED &&
	    scratch->syscall.traits & TRAIT_OPENS)
		end_call(tid);
	begin_call(slot, bpf_ktime_get_ns(), CALL_ON_NFS);
	return thread->call.flags & CALL_ACTIVE;
}

/* As find_file_of_call(), after enter_call(). `ctx` lies on the thread's stack. */
static __always_inline enum place find_running_file(void *ctx, u32 slot, struct scratch *scratch)
{
	scratch->awaited = (struct awaited){};
	scratch->class = 0;
	scratch->stack_bottom = as_number(scratch, ctx);
	return find_file_of_call(slot, true);
}

static __always_inline int note_open(u32 slot, s32 status)
{
	struct thread *thread = current_thread_if_selected();
	struct scratch *scratch = thread ? scratch_in(slot) : NULL;

	if (!scratch || !enter_call(slot, scratch, thread, !status))
		return 0;
	struct call *call = &thread->call;

	call->flags |= CALL_OPENS | (status ? 0 : CALL_HAS_OPENED);
	note_result(call, status, true);
	if (call->snapshot && prepare_snapshot(scratch, running_task()))
		take_snapshot(slot, scratch, call->snapshot, SNAPSHOT_OF_CALL);
	return 0;
}

/* On the opening of a directory, or of a file before NFSv4. Neither asks the server. */
SEC("kprobe")
int on_open(struct pt_regs *registers)
{
	return note_open(SLOT_OPEN, 0);
}

SEC("raw_tp")
int on_v4_open(u64 *ctx)
{
	return note_open(SLOT_V4_OPEN, ctx[2]);
}

/* These failures may need no RPC. The status is second, or fourth where a mask is second. */
SEC("raw_tp")
int on_failure(u64 *ctx)
{
	s32 status = ctx[1];

	if (status > 0)
		status = read_word((u64)(ctx + 3));
	struct thread *thread = status && is_failure(status) ? current_thread_if_selected() : NULL;
	struct scratch *scratch = thread ? scratch_in(SLOT_FAILURE) : NULL;

	if (!scratch || !enter_call(SLOT_FAILURE, scratch, thread, false))
		return 0;
	note_result(&thread->call, status, false);
	if (find_running_file(ctx, SLOT_FAILURE, scratch) == PLACE_NFS)
		thread->call.file = file_id(SLOT_FAILURE, scratch->subject.task);
	return 0;
}
