// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The object behind `top` and `events`. It stays off the scheduler, and adds nothing to a trace. */

#include "client.h"
#include "notices.h"
#include "server.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* The skeleton has only the types that some global mentions. */
const struct {
	struct operation operation;
	struct text_event text;
	struct path_event path;
	struct sum sum;
	enum event_kind event_kind;
	enum family family;
	struct op_name op_name;
	enum client_op client_op;
	enum notice notice;
	enum op_rule op_rule;
	enum flag flag;
	enum measure measure;
	enum file_id file_id;
	enum path_end path_end;
} shared_types SEC(".rodata.types");
