/* Times each open from the start of its path walk, and reports the slow ones with their waits. */
#pragma once

#include "core/files.h"
#include "core/selection.h"
#include "core/stack_copies.h"

#define MAX_STASHED_WAITS 16

/* The waits of opens that are not slow yet. Most never will be, and are simply overwritten. */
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

static __always_inline void report_open(enum event_kind kind, struct open_call *open, u64 end_ns)
{
	struct open_event *event = reserve(kind, sizeof(*event));

	if (!event)
		return;
	event->end_ns = end_ns;
	event->open = *open;
	submit(event);
}

/* Past the limit a wait still counts in its open's total, unlisted. */
static __always_inline void stash_wait(struct thread *thread, u32 tid)
{
	struct stash_key key = { .tid = tid, .index = thread->open.stashed };

	if (key.index >= MAX_STASHED_WAITS)
		return;
	bpf_map_update_elem(&stashed_waits, &key, &thread->wait, BPF_ANY);
	thread->open.stashed++;
	thread->wait.flags |= WAIT_STASHED;
}

__noinline int report_stashed_wait(u32 tid, u32 index, u64 open_start_ns)
{
	struct stash_key key = { .tid = tid, .index = index };
	struct wait *wait = bpf_map_lookup_elem(&stashed_waits, &key);

	if (wait && wait->start_ns >= open_start_ns)
		report_wait(EVENT_WAIT, wait);
	return 0;
}

static __always_inline void report_stashed_waits(struct thread *thread, u32 tid)
{
	for (u32 index = 0; index < MAX_STASHED_WAITS && index < thread->open.stashed; index++)
		report_stashed_wait(tid, index, thread->open.start_ns);
	thread->open.stashed = 0;
}

__noinline int end_open(u32 tid, u64 end_ns)
{
	struct thread *thread = find_thread(tid);

	if (!thread)
		return 0;
	struct open_call *open = &thread->open;
	u64 duration_ns = ns_in_window(open->start_ns, end_ns);

	open->flags &= ~OPEN_ACTIVE;
	if (!(open->flags & OPEN_ON_NFS) || !duration_ns)
		return 0;
	if (!(open->flags & (OPEN_RETURNED | OPEN_BEGAN_EARLIER)))
		count_loss(LOSS_OPEN_END_MISSED, 0);
	if (open->flags & OPEN_RETURNED && open->start_ns >= window_start_ns) {
		__sync_fetch_and_add(
			&counters.open_latency.log2_us[at_most(log2_of(duration_ns / 1000), 31)],
			1);
		__sync_fetch_and_add(&counters.open_latency.total_ns, duration_ns);
	}
	if (duration_ns < config.slow_ns)
		return 0;
	report_stashed_waits(thread, tid);
	report_open(EVENT_OPEN, open, end_ns);
	return 0;
}

/*
 * Return probes miss calls that began before they attached, and lose others in a pile-up. Such an
 * open ends when it last got a CPU, which leaves out only its final moments of running.
 */
static __always_inline void end_unseen_open(struct thread *thread, u32 tid)
{
	if (thread->open.flags & OPEN_ACTIVE)
		end_open(tid, thread->open.last_ran_ns);
}

static __always_inline void begin_open(struct thread *thread, u64 now_ns, u32 mode, u32 flags)
{
	thread->open = (struct open_call){
		.start_ns = now_ns,
		.last_ran_ns = now_ns,
		.mode = mode,
		.flags = flags | OPEN_ACTIVE,
	};
}

static __always_inline int enter_open(struct open_flags *how)
{
	u32 tid = bpf_get_current_pid_tgid();

	if (window_state != WINDOW_OPEN || !current_is_selected())
		return 0;
	struct thread *thread = find_or_add_thread(tid);

	if (!thread)
		return 0;
	end_unseen_open(thread, tid);
	open_gate(thread, tid);
	begin_open(thread, bpf_ktime_get_ns(), BPF_CORE_READ(how, open_flag), 0);
	return 0;
}

static __always_inline int leave_open(const void *result)
{
	u32 tid = bpf_get_current_pid_tgid();
	struct thread *thread =
		gate_of(tid) && window_state == WINDOW_OPEN ? find_thread(tid) : NULL;
	struct scratch *scratch = thread ? scratch_in(SLOT_OPEN) : NULL;

	if (!scratch || !(thread->open.flags & OPEN_ACTIVE))
		return 0;
	struct open_call *open = &thread->open;
	u64 file = as_number(scratch, result), now_ns = bpf_ktime_get_ns();

	/* At once, as a preemption from here on is no part of the open. */
	open->flags = (open->flags & ~OPEN_ACTIVE) | OPEN_RETURNED;
	/* NFS leaks statuses that are far larger than an errno. */
	if ((s64)file < 0 && (s64)file > -65536) {
		open->result = file;
	} else {
		aim_at(scratch, path_of(file));
		if (is_on_nfs(scratch->dentry)) {
			open->flags |= OPEN_ON_NFS;
			if (now_ns - open->start_ns >= config.slow_ns) {
				open->file = file_id(SLOT_OPEN, bpf_get_current_task());
				identify(SLOT_OPEN, scratch, bpf_get_current_task(), &open->task);
			}
		}
	}
	if (open->snapshot) {
		make_running_subject(SLOT_OPEN, scratch);
		if (prepare_snapshot(scratch, running_task()))
			take_snapshot(SLOT_OPEN, scratch, open->snapshot, SNAPSHOT_OF_CALL);
	}
	end_open(tid, now_ns);
	return 0;
}

/* User space aims these at do_filp_open, or at its later name. */
SEC("fentry")
int on_open_entry(u64 *ctx)
{
	return enter_open((void *)ctx[2]);
}

SEC("fexit")
int on_open_exit(u64 *ctx)
{
	return leave_open((void *)ctx[3]);
}

/* For kernels without trampolines, such as arm64 before 6.4. */
SEC("kprobe")
int on_open_kprobe(struct pt_regs *registers)
{
	return enter_open((void *)THIRD_ARGUMENT(registers));
}

SEC("kretprobe")
int on_open_kretprobe(struct pt_regs *registers)
{
	return leave_open((void *)RETURN_VALUE(registers));
}
