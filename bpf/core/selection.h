/* Whether the user selected a task. */
#pragma once

#include "tasks.h"
#include "threads.h"

#define MAX_CGROUP_DEPTH 16

/* As the first census found it. */
u32 tracer_pid;

/* The processes, or threads, of -p, -t or COMMAND that are alive, by their initial-namespace id. */
MAP(chosen, HASH, 1, u32, u8);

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
static __always_inline bool meets_selection(u64 address, u32 pid, u32 tid)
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

__noinline int is_selected(u64 task, u32 pid, u32 tid)
{
	/* A task can change its name and its cgroup, and a kernel thread can run a program. */
	bool is_lasting = !config.comm_count && !config.cgroup_id && !config.kernel_threads_only;
	struct thread *thread = is_lasting ? guess_thread(tid) : NULL;

	if (thread && thread->stays_selected)
		return true;
	if (!meets_selection(task, pid, tid))
		return false;
	if (thread)
		thread->stays_selected = true;
	return true;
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

/* When a chosen task last died. */
volatile u64 chosen_died_ns;

/* Forgetting at death means that a reused id is never mistaken for the chosen task. */
static __always_inline void unchoose_dead(struct task_struct *task)
{
	u32 id = config.by_thread ? task->pid : task->tgid;

	if (!config.by_thread && (!config.by_process || BPF_CORE_READ(task, signal, live.counter)))
		return;
	if (!bpf_map_delete_elem(&chosen, &id))
		chosen_died_ns = bpf_ktime_get_ns();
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
