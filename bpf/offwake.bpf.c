// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The object that follows waits: one, so that its probe families share their maps. */

#include "sched.h"
#include "census.h"
#include "marks.h"
#include "samples.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* The skeleton has only the types that some global mentions. */
const struct {
	struct text_event text;
	struct kernel_stack_event kernel_stack;
	struct user_stack_event user_stack;
	struct path_event path;
	struct wait_event wait;
	struct open_event open;
	struct rpc_status_event rpc_status;
	struct manager_event manager;
	struct change_event change_event;
	struct mapping_event mapping;
	struct snapshot_event snapshot;
	struct stack_memo_key stack_memo_key;
	struct stack_memo stack_memo;
	struct pair_total pair_total;
	enum unwind unwind;
	enum snapshot_form snapshot_form;
	enum code_source code_source;
	enum change change;
	enum event_kind event_kind;
	enum loss_id loss_id;
	enum scope scope;
	enum window_state window_state;
	enum census census;
	enum frame_class frame_class;
	enum stack_id stack_id;
	enum waker_kind waker_kind;
	enum role role;
	enum phase phase;
	enum wait_flag wait_flag;
	enum open_flag open_flag;
	enum rpc_stage rpc_stage;
	enum rpc_flag rpc_flag;
} shared_types SEC(".rodata.types");
