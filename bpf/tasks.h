/* Who a task is, and whether the user selected it. */
#pragma once

#include "layouts.h"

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

/* The address of nfs4_run_state_manager, once its module is loaded. */
volatile u64 state_manager_function;

/*
 * Before Linux 5.17 a thread's name is cut to 15 bytes, which may leave only the server's address
 * of "ADDRESS-manager". This spells it out as the kernel meant it, or returns 0.
 */
static __always_inline u64 state_manager_name(struct task_struct *task, struct kthread *kthread)
{
	if (!bpf_core_field_exists(kthread->threadfn) || !knows_client_layout ||
	    !rpcs_are_readable() || (u64)BPF_CORE_READ(kthread, threadfn) != state_manager_function)
		return 0;
	struct rpc_clnt *client =
		CLIENT_READ(nfs_client, BPF_CORE_READ(kthread, data), cl_rpcclient);
	u64 address = (u64)RPC_READ(rpc_xprt, RPC_READ(rpc_clnt, client, cl_xprt), address_strings);

	/* A manager that is exiting may have freed its client. */
	if ((u32)read_word(address) << 8 !=
	    (u32)read_word((u64)task + bpf_core_field_offset(task->comm)) << 8)
		return 0;
	return joined_text_id(address, 0, true);
}

/* Read now, as workers change queues and state managers soon exit. */
__noinline long kernel_thread_name(u64 address, u32 flags)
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
	return name ? joined_text_id(name, workqueue, false) : state_manager_name(task, kthread);
}

/* Counts the task's execs. RHEL 8 keeps it in an extension of the task. */
static __always_inline u64 exec_id_of(struct task_struct *task)
{
	if (bpf_core_field_exists(task->self_exec_id))
		return BPF_CORE_READ(task, self_exec_id);
	return BPF_CORE_READ(task, task_struct_rh, self_exec_id);
}

/* The pointer must be one that the verifier has typed. */
static __always_inline void make_subject(struct scratch *scratch, struct task_struct *task)
{
	struct subject *subject = &scratch->subject;
	const u64 *comm = (const void *)task->comm;

	subject->task = (u64)task;
	subject->stack = (u64)task->stack;
	subject->mm = (u64)task->mm;
	subject->exec_id =
		bpf_core_field_exists(task->self_exec_id) ? task->self_exec_id : exec_id_of(task);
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
	subject->exec_id = exec_id_of(task);
	BPF_CORE_READ_INTO(&subject->comm, task, comm);
	subject->pid = BPF_CORE_READ(task, tgid);
	subject->tid = BPF_CORE_READ(task, pid);
	subject->flags = BPF_CORE_READ(task, flags);
	return 0;
}

/* Typed only where the kernel has the helper for that. */
static __always_inline struct task_struct *running_task(void)
{
	return config.typed_helpers ? bpf_get_current_task_btf() : (void *)bpf_get_current_task();
}

static __always_inline void make_running_subject(u32 slot, struct scratch *scratch)
{
	if (config.typed_helpers)
		make_subject(scratch, bpf_get_current_task_btf());
	else
		make_subject_by_address(slot, bpf_get_current_task());
}

static __always_inline void identify_subject(struct scratch *scratch, struct task_ident *ident)
{
	struct subject *subject = &scratch->subject;

	ident->tid = tracer_namespace ? visible_id(subject->task) : subject->tid;
	ident->pid = tracer_namespace ? visible_process_id(subject->task) : subject->pid;
	ident->full_name =
		subject->flags & PF_KTHREAD ? kernel_thread_name(subject->task, subject->flags) : 0;
	((u64 *)ident->comm)[0] = subject->comm[0];
	((u64 *)ident->comm)[1] = subject->comm[1];
}

/* Replaces the subject. */
static __always_inline void identify(u32 slot, struct scratch *scratch, u64 task,
				     struct task_ident *ident)
{
	make_subject_by_address(slot, task);
	identify_subject(scratch, ident);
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
