/* Who a task is, and whether the user selected it. */
#pragma once

#include "state.h"

#define MAX_CGROUP_DEPTH 16

/* The tracer, as its first census found it. The namespace is 0 for the initial one. */
u32 tracer_pid;
u32 tracer_namespace_level;
u64 tracer_namespace;

/* The processes, or threads, of -p, -t or COMMAND that are alive, by their initial-namespace id. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, u32);
	__type(value, u8);
} chosen SEC(".maps");

/* The caller's pointer must be one that the verifier has typed. */
static __always_inline u64 state_of(struct task_struct *task)
{
	if (bpf_core_field_exists(task->__state))
		return task->__state;
	return ((struct task_struct___before_5_14 *)task)->state;
}

static __always_inline u64 switches_of(struct task_struct *task)
{
	return task->nvcsw + task->nivcsw;
}

/* Idle workers sleep uninterruptibly too, but say that they are no load. */
static __always_inline bool is_uninterruptible(u32 state)
{
	return (state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE;
}

/* The thread's id in the tracer's PID namespace, or 0 if it has none there. */
__noinline int visible_id(u64 address)
{
	struct task_struct *task = (void *)address;

	if (!tracer_namespace)
		return BPF_CORE_READ(task, pid);
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	struct upid *number = number_at(pid, tracer_namespace_level);

	if (BPF_CORE_READ(pid, level) < tracer_namespace_level ||
	    (u64)BPF_CORE_READ(number, ns) != tracer_namespace)
		return 0;
	return BPF_CORE_READ(number, nr);
}

__noinline int visible_process_id(u64 address)
{
	struct task_struct *task = (void *)address;

	if (!tracer_namespace)
		return BPF_CORE_READ(task, tgid);
	return visible_id((u64)BPF_CORE_READ(task, group_leader));
}

/* Read now, as workers change queues and state managers soon exit. */
__noinline long kernel_thread_name(u32 slot, u64 address, u32 flags)
{
	struct task_struct *task = (void *)address;
	struct kthread *kthread;
	u64 name = 0, workqueue = 0;

	if (bpf_core_field_exists(task->worker_private))
		kthread = BPF_CORE_READ(task, worker_private);
	else
		kthread = (void *)BPF_CORE_READ(task, set_child_tid);
	if (bpf_core_field_exists(kthread->full_name))
		name = (u64)BPF_CORE_READ(kthread, full_name);
	if (flags & PF_WQ_WORKER) {
		struct worker *worker = BPF_CORE_READ(kthread, data);

		if (BPF_CORE_READ(worker, current_pwq))
			workqueue = (u64)worker + bpf_core_field_offset(worker->desc);
	}
	if (!name && workqueue)
		name = address + bpf_core_field_offset(task->comm);
	return text_id(slot, name, workqueue);
}

/* The pointer must be one that the verifier has typed. */
static __always_inline void make_subject(struct scratch *scratch, struct task_struct *task)
{
	struct subject *subject = &scratch->subject;
	const u64 *comm = (const void *)task->comm;

	subject->task = (u64)task;
	subject->stack = (u64)task->stack;
	subject->mm = (u64)task->mm;
	subject->exec_id = task->self_exec_id;
	subject->comm[0] = comm[0];
	subject->comm[1] = comm[1];
	subject->pid = task->tgid;
	subject->tid = task->pid;
	subject->flags = task->flags;
	asm volatile("" ::: "memory"); /* So that the pointers come back as numbers. */
}

__noinline int make_subject_by_address(u32 slot, u64 address)
{
	struct task_struct *task = (void *)address;
	struct scratch *scratch = scratch_in(slot);

	if (!scratch)
		return 0;
	struct subject *subject = &scratch->subject;

	subject->task = address;
	subject->stack = (u64)BPF_CORE_READ(task, stack);
	subject->mm = (u64)BPF_CORE_READ(task, mm);
	subject->exec_id = BPF_CORE_READ(task, self_exec_id);
	BPF_CORE_READ_INTO(&subject->comm, task, comm);
	subject->pid = BPF_CORE_READ(task, tgid);
	subject->tid = BPF_CORE_READ(task, pid);
	subject->flags = BPF_CORE_READ(task, flags);
	return 0;
}

static __always_inline void identify_subject(u32 slot, struct scratch *scratch,
					     struct task_ident *ident)
{
	struct subject *subject = &scratch->subject;

	ident->tid = tracer_namespace ? visible_id(subject->task) : subject->tid;
	ident->pid = tracer_namespace ? visible_process_id(subject->task) : subject->pid;
	ident->full_name = subject->flags & PF_KTHREAD ?
				   kernel_thread_name(slot, subject->task, subject->flags) :
				   0;
	((u64 *)ident->comm)[0] = subject->comm[0];
	((u64 *)ident->comm)[1] = subject->comm[1];
}

/* Replaces the subject. */
static __always_inline void identify(u32 slot, struct scratch *scratch, u64 task,
				     struct task_ident *ident)
{
	make_subject_by_address(slot, task);
	identify_subject(slot, scratch, ident);
}

__noinline int comm_matches(u64 address)
{
	struct task_struct *task = (void *)address;
	u64 comm[2] = {};

	bpf_core_read_str(comm, sizeof(comm), &task->comm);
	for (u32 i = 0; i < MAX_COMMS && i < config.comm_count; i++) {
		const volatile struct comm_pattern *wanted = &config.comms[i];

		if ((comm[0] & wanted->mask[0]) == wanted->text[0] &&
		    (comm[1] & wanted->mask[1]) == wanted->text[1])
			return true;
	}
	return false;
}

static __always_inline bool is_in_cgroup(struct task_struct *task)
{
	struct css_set *set = BPF_CORE_READ(task, cgroups);
	struct cgroup *cgroup = BPF_CORE_READ(set, dfl_cgrp);

	if (config.cgroup_v1 && bpf_core_enum_value_exists(enum cgroup_subsys_id, pids_cgrp_id)) {
		u64 pids = bpf_core_enum_value(enum cgroup_subsys_id, pids_cgrp_id);
		struct cgroup_subsys_state *state =
			(void *)read_word((u64)set + bpf_core_field_offset(set->subsys) + pids * 8);

		cgroup = BPF_CORE_READ(state, cgroup);
	}
	for (int depth = 0; cgroup && depth < MAX_CGROUP_DEPTH; depth++) {
		if (BPF_CORE_READ(cgroup, kn, id) == config.cgroup_id)
			return true;
		cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
	}
	return false;
}

/* Every kind of selection that was given must hold. */
__noinline int is_selected(u64 address, u32 pid, u32 tid)
{
	struct task_struct *task = (void *)address;

	if (config.by_process || config.by_thread) {
		u32 id = config.by_thread ? tid : pid;

		if (!bpf_map_lookup_elem(&chosen, &id))
			return false;
	} else if (!tid || pid == tracer_pid ||
		   BPF_CORE_READ(task, real_parent, tgid) == tracer_pid) {
		return false; /* Idle, or the tracer and its symbol readers. */
	}
	if (config.user_threads_only && BPF_CORE_READ(task, flags) & PF_KTHREAD)
		return false;
	if (config.kernel_threads_only && !(BPF_CORE_READ(task, flags) & PF_KTHREAD))
		return false;
	if (config.comm_count && !comm_matches(address) &&
	    (pid == tid || !comm_matches((u64)BPF_CORE_READ(task, group_leader))))
		return false;
	return !config.cgroup_id || is_in_cgroup(task);
}

static __always_inline bool current_is_selected(void)
{
	u64 ids = bpf_get_current_pid_tgid();

	return is_selected(bpf_get_current_task(), ids >> 32, (u32)ids);
}

static __always_inline void choose(u32 id)
{
	u8 yes = 1;

	if (bpf_map_update_elem(&chosen, &id, &yes, BPF_ANY))
		count_loss(LOSS_TASK_TABLE_FULL, 0);
}

/* Forgetting at death means that a reused id is never mistaken for the chosen task. */
static __always_inline void unchoose_dead(struct task_struct *task)
{
	u32 id = config.by_thread ? task->pid : task->tgid;

	if (config.by_thread || (config.by_process && !BPF_CORE_READ(task, signal, live.counter)))
		bpf_map_delete_elem(&chosen, &id);
}

/* The tracer's thread that starts COMMAND. Its other children are its own helpers. */
volatile u32 launcher_tid;

SEC("tp_btf/sched_process_fork")
int on_fork(u64 *ctx)
{
	struct task_struct *parent = (void *)ctx[0], *child = (void *)ctx[1];
	u32 parent_pid = parent->tgid;

	if (child->pid != child->tgid)
		return 0;
	if (parent_pid == tracer_pid ? visible_id(bpf_get_current_task()) == launcher_tid :
				       bpf_map_lookup_elem(&chosen, &parent_pid) != NULL)
		choose(child->tgid);
	return 0;
}

/* The system call that a task is in, as its saved registers tell. */
struct syscall {
	u64 number;
	u64 first_argument;
	u64 user_address;
};

static __always_inline bool has_task_registers(void) /* Linux 5.15 */
{
	return bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_task_pt_regs);
}

static __always_inline bool is_64_bit(struct pt_regs *registers)
{
#if defined(__TARGET_ARCH_x86)
	const u16 user_64_bit_segment = 0x33;

	return (u16)BPF_CORE_READ_BITFIELD(registers, cs) == user_64_bit_segment;
#else
	const u64 aarch32 = 0x10;

	return !(registers->pstate & aarch32);
#endif
}

/* Leaves `call` alone for a 32-bit task, whose system calls have other numbers. */
static __always_inline void read_syscall(struct task_struct *task, struct syscall *call)
{
	if (!has_task_registers() || task->flags & PF_KTHREAD)
		return;
	struct pt_regs *registers = (void *)bpf_task_pt_regs(task);

	if (!is_64_bit(registers))
		return;
#if defined(__TARGET_ARCH_x86)
	*call = (struct syscall){ registers->orig_ax, registers->di, registers->ip };
#else
	*call = (struct syscall){ registers->syscallno, registers->orig_x0, registers->pc };
#endif
}
