// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Every probe family is in this one object, so that they share their maps, ring and window. */

#include "families/calls.h"
#include "families/connections.h"
#include "families/entry_probes.h"
#include "families/modules.h"
#include "families/nfs_state.h"
#include "families/ops/client.h"
#include "families/ops/notices.h"
#include "families/ops/server.h"
#include "families/rpc.h"
#include "families/samples.h"
#include "families/server/arrivals.h"
#include "families/waits/census.h"
#include "families/waits/sched.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* The skeleton has only the types that some global mentions. */
const struct {
	struct start_event start;
	struct tick_event tick;
	struct text_event text;
	struct kernel_stack_event kernel_stack;
	struct user_stack_event user_stack;
	struct path_event path;
	struct wait_event wait;
	struct call_event call;
	struct rpc_event rpc;
	struct request_event request;
	struct mount_arguments_event mount_arguments;
	struct rpc_status_event rpc_status;
	struct manager_event manager;
	struct change_event change_event;
	struct connection_error_event connection_error;
	struct mapping_event mapping;
	struct snapshot_event snapshot;
	struct stack_memo_key stack_memo_key;
	struct stack_memo stack_memo;
	struct pair_sum pair_sum;
	struct operation operation;
	struct sum sum;
	struct op_name op_name;
	enum family family;
	enum client_op client_op;
	enum notice notice;
	enum op_rule op_rule;
	enum flag flag;
	enum measure measure;
	enum file_id file_id;
	enum path_end path_end;
	enum scratch_slot scratch_slot;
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
	enum wait_flag wait_flag;
	enum call_flag call_flag;
	enum call_id call_id;
	enum call_trait call_trait;
	enum submission_flag submission_flag;
	enum lock_kind lock_kind;
	enum rpc_stage rpc_stage;
	enum rpc_flag rpc_flag;
	enum request_ending request_ending;
} shared_types SEC(".rodata.types");
