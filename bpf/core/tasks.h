/* A task's ids and name. */
#pragma once

#include "events.h"
#include "layouts.h"

#define MAX_PID_LEVEL 32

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

	if (!config.pid_namespace)
		return BPF_CORE_READ(task, pid);
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	u32 deepest = BPF_CORE_READ(pid, level);

	for (u32 level = 1; level <= MAX_PID_LEVEL && level <= deepest; level++) {
		struct upid *number = number_at(pid, level);

		if (BPF_CORE_READ(number, ns, ns.inum) == config.pid_namespace)
			return BPF_CORE_READ(number, nr);
	}
	return 0;
}

__noinline int visible_process_id(u64 address)
{
	struct task_struct *task = (void *)address;

	if (!config.pid_namespace)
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
	return joined_text_id(address, MAX_TEXT_BYTES, 0, true);
}

static __always_inline struct kthread *kthread_of(struct task_struct *task)
{
	if (bpf_core_field_exists(task->worker_private))
		return BPF_CORE_READ(task, worker_private);
	return (void *)BPF_CORE_READ(task, set_child_tid);
}

static __always_inline u64 spell_kernel_thread(u64 address, u64 workqueue)
{
	struct task_struct *task = (void *)address;
	struct kthread *kthread = kthread_of(task);
	u64 name = 0;

	if (bpf_core_field_exists(kthread->full_name))
		name = (u64)BPF_CORE_READ(kthread, full_name);
	if (!name && workqueue)
		name = address + bpf_core_field_offset(task->comm);
	return name ? joined_text_id(name, MAX_TEXT_BYTES, workqueue, false) :
		      state_manager_name(task, kthread);
}

__noinline long hash_workqueue_name(u64 hash, u64 name)
{
	u64 words[WORKQUEUE_NAME_BYTES / 8];

	bpf_probe_read_kernel(words, sizeof(words), (void *)name);
	for (int i = 0; i < WORKQUEUE_NAME_BYTES / 8; i++)
		hash = mix(hash, words[i]);
	return hash;
}

/*
 * Read now, as workers change queues and state managers soon exit. `identity` is a hash of the
 * thread and its comm.
 */
__noinline long kernel_thread_name(u64 address, u32 flags, u64 identity, u32 comm_is_full)
{
	u64 question = identity, workqueue = 0;

	if (flags & PF_WQ_WORKER) {
		struct worker *worker = (void *)recall(~identity);

		if (!worker) {
			struct kthread *kthread = kthread_of((void *)address);

			worker = (void *)remember(~identity, (u64)BPF_CORE_READ(kthread, data));
		}
		if (BPF_CORE_READ(worker, current_pwq)) {
			workqueue = (u64)worker + bpf_core_field_offset(worker->desc);
			question = hash_workqueue_name(identity, workqueue);
		}
	}
	if (!workqueue && !comm_is_full)
		return 0;
	return recall(question) ?: remember(question, spell_kernel_thread(address, workqueue));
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

static __always_inline void identify_user_subject(struct scratch *scratch, struct task_ident *ident)
{
	struct subject *subject = &scratch->subject;

	ident->tid = config.pid_namespace ? visible_id(subject->task) : subject->tid;
	ident->pid = config.pid_namespace ? visible_process_id(subject->task) : subject->pid;
	((u64 *)ident->comm)[0] = subject->comm[0];
	((u64 *)ident->comm)[1] = subject->comm[1];
}

static __always_inline void identify_subject(struct scratch *scratch, struct task_ident *ident)
{
	struct subject *subject = &scratch->subject;

	identify_user_subject(scratch, ident);
	ident->full_name = 0;
	bool comm_is_full = ident->comm[sizeof(ident->comm) - 2];

	/* A comm with room to spare is the whole name, except a busy worker's. */
	if (!(subject->flags & PF_KTHREAD) || !(subject->flags & PF_WQ_WORKER || comm_is_full))
		return;
	u64 identity =
		mix(mix(mix(subject->task, subject->tid), subject->comm[0]), subject->comm[1]);

	ident->full_name =
		kernel_thread_name(subject->task, subject->flags, identity, comm_is_full);
}

/* Replaces the subject. */
static __always_inline void identify(u32 slot, struct scratch *scratch, u64 task,
				     struct task_ident *ident)
{
	make_subject_by_address(slot, task);
	identify_subject(scratch, ident);
}
