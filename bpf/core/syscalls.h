/* Which system call a task is in, and whether that is still the one that it was in before. */
#pragma once

#include "registers.h"

/* Leaves a 32-bit task's call unnamed, as those have other numbers. */
static __always_inline void name_syscall(struct syscall *call, s64 number, u32 task_flags,
					 bool is_native)
{
	call->traits = 0;
	if (task_flags & PF_EXITING) {
		call->id = CALL_EXIT;
	} else if (number < 0) {
		call->id = CALL_PAGE_FAULT;
	} else if (is_native && number < MAX_SYSCALLS) {
		call->id = CALL_FIRST_SYSCALL + number;
		call->traits = config.call_traits[at_most(number, MAX_SYSCALLS - 1)];
	} else {
		call->id = CALL_UNKNOWN;
	}
}

static __always_inline void read_syscall_of(bool typed, struct task_struct *task,
					    struct syscall *call)
{
	u32 flags = READ_FIELD(typed, task, flags);

	*call = (struct syscall){};
	if (flags & PF_KTHREAD)
		return;
	struct pt_regs *registers = registers_of(typed, task);
	bool is_native = is_64_bit(typed, registers);
#if defined(__TARGET_ARCH_x86)
	u64 address = READ_FIELD(typed, registers, ip), progress = 0;

	name_syscall(call, READ_FIELD(typed, registers, orig_ax), flags, is_native);
	call->arguments[0] = READ_FIELD(typed, registers, di);
	call->arguments[1] = READ_FIELD(typed, registers, si);
	call->arguments[2] = READ_FIELD(typed, registers, dx);
	if (call->traits & TRAIT_MAPS)
		call->arguments[0] = BPF_CORE_READ(registers, r8);
#else
	u64 address = READ_FIELD(typed, registers, pc), progress = 0;

	name_syscall(call, READ_FIELD(typed, registers, syscallno), flags, is_native);
	call->arguments[0] = READ_FIELD(typed, registers, orig_x0);
	call->arguments[1] = READ_FIELD(typed, registers, regs[1]);
	call->arguments[2] = READ_FIELD(typed, registers, regs[2]);
	if (call->traits & TRAIT_MAPS)
		call->arguments[0] = BPF_CORE_READ(registers, regs[4]);
	/* No flag is sure to show a return here. These rise as each read or write ends. */
	if (call->traits & TRAIT_DESCRIPTOR && bpf_core_field_exists(task->ioac.syscr))
		progress = BPF_CORE_READ(task, ioac.syscr) + BPF_CORE_READ(task, ioac.syscw);
#endif
	/* Such as utimensat, which takes a descriptor if it is given no path. */
	if (call->traits & TRAIT_DESCRIPTOR && call->traits & TRAIT_PATH && call->arguments[1])
		call->traits &= ~TRAIT_DESCRIPTOR;
	call->user_address = is_native ? address : 0;
	call->site = mix(mix(call->id, address), READ_FIELD(typed, registers, sp));
	call->signature =
		mix(mix(mix(call->site + progress, call->arguments[0]), call->arguments[1]),
		    call->arguments[2]) |
		1;
}

/* The task must be typed, where the kernel has the helpers for that. */
static __always_inline void read_syscall(struct task_struct *task, struct syscall *call)
{
	BY_TYPING(read_syscall_of, task, call);
}

/* Makes the running task the subject, and reads its call. */
__noinline int read_running_syscall(u32 slot)
{
	struct scratch *scratch = scratch_in(slot);

	if (!scratch)
		return 0;
	make_running_subject(slot, scratch);
	read_syscall(running_task(), &scratch->syscall);
	return 0;
}

static __always_inline u64 thread_flags_of(u64 task)
{
	return BPF_CORE_READ((struct task_struct *)task, thread_info.flags);
}

/*
 * Of a task that is getting a CPU. x86 is about to set TIF_NEED_FPU_LOAD. arm64 has set
 * TIF_NOTIFY_RESUME if the task's libc uses rseq.
 */
static __always_inline u64 flags_until_return(u64 task)
{
#if defined(__TARGET_ARCH_x86)
	return config.return_flags;
#else
	return config.return_flags & thread_flags_of(task);
#endif
}
