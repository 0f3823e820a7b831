/* The user registers that a task saved as it entered the kernel. */
#pragma once

#include "tasks.h"

/*
 * Calls a function whose first parameter says whether tasks and their registers are typed. Testing
 * that for each field would slow the start: the verifier moves a whole program for each dead
 * branch.
 */
#define BY_TYPING(function, ...)                                                                   \
	(config.typed_helpers ? function(true, __VA_ARGS__) : function(false, __VA_ARGS__))

/* They lie at the top of the task's kernel stack. */
static __always_inline struct pt_regs *registers_of(bool typed, struct task_struct *task)
{
	if (typed)
		return (void *)bpf_task_pt_regs(task);
	return BPF_CORE_READ(task, stack) + config.kernel_stack_bytes -
	       bpf_core_type_size(struct pt_regs);
}

/* Also false under KASAN, whose stacks are larger, so that these are no registers. */
static __always_inline bool is_64_bit(bool typed, struct pt_regs *registers)
{
#if defined(__TARGET_ARCH_x86)
	const u16 user_64_bit_segment = 0x33;
	u16 segment = typed ? BPF_CORE_READ_BITFIELD(registers, cs) :
			      BPF_CORE_READ_BITFIELD_PROBED(registers, cs);

	return segment == user_64_bit_segment;
#else
	const u64 mode_mask = 0x1f, user_64_bit_mode = 0;

	return (READ_FIELD(typed, registers, pstate) & mode_mask) == user_64_bit_mode;
#endif
}

static __always_inline void read_user_registers(bool typed, struct pt_regs *saved,
						struct user_registers *user)
{
	user->sp = READ_FIELD(typed, saved, sp);
#if defined(__TARGET_ARCH_x86)
	user->ip = READ_FIELD(typed, saved, ip);
	user->lr = 0;
	user->fp = READ_FIELD(typed, saved, bp);
#else
	user->ip = READ_FIELD(typed, saved, pc);
	user->lr = READ_FIELD(typed, saved, regs[30]);
	user->fp = READ_FIELD(typed, saved, regs[29]);
#endif
}
