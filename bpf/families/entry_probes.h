/*
 * Probes on the entries of NFS functions. What they note is used only if the blocked stack agrees,
 * so none needs a return probe. Kprobes need no module BTF, and can attach to a module that is
 * late.
 */
#pragma once

#include "core/paths.h"
#include "core/selection.h"
#include "core/threads.h"

static __always_inline struct thread *current_thread_if_selected(void)
{
	if (window_state != WINDOW_OPEN || !current_is_selected())
		return NULL;
	struct thread *thread = find_or_add_thread(bpf_get_current_pid_tgid());

	if (thread)
		thread->is_kept = true;
	return thread;
}

/* On functions that may sleep interruptibly, which is otherwise not worth an unwind. */
SEC("kprobe")
int on_mark(struct pt_regs *registers)
{
	struct thread *thread = current_thread_if_selected();

	if (thread) {
		thread->marked = true;
		open_gate(thread, bpf_get_current_pid_tgid());
	}
	return 0;
}

/* For calls whose file is by then in neither a path walk nor the descriptor table. */
static __always_inline int hint(const struct path *path)
{
	struct thread *thread = current_thread_if_selected();

	if (thread) {
		thread->hinted_mount = (u64)BPF_CORE_READ(path, mnt);
		thread->hinted_dentry = (u64)BPF_CORE_READ(path, dentry);
	}
	return 0;
}

SEC("kprobe")
int on_flush(struct pt_regs *registers)
{
	return hint(path_of(FIRST_ARGUMENT(registers)));
}

SEC("kprobe")
int on_release(struct pt_regs *registers)
{
	return hint(path_of(SECOND_ARGUMENT(registers)));
}

SEC("kprobe")
int on_getattr(struct pt_regs *registers)
{
	u64 first = FIRST_ARGUMENT(registers), second = SECOND_ARGUMENT(registers);

	barrier_var(first);
	barrier_var(second);
	/* Since Linux 5.12 an id mapping comes before the path. */
	if (bpf_core_field_exists(struct vfsmount, mnt_userns) ||
	    bpf_core_field_exists(struct vfsmount, mnt_idmap))
		return hint((void *)second);
	return hint((void *)first);
}
